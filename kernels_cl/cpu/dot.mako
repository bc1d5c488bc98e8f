## Adds to each lane of `sum` the dot product of four unsigned input bytes and four signed weight bytes, which is the
## form that x86 has instructions for. `dot` is a `DotForm` of `compiler/cpu/convolution.py`.
<%namespace name="memory" file="/memory.mako"/>

<%def name="define(width)">
  <%
    ints, uints = memory.vector('int', width), memory.vector('uint', width)
    sse = '__SSSE3__' if dot.narrow else '__SSE2__'
    extension = {16: '__AVX512BW__', 8: '__AVX2__', 4: sse}.get(width)
  %>
  % if dot.flip:
    // Each byte plus 128.
    INLINE ${uints} ${name}_unsigned(${uints} x) {
    % if extension:
      #if defined(__clang__) && defined(${extension})
      __asm__("" : "+v"(x));  // keeps the broadcast in the load, where it is free
      #endif
    % endif
      return x ^ 0x80808080u;
    }
  % endif
  ## It takes no built-in: a call for each lane keeps Intel's compiler busy for minutes.
  INLINE ${ints} ${name}_dot${width}(${ints} sum, const ${uints} x, const ${uints} w) {
  % if extension:
    #if defined(ARMNN_CL_VNNI) && defined(__AVX512VL__)
    // Assembly, because PoCL compiles for an older processor than the one that it runs on.
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w));
    #elif defined(__clang__) && defined(${extension})
    typedef short pairs __attribute__((vector_size(${4 * width})));
    % if dot.narrow:
    typedef char bytes __attribute__((vector_size(${4 * width})));
    const pairs twos = __builtin_ia32_pmaddubsw${32 * width}(__builtin_astype(x, bytes), __builtin_astype(w, bytes));
    sum += as_${ints}(__builtin_ia32_pmaddwd${32 * width}(twos, __builtin_astype((${uints})0x10001u, pairs)));
    % else:
    typedef ushort unsigned_pairs __attribute__((vector_size(${4 * width})));
    const pairs even = __builtin_astype(x & 0x00ff00ffu, pairs);
    const pairs odd = __builtin_astype(__builtin_astype(x, unsigned_pairs) >> 8, pairs);
    sum += as_${ints}(__builtin_ia32_pmaddwd${32 * width}(even, __builtin_astype(w, pairs) << 8 >> 8));
    sum += as_${ints}(__builtin_ia32_pmaddwd${32 * width}(odd, __builtin_astype(w, pairs) >> 8));
    % endif
    #else
  % endif
  % for shift in (24, 16, 8, 0):
    sum += as_${ints}(x << ${shift} >> 24) * (as_${ints}(w << ${shift}) >> 24);
  % endfor
  % if extension:
    #endif
  % endif
    return sum;
  }
</%def>
