## The formulas of `lstm.mako` in integers. The functions are tables, with an entry for each 16-bit value.
<%namespace name="arithmetic" file="arithmetic.mako"/>

<%def name="helpers()">
  ${arithmetic.define_rescale(1)}
  #ifndef LSTM_INTEGER
  #define LSTM_INTEGER
  // A scale is a multiplier and an exponent.
  INLINE int lstm_rescale(const int x, global const int *scale) {
    return rescale1(x << max(scale[1], 0), scale[0], max(-scale[1], 0));
  }
  INLINE int lstm_accumulate(const int gate, const int x, global const int *scale) {
    return clamp(gate + lstm_rescale(x, scale), -32768, 32767);
  }
  // x / 2^right with ties away from zero.
  INLINE int lstm_shift(const int x, const int right) {
    return (x + (1 << (right - 1)) - (x < 0)) >> right;
  }
  #endif
% if kernel.layer.layer_norm:
  #ifndef LSTM_INVERSE_ROOT
  #define LSTM_INVERSE_ROOT
  // The multiplier and exponent of 1 / sqrt(x), by five of Newton's steps with 28 fractional bits.
  static inline int2 lstm_inverse_root(const int x) {
    if (x <= 1) return (int2)(INT_MAX, 0);
    const int pairs = ((int)clz(x) - 3) >> 1;
    const int halved = lstm_shift(pairs < 0 ? x >> 3 : x << 2 * pairs >> 1, 1);
    int root = 1 << 28;
    for (int i = 0; i < 5; ++i) {
      const int cube = convert_int_sat((long)rescale1(rescale1(root, root, 0), root, 0) * 64);
      root = convert_int_sat((long)(rescale1(root, 3 << 27, 0) - rescale1(halved, cube, 0)) * 8);
    }
    return (int2)(rescale1(root, ${round(2**30.5)}, 0) << max(pairs - 11, 0), min(pairs - 11, 0));
  }
  #endif
% endif
</%def>

<%def name="one()" buffered="True">32767</%def>

<%def name="centred(source)" buffered="True">${source}[i] - ${source}_zero</%def>

<%def name="total(gate)" buffered="True" filter="trim">
  <%
    at, peephole = kernel.unit_of(gate), min(gate, kernel.sizes.gates - 2)
    summed = f'lstm_accumulate(given[{at}], sums[{at}], recurrent_scales + {2 * gate})'
  %>
  % if kernel.layer.peephole and gate != kernel.sizes.gates - 2:
    lstm_accumulate(
      ${summed}, peephole_weights[${kernel.unit_of(peephole)}] * cell[unit], peephole_scales + ${2 * peephole}
    )
  % else:
    ${summed}
  % endif
</%def>

## The mean and the normalized values have 10 fractional bits.
<%def name="moments(gate)" buffered="True" filter="trim">
  long total${gate} = 0, squares${gate} = 0;
  for (int unit = 0; unit < ${kernel.sizes.units}; ++unit) {
    const int x = ${total(gate)};
    total${gate} += x;
    squares${gate} += x * x;
  }
  const int mean${gate} = total${gate} * 1024 / ${kernel.sizes.units};
  const int variance${gate} = (squares${gate} * ${2**20 // kernel.sizes.units} - (long)mean${gate} * mean${gate}) >> 20;
  const int2 factor${gate} = lstm_inverse_root(variance${gate} < 1 ? norm_scales[${3 * gate + 2}] : variance${gate});
</%def>

<%def name="argument(gate)" buffered="True" filter="trim">
  % if kernel.layer.layer_norm:
    <% at = kernel.unit_of(gate) %>
    lstm_accumulate(0, lstm_shift(
      rescale1(${total(gate)} * 1024 - mean${gate}, factor${gate}.x, -factor${gate}.y)
      * norm_weights[${at}] + bias[${at}], 10
    ), norm_scales + ${3 * gate})
  % else:
    ${total(gate)}
  % endif
</%def>

<%def name="opening(gate)" buffered="True">sigmoid_table[${argument(gate)} & 65535]</%def>

<%def name="next_cell(gate)" buffered="True" filter="trim">
  clamp(
    lstm_shift(forget * cell[unit], 15)
    + lstm_shift(admit * gate_tanh_table[${argument(gate)} & 65535], 30 - cell_bits),
    cell_low, cell_high
  )
</%def>

<%def name="hidden()" buffered="True" filter="trim">
  clamp(lstm_rescale(emit * cell_tanh_table[cell[unit] & 65535], hidden_scales) + hidden_zero, -128, 127)
</%def>

<%def name="projected()" buffered="True" filter="trim">
  clamp(lstm_rescale(sums[unit] + projection_bias[unit], projection_scales) + state_zero, output_low, output_high)
</%def>
