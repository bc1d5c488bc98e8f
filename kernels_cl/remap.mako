## Copies strided boxes, for a `Remap` of `compiler/ops/remapping.py`. They take turns along each row of the launch.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="moving" file="moving.mako"/>
<%! ids = ('vector', 'row') %>\
% if len(kernel.copies) == 1:
  ${move(kernel.copies[0])}
% else:
  % for copy in kernel.copies:
    ${'' if loop.first else '} else '}${'' if loop.last else f'if (vector < {copy.end}) '}{
      ${move(copy)}
  % endfor
  }
% endif

<%def name="move(copy)" buffered="True" filter="trim">
  % for name, value in copy.coordinates.items():
    const int ${name} = ${value};
  % endfor
  const int source = ${copy.source_row};
  const int result = ${copy.result_offset};
  const ${moving.carried(copy.input, copy.width)} value = ${filled(copy, copy.row_inside, copy.width, loaded(copy))};
  <% value = memory.look_up(copy.table, copy.width, 'value') if copy.table else 'value' %>\
  ${moving.store(copy.output, 'result', copy.width, copy.result_aligned, value)}
</%def>

## The vector at `column`: in one load, as one element in every lane, or lane by lane.
<%def name="loaded(copy)" buffered="True" filter="trim">
  % if copy.contiguous or copy.width == 1:
    ${fetch(copy, 0, copy.width)}
  % elif copy.repeats:
    ${moving.spread(copy.input, copy.width, fetch(copy, 0, 1))}
  % else:
    (${moving.carried(copy.input, copy.width)})(
    % for lane in range(copy.width):
      (${moving.carried(copy.input, 1)})(${fetch(copy, lane, 1)})${'' if loop.last else ','}
    % endfor
    )
  % endif
</%def>

<%def name="fetch(copy, lane, width)" buffered="True" filter="trim">
  <% value = moving.load(copy.input, copy.source_offset(lane), width, copy.source_aligned) %>
  ${filled(copy, copy.column_inside(lane), width, value)}
</%def>

## A value where the condition holds or there is none, and else the fill.
<%def name="filled(copy, inside, width, value)" buffered="True" filter="trim">
  % if inside:
    <% fill = copy.fill if copy.fill.kind == 'scalar' else moving.load(copy.fill, 0, 1, True) %>
    ${inside} ? (${value}) : ${moving.spread(copy.input, width, fill)}
  % else:
    ${value}
  % endif
</%def>
