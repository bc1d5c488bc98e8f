## One step of `convolution.mako` along the depth: each row's inputs times the tile's packed weights.
<%namespace name="memory" file="/memory.mako"/>
<%namespace name="unpacking" file="/unpacking.mako"/>
<%! from armnn_cl.compiler.cpu.packed_product import scales_index %>

<%def name="weight_vector(index, halves=False)" buffered="True" filter="trim">
  <% pointer = f'w + {index * epilogue.width}' %>
  % if halves or dot:
    ${memory.stored(weights.ctype, pointer, epilogue.width, True)}
  % else:
    ${memory.load(weights, pointer, epilogue.width, True)}
  % endif
</%def>

<%def name="advance(steps)" buffered="True" filter="trim">
  w += ${steps * tile.vectors * epilogue.width};
</%def>

<%def name="float_step(pointers, depth)" buffered="True" filter="trim">
  % for r, pointer in enumerate(pointers):
    const ${memory.vector('float', depth)} a${r} = ${memory.load(input, pointer, depth, True)};
  % endfor
  % for k in range(depth):
    % for v in range(tile.vectors):
      const ${memory.vector('float', epilogue.width)} w${k}_${v} = ${weight_vector(k * tile.vectors + v)};
    % endfor
    % for r in range(tile.rows):
      % for v in range(tile.vectors):
        sum${r}_${v} += ${memory.lane(f'a{r}', depth, k)} * w${k}_${v};
      % endfor
    % endfor
  % endfor
  ${advance(depth)}
</%def>

## A step takes one word of each column.
<%def name="packed_step(pointers, depth)" buffered="True" filter="trim">
  % for v in range(tile.vectors):
    ${unpacking.load(packed, v, f'w + {v * packed.width}', block_index, 'k')}
  % endfor
  % for first in range(0, depth, lanes):
    % for r, pointer in enumerate(pointers):
      <% loaded = memory.load(input, f'{pointer} + {first}', lanes, True) %>\
      const ${memory.vector('float', lanes)} a${r}_${first} = ${loaded};
    % endfor
  % endfor
  <% value = lambda r, n: memory.lane(f'a{r}_{n - n % lanes}', lanes, n % lanes) %>\
  ${unpacking.multiply(packed, tile.vectors, range(depth), value, sums)}
  ${advance(1)}
</%def>

<%def name="block_index(v, number)"><% return scales_index(packed, tile, v, number) %></%def>

<%def name="sums(v)"><% return [f'sum{r}_{v}' for r in range(tile.rows)] %></%def>

## One step's products are summed as halves; the long sum stays a float.
<%def name="half_step(pointers, depth)" buffered="True" filter="trim">
  #ifdef HALF_ARITHMETIC
  % for r, pointer in enumerate(pointers):
    const ${memory.vector('half', depth)} a${r} = ${memory.stored('half', pointer, depth, True)};
  % endfor
  % for v in range(tile.vectors):
    % for k in range(depth):
      const ${memory.vector('half', epilogue.width)} w${k}_${v} = ${weight_vector(k * tile.vectors + v, True)};
    % endfor
    % for r in range(tile.rows):
      <% products = (memory.lane(f'a{r}', depth, k) + f' * w{k}_{v}' for k in range(depth)) %>\
      sum${r}_${v} += ${memory.vector('convert_float', epilogue.width)}(${' + '.join(products)});
    % endfor
  % endfor
  ${advance(depth)}
  #else
  ${float_step(pointers, depth)}
  #endif
</%def>

<%def name="integer_step(pointers, depth)" buffered="True" filter="trim">
  <% words, width = -(-depth // 4), epilogue.width %>
  % for r, pointer in enumerate(pointers):
    % if product.depth % 4 == 0:
      const ${memory.vector('uint', words)} a${r} = *(global const ${memory.vector('uint', words)} *)(${pointer});
    % else:
      ## It may read past the row, where the weights are zero. Buffers have room for that.
      const uint a${r} = as_uint(vload4(0, ${pointer}));
    % endif
  % endfor
  % for k in range(words):
    % for v in range(tile.vectors):
      const ${memory.vector('uint', width)} w${k}_${v} = ${weight_vector(k * tile.vectors + v)};
    % endfor
    % for r in range(tile.rows):
      <% word = f"({memory.vector('uint', width)}){memory.lane(f'a{r}', words, k)}" %>\
      const ${memory.vector('uint', width)} b${k}_${r} = ${f'{name}_unsigned({word})' if dot.flip else word};
      % for v in range(tile.vectors):
        sum${r}_${v} = ${name}_dot${width}(sum${r}_${v}, b${k}_${r}, w${k}_${v});
      % endfor
      % if weight_zeros:
        ## The sum of a row's inputs is one more dot product.
        total${r} = ${name}_dot${width}(total${r}, b${k}_${r}, 0x${'01' * min(depth, 4)}u);
      % endif
    % endfor
  % endfor
  ${advance(words)}
</%def>
