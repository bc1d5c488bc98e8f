## Pooling, for a `Pool` of `compiler/ops/pooling.py`. A walk covers the part of one window that lies inside the input,
## for a vector of channels. The members of a large window's walk take its cells in turns.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="functions" file="functions.mako"/>
<%namespace name="combining" file="combining.mako"/>
<%! ids = ('item', 'group') %>\
<%def name="helpers()">
  % if kernel.operation != 'Max' and kernel.input.working_type == 'float':
    ${functions.define_divide(epilogue.width)}
  % endif
</%def>\
<%
  sharing, width, type, channels = kernel.sharing, epilogue.width, kernel.input.working_type, epilogue.columns
  values, vectors = memory.vector(type, width), ceiling(channels, width)
  outer, inner = kernel.axes[:-1], kernel.axes[-1]
  operation = 'Max' if kernel.operation == 'Max' else 'Sum'
%>\
% if sharing.members > 1:
  ${combining.locate(sharing)}
  const int vector = ${digit('walk', 1, vectors)}, pixel = ${digit('walk', vectors)};
% else:
  const int vector = item, pixel = group;
% endif
  const int column = ${run_start('vector', width, channels)}, image = ${digit('pixel', kernel.pixels)};
% for axis in kernel.axes:
  const int start_${axis} = ${axis.start};
  const int first_${axis} = max(start_${axis}, 0), end_${axis} = min(start_${axis} + ${axis.window}, ${axis.source});
% endfor

  ${values} pooled = ${combining.neutral(operation, type)};
% for axis in outer:
  for (int ${axis} = ${axis.first}; ${axis} < end_${axis}; ${axis} += ${axis.members}) {
% endfor
  int x = ${inner.first};
  for (int at = ${kernel.cell} * ${channels} + column; x < end_x; x += ${inner.members}) {
    const ${values} value = ${memory.load(kernel.input, memory.at(kernel.input, 'at'), width, epilogue.aligned)};
    at += ${inner.members * channels};
    pooled = ${combining.pair(operation, type, 'pooled', 'value * value' if kernel.operation == 'L2' else 'value')};
% for axis in kernel.axes:
  }
% endfor
  ${combining.share(sharing, operation, type, width, 'pooled', self.local_barrier())}
% if sharing.members > 1:
  if (member${' || spare' if sharing.has_spare else ''}) return;
% endif
% if operation == 'Sum':
  const int inside = ${' * '.join(f'(end_{axis} - first_{axis})' for axis in kernel.axes)};
  const int count = ${' * '.join(axis.padded_cells for axis in kernel.axes) if kernel.counts_padding else 'inside'};
  % if kernel.zero_point:
    pooled += (count - inside) * zero_point;
  % endif
  % if type == 'float':
    pooled = divide_float${width}(pooled, (${values})((float)count));
  % else:
    pooled = (pooled < 0 ? pooled - count / 2 : pooled + count / 2) / count;
  % endif
% endif
  ${self.finish('sqrt(pooled)' if kernel.operation == 'L2' else 'pooled', 'pixel', 'column')}
