## Pooling. A work-item walks the part of one window that lies inside the input, for a vector of channels.
## fmax skips NaNs, so a maximum that starts as one stays one only if the window holds nothing else.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="functions" file="functions.mako"/>
<%def name="helpers()">
  % if layer.operation != 'Max' and input.working_type == 'float':
    ${functions.define_divide(epilogue.width)}
  % endif
</%def>\
<%
  import math
  width, real, channels = epilogue.width, input.working_type == 'float', epilogue.columns
  values, names = memory.vector(input.working_type, width), 'zyx'[-len(source):]
  at = ' + '.join('%s * %s' % (axis, str(math.prod(source[n + 1:]) * channels)) for n, axis in enumerate(names))
  inside = ' * '.join('(end_%s - first_%s)' % (axis, axis) for axis in names)
  padded = ' * '.join(
      'min(%s, %s - start_%s)' % (str(size), str(extent + pair[1]), axis)
      for axis, size, extent, pair in zip(names, layer.window, source, layer.padding))
%>\
  const int column = ${memory.start('across', width, channels)};
% for n, axis in enumerate(names):
  const int start_${axis} = ${memory.coordinate('down', result, n)}${' * ' + str(layer.stride[n]) if not known_equal(layer.stride[n], 1) else ''} - ${layer.padding[n][0]};
  const int first_${axis} = max(start_${axis}, 0), end_${axis} = min(start_${axis} + ${layer.window[n]}, ${source[n]});
% endfor
  global const ${input.ctype} *image = input + down / ${math.prod(result)} * ${math.prod(source) * channels} + column;

  ${values} pooled = ${'0' if layer.operation != 'Max' else 'NAN' if real else 'INT_MIN'};
% for axis in names:
  for (int ${axis} = first_${axis}; ${axis} < end_${axis}; ++${axis}) {
% endfor
    const ${values} value = ${memory.load(input, 'image + (%s)' % at, width, epilogue.aligned)};
% if layer.operation == 'Max':
    pooled = ${'fmax' if real else 'max'}(pooled, value);
% else:
    pooled += value${' * value' if layer.operation == 'L2' else ''};
% endif
% for axis in names:
  }
% endfor
% if layer.operation != 'Max':
  const int count = ${padded if layer.count_padding else inside};
  % if zero_point:
    pooled += (count - ${inside}) * ${zero_point};
  % endif
  % if real:
    pooled = divide_float${width}(pooled, (${values})((float)count));
  % else:
    pooled = (pooled < 0 ? pooled - count / 2 : pooled + count / 2) / count;
  % endif
% endif
  ${self.finish('sqrt(pooled)' if layer.operation == 'L2' else 'pooled', 'down', 'column')}
