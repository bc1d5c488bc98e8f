## Turns (batch, outer, sizes..., columns) into (batch, outer, tuples, columns).
## A tuple outside `sizes` gives zeros, and sets the flag if there is one.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="moving" file="moving.mako"/>
<%
  import math
  count, length = str(tuples), str(columns)
  source = '(down / %s * %s + (int)place) * %s + column' % (count, str(math.prod(sizes)), length)
%>\
  const int column = ${memory.start('across', width, columns)};
  ${moving.locate(indices, 'down / %s * %s + down %% %s' % (str(outer * tuples), count, count), sizes, from_end)}
% if flag:
  if (!found) ${flag} = 1;
% endif
  const ${moving.carried(input, width)} value = found ? ${moving.load(input, source, width, aligned)} : ${moving.spread(input, width, 'zero')};
  ${memory.store(output, 'output + down * %s + column' % length, width, aligned, 'value')}
