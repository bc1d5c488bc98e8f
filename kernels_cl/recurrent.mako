## The frame of a range of steps of a recurrent layer, for a `Walk` of `compiler/ops/recurrent.py`.
## A team walks through one item of the batch. A template that inherits this gives one step, which turns `state` and
## `given`, the input's share of the gates, into the next `state`. The team meets between a step's phases, and after it.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%! ids = ('member', 'item') %>\
<% sizes, lanes, output, input_sums = kernel.sizes, kernel.lanes, kernel.output, kernel.input_sums %>\
  ${shared()} *sums = ${memory.at(kernel.working, f'item * {sizes.pitch}')}, *state = sums + ${sizes.sums};
  ${self.arrays()}
  const int steps = ${sizes.steps}, batch = ${sizes.batch};
  const int length = ${'clamp(lengths[item], 0, steps)' if kernel.lengths else 'steps'};
% if kernel.flag:
  if (member == 0 && length != lengths[item]) ${kernel.flag} = 1;
% endif
  const int first_step = turn * ${kernel.span}, end_step = min(first_step + ${kernel.span}, steps);
  if (first_step == 0) {
% for state in kernel.states:
    <% pointer = memory.at(state.first, f'item * {state.count}', 'unit') %>\
    ${each(state.count)} ${state.array}[unit] = length ? ${memory.load(state.first, pointer, 1, True)} : 0;
% endfor
  }
  ${meet()}

  for (int step = first_step; step < min(end_step, length); ++step) {
    const int time = ${kernel.time}, row = ${kernel.row};
    global const ${input_sums.ctype} *given = ${memory.at(input_sums, f'row * {sizes.gates * sizes.units}')};
    ${next.body()}
    ${each(sizes.outputs // lanes)} {
      <% pointer = memory.at(output, f'row * {sizes.outputs}', scaled('unit', lanes)) %>\
      ${memory.store(output, pointer, lanes, True, at('state'))}
    }
  }
% if kernel.lengths:
  for (int time = max(first_step, length); time < end_step; ++time) {
    const int row = ${kernel.row};
    ${each(sizes.outputs)} ${memory.store(output, memory.at(output, f'row * {sizes.outputs}', 'unit'), 1, True, '0.0f')}
  }
% endif

% for state in kernel.states:
  <% pointer = memory.at(state.last, f'item * {state.count}', 'unit') %>\
  ${each(state.count)} ${memory.store(state.last, pointer, 1, True, f'{state.array}[unit]')}
% endfor

## Declares what a step keeps in the working memory behind `state`, which has room for two arrays of units.
<%def name="arrays()"></%def>

## Volatile, because a compiler may keep what lies behind a restricted pointer in registers across a barrier.
<%def name="shared(width=1)" buffered="True" filter="trim">
  ${'volatile ' * (kernel.team > 1)}global ${memory.vector(kernel.working.ctype, width)}
</%def>

<%def name="meet()" buffered="True">${'barrier(CLK_GLOBAL_MEM_FENCE);' * (kernel.team > 1)}</%def>

<%def name="each(count)" buffered="True">for (int unit = member; unit < ${count}; unit += ${kernel.team})</%def>

## The vector of `lanes` elements that `unit` counts, in an array or in one gate of it.
<%def name="at(array, gate=0)" buffered="True" filter="trim">
  ((${shared(kernel.lanes)} *)${array})[${scaled('unit', 1, gate * kernel.sizes.units // kernel.lanes)}]
</%def>

## The input's share of one gate, for that vector.
<%def name="given(gate=0)" buffered="True" filter="trim">
  <% offset = scaled('unit', kernel.lanes, gate * kernel.sizes.units) %>
  ${memory.load(kernel.input_sums, f'given + {offset}', kernel.lanes, True)}
</%def>

## Sets `sums` to the product of one of the `matrices` and a vector, whose i-th element is `element`.
<%def name="product(role, element)" buffered="True" filter="trim">
  <%
    matrix, type = kernel.matrices[role], kernel.working.ctype
    weights, width, indices = matrix.weights, matrix.width, range(matrix.vectors)
    def of_rows(buffer, index):
        row = scaled('block', matrix.vectors * width, index * width)
        return memory.load(buffer, memory.at(buffer, row), width, True)
  %>
  for (int block = member; block < ${matrix.blocks}; block += ${kernel.team}) {
    int w = ${scaled('block', matrix.block_stride, matrix.start)};
    ${memory.vector(type, width)} ${', '.join(f'sum{index} = 0' for index in indices)};
  % for index in indices if matrix.zeros else ():
    const ${memory.vector('float', width)} zero${index} = ${of_rows(matrix.zeros, index)};
  % endfor
    for (int i = 0; i < ${matrix.depth}; ++i, w += ${matrix.depth_stride}) {
      global const ${weights.ctype} *column = ${memory.at(weights, 'w')};
      const ${type} x = ${element};
  % for index in indices:
    <%
      value = memory.load(weights, scaled('column', 1, index * width), width, True)
      value = memory.convert('float', width, value) if matrix.scales else value
    %>\
      sum${index} += x * ${f'({value} - zero{index})' if matrix.zeros else value};
  % endfor
    }
  % for index in indices:
    % if matrix.scales:
      sum${index} *= ${of_rows(matrix.scales, index)};
    % endif
    ((${shared(width)} *)sums)[${scaled('block', matrix.vectors, index)}] = sum${index};
  % endfor
  }
  ${meet()}
</%def>
