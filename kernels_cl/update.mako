## Scatters rows into a cache's twin, for an `Update` of `compiler/ops/updating.py`. Each row has only one writer:
## the last update that picks it, or else the one that finds it in the list of stale rows, where -1 stands for none.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="moving" file="moving.mako"/>
<%! ids = ('vector', 'own') %>\
<% lookup = kernel.lookup %>\
  const int column = ${run_start('vector', lookup.width, lookup.columns)};
  int row, stale_row = ${kernel.stale}[own];
  {
    ${moving.locate(lookup, 'own')}
% if lookup.flag:
    if (!found) ${lookup.flag} = 1;
% endif
    row = found ? (int)place : -1;
  }
  for (int number = 0; number < ${lookup.tuples}; ++number) {
    ${moving.locate(lookup, 'number')}
    if (found && (int)place == row && number > own) row = -1;
    if (found && (int)place == stale_row) stale_row = -1;
  }
  if (vector == 0) ${kernel.written}[own] = row;
  if (stale_row >= 0) ${copy(kernel.latest, 'stale_row', 'stale_row')}
  if (row >= 0) ${copy(kernel.updates, 'own', 'row')}

<%def name="copy(source, source_row, result_row)" buffered="True" filter="trim">
  <%
    width, aligned, columns = kernel.lookup.width, kernel.lookup.aligned, kernel.lookup.columns
    value = moving.load(source, f'{source_row} * {columns} + column', width, aligned)
  %>
  ${moving.store(kernel.output, f'{result_row} * {columns} + column', width, aligned, value)}
</%def>
