## Transposes a tile in registers, so that both its loads and its stores are vectors.
## Each of `loads` and `stores` is an offset, and the numbers of the tile's elements that lie there.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="moving" file="moving.mako"/>
<%
  held = {element: memory.lane('v%d' % n, len(elements), lane) for n, (_, elements) in enumerate(loads) for lane, element in enumerate(elements)}
  first, second = axes
  count = -(-second.size // sides[1])
%>\
  const int outer = down / ${count};
  const int i = ${memory.start('across', sides[0], first.size)}, j = ${memory.start('down %% %d' % count, sides[1], second.size)};
  const int source = source_start + ${memory.offset('outer', source_terms)} + i * ${first.source_stride} + j * ${second.source_stride};
  const int result = result_start + ${memory.offset('outer', result_terms)} + i * ${first.result_stride} + j * ${second.result_stride};
% for offset, elements in loads:
  const ${moving.carried(input, len(elements))} v${loop.index} = ${moving.load(input, 'source + %d' % offset, len(elements), source_aligned)};
% endfor
% for offset, elements in stores:
  ${memory.store(output, 'output + (result + %d)' % offset, len(elements), result_aligned, '(%s)(%s)' % (moving.carried(input, len(elements)), ', '.join(map(held.get, elements))))}
% endfor
