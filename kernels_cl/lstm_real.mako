## The formulas of `lstm.mako` in float32.

<%def name="helpers()">
  #ifndef LSTM_REAL
  #define LSTM_REAL
  INLINE float lstm_sigmoid(const float x) {
    return 1.0f / (1.0f + exp(-x));
  }
  // By comparing, so that a NaN stays one.
  INLINE float lstm_clamp(const float x, const float low, const float high) {
    return x < low ? low : x > high ? high : x;
  }
  #endif
</%def>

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

<%def name="activation(x)" buffered="True" filter="trim">
  % if layer.activation in clamps:
    lstm_clamp(${x}, activation_low, activation_high)
  % else:
    ${'tanh' if layer.activation == 'TanH' else 'lstm_sigmoid'}(${x})
  % endif
</%def>

<%def name="sigmoid(gate)" buffered="True">lstm_sigmoid(${argument(gate)})</%def>

<%def name="next_cell(gate)" buffered="True" filter="trim">
  lstm_clamp(forget * cell[unit] + admit * ${activation(argument(gate))}, -cell_clip, cell_clip)
</%def>

<%def name="hidden()" buffered="True">emit * ${activation('cell[unit]')}</%def>

<%def name="projected()" buffered="True" filter="trim">
  lstm_clamp(sums[unit] + projection_bias[unit], -projection_clip, projection_clip)
</%def>
