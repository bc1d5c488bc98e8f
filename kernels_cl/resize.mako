## Resizing. The order of the operations is the reference's, so that integer results are the same.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%
  width, (height, length, channels) = epilogue.width, shape[1:]
  number, one = ('int', 1 << fraction_bits) if fraction_bits else ('float', '1.0f')
  across_count = str(layer.size[1])
  def pixel(y, x):
      return memory.load(input, 'image + (%s * %s + %s) * %s' % (y, str(length), x, channels), width, epilogue.aligned)
%>\
  {
  #pragma OPENCL FP_CONTRACT OFF
  const int column = ${memory.start('across', width, channels)};
  const int y = down / ${across_count} % ${layer.size[0]}, x = down % ${across_count};
  global const ${input.ctype} *image = input + down / ${layer.size[0] * layer.size[1]} * ${height * length * channels} + column;
% for axis, step, size in zip('yx', steps, (height, length)):
  % if layer.operation == 'NearestNeighbor':
    const int ${axis}0 = min((int)${'round' if layer.align_corners else 'floor'}((${axis} + ${'0.5f' if layer.half_pixel_centers else '0.0f'}) * ${step}), ${size - 1});
  % elif fraction_bits:
    const int at_${axis} = ${axis} * ${step}${' + %s / 2 - %d' % (step, one // 2) if layer.half_pixel_centers else ''};
    const int ${axis}0 = clamp(at_${axis} >> ${fraction_bits}, 0, ${size - 1}), ${axis}1 = clamp((at_${axis} + ${one - 1}) >> ${fraction_bits}, 0, ${size - 1});
  % else:
    const float at_${axis} = ${'(%s + 0.5f) * %s - 0.5f' % (axis, step) if layer.half_pixel_centers else '%s * %s' % (axis, step)};
    const int whole_${axis} = (int)at_${axis};
    const int ${axis}0 = clamp(whole_${axis}, 0, ${size - 1}), ${axis}1 = clamp(whole_${axis} + (at_${axis} > whole_${axis}), 0, ${size - 1});
  % endif
  % if layer.operation == 'Bilinear':
    const ${number} ${axis}1_weight = at_${axis} - ${axis}0 * ${one}, ${axis}0_weight = ${one} - ${axis}1_weight;
  % endif
% endfor
% if layer.operation == 'NearestNeighbor':
  ${self.finish(pixel('y0', 'x0'), 'down', 'column')}
% else:
  ${memory.vector(number, width)} sum = 0;
  % for y, x in ('y0', 'x0'), ('y1', 'x0'), ('y0', 'x1'), ('y1', 'x1'):
    sum += ${pixel(y, x) if input.working_type == number else memory.convert(number, width, pixel(y, x))} * ${y}_weight * ${x}_weight;
  % endfor
  % if fraction_bits:
    ${self.finish('(sum < 0 ? sum - %d : sum + %d) / %d' % (one * one // 2, one * one // 2, one * one), 'down', 'column')}
  % else:
    ${self.finish('sum' if input.working_type == number else memory.convert('int', width, 'sum + 0.5f'), 'down', 'column')}
  % endif
% endif
  }
