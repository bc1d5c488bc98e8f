## A matrix product over windows. A work-item keeps tile.rows pixels by tile.vectors vectors of channels in registers
## and walks the packed weights once.
<%inherit file="/base.mako"/>
<%namespace name="memory" file="/memory.mako"/>
<%namespace name="dots" file="dot.mako"/>
<%namespace name="steps" file="convolution_steps.mako"/>
<%namespace name="unpacking" file="/unpacking.mako"/>
<%! ids = ('tile_x', 'tile_y') %>\
<%
  import math
  width, window, spread = epilogue.width, product.window, product.spread
  axes = list(enumerate('zyx'[-len(window.size):])) if window else []
  outer = axes[:-1]
  rows, vectors = range(tile.rows), range(tile.vectors)
  blocks = -(-product.columns // (tile.vectors * width))
  group_blocks = blocks * product.parts // product.groups
  unit = 4 if dot else packed.codes if packed else 1
  sums = memory.vector(epilogue.start_type, width)
  channels = product.groups * product.depth
  whole = product.depth - product.depth % tile.depth
  length, bounds = product.line, [unsigned(size) for size in window.source] if window else []
  def position(axis):
      return memory.coordinate('line', window.result[:-1], axis)
  def column(v, part_blocks, parts):
      block = f'block % {blocks}' if product.parts > 1 else 'block'
      own = f'min(({block} * {tile.vectors} + {v}) * {width}, {product.columns - width})'
      return f'{own} + block / {part_blocks} * {product.columns}' if parts > 1 else own
  def filter(v):
      return column('v' if v == '' else v, blocks, product.parts) if spread else f'column{v}'
  def flat(indices, sizes):
      return f'({flat(indices[:-1], sizes[:-1])}) * {sizes[-1]} + {indices[-1]}' if indices[1:] else indices[0]
  step = steps.integer_step if dot else steps.half_step if mode == 'half' else steps.float_step
  step = steps.packed_step if packed else step
  block_size = product.taps * -(-product.depth // unit) * tile.vectors * width
  run, runs = 'run' if panel and panel.several else 'tile_x' if panel else 'tile_y', ceiling(product.line, tile.rows)
%>\
% if run == 'run':
  const int block = tile_y % ${blocks * product.parts};
  const int run = tile_y / ${blocks * product.parts} * ${panel.tiles} + tile_x;
  if (run >= ${product.tiles(tile.rows)}) return;
% else:
  const int block = ${'tile_y' if panel else 'tile_x'};
% endif
% if window:
  const int line = ${run} / ${runs}, first = ${memory.start(f'{run} % {runs}', tile.rows, product.line)};
  % if not spread:
    const int row = line * ${length} + first;
  % endif
% else:
  const int row = ${memory.start(run, tile.rows, product.rows)};
% endif
  global const ${weights.ctype} *w = weights + block * ${block_size};
% if fetches:
  <% share = minimum(ceiling(4 * tile.vectors * width * ceiling(tile.depth, unit), panel.tiles), 64) %>\
  // Each tile of the panel fetches a share of the next block, so that memory works while the cores multiply.
  const int share = ${share};
  const int steps = ${product.taps * (product.depth // tile.depth)};
  size_t ahead = (size_t)w + ${block_size} * sizeof(*w) + tile_x * steps * share;
% endif
% for stream in streams:
  size_t coming${loop.index} =
    (size_t)${stream.buffer} + (size_t)(row + ${stream.ahead}) * ${stream.row_bytes} + block * ${stream.share};
% endfor
% if packed:
  ${unpacking.begin(packed, tile.vectors, steps.block_index)}
% endif
% for v in vectors if corrections else ():
  const ${sums} start${v} = ${memory.load(corrections, 'corrections + ' + filter(v), width, epilogue.aligned)};
% endfor
% for r in rows:
  ${sums} ${', '.join(f'sum{r}_{v} = ' + (f'start{v}' if corrections else '0') for v in vectors)};
  % if weight_zeros:
    ${sums} total${r} = 0;
  % endif
% endfor
<% group = f' + block / {group_blocks} * {product.depth}' if product.groups > 1 else '' %>\
% if window:
  % for n, axis in outer:
    const int first_${axis} = ${position(n)} * ${window.stride[n]} - ${window.before[n]};
  % endfor
  const int first_x = first * ${window.stride[-1]} - ${window.before[-1]};
  const int image = line / ${math.prod(window.result[:-1])} * ${math.prod(window.source) * channels}${group};

% else:
  global const ${input.ctype} *in = input + row * ${channels}${group};
  % for r in rows if is_open(length) else ():
    global const ${input.ctype} *in${r} = in + min(${r}, ${length} - 1) * ${channels};
  % endfor
% endif
% for inside in (True, False) if two_paths else (False,):
  % if inside:
    <%
      spans = [(size - 1) * gap for size, gap in zip(window.size, window.dilation)]
      spans[-1] += (tile.rows - 1) * window.stride[-1]
    %>\
    if (${' && '.join(f'first_{axis} >= 0 && first_{axis} + {spans[n]} < (int){bounds[n]}' for n, axis in axes)}) {
  % elif two_paths:
    } else {
  % endif
  % for n, axis in axes:
    for (int tap_${axis} = 0; tap_${axis} < ${window.size[n]}; ++tap_${axis}) {
      const int ${axis} = first_${axis} + tap_${axis} * ${window.dilation[n]};
  % endfor
  % if window:
    const int at = image + (${flat([axis for _, axis in axes], window.source)}) * ${channels};
  % endif
  % for r in rows if window else ():
    <%
      shift = r * window.stride[-1]
      outside = [f'((uint){axis} >= {bounds[n]})' for n, axis in outer if window.overhangs(n)]
      if window.may_leave(tile.rows, shift, shift + (window.size[-1] - 1) * window.dilation[-1]):
          outside.append(f'((uint)(x + {shift}) >= {bounds[-1]})')
      padded = f"({' | '.join(outside)}) ? padding : " if outside and not inside else ''
    %>\
    global const ${input.ctype} *in${r} = ${padded}input + at + ${shift * channels};
  % endfor
  <% pointers = [f'in{r}' if window or is_open(length) else f'in + {r * channels}' for r in rows] %>\
  % if whole:
    for (int k = 0; k < ${whole}; k += ${tile.depth}) {
      ${step([pointer + ' + k' for pointer in pointers], tile.depth)}
    % for stream in streams:
      FETCH(coming${loop.index} += ${stream.pace});
    % endfor
    % if fetches:
      FETCH(ahead += share);
    % endif
    }
  % endif
  % if whole < product.depth:
    {
      ${f'const int k = {whole};' if packed else ''}
      ${step([f'{pointer} + {whole}' for pointer in pointers], product.depth - whole)}
    }
  % endif
  % for _ in axes:
    }
  % endfor
% endfor
% if two_paths:
  }
% endif
% if packed:
  ${unpacking.end(packed, tile.vectors, steps.block_index, steps.sums)}
% endif

% if spread:
  % for n, axis in axes:
    const int phase_${axis} = block / ${blocks * math.prod(spread.stride[n + 1:])} % ${spread.stride[n]};
    const int out_${axis} =
      ${'first' if axis == 'x' else position(n)} * ${spread.stride[n]} + phase_${axis} - ${spread.cut[n]};
  % endfor
  if (${' || '.join(f'(uint)out_{axis} >= {unsigned(spread.size[n])}' for n, axis in outer)}) return;
  const int pixel = ${flat(['out_' + axis for _, axis in axes], spread.size)};
  const int row = line / ${math.prod(window.result[:-1])} * ${math.prod(spread.size)} + pixel;
% endif
<%
  # A CPU loops over a long epilogue: a copy for each result would take seconds to compile, and be no faster.
  looped = epilogue.is_long
  def guarded_finish(total, r, v):
      shift = f'{r} * {spread.stride[-1]}' if spread else r
      guard = f'if ((uint)(out_x + {shift}) < {unsigned(spread.size[-1])}) ' if spread else memory.within(r, length)
      return guard + self.finish(total, f'row + {shift}', f'column{v}')
%>\
% if width == 1 and not dot:
  #if defined(COMPILED_FOR_CPU) && defined(__SSE2__)
  // Keeps the rows apart. The compiler would make a vector of them, and gather each input.
  ${' '.join(f'__asm__("" : "+x"(sum{r}_{v}));' for v in vectors for r in rows)}
  #endif
% endif
% if looped:
  const ${sums} results[] = {${', '.join(f'sum{r}_{v}' for v in vectors for r in rows)}};
  % if weight_zeros:
    const ${sums} totals[] = {${', '.join(f'total{r}' for r in rows)}};
  % endif
  #pragma nounroll
  for (int v = 0; v < ${tile.vectors}; ++v) {
% endif
% for v in [''] if looped else vectors:
  const int column${v} = ${column('v' if looped else v, group_blocks, product.groups)};
  % if weight_zeros:
    const ${sums} zeros${v} = ${memory.load(weight_zeros, 'weight_zeros + ' + filter(v), width, epilogue.aligned)};
  % endif
  % if looped:
    #pragma nounroll
    for (int r = 0; r < ${tile.rows}; ++r) {
      ${guarded_finish(f'results[v * {tile.rows} + r]' + (' - zeros * totals[r]' if weight_zeros else ''), 'r', v)}
    }
  % else:
    % for r in rows:
      ${guarded_finish(f'sum{r}_{v}' + (f' - zeros{v} * total{r}' if weight_zeros else ''), r, v)}
    % endfor
  % endif
% endfor
% if looped:
  }
% endif
<%def name="helpers()">
  % if dot:
    ${dots.define(epilogue.width)}
  % endif
</%def>\
