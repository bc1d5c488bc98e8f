## The `high` halves of the products in `arithmetic.mako`, for x86, which multiplies the even lanes into 64 bits.
## Each def ends in an #else, behind which the caller writes the portable form.

<%def name="doubled_high_half(width)">\
  <% ints, longs = f'int{width}', f'long{width // 2}' %>\
  #if defined(__clang__) && defined(__SSE4_1__)
  const ${longs} even = (as_${longs}(x) << 32 >> 32) * (as_${longs}(multiplier) << 32 >> 32) + (1 << 30);
  const ${longs} odd = (as_${longs}(x) >> 32) * (as_${longs}(multiplier) >> 32) + (1 << 30);
  const ${ints} high = __builtin_shufflevector(
    as_${ints}(as_u${longs}(even) >> 31), as_${ints}(odd << 1),
    ${', '.join(str(i + width * (i % 2)) for i in range(width))}
  );
  #else
</%def>

<%def name="unsigned_high_half(width)">\
  <% uints, longs = f'uint{width}', f'ulong{width // 2}' %>\
  #if defined(__clang__) && defined(__SSE2__)
  const ${longs} even = (as_${longs}(a) << 32 >> 32) * (as_${longs}(b) << 32 >> 32);
  const ${longs} odd = (as_${longs}(a) >> 32) * (as_${longs}(b) >> 32);
  const ${uints} high = __builtin_shufflevector(
    as_${uints}(even), as_${uints}(odd), ${', '.join(str((i | 1) + width * (i % 2)) for i in range(width))}
  );
  #else
</%def>
