## Copies a strided box (`codegen/movement.py`), with a fill value wherever it leaves the input.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%
  import math
  axes = list(enumerate([*outer, last]))
  values = memory.vector(input.working_type, width)
  source = ' + '.join([str(starts[0] - sum(axis.before * axis.source_stride for _, axis in axes))] + ['i%d * %d' % (n, axis.source_stride) for n, axis in axes])
  result = ' + '.join([str(starts[1])] + ['i%d * %d' % (n, axis.result_stride) for n, axis in axes])
  inside = ' && '.join('(uint)(i%d - %d) < %du' % (n, axis.before, axis.inside) for n, axis in axes if axis.inside is not None)
  loaded = memory.load(input, 'input + (%s)' % source, width, source_aligned)
%>\
% for n, axis in axes[:-1]:
  const int i${n} = down / ${math.prod(inner.size for inner in outer[n + 1:])} % ${axis.size};
% endfor
  const int i${len(outer)} = ${memory.start('across', width, last.size)};
  const ${values} value = ${'%s ? %s : (%s)%s' % (inside, loaded, values, fill) if inside else loaded};
  ${memory.store(output, 'output + (%s)' % result, width, result_aligned, memory.look_up(table, width, 'value') if table else 'value')}
