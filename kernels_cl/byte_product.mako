## An 8-bit matrix product over windows, for a `ByteProduct` of `compiler/ops/byte_product.py`. A device without a dot
## product sums in floats, which are exact up to 2^24: a Mali multiplies them four times as fast as integers.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="dots" file="dot.mako"/>
<%namespace name="steps" file="byte_product_steps.mako"/>
<%namespace name="tiles" file="tiles.mako"/>
<%! ids = ('column_tile', 'row_tile') %>\
<%
  tiling, input, weights = kernel.tiling, kernel.input, kernel.weights
  tile, layout = tiling.tile, tiling.layout
  ints = memory.vector('int', layout.width)
  whole, rest = divmod(tiling.product.depth, kernel.step)
  widths = {f'{r}_{v}': layout.width for r in range(tile.rows) for v in range(tile.vectors)}
  widths |= {f'{r}_inputs': 1 for r in range(tile.rows) if kernel.weight_zeros}
%>\
  ${tiles.locate(tiling, weights)}
% for sum, width in widths.items():
  ${memory.vector('int', width)} sum${sum} = 0;
% endfor
  #ifdef DOT_BYTES
  ${add_starts()}
  #else
% for sum, width in widths.items():
  ${memory.vector('float', width)} part${sum} = 0.0f;
% endfor
% if kernel.exact_steps:
  uint steps = 0;
% endif
  #endif

<%tiles:each_tap tiling="${tiling}" weights="${weights}" skips="${False}">\
% if kernel.outside:
  const bool outside = ${kernel.outside};
  global const ${input.ctype} *source = outside ? padding : input;
  uint at = outside ? 0 : ${tiling.first_input};
% else:
  uint at = ${tiling.first_input};
% endif
% for r in tiling.edge_rows:
  global const ${input.ctype} *edge${r} = ${tiling.row_outside(r)} ? padding : ${kernel.row_pointer(r)};
% endfor
% if whole > 1:
  const uint end = w + ${tiles.stride(tiling, weights, layout.loads(whole * kernel.step))};
  do {
    ${steps.step(kernel.step, widths)}
  } while (w != end);
% elif whole:
  {
    ${steps.step(kernel.step, widths)}
  }
% endif
% if rest:
  ${steps.step(rest, widths)}
% endif
</%tiles:each_tap>
  #ifndef DOT_BYTES
  ${steps.add_parts(widths)}
  ${add_starts()}
  #endif

  ${tiles.locate_results(tiling)}
% for v in range(tile.vectors):
  % if kernel.weight_zeros:
    const ${ints} weight_zeros${v} = ${self.of_column(kernel.weight_zeros, tiling.column(v, of_filters=True))};
  % endif
  ${self.hold(f'column{v}')}
  % for r in range(tile.rows):
    % if kernel.weight_zeros:
      sum${r}_${v} -= weight_zeros${v} * sum${r}_inputs;
    % endif
    % if tiling.result_exists(r):
      if (${tiling.result_exists(r)})\
    % endif
 ${self.finish(f'sum{r}_{v}', tiling.result_row(r), f'column{v}', held=True)}
  % endfor
% endfor
## A dot product adds to them for free. Beside sums in floats, they would only take registers until the end.
<%def name="add_starts()" buffered="True" filter="trim">
  % for v in range(kernel.tiling.tile.vectors):
    <% starts = self.of_column(kernel.starts, kernel.tiling.column(v, of_filters=True)) %>\
    const ${memory.vector('int', epilogue.width)} starts${v} = ${starts};
    % for r in range(kernel.tiling.tile.rows):
      sum${r}_${v} += starts${v};
    % endfor
  % endfor
</%def>\
<%def name="helpers()">${dots.define_dot_bytes()}</%def>\
