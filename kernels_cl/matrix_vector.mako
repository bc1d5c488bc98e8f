## A product with a few rows, for a `MatrixVector` of `compiler/ops/matrix_vector.py`. A work-group takes one row and
## one block of weights, which it reads in order: `across` picks a vector of columns, and `down` a share of the depth.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%
  layout, team, step, vectors = kernel.layout, kernel.team, kernel.step, kernel.block_vectors
  floats, piece = memory.vector('float', layout.width), layout.width // layout.pieces
%>\
% if team > 1:
  local ${floats} shares[${team}][${vectors}];
% endif
  const int row = down / ${team}u, member = down % ${team}u;
  const int block = across / ${vectors}u, own = across % ${vectors}u;
  const int slot = own / ${layout.lanes}u, lane = own % ${layout.lanes}u;
  const uint first = block * ${layout.block_loads}u + slot * ${layout.place(0, 1)} + lane;
  ${floats} sum = 0.0f;
  for (uint k = member * ${step}; k < ${layout.depth}; k += ${team * step}) {
    <% pointer = memory.at(kernel.input, f'row * {layout.depth}', 'k') %>\
    const ${memory.vector('float', step)} a = ${memory.load(kernel.input, pointer, step, True)};
    const uint load = first + k / ${layout.inputs} * ${layout.loads(1)};
    global const ${kernel.weights.ctype} *w = ${memory.at(kernel.weights, f'load * {layout.load_size}')};
% for run in range(step // layout.inputs):
  % for n in range(layout.pieces):
    <%
      pointer = scaled('w', 1, layout.place(run, 0, n) * layout.load_size)
      loaded = memory.load(kernel.weights, pointer, layout.load_size, True)
    %>\
    const ${memory.vector('float', layout.load_size)} w${run}_${n} = ${loaded};
    % for k in range(layout.inputs):
      <% columns = memory.lanes(f'w{run}_{n}', layout.load_size, k * piece, piece) %>\
      ${memory.lanes('sum', layout.width, n * piece, piece)} += ${memory.lane('a', step, run + k)} * ${columns};
    % endfor
  % endfor
% endfor
  }
% if team > 1:
  shares[member][own] = sum;
  ${self.local_barrier()}
  if (member) return;
  for (int other = 1; other < ${team}; ++other) sum += shares[other][own];
% endif
  const int item = block * ${layout.lanes} + lane, vector = slot * ${layout.items} + item;
  if (item < ${layout.items} && vector < ${layout.vectors}) {
    ${self.finish('sum', 'row', memory.start('vector', layout.width, layout.columns))}
  }
