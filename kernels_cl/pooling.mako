## Pooling. A work-item walks the part of one window that lies inside the input, for a vector of channels.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%
  width, real = epilogue.width, input.working_type == 'float'
  values = memory.vector(input.working_type, width)
%>\
  const int column = ${memory.start('across', width, window.channels)};
  const int top = down / ${window.result[1]} % ${window.result[0]} * ${window.stride[0]} - ${window.before[0]};
  const int left = down % ${window.result[1]} * ${window.stride[1]} - ${window.before[1]};
  const int first_y = max(top, 0), end_y = min(top + ${window.size[0]}, ${window.source[0]});
  const int first_x = max(left, 0), end_x = min(left + ${window.size[1]}, ${window.source[1]});
  global const ${input.ctype} *image = input + down / ${window.result[0] * window.result[1]} * ${window.source[0] * window.source[1] * window.channels} + column;

  ${values} pooled = ${'0' if operation != 'Max' else '-INFINITY' if real else 'INT_MIN'};
  for (int y = first_y; y < end_y; ++y) {
    for (int x = first_x; x < end_x; ++x) {
      const ${values} value = ${memory.load(input, 'image + (y * %d + x) * %d' % (window.source[1], window.channels), width, epilogue.aligned)};
% if operation == 'Max':
      pooled = value > pooled ? value : pooled;
% else:
      pooled += value;
% endif
    }
  }
% if operation == 'Average':
  const int count = (end_y - first_y) * (end_x - first_x);
  % if real:
    pooled /= (float)count;
  % else:
    pooled = (pooled < 0 ? pooled - count / 2 : pooled + count / 2) / count;
  % endif
% endif
  ${self.finish('pooled', 'down', 'column')}
