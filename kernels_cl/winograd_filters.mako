## Winograd's transform of packed filters, for a `FilterTransform` of `compiler/ops/winograd_filters.py`.
## A work-item takes the nine taps at one place of the product's layout, and gives each product its weight there.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%! ids = ('vector', 'unused') %>\
<%
  width, count, span = kernel.width, kernel.count, range(len(kernel.matrix))
  floats = memory.vector('float', width)
  def pointer(buffer, plane):
      return memory.at(buffer, scaled('vector', width, plane * count))
%>\
% for x in range(3):
  % for y in range(3):
    <% codes = memory.stored('char', pointer(kernel.codes, 3 * y + x), width, True) %>\
    const ${floats} v${y}_${x} = ${memory.convert('float', width, codes)};
  % endfor
% endfor
% for y in span:
  % for x in range(3):
    const ${floats} t${y}_${x} = ${kernel.combination(y, [f'v{i}_{x}' for i in range(3)])};
  % endfor
  % for x in span:
    <% value = kernel.combination(x, [f't{y}_{i}' for i in range(3)]) %>\
    ${memory.store(kernel.output, pointer(kernel.output, y * len(span) + x), width, True, value)}
  % endfor
% endfor
