## A rotary position embedding, for a `Rotation` of `compiler/ops/rotary.py`.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="stages" file="epilogue.mako"/>
<%! ids = ('vector', 'row') %>\
<%
  width, reach, floats = epilogue.width, kernel.reach, memory.vector('float', epilogue.width)
  def load(offset):
      return memory.load(kernel.input, memory.at(kernel.input, offset), width, kernel.aligned)
%>\
  const int column = vector * ${width}, source = ${kernel.start} + ${memory.offset('row', kernel.terms)} + column;
  const ${floats} x = ${load('source')};
% if reach < width:
  <% lanes = [('-' if lane % 2 == 0 else '') + memory.lane('x', width, lane ^ 1) for lane in range(width)] %>\
  const ${floats} turned = (${floats})(${', '.join(lanes)});
% else:
  const int is_first = column % ${2 * reach} < ${reach};
  const ${floats} turned = (is_first ? -1.0f : 1.0f) * ${load(f'(is_first ? source + {reach} : source - {reach})')};
% endif
  const ${floats} rotated = x * ${stages.read(kernel.cosines)} + turned * ${stages.read(kernel.sines)};
  ${self.finish('rotated', 'row', 'column')}
