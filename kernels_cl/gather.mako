## Turns (batch, outer, sizes..., columns) into (batch, outer, tuples, columns). A tuple outside `sizes` gives zeros.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="moving" file="moving.mako"/>
<%
  import math
  aligned = columns % width == 0
  source = '(down / %d * %d + (int)place) * %d + column' % (tuples, math.prod(sizes), columns)
%>\
  const int column = ${memory.start('across', width, columns)};
  ${moving.locate(indices, 'down / %d * %d + down %% %d' % (outer * tuples, tuples, tuples), sizes)}
  const ${moving.carried(input, width)} value = found ? ${moving.load(input, source, width, aligned)} : ${moving.spread(input, width, 'zero')};
  ${memory.store(output, 'output + down * %d + column' % columns, width, aligned, 'value')}
