## One step of `byte_product.mako` along the depth. A word has four inputs of a row, or four weights of a column.
<%namespace name="memory" file="memory.mako"/>
<%namespace name="tiles" file="tiles.mako"/>

<%def name="step(depth, widths)" buffered="True" filter="trim">
  <%
    tiling, size = kernel.tiling, kernel.tiling.tile.depth
    words = [range(first, min(first + 4, depth)) for first in range(0, depth, 4)]
    flip = f' ^ {kernel.sign_bits}' if kernel.input.ctype == 'uchar' else ''
  %>
  % for r in range(tiling.tile.rows):
    % for k in range(0, depth, size):
      <% load = f'*(global const {kernel.load_type} *)({kernel.input_pointer(r, k)})' %>\
      const ${memory.vector('uint', size // 4)} a${r}_${k} = ${load}${flip};
    % endfor
  % endfor
  #ifdef DOT_BYTES
  % for n, inputs in enumerate(words):
    ${load_weights(n)}
    ${dot_products(n, inputs)}
  % endfor
  #else
  % for n, inputs in enumerate(words):
    ${load_weights(n)}
    ${float_products(n, inputs)}
  % endfor
  % if kernel.exact_steps:
    if (++steps % ${kernel.exact_steps}u == 0) {
      ${add_parts(widths)}
      % for sum in widths:
        part${sum} = 0.0f;
      % endfor
    }
  % endif
  #endif
  w += ${tiles.stride(tiling, kernel.weights, tiling.layout.loads(depth))};
  at += ${depth};
  % for r in tiling.edge_rows:
    edge${r} += ${depth};
  % endfor
</%def>

<%def name="load_weights(n)" buffered="True" filter="trim">
  <% layout = kernel.tiling.layout %>
  % for v in range(kernel.tiling.tile.vectors):
    <% pointer = scaled(memory.at_byte(kernel.weights, 'w'), 1, layout.place(n, v) * layout.width) %>\
    const ${memory.vector('uint', layout.width)} w${n}_${v} = ${memory.stored('uint', pointer, layout.width, True)};
  % endfor
</%def>

<%def name="dot_products(n, inputs)" buffered="True" filter="trim">
  <% tile, width = kernel.tiling.tile, kernel.tiling.layout.width %>
  % for r in range(tile.rows):
    const uint x${r}_${n} = ${kernel.input_word(r, inputs)};
    % for v in range(tile.vectors):
      % for lane in range(width):
        DOT_BYTES(${memory.lane(f'sum{r}_{v}', width, lane)}, x${r}_${n}, ${memory.lane(f'w{n}_{v}', width, lane)});
      % endfor
    % endfor
    % if kernel.weight_zeros:
      DOT_BYTES(sum${r}_inputs, x${r}_${n}, 0x01010101u);
    % endif
  % endfor
</%def>

<%def name="float_products(n, inputs)" buffered="True" filter="trim">
  <% tile, width = kernel.tiling.tile, kernel.tiling.layout.width %>
  % for k in inputs:
    % for r in range(tile.rows):
      const float x${r}_${k} = ${byte(*kernel.input_byte(r, k), 1)};
      % if kernel.weight_zeros:
        part${r}_inputs += x${r}_${k};
      % endif
    % endfor
    % for v in range(tile.vectors):
      const ${memory.vector('float', width)} weights${k}_${v} = ${byte(f'w{n}_{v}', k % 4, width)};
      % for r in range(tile.rows):
        part${r}_${v} += x${r}_${k} * weights${k}_${v};
      % endfor
    % endfor
  % endfor
</%def>

## A signed byte of each word, as a float. Mesa makes one instruction of these shifts, but three of `as_char4`.
<%def name="byte(words, index, width)" buffered="True" filter="trim">
  ${memory.convert('float', width, f"as_{memory.vector('int', width)}({words} << {24 - 8 * index}) >> 24")}
</%def>

<%def name="add_parts(widths)" buffered="True" filter="trim">
  % for sum, width in widths.items():
    sum${sum} += ${memory.convert('int', width, f'part{sum}')};
  % endfor
</%def>
