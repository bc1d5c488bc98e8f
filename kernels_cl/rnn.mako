## One step of a plain RNN, in the frame of `recurrent.mako`.
<%inherit file="recurrent.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="gates" file="gate_functions.mako"/>
<% lanes = kernel.lanes %>\
    ${self.product('recurrent_weights', 'state[i]')}
    ${self.each(kernel.sizes.units // lanes)} {
      const ${memory.vector('float', lanes)} total = ${self.at('sums')} + ${self.given()};
      ${self.at('state')} = ${gates.apply(0, 'total', lanes)};
    }
    ${self.meet()}

<%def name="helpers()">${gates.define(kernel.lanes)}</%def>
