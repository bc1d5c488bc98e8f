## A batch of matrix products, from operands in their own layout. A work-item keeps tile.rows rows by tile.vectors
## vectors of columns in registers. An operand whose depth is contiguous is loaded along it, and turned in registers.
<%inherit file="/base.mako"/>
<%namespace name="memory" file="/memory.mako"/>
<%
  extent, tile, bias = kernel.extent, kernel.tile, kernel.bias
  input, weights = kernel.input.buffer, kernel.weights.buffer
  batch_terms = kernel.input.batch_terms, kernel.weights.batch_terms
  transposed = not kernel.input.along_depth, kernel.weights.along_depth
  zeros = ('input_zero', kernel.zeros) if kernel.zeros else None
  width, type = epilogue.width, epilogue.start_type
  rows, vectors, steps = range(tile.rows), range(tile.vectors), range(tile.depth)
  sums, run = memory.vector(type, width), memory.vector(type, tile.depth)
  runs, height, depth, columns = ceiling(extent.rows, tile.rows), extent.rows, extent.depth, extent.columns
  def down(r):
      return 'min(%d, %s - 1)' % (r, height) if is_open(height) else r
  input_zero = ' - %s' % zeros[0] if zeros else ''
%>\
  const int batch = down / ${runs}, row = ${memory.start('down %% %s' % runs, tile.rows, extent.rows)};
  global const ${input.ctype} *left = input + ${memory.offset('batch', batch_terms[0])} + row${'' if transposed[0] else ' * %s' % depth};
  global const ${weights.ctype} *right = weights + ${memory.offset('batch', batch_terms[1])};
% for v in vectors:
  const int column${v} = min((across * ${tile.vectors} + ${v}) * ${width}, ${extent.columns - width});
  % if zeros:
    const ${sums} zeros${v} = ${memory.load(zeros[1], '%s + column%d' % (zeros[1], v), width, epilogue.aligned)};
  % endif
  ${sums} ${', '.join('sum%d_%d = 0' % (r, v) for r in rows)};
% endfor

  for (int k = 0; k < ${depth}; k += ${tile.depth}) {
% for r in rows:
  % if transposed[0]:
    const ${run} a${r} = (${run})(${', '.join(memory.load(input, 'left + (k + %d) * %s + %s' % (k, height, down(r)), 1, True) for k in steps)})${input_zero};
  % else:
    const ${run} a${r} = ${memory.load(input, 'left + %s + k' % ('%s * %s' % (down(r), depth) if is_open(height) else r * depth), tile.depth, True)}${input_zero};
  % endif
% endfor
% for v in vectors:
  % for lane in range(width) if transposed[1] else ():
    const ${run} c${v}_${lane} = ${memory.load(weights, 'right + (column%d + %d) * %s + k' % (v, lane, depth), tile.depth, True)};
  % endfor
  % for k in steps:
    <%
      if transposed[1]:
          loaded = '(%s)(%s)' % (sums, ', '.join(memory.lane('c%d_%d' % (v, lane), tile.depth, k) for lane in range(width)))
      else:
          loaded = memory.load(weights, 'right + (k + %d) * %s + column%d' % (k, columns, v), width, epilogue.aligned)
    %>\
    const ${sums} w${k}_${v} = ${loaded}${' - zeros%d' % v if zeros else ''};
    ${' '.join('sum%d_%d += %s * w%d_%d;' % (r, v, memory.lane('a%d' % r, tile.depth, k), k, v) for r in rows)}
  % endfor
% endfor
  }

% for v in vectors:
  % if bias:
    const ${sums} offsets${v} = ${memory.load(bias, 'bias + column%d' % v, width, epilogue.aligned)};
  % endif
  % for r in rows:
    ${memory.within(r, height)}${self.finish('sum%d_%d' % (r, v) + (' + offsets%d' % v if bias else ''), 'batch * %s + row + %d' % (height, r), 'column%d' % v)}
  % endfor
% endfor
