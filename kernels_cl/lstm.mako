## A range of an LSTM's steps, in the frame of `recurrent.mako`.
## The formulas come from `lstm_real.mako` or `lstm_integer.mako`; gates are numbered from the output gate back.
<%inherit file="recurrent.mako"/>
<%namespace name="formulas" file="lstm_${'real' if context['kernel'].functions else 'integer'}.mako"/>
<%
  type, units, outputs = kernel.working.ctype, kernel.sizes.units, kernel.sizes.outputs
  input_gate, forget_gate, cell_gate, output_gate = range(kernel.sizes.gates - 4, kernel.sizes.gates)
  each, meet, product = self.each, self.meet, self.product
%>\
    ${product('recurrent_weights', formulas.centred('state'))}
% if kernel.layer.layer_norm:
  % for gate in range(output_gate):
    ${formulas.moments(gate)}
  % endfor
    ${meet()}
% endif
    ${each(units)} {
% if getattr(kernel.layer, 'input_forget', False):
      const ${type} admit = ${formulas.opening(input_gate)}, forget = ${formulas.one()} - admit;
% else:
      const ${type} forget = ${formulas.opening(forget_gate)};
      const ${type} admit = ${formulas.one() + ' - forget' if kernel.layer.cifg else formulas.opening(input_gate)};
% endif
      cell[unit] = ${formulas.next_cell(cell_gate)};
    }
% if kernel.layer.layer_norm:
    ${meet()}
    ${formulas.moments(output_gate)}
% endif
    ${each(units)} {
      const ${type} emit = ${formulas.opening(output_gate)};
      hidden[unit] = ${formulas.hidden()};
    }
    ${meet()}
% if kernel.layer.projection:
    ${product('projection_weights', formulas.centred('hidden'))}
    ${each(outputs)} state[unit] = ${formulas.projected()};
    ${meet()}
% endif

<%def name="helpers()">${formulas.helpers()}</%def>

<%def name="arrays()" buffered="True" filter="trim">
  ${self.shared()} *cell = state + ${kernel.sizes.outputs};
  ${self.shared()} *hidden = ${f'cell + {kernel.sizes.units}' if kernel.layer.projection else 'state'};
</%def>
