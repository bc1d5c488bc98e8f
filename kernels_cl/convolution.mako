## A matrix product over windows. A work-item keeps tile.rows pixels by tile.vectors vectors of channels in registers
## and walks the packed weights once. Nothing is staged in local memory, which on a Mali is ordinary RAM.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="dots" file="dot.mako"/>
<%
  width, window = epilogue.width, product.window
  rows, vectors = range(tile.rows), range(tile.vectors)
  blocks = -(-product.columns // (tile.vectors * width))
  unit = 4 if dot else 1
  sums = memory.vector(epilogue.start_type, width)
  channels = product.groups * product.depth
  whole = product.depth - product.depth % tile.depth
%>\
  const int block = ${'down' if rows_first else 'across'};
<% run, runs = 'across' if rows_first else 'down', -(-product.line // tile.rows) %>\
% if window:
  const int line = ${run} / ${runs}, first = ${memory.start('%s %% %d' % (run, runs), tile.rows, product.line)};
  const int row = line * ${product.line} + first;
% else:
  const int row = ${memory.start(run, tile.rows, product.rows)};
% endif
% if weights.kind == 'image':
  const sampler_t sampler = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_NONE | CLK_FILTER_NEAREST;
  int w = 0;
% else:
  global const ${weights.ctype} *w = weights + block * ${product.taps * -(-product.depth // unit) * tile.vectors * width};
% endif
% for r in rows:
  ${sums} ${', '.join('sum%d_%d = 0' % (r, v) for v in vectors)};
  % if weight_zeros:
    ${memory.vector('int', total_width())} total${r} = 0;
  % endif
% endfor
<% group = ' + block / %d * %d' % (blocks, product.depth) if product.groups > 1 else '' %>\
% if window:
  const int top = line % ${window.result[0]} * ${window.stride[0]} - ${window.before[0]}, left = first * ${window.stride[1]} - ${window.before[1]};
  const int image = line / ${window.result[0]} * ${window.source[0] * window.source[1] * channels}${group};

  for (int i = 0; i < ${window.size[0]}; ++i) {
  for (int j = 0; j < ${window.size[1]}; ++j) {
    const int y = top + i * ${window.dilation[0]}, x = left + j * ${window.dilation[1]};
    const int at = image + (y * ${window.source[1]} + x) * ${channels};
  % for r in rows:
    <%
      shift = r * window.stride[1]
      outside = ['((uint)y >= %du)' % window.source[0]] * window.overhangs(0)
      if window.may_leave(tile.rows, shift, shift + (window.size[1] - 1) * window.dilation[1]):
          outside.append('((uint)(x + %d) >= %du)' % (shift, window.source[1]))
    %>\
    global const ${input.ctype} *in${r} = ${' | '.join(outside) + ' ? padding : ' if outside else ''}input + at + ${shift * channels};
  % endfor
% else:
  global const ${input.ctype} *in = input + row * ${channels}${group};
% endif
<% pointers = ['in%d' % r if window else 'in + %d' % (r * channels) for r in rows] %>\
% if whole:
  for (int k = 0; k < ${whole}; k += ${tile.depth}) {
    ${(integer_step if dot else half_step if mode == 'half' else float_step)([pointer + ' + k' for pointer in pointers], tile.depth)}
  }
% endif
% if whole < product.depth:
  {
    ${integer_step(['%s + %d' % (pointer, whole) for pointer in pointers], product.depth - whole)}
  }
% endif
% if window:
  }
  }
% endif

% for v in vectors:
  <% first = '(block%s * %d + %d)' % (' %% %d' % blocks if product.groups > 1 else '', tile.vectors, v) %>\
  const int column${v} = min(${first} * ${width}, ${product.columns - width})${' + block / %d * %d' % (blocks, product.columns) if product.groups > 1 else ''};
  % if weight_zeros:
    const ${sums} zeros${v} = ${memory.load(weight_zeros, 'weight_zeros + column%d' % v, width, epilogue.aligned)};
  % endif
  % for r in rows:
    ${self.finish('sum%d_%d' % (r, v) + (' - zeros%d * total%d' % (v, r) if weight_zeros else ''), 'row + %d' % r, 'column%d' % v)}
  % endfor
% endfor
<%def name="helpers()">
  % for width in sorted({epilogue.width, total_width() if weight_zeros else epilogue.width}) if dot else ():
    ${dots.define(width)}
  % endfor
</%def>\
## The sum of a row's inputs is one more dot product: a scalar on a GPU, but cheapest as a whole vector on a CPU.
<%def name="total_width()"><% return epilogue.width if dot['mixed'] else 1 %></%def>\
<%def name="weight_vector(index, read_image, halves=False)" buffered="True" filter="trim">
  <% pointer = 'w + %d' % (index * epilogue.width) %>
  % if weights.kind == 'image':
    ${read_image}(weights, sampler, (int2)(w + ${index}, block))
  % elif halves or dot:
    ${memory.stored(weights.ctype, pointer, epilogue.width, True)}
  % else:
    ${memory.load(weights, pointer, epilogue.width, True)}
  % endif
</%def>\
<%def name="advance(steps)" buffered="True" filter="trim">
  w += ${steps * tile.vectors * (1 if weights.kind == 'image' else epilogue.width)};
</%def>\
<%def name="float_step(pointers, depth)" buffered="True" filter="trim">
  % for r, pointer in enumerate(pointers):
    const ${memory.vector('float', depth)} a${r} = ${memory.load(input, pointer, depth, True)};
  % endfor
  % for k in range(depth):
    % for v in range(tile.vectors):
      const ${memory.vector('float', epilogue.width)} w${k}_${v} = ${weight_vector(k * tile.vectors + v, 'read_imagef')};
    % endfor
    % for r in range(tile.rows):
      ${' '.join('sum%d_%d += %s * w%d_%d;' % (r, v, memory.lane('a%d' % r, depth, k), k, v) for v in range(tile.vectors))}
    % endfor
  % endfor
  ${advance(depth)}
</%def>\
## One step's products are summed as halves; the long sum stays a float.
<%def name="half_step(pointers, depth)" buffered="True" filter="trim">
  #ifdef HALF_ARITHMETIC
  % for r, pointer in enumerate(pointers):
    const ${memory.vector('half', depth)} a${r} = ${memory.stored('half', pointer, depth, True)};
  % endfor
  % for v in range(tile.vectors):
    % for k in range(depth):
      const ${memory.vector('half', epilogue.width)} w${k}_${v} = ${weight_vector(k * tile.vectors + v, 'read_imageh', True)};
    % endfor
    % for r in range(tile.rows):
      sum${r}_${v} += ${memory.vector('convert_float', epilogue.width)}(${' + '.join('%s * w%d_%d' % (memory.lane('a%d' % r, depth, k), k, v) for k in range(depth))});
    % endfor
  % endfor
  ${advance(depth)}
  #else
  ${float_step(pointers, depth)}
  #endif
</%def>\
<%def name="integer_step(pointers, depth)" buffered="True" filter="trim">
  <% words, width = -(-depth // 4), epilogue.width %>
  % for r, pointer in enumerate(pointers):
    % if product.depth % 4 == 0:
      const ${memory.vector('uint', words)} a${r} = *(global const ${memory.vector('uint', words)} *)(${pointer});
    % else:
      const uint a${r} = ${' | '.join('(uint)(uchar)*(%s + %d) << %d' % (pointer, i, 8 * i) for i in range(depth))};
    % endif
  % endfor
  % for k in range(words):
    % for v in range(tile.vectors):
      const ${memory.vector('uint', width)} w${k}_${v} = ${weight_vector(k * tile.vectors + v, None)};
    % endfor
    % for r in range(tile.rows):
      const ${memory.vector('uint', width)} b${k}_${r} = ${name + '_unsigned' if dot['flip'] else ''}((${memory.vector('uint', width)})${memory.lane('a%d' % r, words, k)});
      % for v in range(tile.vectors):
        sum${r}_${v} = ${name}_dot${width}(sum${r}_${v}, b${k}_${r}, w${k}_${v});
      % endfor
      % if weight_zeros:
        total${r} = ${name}_dot${total_width()}(total${r}, b${k}_${r}${'.s0' if total_width() < width else ''}, 0x${'01' * min(depth, 4)}u);
      % endif
    % endfor
  % endfor
  ${advance(words)}
</%def>\
