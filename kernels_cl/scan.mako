## Running sums or products. A work-item walks one line of rows, for a vector of columns.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="combining" file="combining.mako"/>
<% values = memory.vector(input.working_type, epilogue.width) %>\
  const int first = ${combining.line_start('down', length, stride)};
  const int column = ${memory.start('across', epilogue.width, epilogue.columns)};
  ${values} before = ${1 if multiplies else 0};
  for (int i = 0; i < ${length}; ++i) {
    const int row = first + ${'(%s - i)' % str(length - 1) if reverse else 'i'} * ${stride};
    const ${values} after = before ${'*' if multiplies else '+'} ${memory.load(input, 'input + row * %s + column' % str(epilogue.columns), epilogue.width, epilogue.aligned)};
    ${self.finish('before' if exclusive else 'after', 'row', 'column')}
    before = after;
  }
