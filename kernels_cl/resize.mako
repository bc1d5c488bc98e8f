## Resizing, for a `Resizing` of `compiler/ops/resize.py`. The order of the operations is the reference's, so that
## integer results are the same.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%! ids = ('item', 'span') %>\
<%
  layer, bits, width, (height, length, channels) = kernel.layer, kernel.fraction_bits, epilogue.width, kernel.source
  number, one = ('int', 1 << bits) if bits else ('float', '1.0f')
  def cell(y, x):
      pointer = memory.at(kernel.input, scaled(f'(top + {y} * {length} + {x})', channels), 'column')
      return memory.load(kernel.input, pointer, width, epilogue.aligned)
%>\
  {
  #pragma OPENCL FP_CONTRACT OFF
% for id, value in kernel.ids.items():
  const int ${id} = ${value};
% endfor
  const int image = ${digit('line', layer.size[0])}, y = ${digit('line', 1, layer.size[0])};
  const int top = image * ${height * length};
% for axis, last in ('y', height - 1), ('x', length - 1):
  % if layer.operation == 'NearestNeighbor':
    const float at_${axis} = (${axis} + ${'0.5f' if layer.half_pixel_centers else '0.0f'}) * ${axis}_step;
    const int ${axis}0 = min((int)${'round' if layer.align_corners else 'floor'}(at_${axis}), ${last});
  % elif bits:
    const int at_${axis} = ${axis} * ${axis}_step${f' + {axis}_step / 2 - {one // 2}' * layer.half_pixel_centers};
    const int ${axis}0 = clamp(at_${axis} >> ${bits}, 0, ${last});
    const int ${axis}1 = clamp((at_${axis} + ${one - 1}) >> ${bits}, 0, ${last});
  % else:
    % if layer.half_pixel_centers:
      const float at_${axis} = (${axis} + 0.5f) * ${axis}_step - 0.5f;
    % else:
      const float at_${axis} = ${axis} * ${axis}_step;
    % endif
    const int whole_${axis} = (int)at_${axis}, ${axis}0 = clamp(whole_${axis}, 0, ${last});
    const int ${axis}1 = clamp(whole_${axis} + (at_${axis} > whole_${axis}), 0, ${last});
  % endif
  % if layer.operation == 'Bilinear':
    const ${number} ${axis}1_weight = at_${axis} - ${axis}0 * ${one}, ${axis}0_weight = ${one} - ${axis}1_weight;
  % endif
% endfor

  for (int turn = 0; turn < ${kernel.turns}; ++turn) {
    const int column = ${run_start(f'(lane + turn * {kernel.lanes})', width, channels)};
% if layer.operation == 'NearestNeighbor':
    ${self.finish(cell('y0', 'x0'), 'pixel', 'column')}
% else:
    ${memory.vector(number, width)} sum = 0;
  % for y, x in ('y0', 'x0'), ('y1', 'x0'), ('y0', 'x1'), ('y1', 'x1'):
    <% value = cell(y, x) if kernel.input.working_type == number else memory.convert(number, width, cell(y, x)) %>\
    sum += ${value} * ${y}_weight * ${x}_weight;
  % endfor
  % if bits:
    sum = (sum < 0 ? sum - ${one * one // 2} : sum + ${one * one // 2}) / ${one * one};
  % endif
    <% result = 'sum' if kernel.input.working_type == number else memory.convert('int', width, 'sum + 0.5f') %>\
    ${self.finish(result, 'pixel', 'column')}
% endif
  }
  }
