## The formulas of requantization. docs/numerics.md explains them.
<%namespace name="memory" file="memory.mako"/>
<%namespace name="cpu" file="cpu/arithmetic.mako"/>

<%def name="define_rescale(width)">
  <% ints, uints = memory.vector('int', width), memory.vector('uint', width) %>
  #ifndef RESCALE${width}
  #define RESCALE${width}
  // x * multiplier / 2^31 with ties up, then / 2^right with ties away from zero.
  INLINE ${ints} rescale${width}(const ${ints} x, const ${ints} multiplier, const ${ints} right) {
  % if serial and width >= 4:
    ${cpu.doubled_high_half(width)}\
  % endif
    const ${uints} low = as_${uints}(x) * as_${uints}(multiplier);
    const ${ints} high = 2 * mul_hi(x, multiplier) + as_${ints}(((low >> 30) + 1u) >> 1);
  % if serial and width >= 4:
    #endif
  % endif
    const ${uints} bits = as_${uints}(right), size = as_${uints}(high < 0 ? -high : high);
    const ${ints} rounded = as_${ints}((size + ((${uints})1 << bits >> 1)) >> bits);
    return high < 0 ? -rounded : rounded;
  }
  #endif
</%def>

## `compiler/thresholds.py` fits its constants. It takes one lane at a time, which needs few registers.
<%def name="define_staircase()">
  #ifndef STAIRCASE
  #define STAIRCASE
  // x * scale, rounded exactly wherever 8 bits hold it: a remainder corrects the estimate from floats.
  INLINE int staircase(
    const int x, const float scale, const uint numerator, const uint denominator,
    const int up, const int down, const bool has_negatives
  ) {
    const int quotient = (int)((float)x * scale);
    const int remainder = as_int(x * numerator - quotient * denominator);
    return quotient + (remainder > up) - (has_negatives & (remainder < down));
  }
  #endif
</%def>

<%def name="define_rescale_byte(width)">
  <% ints = memory.vector('int', width) %>
  #ifndef RESCALE_BYTE${width}
  #define RESCALE_BYTE${width}
  // rescale(x << 20) for |x| < 256, whose products with the multiplier's two parts fit 32 bits.
  INLINE ${ints} rescale_byte${width}(const ${ints} x, const int multiplier, const int right) {
    const ${ints} high = x * (multiplier >> 11) + ((x * (multiplier & 2047) + 1024) >> 11);
    return (high + (int)(1u << right >> 1) + ((high >> 31) & -min(right, 1))) >> right;
  }
  #endif
</%def>

<%def name="define_rectify_and_rescale(width)">
  <% ints, uints = memory.vector('int', width), memory.vector('uint', width) %>
  #ifndef RECTIFY_AND_RESCALE${width}
  #define RECTIFY_AND_RESCALE${width}
  // rescale(max(x, 0)) for x < 2^30 and right < 31. Without signs, both roundings are one addition.
  INLINE ${ints} rectify_and_rescale${width}(const ${ints} x, const ${ints} multiplier, const ${ints} right) {
    const ${uints} a = as_${uints}(max(x, (${ints})0)) << 1, b = as_${uints}(multiplier) << 1;
    const ${uints} bits = as_${uints}(right);
  % if serial and width >= 4:
    ${cpu.unsigned_high_half(width)}\
  % endif
    const ${uints} high = mul_hi(a, b);
  % if serial and width >= 4:
    #endif
  % endif
    return as_${ints}((high + ((${uints})1 << bits | 1u)) >> (bits + 1u));
  }
  #endif
</%def>

<%def name="define_rescale_as_float64(width)">
  <% ints = memory.vector('int', width) %>
  #ifndef RESCALE_AS_FLOAT64
  #define RESCALE_AS_FLOAT64
  // round(x * scale) as doubles give it, for scale = (high * 2^32 + low) * 2^(exponent - 63). It stops at 2^16.
  static inline int rescale_as_float64(const int x, const uint high, const uint low, const int exponent) {
    const int zeros = clz(abs(x) | 1u);
    const uint size = abs(x) << zeros;
    const ulong product = (ulong)size * high + mul_hi(size, low);
    // Half of a double's last place: a product that close below a tie becomes the tie.
    const uint top = (product + (product >> 62 ? 512 : 256)) >> 32;
    const int shift = zeros - exponent - 2;
    const int rounded = shift > 31 ? 0 : min((top >> max(shift, 0)) + 1u, 1u << 17) >> 1;
    return x < 0 ? -rounded : rounded;
  }
  #endif
  #ifndef RESCALE_AS_FLOAT64_${width}
  #define RESCALE_AS_FLOAT64_${width}
  static inline ${ints} rescale_as_float64_${width}(
    const ${ints} x, const ${ints} high, const ${ints} low, const ${ints} exponent
  ) {
    ${ints} result;
  % for index in range(width):
    <% lanes = (memory.lane(part, width, index) for part in ('x', 'high', 'low', 'exponent')) %>\
    ${memory.lane('result', width, index)} = rescale_as_float64(${', '.join(lanes)});
  % endfor
    return result;
  }
  #endif
</%def>
