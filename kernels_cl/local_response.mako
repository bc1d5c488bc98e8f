## Local response normalization, for a `LocalResponse` of `compiler/ops/local_response.py`.
## A work-item walks the part of its window that lies inside the input.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%! ids = ('vector', 'row') %>\
<% floats = memory.vector('float', epilogue.width) %>\
  const int column = ${run_start('vector', epilogue.width, epilogue.columns)};
  const int centre = row * ${epilogue.columns} + column;
  ${floats} squares = 0.0f;
% for n, axis in enumerate(kernel.window):
  const int place${n} = ${axis.place}, last${n} = min(${axis.forward}, ${axis.size - 1} - place${n});
  for (int i${n} = -min(${axis.back}, place${n}); i${n} <= last${n}; ++i${n}) {
% endfor
    const ${floats} x = ${load(kernel.neighbour)};
    squares += x * x;
% for _ in kernel.window:
  }
% endfor
  const ${floats} factor = pow(bias + alpha * squares, (${floats})(-beta));
  ${self.finish(f"factor * {load('centre')}", 'row', 'column')}

<%def name="load(offset)" buffered="True" filter="trim">
  ${memory.load(kernel.input, memory.at(kernel.input, offset), epilogue.width, epilogue.aligned)}
</%def>
