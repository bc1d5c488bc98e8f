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
</%def>

<%def name="one()" buffered="True">32767</%def>

<%def name="centred(source)" buffered="True">${source}[i] - ${source}_zero</%def>

<%def name="argument(gate)" buffered="True" filter="trim">
  <%
    at, peephole = '%d + unit' % (gate * sizes.units), min(gate, sizes.gates - 2)
    total = 'lstm_accumulate(given[%s], sums[%s], recurrent_scales + %d)' % (at, at, 2 * gate)
  %>
  % if layer.peephole and gate != sizes.gates - 2:
    lstm_accumulate(${total}, peephole_weights[${peephole * sizes.units} + unit] * cell[unit], peephole_scales + ${2 * peephole})
  % else:
    ${total}
  % endif
</%def>

<%def name="sigmoid(gate)" buffered="True">sigmoid_table[${argument(gate)} & 65535]</%def>

<%def name="next_cell(gate)" buffered="True" filter="trim">
  clamp(
    lstm_shift(forget * cell[unit], 15) + lstm_shift(admit * gate_tanh_table[${argument(gate)} & 65535], 30 - cell_bits),
    cell_low, cell_high
  )
</%def>

<%def name="hidden()" buffered="True" filter="trim">
  clamp(lstm_rescale(emit * cell_tanh_table[cell[unit] & 65535], hidden_scales) + hidden_zero, -128, 127)
</%def>

<%def name="projected()" buffered="True" filter="trim">
  clamp(lstm_rescale(sums[unit] + projection_bias[unit], projection_scales) + state_zero, output_low, output_high)
</%def>
