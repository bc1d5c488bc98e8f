## A range of an LSTM's steps. A team walks through one row of the batch, and meets between the phases of a step.
## The formulas come from `lstm_real.mako` or `lstm_integer.mako`; gates are numbered from the output gate back.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="formulas" file="${'lstm_real.mako' if context['working'].ctype == 'float' else 'lstm_integer.mako'}"/>
<%
  type, units, outputs = working.ctype, sizes.units, sizes.outputs
  input_gate, forget_gate, cell_gate, output_gate = range(sizes.gates - 4, sizes.gates)
  time = '(%d - turn)' % (sizes.steps - 1) if getattr(layer, 'reverse', False) else 'turn'
%>\
  ${shared()} *sums = working + down * ${sizes.pitch}, *state = sums + ${sizes.sums};
  ${shared()} *cell = state + ${outputs}, *hidden = ${'cell + %d' % units if layer.projection else 'state'};
  if (first_step == 0) {
    ${each(outputs)} state[unit] = ${memory.load(output_state, 'output_state + down * %d + unit' % outputs, 1, True)};
    ${each(units)} cell[unit] = ${memory.load(cell_state, 'cell_state + down * %d + unit' % units, 1, True)};
  }
  ${meet()}

  for (int turn = first_step; turn < end_step; ++turn) {
% if getattr(layer, 'time_major', False):
    const int row = ${time} * ${sizes.batch} + down;
% else:
    const int row = down * ${sizes.steps} + ${time};
% endif
    global const ${input_sums.ctype} *given = input_sums + row * ${sizes.gates * units};
    ${product('state', *recurrent_weights)}
% if layer.layer_norm:
  % for gate in range(output_gate):
    ${formulas.moments(gate)}
  % endfor
    ${meet()}
% endif
    ${each(units)} {
      const ${type} forget = ${formulas.sigmoid(forget_gate)};
      const ${type} admit = ${formulas.one() + ' - forget' if layer.cifg else formulas.sigmoid(input_gate)};
      cell[unit] = ${formulas.next_cell(cell_gate)};
    }
% if layer.layer_norm:
    ${meet()}
    ${formulas.moments(output_gate)}
% endif
    ${each(units)} {
      const ${type} emit = ${formulas.sigmoid(output_gate)};
      hidden[unit] = ${formulas.hidden()};
    }
    ${meet()}
% if layer.projection:
    ${product('hidden', *context['projection_weights'])}
    ${each(outputs)} state[unit] = ${formulas.projected()};
    ${meet()}
% endif
    ${each(outputs)} ${memory.store(output, 'output + row * %d + unit' % outputs, 1, True, 'state[unit]')}
  }

  ${each(outputs)} ${memory.store(next_output_state, 'next_output_state + down * %d + unit' % outputs, 1, True, 'state[unit]')}
  ${each(units)} ${memory.store(next_cell_state, 'next_cell_state + down * %d + unit' % units, 1, True, 'cell[unit]')}

<%def name="helpers()">${formulas.helpers()}</%def>

## Volatile, because a compiler may keep what lies behind a restricted pointer in registers across a barrier.
<%def name="shared(width=1)" buffered="True">${'volatile ' * (team > 1)}global ${memory.vector(working.ctype, width)}</%def>

<%def name="meet()" buffered="True">${'barrier(CLK_GLOBAL_MEM_FENCE);' * (team > 1)}</%def>

<%def name="each(count)" buffered="True">for (int unit = across; unit < ${count}; unit += ${team})</%def>

## sums = weights x source
<%def name="product(source, matrix, weights)" buffered="True" filter="trim">
  <% block = matrix.vectors * matrix.width %>
  for (int block = across; block < ${matrix.blocks}; block += ${team}) {
    global const ${weights.ctype} *column = ${weights} + block * ${block};
    ${memory.vector(working.ctype, matrix.width)} ${', '.join('sum%d = 0' % index for index in range(matrix.vectors))};
    for (int i = 0; i < ${matrix.depth}; ++i, column += ${matrix.blocks * block}) {
      const ${working.ctype} x = ${formulas.centred(source)};
  % for index in range(matrix.vectors):
      sum${index} += x * ${memory.load(weights, 'column + %d' % (index * matrix.width), matrix.width, True)};
  % endfor
    }
  % for index in range(matrix.vectors):
    ((${shared(matrix.width)} *)sums)[block * ${matrix.vectors} + ${index}] = sum${index};
  % endfor
  }
  ${meet()}
</%def>
