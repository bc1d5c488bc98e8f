## What the templates that only move elements share.
<%namespace name="memory" file="memory.mako"/>

## Integers travel in their stored type, so 64-bit ones stay whole. Floats may be stored in two precisions.
<%def name="carried(buffer, width)" buffered="True" filter="trim">
  ${memory.vector('float' if buffer.working_type == 'float' else buffer.ctype, width)}
</%def>

<%def name="load(buffer, offset, width, aligned)" buffered="True" filter="trim">
  <% pointer = '%s + (%s)' % (buffer, offset) %>
  % if buffer.working_type == 'float':
    ${memory.load(buffer, pointer, width, aligned)}
  % else:
    ${memory.stored(buffer.ctype, pointer, width, aligned)}
  % endif
</%def>

## A scalar in every lane.
<%def name="spread(buffer, width, value)" buffered="True" filter="trim">
  (${carried(buffer, width)})((${carried(buffer, 1)})(${value}))
</%def>

## Defines `found`: whether a tuple of indices lies within `sizes`; and then `place`: its flat index there.
## An index is compared in its own type, before anything narrows it.
<%def name="locate(indices, number, sizes, from_end)" buffered="True" filter="trim">
  bool found = true;
  uint place = 0;
  % for size in map(str, sizes):
    <% index = 'index%d' % loop.index %>\
    const ${'long' if indices.ctype == 'long' else 'int'} ${index} = indices[(${number}) * ${len(sizes)} + ${loop.index}];
    found = found && ${index} >= ${'-' + size if from_end else 0} && ${index} < ${size};
    place = place * ${unsigned(sizes[loop.index])} + (uint)(${index} < 0 ? ${index} + ${size} : ${index});
  % endfor
</%def>
