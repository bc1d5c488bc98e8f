## Either launch of a dynamic quantization, for a `Quantizing` of `compiler/ops/dynamic_quantization.py`.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="functions" file="functions.mako"/>
<%namespace name="combining" file="combining.mako"/>
<%! ids = ('member', 'part') %>\
<% scanned, source = kernel.scanned, kernel.source %>\
  const int slot = 0;
  ${memory.vector('float', scanned.width)} lows = 0.0f, highs = 0.0f;
<%self:each_vector run="${scanned}">\
    lows = ${extreme('Min', 'x', 'lows')};
    highs = ${extreme('Max', 'x', 'highs')};
</%self:each_vector>
  // How far the range reaches below zero and above it.
  float2 reach = (float2)(
    -${combining.lanes('Min', 'float', 'lows', scanned.width)},
    ${combining.lanes('Max', 'float', 'highs', scanned.width)}
  );
  ${combining.share(kernel.sharing, 'Max', 'float', 2, 'reach', self.local_barrier())}

% if source:
  <% floats, output = memory.vector('float', source.width), kernel.results['output'] %>\
  const float span = reach.x + reach.y, step = span > 0.0f ? divide_float1(span, 255.0f) : 1.0f;
  const float zero = rint(fmin(fmax(divide_float1(reach.x, step), 0.0f), 255.0f));
  if (member == 0 && part == 0) {
    ${memory.store(kernel.results['scale'], 'scale', 1, True, 'step')}
    *zero_point = (uchar)zero;
  }
  // The boost keeps a tiny step's reciprocal finite, and the remainders from becoming denormals.
  const float boost = step < 0x1p-64f ? 0x1p64f : 1.0f, divisor = step * boost, inverse = divide_float1(1.0f, divisor);
  const ${floats} lowest = -zero, highest = 255.0f - zero;
  const int shift = (int)zero;
<%self:each_vector run="${source}">\
    // One correction by the exact remainder rounds the product as a division would, so that ties stay ties.
    const ${floats} dividend = x * boost, rough = dividend * inverse;
    ${floats} level = fma(fma(-rough, (${floats})divisor, dividend), (${floats})inverse, rough);
    level = ${extreme('Max', 'level', 'lowest')};
    level = ${extreme('Min', 'level', 'highest')};
    // The sum rounds to a whole number, ties to even, and has that in its last bits.
    <% stored = f"(as_{memory.vector('int', source.width)}(level + 0x1.8p23f) + shift) & 255" %>\
    ${memory.store(output, memory.at(output, 'first'), source.width, source.aligned, stored)}
</%self:each_vector>
% else:
  if (member == 0) ((global float2 *)ranges)[part] = (float2)(-reach.x, reach.y);
% endif

## Repeats its body for the member's vectors of a `Run`, each in `x`, which starts at the element `first`.
<%def name="each_vector(run)">\
  <%
    start = scaled('part', run.share) + ' + ' if run.parts > 1 else ''
    end = f'min({start}{run.share}, {run.vectors})' if start else run.vectors
    loaded = memory.load(run.buffer, memory.at(run.buffer, 'first'), run.width, run.aligned)
  %>\
  for (int i = ${start}member, end = ${end}; i < end; i += ${kernel.sharing.members}) {
    const int first = ${run_start('i', run.width, run.count)};
    const ${memory.vector('float', run.width)} x = ${loaded};
    ${caller.body()}\
  }
</%def>

## The `limit` if the value is a NaN. That takes a CPU one instruction as a comparison, and a GPU one as a built-in.
<%def name="extreme(operation, value, limit)" buffered="True" filter="trim">
  % if serial:
    ${value} ${'>' if operation == 'Max' else '<'} ${limit} ? ${value} : ${limit}
  % else:
    ${combining.pair(operation, 'float', value, limit)}
  % endif
</%def>

<%def name="helpers()">${functions.define_divide(1) if kernel.source else ''}</%def>\
