## Running sums or products, for a `Scan` of `compiler/ops/lines.py`.
## A work-item walks one line of rows, for a vector of columns.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%! ids = ('vector', 'line') %>\
<% input, lines, values = kernel.input, kernel.lines, memory.vector(kernel.input.working_type, epilogue.width) %>\
  const int first = ${lines.start};
  const int column = ${run_start('vector', epilogue.width, epilogue.columns)};
  ${values} before = ${1 if kernel.multiplies else 0};
  for (int i = 0; i < ${lines.length}; ++i) {
    const int row = first + ${scaled(f'({lines.length - 1} - i)' if kernel.reverse else 'i', lines.stride)};
    const int source = row * ${epilogue.columns} + column;
    const ${values} value = ${memory.load(input, memory.at(input, 'source'), epilogue.width, epilogue.aligned)};
    const ${values} after = before ${'*' if kernel.multiplies else '+'} value;
    ${self.finish('before' if kernel.exclusive else 'after', 'row', 'column')}
    before = after;
  }
