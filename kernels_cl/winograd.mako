## Winograd's transforms, matrix * tile * matrix^T, for a `Transform` of `compiler/ops/winograd.py`. A work-item takes
## one tile and one vector of channels: from the picture to the products' inputs, or from their results to the picture.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%! ids = ('vector', 'patch') %>\
<%
  side, width, span, (_, height, length, channels) = kernel.side, kernel.width, range(kernel.side + 2), kernel.picture
  floats, aligned, (tiles_down, tiles_across) = memory.vector('float', width), channels % width == 0, kernel.tiles
%>\
  const int number = patch${f' + min(turn * {kernel.bands[0]}, {kernel.bands[1]})' if kernel.bands else ''};
  const int column = ${memory.start('vector', width, channels)}, image = number / ${tiles_across} / ${tiles_down};
  const int top = number / ${tiles_across} % ${tiles_down} * ${side}${kernel.shift(0)};
  const int left = number % ${tiles_across} * ${side}${kernel.shift(1)};
  const int pixel = (image * ${height} + top) * ${length} + left, tile = patch * ${len(span) ** 2 * channels} + column;
% for x in span:
  % for y in span:
    % if kernel.output:
      <%
        pointer = memory.at(kernel.input, f'((pixel + {y} * {length} + {x}) * {channels} + column)')
        inside = f'(uint)(top + {y}) < (uint){height} && (uint)(left + {x}) < (uint){length}'
      %>\
      const ${floats} v${y}_${x} = ${inside} ? ${memory.load(kernel.input, pointer, width, aligned)} : (${floats})0.0f;
    % else:
      const ${floats} v${y}_${x} = ${memory.load(kernel.input, in_scratch(kernel.input, y, x), width, aligned)};
    % endif
  % endfor
  % for y in range(len(kernel.matrix)):
    const ${floats} t${y}_${x} = ${kernel.combination(y, [f'v{i}_{x}' for i in span])};
  % endfor
% endfor
% if kernel.scales:
  const ${floats} scale = ${memory.load(kernel.scales, memory.at(kernel.scales, 'column'), width, aligned)};
% endif
% for y in range(len(kernel.matrix)):
  % for x in range(len(kernel.matrix)):
    <% value = kernel.combination(x, [f't{y}_{i}' for i in span]) %>\
    % if kernel.output:
      ${memory.store(kernel.output, in_scratch(kernel.output, y, x), width, aligned, value)}
    % else:
      <% value = f'({value}) * scale' if kernel.scales else value %>\
      ${kernel.guard(y, x)}${self.finish(value, f'pixel + {y} * {length} + {x}', 'column')}
    % endif
  % endfor
% endfor
<%def name="in_scratch(buffer, y, x)" buffered="True" filter="trim">
  <% place = (y * (kernel.side + 2) + x) * kernel.picture[-1] %>
  ${memory.at(buffer, f'(tile + {place})') if serial else scaled(memory.at(buffer, 'tile'), 1, place)}
</%def>\
