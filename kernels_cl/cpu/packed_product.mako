## Rows times packed weights, for a `PackedProduct` of `compiler/cpu/packed_product.py`. A work-item takes one block of
## columns and a panel of rows. It unpacks a stretch of the depth once, and then all the panel's tiles multiply with it.
<%inherit file="/base.mako"/>
<%namespace name="memory" file="/memory.mako"/>
<%namespace name="unpacking" file="/unpacking.mako"/>
<%! ids = ('block', 'panel') %>\
<%
  product, tile, packed, input = kernel.product, kernel.tile, kernel.packed, kernel.input
  rows, vectors, width, depth = range(tile.rows), range(tile.vectors), packed.width, product.depth
  floats = memory.vector('float', width)
%>\
  ${floats} unpacked[${kernel.stretch}][${tile.vectors}], sums[${kernel.most_tiles * tile.rows}][${tile.vectors}];
  const int first = panel * ${kernel.panel_rows}, count = min(${kernel.panel_rows}, ${product.rows} - first);
  global const uint *w = ${packed.words} + block * ${ceiling(depth, packed.codes) * tile.vectors * width};
  ${unpacking.begin(packed, tile.vectors, kernel.block_index)}
  for (int start = 0; start < ${depth}; start += ${kernel.stretch}) {
    const int length = min(${kernel.stretch}, ${depth} - start);
    for (int k = 0; k < length; k += ${packed.codes}, w += ${tile.vectors * width}) {
% for v in vectors:
      ${unpacking.load(packed, v, f'w + {v * width}', kernel.block_index, 'start + k')}
  % for n in range(packed.codes):
      unpacked[k + ${n}][${v}] = ${unpacking.weight(packed, v, n)};
  % endfor
% endfor
    }
    for (int row = 0; row < count; row += ${tile.rows}) {
% for r in rows:
      global const ${input.ctype} *in${r} = input + (first + min(row + ${r}, count - 1)) * ${depth} + start;
  % for v in vectors:
      ${floats} sum${r}_${v} = start ? sums[row + ${r}][${v}] : 0.0f;
  % endfor
% endfor
      for (int k = 0; k < length; k += ${tile.depth}) {
% for r in rows:
        const ${memory.vector('float', tile.depth)} a${r} = ${memory.load(input, f'in{r} + k', tile.depth, True)};
  % for n in range(tile.depth):
    % for v in vectors:
        sum${r}_${v} += ${memory.lane(f'a{r}', tile.depth, n)} * unpacked[k + ${n}][${v}];
    % endfor
  % endfor
% endfor
      }
% for r in rows:
      ${' '.join(f'sums[row + {r}][{v}] = sum{r}_{v};' for v in vectors)}
% endfor
    }
  }
  #pragma nounroll
  for (int row = 0; row < count; ++row) {
    ${unpacking.end(packed, tile.vectors, kernel.block_index, lambda v: [f'sums[row][{v}]'])}
    #pragma nounroll
    for (int v = 0; v < ${tile.vectors}; ++v) {
      const int column = min((block * ${tile.vectors} + v) * ${width}, ${product.columns - width});
      ${self.finish('sums[row][v]', 'first + row', 'column')}
    }
  }
