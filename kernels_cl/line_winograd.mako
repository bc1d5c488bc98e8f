## Winograd's transforms along a line, for a `LineTransform` of `compiler/ops/line_winograd.py`. A work-item takes one
## tile and one vector of channels: from the line to the products' inputs, or from their results to the line.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%! ids = ('vector', 'tile') %>\
<%
  tiles, width, length, channels = kernel.tiles, kernel.width, kernel.length, kernel.channels
  floats, aligned, gap = memory.vector('float', width), channels % width == 0, tiles.dilation
  one_line = known_equal(tiles.lines, 1)
%>\
  const int number = tile${f' + min(turn * {kernel.bands[0]}, {kernel.bands[1]})' if kernel.bands else ''};
  const int line = ${'0' if one_line else digit('number', tiles.in_line)}, own = number - line * ${tiles.in_line};
  const int first = own + ${digit('own', gap)} * ${(kernel.side - 1) * gap} - ${kernel.padding};
  const int pixel = line * ${length} + first, column = ${run_start('vector', width, channels)};
  const int place = tile * ${tiles.products * channels} + column;
% for n in range(tiles.products):
  % if kernel.output:
    <% pointer = memory.at(kernel.input, f'((pixel + {n * gap}) * {channels} + column)') %>\
    const ${floats} v${n} = ${inside(n)} ? ${memory.load(kernel.input, pointer, width, aligned)} : (${floats})0.0f;
  % else:
    const ${floats} v${n} = ${memory.load(kernel.input, in_scratch(kernel.input, n), width, aligned)};
  % endif
% endfor
% for n, value in enumerate(kernel.values):
  % if kernel.output:
    ${memory.store(kernel.output, in_scratch(kernel.output, n), width, aligned, value)}
  % else:
    if (${inside(n)}) ${self.finish(value, f'pixel + {n * gap}', 'column')}
  % endif
% endfor

<%def name="inside(n)" buffered="True" filter="trim">
  (uint)(first + ${n * kernel.tiles.dilation}) < ${unsigned(kernel.length)}
</%def>

<%def name="in_scratch(buffer, n)" buffered="True" filter="trim">
  ${scaled(memory.at(buffer, 'place'), 1, n * kernel.channels)}
</%def>\
