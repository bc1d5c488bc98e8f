## Copies a strided box (`compiler/ops/boxes.py`). Where it leaves the input it holds a fill value or a mirror image.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="moving" file="moving.mako"/>
<%
  import math

  def along(index, stride):
      if hasattr(stride, 'side'):
          return '%s / %d * %s + %s %% %d * %s' % (index, stride.side, str(stride.stride), index, stride.side, str(stride.place_stride))
      return index if known_equal(stride, 1) else '%s * %s' % (index, str(stride))

  def shifted(index, axis):
      return '(%s + %s)' % (index, str(-axis.before)) if not known_equal(axis.before, 0) else index

  def read_at(index, axis):
      index, edge = shifted(index, axis), axis.mode == 'Symmetric'
      if axis.mode != 'Constant':
          index = 'min(max(%s, %d - %s), %s - %s)' % (index, -edge, index, str(2 * axis.inside - 2 + edge), index)
      return along(index, axis.source_stride)

  def guarded(value, lanes, axes):
      tests = ['(uint)%s < %s' % (shifted(index, axis), unsigned(axis.inside)) for index, axis in axes if axis.inside is not None and fill]
      return '%s ? %s : %s' % (' && '.join(tests), value, moving.spread(input, lanes, fill)) if tests else value

  def fetch(index, lanes):
      return guarded(moving.load(input, 'row + ' + read_at(index, last), lanes, source_aligned), lanes, [(index, last)])

  rows = [('i%d' % n, axis) for n, axis in enumerate(outer)]
  if whole or width == 1:
      loaded = fetch('column', width)
  elif not hasattr(last.source_stride, 'side') and known_equal(last.source_stride, 0):
      loaded = moving.spread(input, width, fetch('column', 1))
  else:
      lanes = ('(%s)(%s)' % (moving.carried(input, 1), fetch('(column + %d)' % lane, 1)) for lane in range(width))
      loaded = '(%s)(\n%s\n)' % (moving.carried(input, width), ',\n'.join(lanes))
  result = ' + '.join(['result_start', *(along(index, axis.result_stride) for index, axis in [*rows, ('column', last)])])
%>\
% for index, axis in rows:
  const int ${index} = down / ${1 if loop.last else str(math.prod(inner.size for inner in outer[loop.index + 1:]))} % ${axis.size};
% endfor
  const int row = ${' + '.join(['source_start', *(read_at(index, axis) for index, axis in rows)])};
  const int column = ${memory.start('across', width, last.size)};
  const ${moving.carried(input, width)} value = ${guarded('(%s)' % loaded, width, rows)};
  ${memory.store(output, 'output + (%s)' % result, width, result_aligned, memory.look_up(table, width, 'value') if table else 'value')}
