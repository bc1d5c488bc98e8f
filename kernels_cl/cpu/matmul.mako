## A batch of matrix products, from operands in their own layout. A work-item keeps tile.rows rows by tile.vectors
## vectors of columns in registers. An operand whose depth is contiguous is loaded along it, and turned in registers.
<%inherit file="/base.mako"/>
<%namespace name="memory" file="/memory.mako"/>
<%! ids = ('block', 'run') %>\
<%
  extent, tile, bias = kernel.extent, kernel.tile, kernel.bias
  input, weights = kernel.input.buffer, kernel.weights.buffer
  batch_terms = kernel.input.batch_terms, kernel.weights.batch_terms
  transposed = not kernel.input.along_depth, kernel.weights.along_depth
  zeros = ('input_zero', kernel.zeros) if kernel.zeros else None
  width, type = epilogue.width, epilogue.start_type
  rows, vectors, steps = range(tile.rows), range(tile.vectors), range(tile.depth)
  sums, along = memory.vector(type, width), memory.vector(type, tile.depth)
  runs, height, depth, columns = ceiling(extent.rows, tile.rows), extent.rows, extent.depth, extent.columns
  input_zero = f' - {zeros[0]}' if zeros else ''
  def within(r):
      return f'min({r}, {height} - 1)' if is_open(height) else r
%>\
  const int batch = run / ${runs}, row = ${memory.start(f'run % {runs}', tile.rows, extent.rows)};
  global const ${input.ctype} *left =
    input + ${memory.offset('batch', batch_terms[0])} + ${'row' if transposed[0] else f'row * {depth}'};
  global const ${weights.ctype} *right = weights + ${memory.offset('batch', batch_terms[1])};
% for v in vectors:
  const int column${v} = min((block * ${tile.vectors} + ${v}) * ${width}, ${extent.columns - width});
  % if zeros:
    const ${sums} zeros${v} = ${memory.load(zeros[1], f'{zeros[1]} + column{v}', width, epilogue.aligned)};
  % endif
  ${sums} ${', '.join(f'sum{r}_{v} = 0' for r in rows)};
% endfor

  for (int k = 0; k < ${depth}; k += ${tile.depth}) {
% for r in rows:
  % if transposed[0]:
    <% loads = (memory.load(input, f'left + (k + {k}) * {height} + {within(r)}', 1, True) for k in steps) %>\
    const ${along} a${r} = (${along})(${', '.join(loads)})${input_zero};
  % else:
    <% start = f'{within(r)} * {depth}' if is_open(height) else r * depth %>\
    const ${along} a${r} = ${memory.load(input, f'left + {start} + k', tile.depth, True)}${input_zero};
  % endif
% endfor
% for v in vectors:
  % for lane in range(width) if transposed[1] else ():
    const ${along} c${v}_${lane} =
      ${memory.load(weights, f'right + (column{v} + {lane}) * {depth} + k', tile.depth, True)};
  % endfor
  % for k in steps:
    <%
      if transposed[1]:
          lanes = ', '.join(memory.lane(f'c{v}_{lane}', tile.depth, k) for lane in range(width))
          loaded = f'({sums})({lanes})'
      else:
          loaded = memory.load(weights, f'right + (k + {k}) * {columns} + column{v}', width, epilogue.aligned)
    %>\
    const ${sums} w${k}_${v} = ${loaded}${f' - zeros{v}' if zeros else ''};
    % for r in rows:
    sum${r}_${v} += ${memory.lane(f'a{r}', tile.depth, k)} * w${k}_${v};
    % endfor
  % endfor
% endfor
  }

% for v in vectors:
  % if bias:
    const ${sums} offsets${v} = ${memory.load(bias, f'bias + column{v}', width, epilogue.aligned)};
  % endif
  % for r in rows:
    <% total = f'sum{r}_{v} + offsets{v}' if bias else f'sum{r}_{v}' %>\
    ${memory.within(r, height)}${self.finish(total, f'batch * {height} + row + {r}', f'column{v}')}
  % endfor
% endfor
