## Applies to a vector of the input, in their order, the updates whose tuple of indices picks its row.
## It takes a `Scatter` of `compiler/ops/indexing.py`.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="moving" file="moving.mako"/>
<%! ids = ('vector', 'row') %>\
<%
  lookup, width, aligned = kernel.lookup, kernel.lookup.width, kernel.lookup.aligned
  values, floats = memory.vector(kernel.input.working_type, width), kernel.input.working_type == 'float'
%>\
  const int column = ${run_start('vector', width, lookup.columns)}, offset = row * ${lookup.columns} + column;
  ${values} value = ${memory.load(kernel.input, memory.at(kernel.input, 'offset'), width, aligned)};
  for (int number = 0; number < ${lookup.tuples}; ++number) {
    ${moving.locate(lookup, 'number')}
% if lookup.flag:
    if (!found && vector == 0 && row == 0) ${lookup.flag} = 1;
% endif
    if (found && place == (uint)row) {
      const int source = number * ${lookup.columns} + column;
      const ${values} update = ${memory.load(kernel.updates, memory.at(kernel.updates, 'source'), width, aligned)};
% if kernel.operation in ('Add', 'Sub'):
      value ${'+' if kernel.operation == 'Add' else '-'}= update${'' if floats else f' - {lookup.zero}'};
% elif kernel.operation in ('Max', 'Min'):
      value = update ${'>' if kernel.operation == 'Max' else '<'} value${' || isnan(update)' * floats} ? update : value;
% elif kernel.operation == 'Mul':
      value *= update;
% else:
      value = update;
% endif
    }
  }
% if kernel.limits:
  value = clamp(value, (${values})(${kernel.limits.min}), (${values})(${kernel.limits.max}));
% endif
  ${moving.store(kernel.output, 'offset', width, aligned, 'value')}
