## The matrix product for devices with real local memory, for a `Staged` of `compiler/ops/staged.py`. A work-group
## stages a slab of windows and one of weights, and each work-item takes tile.rows pixels by one vector of channels.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%! ids = ('vector', 'row_tile') %>\
<%
  product, tile, window, width = kernel.product, kernel.tile, kernel.product.window, epilogue.width
  floats = memory.vector('float', width)
  rows, depth, size = group[1] * tile.rows, product.taps * product.depth, group[0] * group[1]
%>\
  // The odd row length spreads a column over the memory's banks.
  local float inputs[${tile.depth}][${rows + 1}];
  local ${floats} slab[${tile.depth * group[0]}];
  const int own_x = get_local_id(0), own_y = get_local_id(1), own = own_y * ${group[0]} + own_x;
  const int first_row = row_tile / ${group[1]} * ${rows}, block = vector / ${group[0]} * ${depth * group[0]};
% for r in range(tile.rows):
  ${floats} sum${r} = 0.0f;
% endfor

  for (int first = 0; first < ${depth}; first += ${tile.depth}) {
    for (int i = own; i < ${rows * tile.depth}; i += ${size}) {
      const int row = first_row + i / ${tile.depth}, k = first + i % ${tile.depth};
      bool inside = row < ${product.rows} && k < ${depth};
% if window:
      const int tap = k / ${product.depth}, y = ${kernel.coordinate(0)}, x = ${kernel.coordinate(1)};
      inside = inside && (uint)y < ${unsigned(window.source[0])} && (uint)x < ${unsigned(window.source[1])};
      const int image = row / ${window.result[0] * window.result[1]};
      const int at = (${flat(['image', 'y', 'x'], window.source)}) * ${product.depth} + k % ${product.depth};
% else:
      const int at = row * ${depth} + k;
% endif
      <% value = memory.load(kernel.input, memory.at(kernel.input, 'at'), 1, True) %>\
      inputs[i % ${tile.depth}][i / ${tile.depth}] = inside ? ${value} : 0.0f;
    }
    for (int i = own; i < ${tile.depth * group[0]}; i += ${size}) {
      const int at = first * ${group[0]} + i;
      <% value = memory.load(kernel.weights, memory.at(kernel.weights, f'(block + at) * {width}'), width, True) %>\
      slab[i] = at < ${depth * group[0]} ? ${value} : (${floats})0.0f;
    }
    ${self.local_barrier()}
    for (int k = 0; k < ${tile.depth}; ++k) {
      const ${floats} weight = slab[k * ${group[0]} + own_x];
% for r in range(tile.rows):
      sum${r} += inputs[k][own_y + ${r * group[1]}] * weight;
% endfor
    }
    ${self.local_barrier()}
  }

  if (vector * ${width} >= ${product.columns}) return;
  const int column = ${memory.start('vector', width, product.columns)}, row = first_row + own_y;
% for r in range(tile.rows):
  if (row + ${r * group[1]} < ${product.rows}) ${self.finish(f'sum{r}', f'row + {r * group[1]}', 'column')}
% endfor
