## Turns (batch, outer, sizes..., columns) into (batch, outer, tuples, columns), for a `Gather` of
## `compiler/ops/indexing.py`. A tuple outside the sizes gives zeros, and sets the flag if there is one.
<%inherit file="base.mako"/>
<%namespace name="moving" file="moving.mako"/>
<%! ids = ('vector', 'row') %>\
<% lookup, input, width = kernel.lookup, kernel.input, kernel.lookup.width %>\
  const int column = ${run_start('vector', width, lookup.columns)};
  const int number = ${kernel.tuple_number};
  ${moving.locate(lookup, 'number')}
% if lookup.flag:
  if (!found) ${lookup.flag} = 1;
% endif
  const int source = ${kernel.source_offset};
  const ${moving.carried(input, width)} value =
    found ? ${moving.load(input, 'source', width, lookup.aligned)} : ${moving.spread(input, width, lookup.zero)};
  ${moving.store(kernel.output, flat(('row', 'column'), [lookup.columns]), width, lookup.aligned, 'value')}
