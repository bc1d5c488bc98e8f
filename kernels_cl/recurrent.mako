## The frame of a range of steps of a recurrent layer. A team walks through one row of the batch.
## A template that inherits it gives one step, which turns `state` and `given`, the input's share of the gates,
## into the next `state`. The team meets between the phases of a step, and at its end.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%
  outputs, vectors = sizes.outputs, sizes.outputs // lanes
  time_major, reverse = getattr(layer, 'time_major', False), getattr(layer, 'reverse', False)
%>\
  ${shared()} *sums = working + down * ${sizes.pitch}, *state = sums + ${sizes.sums};
  ${self.arrays()}
  const int steps = ${sizes.steps}, batch = ${sizes.batch};
  const int length = ${'clamp(lengths[down], 0, steps)' if lengths else 'steps'};
% if flag:
  if (across == 0 && length != lengths[down]) ${flag} = 1;
% endif
  const int first_step = turn * ${span}, end_step = min(first_step + ${span}, ${sizes.steps});
  if (first_step == 0) {
% for array, count, first, _ in states:
    ${each(count)} ${array}[unit] = length ? ${memory.load(first, f'{first} + down * {count} + unit', 1, True)} : 0;
% endfor
  }
  ${meet()}

  for (int turn = first_step; turn < min(end_step, length); ++turn) {
    const int time = ${'length - 1 - turn' if reverse else 'turn'};
    const int row = ${'time * batch + down' if time_major else 'down * steps + time'};
    global const ${input_sums.ctype} *given = input_sums + row * ${sizes.gates * sizes.units};
    ${next.body()}
    ${each(vectors)} {
      ${memory.store(output, f'output + row * {outputs} + unit * {lanes}', lanes, True, at('state'))}
    }
  }
% if lengths:
  for (int time = max(first_step, length); time < end_step; ++time) {
    const int row = ${'time * batch + down' if time_major else 'down * steps + time'};
    ${each(outputs)} ${memory.store(output, f'output + row * {outputs} + unit', 1, True, '0.0f')}
  }
% endif

% for array, count, _, last in states:
  ${each(count)} ${memory.store(last, f'{last} + down * {count} + unit', 1, True, f'{array}[unit]')}
% endfor

## Declares what a step keeps in the working memory behind `state`, which has room for two arrays of units.
<%def name="arrays()"></%def>

## Volatile, because a compiler may keep what lies behind a restricted pointer in registers across a barrier.
<%def name="shared(width=1)" buffered="True">${'volatile ' * (team > 1)}global ${memory.vector(working.ctype, width)}</%def>

<%def name="meet()" buffered="True">${'barrier(CLK_GLOBAL_MEM_FENCE);' * (team > 1)}</%def>

<%def name="each(count)" buffered="True">for (int unit = across; unit < ${count}; unit += ${team})</%def>

## The vector of `lanes` elements that `unit` counts, in an array or in one gate of it.
<%def name="at(array, gate=0)" buffered="True" filter="trim">
  ((${shared(lanes)} *)${array})[${f'{gate * sizes.units // lanes} + ' if gate else ''}unit]
</%def>

## The input's share of one gate, for that vector.
<%def name="given(gate=0)" buffered="True" filter="trim">
  ${memory.load(input_sums, f'given + {gate * sizes.units} + unit * {lanes}', lanes, True)}
</%def>

## Sets `sums` to the product of a matrix and a vector, whose i-th element is `element`.
<%def name="product(matrix, element)" buffered="True" filter="trim">
  <% weights, width, indices = matrix.weights, matrix.width, range(matrix.vectors) %>
  for (int block = across; block < ${matrix.blocks}; block += ${team}) {
    global const ${weights.ctype} *column = ${weights} + ${matrix.start} + block * ${matrix.block_stride};
    ${memory.vector(working.ctype, width)} ${', '.join(f'sum{index} = 0' for index in indices)};
    for (int i = 0; i < ${matrix.depth}; ++i, column += ${matrix.depth_stride}) {
      const ${working.ctype} x = ${element};
  % for index in indices:
      sum${index} += x * ${memory.load(weights, f'column + {index * width}', width, True)};
  % endfor
    }
  % for index in indices:
    ((${shared(width)} *)sums)[block * ${matrix.vectors} + ${index}] = sum${index};
  % endfor
  }
  ${meet()}
</%def>
