## One step of a GRU, in the frame of `recurrent.mako`.
<%inherit file="recurrent.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="gates" file="gate_functions.mako"/>
<%
  UPDATE, RESET, CANDIDATE = range(3)
  lanes, at, given = kernel.lanes, self.at, self.given
  floats, each_vector = memory.vector('float', lanes), self.each(kernel.sizes.units // lanes)
%>\
    ${self.product('recurrent_weights', 'state[i]')}
    ${each_vector} {
      const ${floats} update_sum = ${given(UPDATE)} + ${at('sums', UPDATE)};
      const ${floats} reset_sum = ${given(RESET)} + ${at('sums', RESET)};
      const ${floats} update = ${gates.apply(0, 'update_sum', lanes)}, reset = ${gates.apply(0, 'reset_sum', lanes)};
% if kernel.layer.linear_before_reset:
      const ${floats} bias = ${memory.load(kernel.recurrent_bias, f'recurrent_bias + unit * {lanes}', lanes, True)};
      const ${floats} total = ${given(CANDIDATE)} + reset * (${at('sums', CANDIDATE)} + bias);
% else:
      ${at('updates')} = update;
      ${at('recalled')} = reset * ${at('state')};
    }
    ${self.meet()}
    ${self.product('candidate_weights', 'recalled[i]')}
    ${each_vector} {
      const ${floats} update = ${at('updates')}, total = ${given(CANDIDATE)} + ${at('sums')};
% endif
      ${at('state')} = (1.0f - update) * ${gates.apply(1, 'total', lanes)} + update * ${at('state')};
    }
    ${self.meet()}

<%def name="helpers()">${gates.define(kernel.lanes)}</%def>

<%def name="arrays()" buffered="True" filter="trim">
  % if not kernel.layer.linear_before_reset:
    ${self.shared()} *updates = state + ${kernel.sizes.units}, *recalled = updates + ${kernel.sizes.units};
  % endif
</%def>
