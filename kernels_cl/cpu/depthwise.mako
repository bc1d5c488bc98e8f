## Depthwise convolution. A work-item sums one vector of channels for `pixels` neighbours, which share their loads.
<%inherit file="/base.mako"/>
<%namespace name="memory" file="/memory.mako"/>
<%! ids = ('vector', 'run') %>\
<%
  width, type = epilogue.width, weights.working_type
  sums, lanes = memory.vector(type, width), width if multiplier == 1 else 1
  height, length = window.result
  runs, stride, gap = str(ceiling(length, pixels)), window.stride[1], window.dilation[1]
  lines, line_length, bound = height, length, unsigned(window.source[1])
  reach = (window.size[1] - unrolled) * gap
  offsets = sorted({pixel * stride + tap * gap for pixel in range(pixels) for tap in range(unrolled)})
%>\
  const int column = ${memory.start('vector', width, epilogue.columns)};
  const int line = run / ${runs}, first = ${memory.start('run % ' + runs, pixels, length)};
  const int top = line % ${lines} * ${window.stride[0]} - ${window.before[0]};
  const int channel = ${f'column / {multiplier}' if multiplier > 1 else 'column'};
  global const ${input.ctype} *image =
    input + line / ${lines} * ${window.source[0] * window.source[1] * window.channels} + channel;
  ${sums} ${', '.join(f'sum{pixel} = 0' for pixel in range(pixels))};

  for (int i = 0; i < ${window.size[0]}; ++i) {
    const int y = top + i * ${window.dilation[0]};
% if window.overhangs(0):
    if ((uint)y >= ${unsigned(window.source[0])}) continue;
% endif
% if reach:
    for (int j = 0; j < ${window.size[1]}; ++j) {
% else:
    const int j = 0;
% endif
    const int x = first * ${stride} + j * ${gap} - ${window.before[1]};
    const int at = (y * ${window.source[1]} + x) * ${window.channels};
% for tap in range(unrolled):
    <% pointer = f'weights + (i * {window.size[1]} + j + {tap}) * {epilogue.columns} + column' %>\
    const ${sums} w${tap} = ${memory.load(weights, pointer, width, epilogue.aligned)};
% endfor
% for offset in offsets:
  <%
    value = memory.load(input, f'image + (at + {offset * window.channels})', lanes, epilogue.aligned)
    if zero_point:
        value = memory.convert(type, lanes, f'{value} - {zero_point}')
    checked = window.may_leave(pixels, offset, offset + reach)
  %>\
    ${f'if ((uint)(x + {offset}) < {bound}) ' if checked else ''}{
      const ${memory.vector(type, lanes)} value = ${value};
  % for pixel in range(pixels):
    % for tap in (tap for tap in range(unrolled) if pixel * stride + tap * gap == offset):
      sum${pixel} += value * w${tap};
    % endfor
  % endfor
    }
% endfor
% if reach:
    }
% endif
  }

% for pixel in range(pixels):
  <% total = memory.convert('int', width, f'sum{pixel}') if zero_point else f'sum{pixel}' %>\
  ${memory.within(pixel, line_length)}${self.finish(total, f'line * {line_length} + first + {pixel}', 'column')}
% endfor
