## sum + the dot product of four input bytes with each lane's four weight bytes, by whatever the device has.
<%namespace name="memory" file="memory.mako"/>

## DOT_BYTES adds to an int the dot product of two words of signed bytes. It is defined only if the device has one.
<%def name="define_dot_bytes()">
  #ifndef DOT_BYTES
  #if defined(cl_arm_integer_dot_product_accumulate_int8)
  #pragma OPENCL EXTENSION cl_arm_integer_dot_product_accumulate_int8 : enable
  #define DOT_BYTES(sum, x, w) sum = arm_dot_acc(as_char4(x), as_char4(w), sum)
  #elif defined(cl_arm_integer_dot_product_int8)
  #pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
  #define DOT_BYTES(sum, x, w) sum = sum + arm_dot(as_char4(x), as_char4(w))
  #elif defined(__opencl_c_integer_dot_product_input_4x8bit) && defined(ARMNN_CL_FAST_DOT)
  // The host defines that unless the driver says that it emulates this built-in, which is slower than floats.
  #define DOT_BYTES(sum, x, w) sum = sum + dot(as_char4(x), as_char4(w))
  #endif
  #endif
</%def>

<%def name="define(width)">
  <%
    ints, uints = memory.vector('int', width), memory.vector('uint', width)
    input_type = 'char' if dot['signed'] else 'uchar'
    weight_type = 'char' if dot['signed'] or dot['mixed'] else 'uchar'
    narrow = dot.get('narrow')  # whether a pair of products fits 16 bits
    sse = '__SSSE3__' if narrow else '__SSE2__'
    x86 = {16: ('__AVX512BW__', '512'), 8: ('__AVX2__', '256'), 4: (sse, '128')}.get(width)
    def each(text):
        lanes = [[memory.lane(value, width, index) for value in ('sum', 'x', 'w')] for index in range(width)]
        return '\n'.join('%s = %s;' % (sum, text.format(
            sum=sum, x='as_%s4(%s)' % (input_type, x), w='as_%s4(%s)' % (weight_type, w))) for sum, x, w in lanes)
  %>
  % if not dot['mixed']:
    #if defined(cl_arm_integer_dot_product_accumulate_int8)
    #pragma OPENCL EXTENSION cl_arm_integer_dot_product_accumulate_int8 : enable
    #elif defined(cl_arm_integer_dot_product_int8)
    #pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
    #endif
  % endif
  % if dot['flip']:
    // Each byte plus 128.
    INLINE ${uints} ${name}_unsigned(${uints} x) {
    % if x86:
      #if defined(__clang__) && defined(${x86[0]})
      __asm__("" : "+v"(x));  // keeps the broadcast in the load, where it is free
      #endif
    % endif
      return x ^ 0x80808080u;
    }
  % endif
  INLINE ${ints} ${name}_dot${width}(${ints} sum, const ${uints} x, const ${uints} w) {
  % if dot['mixed'] and x86:
    #if defined(ARMNN_CL_VNNI) && defined(__AVX512VL__)
    // Assembly, because PoCL compiles for an older processor than the one that it runs on.
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w));
    #elif defined(__clang__) && defined(${x86[0]})
    typedef short pairs __attribute__((vector_size(${4 * width})));
    % if narrow:
    typedef char bytes __attribute__((vector_size(${4 * width})));
    const pairs twos = __builtin_ia32_pmaddubsw${x86[1]}(__builtin_astype(x, bytes), __builtin_astype(w, bytes));
    sum += as_${ints}(__builtin_ia32_pmaddwd${x86[1]}(twos, __builtin_astype((${uints})0x10001u, pairs)));
    % else:
    typedef ushort unsigned_pairs __attribute__((vector_size(${4 * width})));
    const pairs even = __builtin_astype(x & 0x00ff00ffu, pairs);
    const pairs odd = __builtin_astype(__builtin_astype(x, unsigned_pairs) >> 8, pairs);
    sum += as_${ints}(__builtin_ia32_pmaddwd${x86[1]}(even, __builtin_astype(w, pairs) << 8 >> 8));
    sum += as_${ints}(__builtin_ia32_pmaddwd${x86[1]}(odd, __builtin_astype(w, pairs) >> 8));
    % endif
    #else
  ## Mixed signs are a CPU's form. It takes no built-in: a call for each lane keeps Intel's compiler busy for minutes.
  % elif not dot['mixed']:
    #if defined(cl_arm_integer_dot_product_accumulate_int8)
    ${each('arm_dot_acc({x}, {w}, %s{sum})' % ('' if dot['signed'] else '(uint)'))}
    #elif defined(cl_arm_integer_dot_product_int8)
    ${each('{sum} + arm_dot({x}, {w})')}
    #elif defined(__opencl_c_integer_dot_product_input_4x8bit)
    ${each('{sum} + dot({x}, {w})')}
    #else
  % endif
  % for shift in (24, 16, 8, 0):
    sum += ${byte('x', width, input_type, shift)} * ${byte('w', width, weight_type, shift)};
  % endfor
  % if x86 or not dot['mixed']:
    #endif
  % endif
    return sum;
  }
</%def>

<%def name="byte(value, width, type, shift)" buffered="True" filter="trim">
  <% ints = memory.vector('int', width) %>
  % if type == 'char':
    (as_${ints}(${value} << ${shift}) >> 24)
  % else:
    as_${ints}(${value} << ${shift} >> 24)
  % endif
</%def>
