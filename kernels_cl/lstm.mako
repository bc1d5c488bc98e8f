## A range of an LSTM's steps, in the frame of `recurrent.mako`.
## The formulas come from `lstm_real.mako` or `lstm_integer.mako`; gates are numbered from the output gate back.
<%inherit file="recurrent.mako"/>
<%namespace name="formulas" file="${'lstm_real.mako' if context['working'].ctype == 'float' else 'lstm_integer.mako'}"/>
<%
  type, units, outputs = working.ctype, sizes.units, sizes.outputs
  input_gate, forget_gate, cell_gate, output_gate = range(sizes.gates - 4, sizes.gates)
  each, meet, product = self.each, self.meet, self.product
%>\
    ${product(recurrent_weights, formulas.centred('state'))}
% if layer.layer_norm:
  % for gate in range(output_gate):
    ${formulas.moments(gate)}
  % endfor
    ${meet()}
% endif
    ${each(units)} {
% if getattr(layer, 'input_forget', False):
      const ${type} admit = ${formulas.opening(input_gate)}, forget = ${formulas.one()} - admit;
% else:
      const ${type} forget = ${formulas.opening(forget_gate)};
      const ${type} admit = ${formulas.one() + ' - forget' if layer.cifg else formulas.opening(input_gate)};
% endif
      cell[unit] = ${formulas.next_cell(cell_gate)};
    }
% if layer.layer_norm:
    ${meet()}
    ${formulas.moments(output_gate)}
% endif
    ${each(units)} {
      const ${type} emit = ${formulas.opening(output_gate)};
      hidden[unit] = ${formulas.hidden()};
    }
    ${meet()}
% if layer.projection:
    ${product(context['projection_weights'], formulas.centred('hidden'))}
    ${each(outputs)} state[unit] = ${formulas.projected()};
    ${meet()}
% endif

<%def name="helpers()">${formulas.helpers()}</%def>

<%def name="arrays()" buffered="True" filter="trim">
  ${self.shared()} *cell = state + ${sizes.outputs}, *hidden = ${'cell + %d' % sizes.units if layer.projection else 'state'};
</%def>
