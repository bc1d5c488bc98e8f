## Kernels that do as much of one thing as a device can.
<%namespace name="memory" file="memory.mako"/>
<% floats = memory.vector('float', width) %>
// Independent chains of multiply-adds, in registers.
kernel void arithmetic(global ${floats} *result, const float factor, const int rounds) {
% for chain in range(chains):
  ${floats} sum${chain} = *result + (float)(get_global_id(0) + ${chain});
% endfor
  for (int turn = 0; turn < rounds; ++turn) {
% for chain in list(range(chains)) * depth:
    sum${chain} = sum${chain} * factor + factor;
% endfor
  }
  ${keep(' + '.join('sum%d' % chain for chain in range(chains)))}
}

// Neighbouring work-items read neighbouring vectors, which suits both a GPU's loads and a CPU's prefetcher.
kernel void bandwidth(global ${floats} *result, global const ${floats} *source) {
  const int item = get_global_id(0), items = get_global_size(0);
  ${keep(' + '.join('source[item + %d * items]' % index for index in range(reads)))}
}
## A store that never happens, which the compiler cannot know.
<%def name="keep(value)" buffered="True" filter="trim">
  const ${memory.vector('float', width)} total = ${value};
  if (${memory.lane('total', width, 0)} < 0) *result = total;
</%def>
