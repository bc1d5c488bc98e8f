## A kernel that does as many narrow products as a device can: of halves, or with `dot` of bytes.
<%namespace name="memory" file="memory.mako"/>
<%namespace name="dots" file="dot.mako"/>
<%namespace name="cpu_dots" file="cpu/dot.mako"/>
<%
  sums, uints = memory.vector('int' if dot else 'half', width), memory.vector('uint', width)
  chains = [f'sum{r}_{v}' for r in range(rows) for v in range(vectors)]
%>
% if dot and serial:
  #ifdef __clang__
  #define INLINE static __attribute__((always_inline))
  #else
  #define INLINE static inline
  #endif
  ${cpu_dots.define(width)}
% elif dot:
  ${dots.define_dot_bytes()}
  #ifndef DOT_BYTES
  #define DOT_BYTES(sum, x, w) sum += (int)dot(convert_float4(as_char4(x)), convert_float4(as_char4(w)))
  #endif
% else:
  #pragma OPENCL EXTENSION cl_khr_fp16 : enable
% endif

kernel void arithmetic(global ${sums} *result, const float factor, const int rounds) {
% for chain in chains:
  ${sums} ${chain} = *result + (${sums})(get_global_id(0) % 64 + ${loop.index});
% endfor
% for v in range(vectors) if dot else ():
  const ${uints} w${v} = as_${uints}(result[${v}]) + as_uint(factor);
% endfor
  for (int turn = 0; turn < rounds; ++turn) {
% for k in range(depth):
  % if dot:
    ## A row's bytes come from its own sum, so that no product can be hoisted out of the loop.
    % for r in range(rows):
      % if shared:
        const ${uints} x${k}_${r} = (${uints})as_uint(${memory.lane(f'sum{r}_0', width, 0)});
      % else:
        const ${uints} x${k}_${r} = as_${uints}(sum${r}_0);
      % endif
      % for v in range(vectors):
        % if serial:
          sum${r}_${v} = ${name}_dot${width}(sum${r}_${v}, x${k}_${r}, w${v});
        % else:
          % for lane in range(width):
            DOT_BYTES(${', '.join(memory.lane(x, width, lane) for x in (f'sum{r}_{v}', f'x{k}_{r}', f'w{v}'))});
          % endfor
        % endif
      % endfor
    % endfor
  % else:
    % for chain in chains:
      ${chain} = ${chain} * (half)factor + (half)factor;
    % endfor
  % endif
% endfor
  }
  // A store that as good as never happens, which the compiler cannot know.
  const ${sums} total = ${' + '.join(chains)};
  if (${memory.lane('total', width, 0)} == -1) *result = total;
}
