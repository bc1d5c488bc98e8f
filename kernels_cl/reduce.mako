## A reduction over any axes. A team shares one vector of results; `lanes` reduced neighbours come in one load.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="functions" file="functions.mako"/>
<%namespace name="combining" file="combining.mako"/>
<%def name="helpers()">
  % if averaged and not zero:
    ${functions.define_divide(epilogue.width)}
  % endif
</%def>\
<%
  width, type = epilogue.width, input.working_type
  vectors, loaded = str(ceiling(epilogue.columns, width)), max(width, lanes)
  pair = combining.pair(operation, type)
  element = memory.load(input, 'first + ' + memory.offset('i', reduced_terms), loaded, epilogue.aligned)
%>\
% if team > 1:
  local ${memory.vector(type, width)} scratch[${team}];
% endif
  const int row = down / ${vectors}, column = ${memory.start('down % ' + vectors, width, epilogue.columns)};
  global const ${input.ctype} *first = input + ${memory.offset('row', row_terms)} + column;

% if in_order:
  <% longs = memory.vector('long', width) %>\
  ${longs} product = ${memory.convert('long', width, memory.load(input, 'first', width, epilogue.aligned) + ' - zero')};
  for (int i = 1; i <= ${count}; ++i) {
    if (i < ${count}) product *= ${memory.convert('long', width, element + ' - zero')};
    product = clamp((product * (long)multiplier + (1L << (shift - 1))) >> shift, (${longs})INT_MIN, (${longs})INT_MAX);
  }
  ${self.finish(memory.convert('int', width, 'product'), 'row', 'column')}
% else:
  ${memory.vector(type, loaded)} part = ${combining.neutral(operation, type)};
  for (int i = across * ${lanes}; i < ${count}; i += ${team * lanes}) {
    part = ${pair % ('part', element)};
  }
  ${memory.vector(type, width)} total = ${self.across_lanes('part', lanes, pair)};
  ${self.share('total', 'scratch', pair)}
  % if averaged and not zero:
    total = divide_float${width}(total, (${memory.vector(type, width)})(${floating(count)}));
  % endif
  if (across == 0) ${self.finish('total - %s' % zero if zero else 'total', 'row', 'column')}
% endif
