## The formulas that only a CPU runtime uses.
<%namespace name="memory" file="/memory.mako"/>

## The body of `exp_float`.
<%def name="exponential(width)">\
  <% floats, ints = memory.vector('float', width), memory.vector('uint', width) %>\
  #ifdef COMPILED_FOR_CPU
  // Half as long as the built-in, and within two units in the last place. Denormals, which stall a CPU, become 0.
  const ${floats} shifted = x * 1.44269504f + 12582912.0f, n = shifted - 12582912.0f;
  const ${floats} r = (x - n * 0.693359375f) + n * 2.12194440e-4f;
  const ${floats} high = 0.16666576f + r * (0.041666463f + r * (0.008363236f + r * 0.0013933734f));
  const ${floats} power = 1.0f + r * (1.0f + r * (0.5f + r * high));
  const ${floats} scaled = as_${floats}(as_${ints}(power) + (as_${ints}(shifted) << 23));
  return x < -87.33f ? (${floats})0.0f : x < 88.722839f ? scaled : x + INFINITY;
  #else
  return exp(x);
  #endif
</%def>

<%def name="define_round_to_half(width)">
  <% floats, ints = memory.vector('float', width), memory.vector('int', width) %>
  #ifndef ROUND_TO_HALF${width}
  #define ROUND_TO_HALF${width}
  // Adding a number whose last place is the half's rounds away the rest.
  INLINE ${floats} round_to_half${width}(const ${floats} x) {
    const ${ints} exponent = clamp(as_${ints}(x) & 0x7f800000, 113 << 23, 142 << 23);
    const ${floats} power = as_${floats}(exponent + (13 << 23));
    const ${floats} size = (fabs(x) + power) - power;
    return copysign(size > 65504.0f ? (${floats})INFINITY : size, x);
  }
  #endif
</%def>
