## The formulas of `lstm.mako` in float32.
<%namespace name="gates" file="gate_functions.mako"/>

<%def name="helpers()">${gates.define(1)}</%def>

<%def name="one()" buffered="True">1.0f</%def>

<%def name="centred(source)" buffered="True">${source}[i]</%def>

<%def name="total(gate)" buffered="True" filter="trim">
  <% at, peephole = kernel.unit_of(gate), min(gate, kernel.sizes.gates - 2) %>
  % if kernel.layer.peephole and gate != kernel.sizes.gates - 2:
    given[${at}] + sums[${at}] + peephole_weights[${kernel.unit_of(peephole)}] * cell[unit]
  % else:
    given[${at}] + sums[${at}]
  % endif
</%def>

## Every member works these out for itself: that takes no longer than its share of the product.
<%def name="moments(gate)" buffered="True" filter="trim">
  float mean${gate} = 0.0f, squares${gate} = 0.0f;
  for (int unit = 0; unit < ${kernel.sizes.units}; ++unit) mean${gate} += ${total(gate)};
  mean${gate} /= ${kernel.sizes.units}.0f;
  for (int unit = 0; unit < ${kernel.sizes.units}; ++unit) {
    const float distance = ${total(gate)} - mean${gate};
    squares${gate} += distance * distance;
  }
  const float spread${gate} = sqrt(squares${gate} / ${kernel.sizes.units}.0f + ${kernel.epsilon}f);
</%def>

<%def name="argument(gate)" buffered="True" filter="trim">
  % if kernel.layer.layer_norm:
    <% at = kernel.unit_of(gate) %>
    (${total(gate)} - mean${gate}) / spread${gate} * norm_weights[${at}] + bias[${at}]
  % else:
    ${total(gate)}
  % endif
</%def>

<%def name="opening(gate)" buffered="True">${gates.apply(0, argument(gate), 1)}</%def>

<%def name="next_cell(gate)" buffered="True" filter="trim">
  gate_Clamp1(forget * cell[unit] + admit * ${gates.apply(1, argument(gate), 1)}, -cell_clip, cell_clip)
</%def>

<%def name="hidden()" buffered="True">emit * ${gates.apply(2, 'cell[unit]', 1)}</%def>

<%def name="projected()" buffered="True" filter="trim">
  gate_Clamp1(sums[unit] + projection_bias[unit], -projection_clip, projection_clip)
</%def>
