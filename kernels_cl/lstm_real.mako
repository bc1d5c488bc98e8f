## The formulas of `lstm.mako` in float32.
<%namespace name="gates" file="gate_functions.mako"/>

<%def name="helpers()">${gates.define(1)}</%def>

<%def name="one()" buffered="True">1.0f</%def>

<%def name="centred(source)" buffered="True">${source}[i]</%def>

<%def name="total(gate)" buffered="True" filter="trim">
  <% at = '%d + unit' % (gate * sizes.units) %>
  % if layer.peephole and gate != sizes.gates - 2:
    given[${at}] + sums[${at}] + peephole_weights[${min(gate, sizes.gates - 2) * sizes.units} + unit] * cell[unit]
  % else:
    given[${at}] + sums[${at}]
  % endif
</%def>

## Every member works these out for itself: that takes no longer than its share of the product.
<%def name="moments(gate)" buffered="True" filter="trim">
  float mean${gate} = 0.0f, squares${gate} = 0.0f;
  for (int unit = 0; unit < ${sizes.units}; ++unit) mean${gate} += ${total(gate)};
  mean${gate} /= ${sizes.units}.0f;
  for (int unit = 0; unit < ${sizes.units}; ++unit) {
    const float distance = ${total(gate)} - mean${gate};
    squares${gate} += distance * distance;
  }
  const float spread${gate} = sqrt(squares${gate} / ${sizes.units}.0f + ${epsilon}f);
</%def>

<%def name="argument(gate)" buffered="True" filter="trim">
  % if layer.layer_norm:
    (${total(gate)} - mean${gate}) / spread${gate} * norm_weights[${gate * sizes.units} + unit] + bias[${gate * sizes.units} + unit]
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
