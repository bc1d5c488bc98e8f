## A batch of matrix products for a `MatMul` of `compiler/ops/matmul.py`, from operands in their own layout. A work-item
## keeps a tile of sums in registers. Weights whose depth is contiguous are loaded along it, and turned in registers.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%! ids = ('column_tile', 'row_tile') %>\
<%
  extent, tile, left, right = kernel.extent, kernel.tile, kernel.input, kernel.weights
  width, rows, vectors = epilogue.width, range(tile.rows), range(tile.vectors)
  sums, run = memory.vector(epilogue.start_type, width), memory.vector(epilogue.start_type, tile.depth)
  runs = ceiling(extent.rows, tile.rows)
%>\
  const int batch = ${digit('row_tile', runs)}, row = ${run_start(digit('row_tile', 1, runs), tile.rows, extent.rows)};
  uint a = ${memory.offset('batch', left.batch_terms)} + ${scaled('row', left.stride)};
% for v in vectors:
  const int column${v} = ${kernel.column(v, width)};
  uint b${v} = ${memory.offset('batch', right.batch_terms)} + ${scaled(f'column{v}', right.stride)};
  % if kernel.zeros:
    const ${sums} zeros${v} = ${by_column(kernel.zeros, v)};
  % endif
  % for r in rows:
    ${sums} sum${r}_${v} = 0;
  % endfor
% endfor

  const uint end = a + ${extent.depth * left.depth_stride};
  do {
% for r in rows:
  <% offset = kernel.row_offset(r) %>\
  % if left.along_depth:
    const ${run} a${r} = ${element(left, 'a', offset, tile.depth)}${' - input_zero' if kernel.zeros else ''};
  % else:
    <% lanes = [element(left, 'a', offset + k * left.depth_stride) for k in range(tile.depth)] %>\
    const ${run} a${r} = (${run})(${', '.join(lanes)})${' - input_zero' if kernel.zeros else ''};
  % endif
% endfor
% for v in vectors:
  % for n in range(width) if right.along_depth else ():
    const ${run} c${v}_${n} = ${element(right, f'b{v}', n * right.stride, tile.depth)};
  % endfor
  % for k in range(tile.depth):
    % if right.along_depth:
      <% lanes = [memory.lane(f'c{v}_{n}', tile.depth, k) for n in range(width)] %>\
      const ${sums} w${k}_${v} = (${sums})(${', '.join(lanes)})${f' - zeros{v}' if kernel.zeros else ''};
    % else:
      <% loaded = element(right, f'b{v}', k * right.depth_stride, width, epilogue.aligned) %>\
      const ${sums} w${k}_${v} = ${loaded}${f' - zeros{v}' if kernel.zeros else ''};
    % endif
    % for r in rows:
      sum${r}_${v} += ${memory.lane(f'a{r}', tile.depth, k)} * w${k}_${v};
    % endfor
  % endfor
    b${v} += ${tile.depth * right.depth_stride};
% endfor
    a += ${tile.depth * left.depth_stride};
  } while (a != end);

% for v in vectors:
  % if kernel.bias:
    const ${sums} offsets${v} = ${by_column(kernel.bias, v)};
  % endif
  % for r in rows:
    <% total = f'sum{r}_{v} + offsets{v}' if kernel.bias else f'sum{r}_{v}' %>\
    ${memory.within(r, extent.rows)}${self.finish(total, scaled(f'batch * {extent.rows} + row', 1, r), f'column{v}')}
  % endfor
% endfor
<%def name="element(operand, index, offset, width=1, aligned=True)" buffered="True" filter="trim">
  <% buffer = operand.buffer %>
  % if is_open(offset):
    ${memory.load(buffer, memory.at(buffer, index, offset), width, aligned)}
  % else:
    ${memory.load(buffer, scaled(memory.at(buffer, index), 1, offset), width, aligned)}
  % endif
</%def>\
<%def name="by_column(buffer, v)" buffered="True" filter="trim">
  ${memory.load(buffer, memory.at(buffer, f'column{v}'), epilogue.width, epilogue.aligned)}
</%def>\
