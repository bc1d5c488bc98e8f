## A reduction over any axes, for a `Reduction` of `compiler/ops/reduction.py`. A walk gives one vector of results.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="functions" file="functions.mako"/>
<%namespace name="combining" file="combining.mako"/>
<%! ids = ('item', 'group') %>\
<%def name="helpers()">
  % if kernel.averaged:
    ${functions.define_divide(epilogue.width)}
  % endif
</%def>\
<%
  sharing, operation, lanes = kernel.sharing, kernel.operation, kernel.lanes
  width, type = epilogue.width, kernel.input.working_type
  vectors, loaded = ceiling(epilogue.columns, width), max(width, lanes)
  def element(offset):
      return memory.load(kernel.input, memory.at(kernel.input, 'first', offset), loaded, epilogue.aligned)
%>\
  ${combining.locate(sharing)}
  const int row = ${digit('walk', vectors)}, column = ${run_start(digit('walk', 1, vectors), width, epilogue.columns)};
  const int first = ${memory.offset('row', kernel.row_terms)} + column;

% if kernel.in_order:
  <% longs = memory.vector('long', width) %>\
  ${longs} product = ${memory.convert('long', width, element('0') + ' - zero')};
  for (int i = 1; i <= ${kernel.count}; ++i) {
    if (i < ${kernel.count}) {
      product *= ${memory.convert('long', width, element(memory.offset('i', kernel.reduced_terms)) + ' - zero')};
    }
    product = clamp((product * (long)multiplier + (1L << (shift - 1))) >> shift, (${longs})INT_MIN, (${longs})INT_MAX);
  }
  ${self.finish(memory.convert('int', width, 'product'), 'row', 'column')}
% else:
  ${memory.vector(type, loaded)} part = ${combining.neutral(operation, type)};
  for (int i = ${scaled('member', lanes)}; i < ${kernel.count}; i += ${sharing.members * lanes}) {
    part = ${combining.pair(operation, type, 'part', element(memory.offset('i', kernel.reduced_terms)))};
  }
  ${memory.vector(type, width)} total = ${combining.lanes(operation, type, 'part', lanes)};
  ${combining.share(sharing, operation, type, width, 'total', self.local_barrier())}
  if (member == 0${' && !spare' if sharing.has_spare else ''}) {
  % if kernel.averaged:
    total = divide_float${width}(total, (${memory.vector(type, width)})(${floating(kernel.count)}));
  % endif
    ${self.finish('total - zero' if kernel.zero else 'total', 'row', 'column')}
  }
% endif
