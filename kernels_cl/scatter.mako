## Applies to a vector of the input, in their order, the updates whose tuple of indices picks its row.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="moving" file="moving.mako"/>
<%
  aligned, values = known_multiple(columns, width), memory.vector(input.working_type, width)
  floats = input.working_type == 'float'
  step, or_nan = ('update', ' || isnan(update)') if floats else ('(update - zero)', '')
  combined = {
      'Update': 'update',
      'Add': 'value + ' + step,
      'Sub': 'value - ' + step,
      'Mul': 'value * update',
      'Max': 'update > value%s ? update : value' % or_nan,
      'Min': 'update < value%s ? update : value' % or_nan,
  }[operation]
%>\
  const int column = ${memory.start('across', width, columns)}, offset = down * ${columns} + column;
  ${values} value = ${memory.load(input, 'input + offset', width, aligned)};
  for (int number = 0; number < ${tuples}; ++number) {
    ${moving.locate(indices, 'number', sizes, from_end)}
% if flag:
    if (!found && across == 0 && down == 0) ${flag} = 1;
% endif
    if (found && place == (uint)down) {
      const ${values} update = ${memory.load(updates, 'updates + number * %s + column' % columns, width, aligned)};
      value = ${combined};
    }
  }
% if limits:
  value = clamp(value, (${values})(${limits.min}), (${values})(${limits.max}));
% endif
  ${memory.store(output, 'output + offset', width, aligned, 'value')}
