## Local response normalization. A work-item walks the part of its window that lies inside the input.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%
  floats = memory.vector('float', epilogue.width)
  neighbour = 'input + at' + ''.join(' + i%d * %s' % (n, axis[1]) for n, axis in enumerate(window))
%>\
  const int column = ${memory.start('across', epilogue.width, epilogue.columns)};
  const int at = down * ${epilogue.columns} + column;
  ${floats} squares = 0.0f;
% for size, stride, back, forward in window:
  <% n = loop.index %>\
  const int place${n} = at / ${stride} % ${size};
  for (int i${n} = -min(${back}, place${n}); i${n} <= min(${forward}, ${size - 1} - place${n}); ++i${n}) {
% endfor
    const ${floats} x = ${memory.load(input, neighbour, epilogue.width, epilogue.aligned)};
    squares += x * x;
% for _ in window:
  }
% endfor
  const ${floats} factor = pow(bias + alpha * squares, (${floats})(-beta));
  ${self.finish('factor * ' + memory.load(input, 'input + at', epilogue.width, epilogue.aligned), 'down', 'column')}
