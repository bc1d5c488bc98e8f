## One step of `convolution.mako` along the depth.
<%namespace name="memory" file="memory.mako"/>
<%namespace name="tiles" file="tiles.mako"/>
<%namespace name="unpacking" file="unpacking.mako"/>

## So many inputs of each row, times their weights. A device without half arithmetic widens fewer of them at a time.
<%def name="step(depth)" buffered="True" filter="trim">
  <% tiling, input, run = kernel.tiling, kernel.input, kernel.tiling.layout.inputs %>
  % if kernel.in_halves:
    #ifdef HALF_ARITHMETIC
    ${pair_products('half', range(depth), tiling.tile.depth)}
    #else
    % for first in range(0, depth, run):
      ${pair_products('float', range(first, min(first + run, depth)), min(tiling.tile.depth, run))}
    % endfor
    #endif
  % elif kernel.packed:
    ${packed_products(range(depth), tiling.tile.depth)}
  % else:
    ${float_products(range(depth), tiling.tile.depth)}
  % endif
  w += ${tiles.stride(tiling, kernel.weights, tiling.layout.loads(depth))};
  at += ${depth * kernel.input_size};
  % for r in tiling.edge_rows:
    edge${r} += ${depth};
  % endfor
</%def>

<%def name="float_products(inputs, lanes)" buffered="True" filter="trim">
  <% tile, layout = kernel.tiling.tile, kernel.tiling.layout %>
  ${load_inputs('float', inputs, lanes)}
  % for k in inputs:
    % for v in range(tile.vectors):
      const ${memory.vector('float', layout.width)} w${k}_${v} = ${load_weights('float', layout.place(k, v))};
      % for r in range(tile.rows):
        sum${r}_${v} += ${input_value(r, k, lanes)} * w${k}_${v};
      % endfor
    % endfor
  % endfor
</%def>

## A step takes one word of each column.
<%def name="packed_products(inputs, lanes)" buffered="True" filter="trim">
  <% packed, vectors, layout = kernel.packed, kernel.tiling.tile.vectors, kernel.tiling.layout %>
  % for v in range(vectors):
    <% pointer = scaled(memory.at_byte(packed.words, 'w'), 1, layout.place(0, v) * layout.width) %>\
    ${unpacking.load(packed, v, pointer, kernel.block_index, 'k')}
  % endfor
  % for first in inputs[::4]:
    ${load_inputs('float', inputs[first:first + 4], lanes)}
    ${unpacking.multiply(packed, vectors, inputs[first:first + 4], lambda r, k: input_value(r, k, lanes), kernel.sums)}
  % endfor
  ${f'k += {packed.codes};' if packed.block else ''}
</%def>

## The products are summed in `type`, for one pair of columns at a time. The long sum stays a float.
<%def name="pair_products(type, inputs, lanes)" buffered="True" filter="trim">
  <% tile, layout = kernel.tiling.tile, kernel.tiling.layout %>
  ${load_inputs(type, inputs, lanes)}
  % for v in range(tile.vectors):
    % for pair in range(layout.pieces):
      {
      % for k in inputs:
        % if k % 2 == 0:
          <% run, n = divmod(k, layout.inputs) %>\
          const ${type}4 w${k} = ${load_weights(type, layout.place(run, v, pair), 2 * n)};
        % endif
        % for r in range(tile.rows):
          <% product = f'{input_value(r, k, lanes)} * w{k - k % 2}.' + ('lo', 'hi')[k % 2] %>\
          % if type == 'float':
            sum${r}_${v}.s${2 * pair}${2 * pair + 1} += ${product};
          % else:
            ${f'p{r} +=' if k else f'half2 p{r} ='} ${product};
          % endif
        % endfor
      % endfor
      % for r in range(tile.rows) if type == 'half' else ():
        sum${r}_${v}.s${2 * pair}${2 * pair + 1} += convert_float2(p${r});
      % endfor
      }
    % endfor
  % endfor
</%def>

<%def name="load_inputs(type, inputs, lanes)" buffered="True" filter="trim">
  % for r in range(kernel.tiling.tile.rows):
    % for k in inputs[::lanes]:
      const ${memory.vector(type, lanes)} a${r}_${k} = ${load(type, kernel.input, kernel.input_pointer(r, k), lanes)};
    % endfor
  % endfor
</%def>

<%def name="input_value(r, k, lanes)" buffered="True">${memory.lane(f'a{r}_{k - k % lanes}', lanes, k % lanes)}</%def>

## Up to four weights, which are one pixel of an image. The widest tile has no registers for eight halves at once.
<%def name="load_weights(type, place, first=0)" buffered="True" filter="trim">
  <% weights, size = kernel.weights, kernel.tiling.layout.load_size %>
  % if weights.kind == 'image':
    <% x = scaled('w', size // 4, (place * size + first) // 4) %>
    read_image${type[0]}(weights, (int2)(${x}, block))
  % else:
    ${load(type, weights, scaled(memory.at_byte(weights, 'w'), 1, place * size + first), min(size, 4))}
  % endif
</%def>

<%def name="load(type, buffer, pointer, width)" buffered="True" filter="trim">
  ${memory.stored(type, pointer, width, True) if type == 'half' else memory.load(buffer, pointer, width, True)}
</%def>
