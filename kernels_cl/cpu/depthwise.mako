## Depthwise convolution. A work-item sums one vector of channels for `pixels` neighbours, which share their loads.
<%inherit file="/base.mako"/>
<%namespace name="memory" file="/memory.mako"/>
<%
  width, type = epilogue.width, weights.working_type
  sums, lanes = memory.vector(type, width), width if multiplier == 1 else 1
  height, length = window.result
  runs, stride, gap = str(ceiling(length, pixels)), window.stride[1], window.dilation[1]
  lines, line_length, bound = height, length, unsigned(window.source[1])
  reach = (window.size[1] - unrolled) * gap
  offsets = sorted({pixel * stride + tap * gap for pixel in range(pixels) for tap in range(unrolled)})
%>\
  const int column = ${memory.start('across', width, epilogue.columns)};
  const int line = down / ${runs}, first = ${memory.start('down % ' + runs, pixels, length)};
  const int top = line % ${lines} * ${window.stride[0]} - ${window.before[0]};
  global const ${input.ctype} *image = input + line / ${lines} * ${window.source[0] * window.source[1] * window.channels} + column${' / %d' % multiplier if multiplier > 1 else ''};
  ${sums} ${', '.join('sum%d = 0' % pixel for pixel in range(pixels))};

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
    const ${sums} w${tap} = ${memory.load(weights, 'weights + (i * %d + j + %d) * %d + column' % (window.size[1], tap, epilogue.columns), width, epilogue.aligned)};
% endfor
% for offset in offsets:
  <%
    value = memory.load(input, 'image + (at + %d)' % (offset * window.channels), lanes, epilogue.aligned)
    if zero_point:
        value = memory.convert(type, lanes, '%s - %s' % (value, zero_point))
    checked = window.may_leave(pixels, offset, offset + reach)
  %>\
    ${'if ((uint)(x + %d) < %s) ' % (offset, bound) if checked else ''}{
      const ${memory.vector(type, lanes)} value = ${value};
      ${' '.join('sum%d += value * w%d;' % (pixel, tap) for pixel in range(pixels) for tap in range(unrolled) if pixel * stride + tap * gap == offset)}
    }
% endfor
% if reach:
    }
% endif
  }

% for pixel in range(pixels):
  ${memory.within(pixel, line_length)}${self.finish(memory.convert('int', width, 'sum%d' % pixel) if zero_point else 'sum%d' % pixel, 'line * %s + first + %d' % (line_length, pixel), 'column')}
% endfor
