## What the templates that only move elements share.
<%namespace name="memory" file="memory.mako"/>

## Integers travel in their stored type, so 64-bit ones stay whole. Floats may be stored in two precisions.
<%def name="carried(buffer, width)" buffered="True" filter="trim">
  ${memory.vector('float' if buffer.working_type == 'float' else buffer.ctype, width)}
</%def>

<%def name="load(buffer, offset, width, aligned)" buffered="True" filter="trim">
  <% pointer = memory.at(buffer, f'({offset})') %>
  % if buffer.working_type == 'float':
    ${memory.load(buffer, pointer, width, aligned)}
  % else:
    ${memory.stored(buffer.ctype, pointer, width, aligned)}
  % endif
</%def>

<%def name="store(buffer, offset, width, aligned, value)" buffered="True" filter="trim">
  ${memory.store(buffer, memory.at(buffer, f'({offset})'), width, aligned, value)}
</%def>

## A scalar in every lane.
<%def name="spread(buffer, width, value)" buffered="True" filter="trim">
  (${carried(buffer, width)})((${carried(buffer, 1)})(${value}))
</%def>

## Defines `found`: whether the tuple `number` of a `Lookup` lies within its sizes; and `place`: its flat index there.
## An index is compared in its own type, before anything narrows it.
<%def name="locate(lookup, number)" buffered="True" filter="trim">
  bool found = true;
  uint place = 0;
  % for axis, size in enumerate(lookup.sizes):
    <% index, offset = f'index{axis}', scaled(number, len(lookup.sizes), axis) %>\
    const ${'long' if lookup.indices.ctype == 'long' else 'int'} ${index} = ${load(lookup.indices, offset, 1, True)};
    found = found && ${index} >= ${f'-{size}' if lookup.from_end else 0} && ${index} < ${size};
    place = place * ${unsigned(size)} + (uint)(${index} < 0 ? ${index} + ${size} : ${index});
  % endfor
</%def>
