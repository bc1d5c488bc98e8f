## One step of a GRU, in the frame of `recurrent.mako`.
<%inherit file="recurrent.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="gates" file="gate_functions.mako"/>
<%
  UPDATE, RESET, CANDIDATE = range(3)
  floats, each_vector, at, given = memory.vector('float', lanes), self.each(sizes.units // lanes), self.at, self.given
%>\
    ${self.product(recurrent_weights, 'state[i]')}
    ${each_vector} {
      const ${floats} update_sum = ${given(UPDATE)} + ${at('sums', UPDATE)};
      const ${floats} reset_sum = ${given(RESET)} + ${at('sums', RESET)};
      const ${floats} update = ${gates.apply(0, 'update_sum', lanes)}, reset = ${gates.apply(0, 'reset_sum', lanes)};
% if layer.linear_before_reset:
      const ${floats} bias = ${memory.load(context['recurrent_bias'], f'recurrent_bias + unit * {lanes}', lanes, True)};
      const ${floats} total = ${given(CANDIDATE)} + reset * (${at('sums', CANDIDATE)} + bias);
% else:
      ${at('updates')} = update;
      ${at('recalled')} = reset * ${at('state')};
    }
    ${self.meet()}
    ${self.product(context['candidate_weights'], 'recalled[i]')}
    ${each_vector} {
      const ${floats} update = ${at('updates')}, total = ${given(CANDIDATE)} + ${at('sums')};
% endif
      ${at('state')} = (1.0f - update) * ${gates.apply(1, 'total', lanes)} + update * ${at('state')};
    }
    ${self.meet()}

<%def name="helpers()">${gates.define(lanes)}</%def>

<%def name="arrays()" buffered="True" filter="trim">
  % if not layer.linear_before_reset:
    ${self.shared()} *updates = state + ${sizes.units}, *recalled = updates + ${sizes.units};
  % endif
</%def>
