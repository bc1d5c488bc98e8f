## A product with a few rows, for a `MatrixVector` of `compiler/ops/matrix_vector.py`. A work-group takes one row and
## one block of weights, which it reads in order. Each work-item has a vector of columns and a share of the depth.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="unpacking" file="unpacking.mako"/>
<%namespace name="staging" file="staged_row.mako"/>
<%! ids = ('block_vector', 'row_member') %>\
<%! import math %>\
<%
  layout, team, step, vectors = kernel.layout, kernel.team, kernel.step, kernel.block_vectors
  floats, piece = memory.vector('float', layout.width), layout.width // layout.pieces
%>\
% if team > 1:
  local ${floats} shares[${team}][${vectors}];
% endif
  const int row = row_member / ${team}u, member = row_member % ${team}u;
  const int block = block_vector / ${vectors}u, own = block_vector % ${vectors}u;
  const int slot = own / ${layout.lanes}u, lane = own % ${layout.lanes}u;
  const uint first = block * ${layout.block_loads}u + slot * ${layout.place(0, 1)} + lane;
  ${floats} sum = 0.0f;
% if kernel.staged:
  ${staging.stage(kernel.staged, f'member * {vectors} + own', 'block == 0', self.local_barrier())}
% endif
% if kernel.packed:
  <% packed = kernel.packed %>\
  const uint numbers = block * ${packed.blocks * layout.loads(1)}u + slot * ${layout.place(0, 1)} + lane;
  ${unpacking.begin(packed, 1, kernel.block_index)}
  uint k = member * ${step};
  for (; k + ${step} <= ${layout.depth}; k += ${team * step}) {
    ${packed_products(step)}
  }
  % if layout.depth % step:
    if (k < ${layout.depth}) {
      ${packed_products(layout.depth % step)}
    }
  % endif
  ${unpacking.end(packed, 1, kernel.block_index, lambda v: ['sum'])}
% else:
  for (uint k = member * ${step}; k < ${layout.depth}; k += ${team * step}) {
    const ${memory.vector('float', step)} a = ${inputs(0, step)};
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
% endif
% if team > 1:
  shares[member][own] = sum;
  ${self.local_barrier()}
  if (member) return;
  for (int other = 1; other < ${team}; ++other) sum += shares[other][own];
% endif
% if kernel.staged:
  ${staging.define_factor(kernel.staged)}
  sum *= factor;
% endif
  const int item = block * ${layout.lanes} + lane, vector = slot * ${layout.items} + item;
  if (item < ${layout.items} && vector < ${layout.vectors}) {
    ${self.finish('sum', 'row', memory.start('vector', layout.width, layout.columns))}
  }

## The vector of inputs from `k + n` on.
<%def name="inputs(n, lanes)" buffered="True" filter="trim">
  <% pointer = scaled(memory.at(kernel.input, f'row * {kernel.layout.depth}', 'k'), 1, n) %>
  ${f'staged[k / 4 + {n // 4}]' if kernel.staged else memory.load(kernel.input, pointer, lanes, True)}
</%def>

## So many inputs from `k` on, times one word of each column.
<%def name="packed_products(count)" buffered="True" filter="trim">
  <%
    layout, packed, lanes = kernel.layout, kernel.packed, math.gcd(kernel.layout.depth, 4)
    words = memory.at(packed.words, f'(first + k / {packed.codes} * {layout.loads(1)}) * {layout.width}')
  %>
  % for n in range(0, count, lanes):
    const ${memory.vector('float', lanes)} a${n} = ${inputs(n, lanes)};
  % endfor
  ${unpacking.load(packed, 0, words, kernel.block_index, 'k')}
  <% input = lambda r, n: memory.lane(f'a{n - n % lanes}', lanes, n % lanes) %>\
  ${unpacking.multiply(packed, 1, range(count), input, lambda v: ['sum'])}
</%def>
