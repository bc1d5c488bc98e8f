## How the kernels that walk along axes combine values. A `sharing` is a `Sharing` of `compiler/ops/walks.py`.
<%namespace name="memory" file="memory.mako"/>
## The parts that a work-item reads after one barrier, or twice as many if that saves a second barrier.
<%! FAN_IN = 8 %>

## Two values as one. fmax and fmin skip NaNs, as LiteRT does.
<%def name="pair(operation, type, first, second)" buffered="True" filter="trim">
  % if operation in ('Max', 'Min'):
    ${'f' if type == 'float' else ''}${operation.lower()}(${first}, ${second})
  % else:
    (${first} ${'*' if operation == 'Prod' else '+'} ${second})
  % endif
</%def>

## The value that changes nothing. For an extreme it is a NaN, which remains if there is nothing but NaNs.
<%def name="neutral(operation, type)" buffered="True" filter="trim">
  % if type == 'float':
    ${{'Sum': '0.0f', 'Prod': '1.0f', 'Max': 'NAN', 'Min': 'NAN'}[operation]}
  % else:
    ${{'Sum': '0', 'Prod': '1', 'Max': f'{type.upper()}_MIN', 'Min': f'{type.upper()}_MAX'}[operation]}
  % endif
</%def>

## The lanes of a vector as one.
<%def name="lanes(operation, type, value, width)" buffered="True" filter="trim">
  <%
    parts = [memory.lane(value, width, index) for index in range(width)]
    while len(parts) > 1:
        parts = [pair(operation, type, *both) for both in zip(parts[::2], parts[1::2])]
  %>
  ${parts[0]}
</%def>

## Defines the work-item's `walk` and which `member` of it it is. A spare walk repeats the last, to reach the barriers.
<%def name="locate(sharing)" buffered="True" filter="trim">
  ## A lone member's `item` is zero. If Mesa knew that, it would unroll short walks, and keep so much that it spills.
  const int member = ${sharing.member if serial or sharing.members > 1 else 'item'}, slot = ${sharing.slot};
  % if sharing.has_spare:
    const bool spare = group * ${sharing.walks} + slot >= ${sharing.count};
    const int walk = min(group * ${sharing.walks} + slot, ${sharing.count - 1});
  % else:
    const int walk = ${scaled('group', sharing.walks)} + slot;
  % endif
</%def>

## Combines the variable `value` over a walk's members. All take the parts in one order, and so get the same result.
<%def name="share(sharing, operation, type, width, value, barrier)" buffered="True" filter="trim">
  <%
    values, members = memory.vector(type, width), sharing.members
    kept = FAN_IN if members > 2 * FAN_IN else members
    own, other = (f'{value}_parts[{place}][slot]' for place in ('member', 'i'))
  %>
  % if members > 1:
    local ${values} ${value}_parts[${members}][${sharing.walks}];
    ${own} = ${value};
    ${barrier}
    % if kept < members:
      if (member < ${kept}) {
        for (int i = member + ${kept}; i < ${members}; i += ${kept}) ${value} = ${pair(operation, type, value, other)};
        ${own} = ${value};
      }
      ${barrier}
    % endif
    ${value} = ${value}_parts[0][slot];
    for (int i = 1; i < ${kept}; ++i) ${value} = ${pair(operation, type, value, other)};
  % endif
</%def>
