## The passes of `normalize.mako` over a member's share of a line.
<%namespace name="memory" file="memory.mako"/>
<%namespace name="combining" file="combining.mako"/>

## Defines where the line's i-th vector lies.
<%def name="place()" buffered="True" filter="trim">
  % if kernel.along:
    const int column = ${run_start('i', epilogue.width, kernel.lines.length)};
  % else:
    const int row = first + ${scaled('i', kernel.lines.stride)};
  % endif
</%def>

## That vector. It gets a statement of its own, so that a product with beta is rounded in the same way in every pass.
<%def name="load()" buffered="True" filter="trim">
  <% pointer = memory.at(kernel.input, scaled('row', epilogue.columns), 'column') %>
  ${memory.load(kernel.input, pointer, epilogue.width, epilogue.aligned)}${' * beta' if kernel.scaled else ''}
</%def>

## Loads the vectors that stay in registers, if any. Past the line's end, it repeats the last one.
<%def name="hold()" buffered="True" filter="trim">
  % for n in range(kernel.held):
    ${memory.vector(kernel.input.working_type, epilogue.width)} held${n};
    {
      const int i = min(member + ${n * kernel.sharing.members}, ${kernel.steps - 1});
      ${place()}
      held${n} = ${load()};
    }
  % endfor
</%def>

## Runs a statement for each of the member's vectors, as `x`.
<%def name="each(statement)" buffered="True" filter="trim">
  <% values, members = memory.vector(kernel.input.working_type, epilogue.width), kernel.sharing.members %>
  % for n in range(kernel.held):
    ${f'if (member < {kernel.steps - n * members}) ' if (n + 1) * members > kernel.steps else ''}{
      const int i = member + ${n * members};
      ${place()}
      const ${values} x = held${n};
      ${statement}
    }
  % endfor
  % if not kernel.held:
    for (int i = member; i < ${kernel.steps}; i += ${members}) {
      ${place()}
      const ${values} x = ${load()};
      ${statement}
    }
  % endif
</%def>

## Declares `name` as the combination of a term in `x` over the line.
<%def name="statistic(name, operation, term, barrier)" buffered="True" filter="trim">
  <%
    width, type = epilogue.width, kernel.input.working_type
    values, lanes, part = memory.vector(type, width), width if kernel.along else 1, f'{name}_part'
    if kernel.along and not epilogue.aligned and operation == 'Sum':  # the last vector overlaps the one before
        numbers = f"({memory.vector('int', width)})({', '.join(map(str, range(width)))})"
        term = f'({numbers} + column < i * {width} ? ({values})0 : {term})'
  %>\
  ${values} ${part} = ${combining.neutral(operation, type)};
  ${each(f'{part} = {combining.pair(operation, type, part, term)};')}
  ${memory.vector(type, width // lanes)} ${name} = ${combining.lanes(operation, type, part, lanes)};
  ${combining.share(kernel.sharing, operation, type, width // lanes, name, barrier)}
</%def>
