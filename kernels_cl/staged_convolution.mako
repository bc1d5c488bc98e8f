## The matrix product for devices with real local memory. A work-group stages a slab of windows and one of weights,
## and each of its work-items takes tile.rows pixels by one vector of channels from them.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%
  width, window = epilogue.width, product.window
  floats = memory.vector('float', width)
  rows, depth, size = group[1] * tile.rows, product.taps * product.depth, group[0] * group[1]
%>\
  // The odd row length spreads a column over the memory's banks.
  local float inputs[${tile.depth}][${rows + 1}];
  local ${floats} slab[${tile.depth * group[0]}];
  const int own_x = get_local_id(0), own_y = get_local_id(1), own = own_y * ${group[0]} + own_x;
  const int first_row = down / ${group[1]} * ${rows};
  global const float *w = weights + across / ${group[0]} * ${depth * group[0] * width};
  ${floats} ${', '.join('sum%d = 0' % r for r in range(tile.rows))};

  for (int first = 0; first < ${depth}; first += ${tile.depth}) {
    for (int i = own; i < ${rows * tile.depth}; i += ${size}) {
      const int row = first_row + i / ${tile.depth}, k = first + i % ${tile.depth};
% if window:
      const int tap = k / ${product.depth};
      const int y = row / ${window.result[1]} % ${window.result[0]} * ${window.stride[0]} + tap / ${window.size[1]} * ${window.dilation[0]} - ${window.before[0]};
      const int x = row % ${window.result[1]} * ${window.stride[1]} + tap % ${window.size[1]} * ${window.dilation[1]} - ${window.before[1]};
      const bool inside = row < ${product.rows} && k < ${depth} && (uint)y < ${unsigned(window.source[0])} && (uint)x < ${unsigned(window.source[1])};
      const int at = ((row / ${window.result[0] * window.result[1]} * ${window.source[0]} + y) * ${window.source[1]} + x) * ${product.depth} + k % ${product.depth};
% else:
      const bool inside = row < ${product.rows} && k < ${depth};
      const int at = row * ${depth} + k;
% endif
      inputs[i % ${tile.depth}][i / ${tile.depth}] = inside ? ${memory.load(input, 'input + at', 1, True)} : 0.0f;
    }
    for (int i = own; i < ${tile.depth * group[0]}; i += ${size}) {
      const int at = first * ${group[0]} + i;
      slab[i] = at < ${depth * group[0]} ? ${memory.load(weights, 'w + at * %d' % width, width, True)} : (${floats})0.0f;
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

  if (across * ${width} >= ${product.columns}) return;
  const int column = ${memory.start('across', width, product.columns)}, row = first_row + own_y;
% for r in range(tile.rows):
  if (row + ${r * group[1]} < ${product.rows}) ${self.finish('sum%d' % r, 'row + %d' % (r * group[1]), 'column')}
% endfor
