## A float matrix product over windows, for a `Convolution` of `compiler/ops/convolution.py`. A work-item keeps a tile
## of sums in registers and walks its weights once. Nothing is staged in local memory, which on a Mali is ordinary RAM.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="steps" file="convolution_steps.mako"/>
<%namespace name="tiles" file="tiles.mako"/>
<%namespace name="unpacking" file="unpacking.mako"/>
<%! ids = ('column_tile', 'row_tile') %>\
<%
  tiling, input, weights = kernel.tiling, kernel.input, kernel.weights
  tile, layout, depth = tiling.tile, tiling.layout, tiling.product.depth
  floats = memory.vector('float', layout.width)
  whole, rest = divmod(depth, kernel.step)
%>\
  ${tiles.locate(tiling, weights)}
% if kernel.packed:
  <% first = f'({tiling.block}) * {kernel.packed.blocks * layout.loads(1)}u + {tiling.first_load}' %>\
  const uint numbers = (${first}) * ${layout.width}u;
  ${'uint k = 0;' if kernel.packed.block else unpacking.begin(kernel.packed, tile.vectors, kernel.block_index)}
% endif
% for r in range(tile.rows):
  % for v in range(tile.vectors):
    ${floats} sum${r}_${v} = 0.0f;
  % endfor
% endfor

<%tiles:each_tap tiling="${tiling}" weights="${weights}">\
  uint at = (uint)(${tiling.first_input}) * ${kernel.input_size};
% for r in tiling.edge_rows:
  global const ${input.ctype} *edge${r} = ${tiling.row_outside(r)} ? padding : ${kernel.row_pointer(r)};
% endfor
% if whole > 1:
  const uint end = w + ${tiles.stride(tiling, weights, layout.loads(whole * kernel.step))};
  do {
    ${steps.step(kernel.step)}
  } while (w != end);
% elif whole:
  {
    ${steps.step(kernel.step)}
  }
% endif
% if rest:
  ${steps.step(rest)}
% endif
</%tiles:each_tap>
% if kernel.packed:
  ${unpacking.end(kernel.packed, tile.vectors, kernel.block_index, kernel.sums)}
% endif
  ${tiles.locate_results(tiling)}
% for v in range(tile.vectors) if kernel.bias else ():
  <% pointer = memory.at(kernel.bias, f'column{v}') %>\
  const ${floats} bias_${v} = ${memory.load(kernel.bias, pointer, layout.width, epilogue.aligned)};
  % for r in range(tile.rows):
    sum${r}_${v} += bias_${v};
  % endfor
% endfor
  ${tiles.finish_tile(tiling, 'sum{}_{}'.format, self.finish)}
