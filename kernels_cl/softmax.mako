## Softmax along one axis, by a team. Its last vector may overlap the one before; those lanes are summed once.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%
  width = epilogue.width
  floats, ints = memory.vector('float', width), memory.vector('int', width)
  value = memory.load(input, 'input + first + at * %d' % stride, width, epilogue.aligned)
  value = '%s * %s' % (value if input.working_type == 'float' else memory.convert('float', width, value), beta)
%>\
<%def name="each_vector()" buffered="True" filter="trim">
  for (int i = across; i < ${-(-length // epilogue.width)}; i += ${team}) {
    const int at = ${memory.start('i', epilogue.width, length)};
</%def>\
% if team > 1:
  local float maxima[${team}], sums[${team}];
% endif
  const int first = down / ${stride} * ${length * stride} + down % ${stride};

  ${floats} largest = -INFINITY;
  ${each_vector()}
    largest = fmax(largest, ${value});
  }
  float maximum = ${self.across_lanes('largest', width, 'fmax(%s, %s)')};
  ${self.share('maximum', 'maxima', 'fmax(%s, %s)')}

  ${floats} powers = 0.0f;
  ${each_vector()}
    const ${floats} scaled = ${value};
% if length % width:
    powers += (${ints})(${', '.join(map(str, range(width)))}) + at < i * ${width} ? (${floats})0.0f : exp(scaled - maximum);
% else:
    powers += exp(scaled - maximum);
% endif
  }
  float sum = ${self.across_lanes('powers', width, '(%s + %s)')};
  ${self.share('sum', 'sums', '%s + %s')}

  ${each_vector()}
    const ${floats} scaled = ${value};
    ${self.finish('exp(scaled - maximum) / sum', *(('down', 'at') if last else ('first + at * %d' % stride, '0')))}
  }
