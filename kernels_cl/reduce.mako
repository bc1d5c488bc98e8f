## A reduction over any axes. A team shares one vector of results; `lanes` reduced neighbours come in one load.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="combining" file="combining.mako"/>
<%
  width, type = epilogue.width, input.working_type
  vectors, loaded = -(-epilogue.columns // width), max(width, lanes)
  pair = combining.pair(operation, type)
%>\
% if team > 1:
  local ${memory.vector(type, width)} scratch[${team}];
% endif
  const int row = down / ${vectors}, column = ${memory.start('down %% %d' % vectors, width, epilogue.columns)};
  global const ${input.ctype} *first = input + ${memory.offset('row', row_terms)} + column;

  ${memory.vector(type, loaded)} part = ${combining.neutral(operation, type)};
  for (int i = across * ${lanes}; i < ${count}; i += ${team * lanes}) {
    part = ${pair % ('part', memory.load(input, 'first + ' + memory.offset('i', reduced_terms), loaded, epilogue.aligned))};
  }
  ${memory.vector(type, width)} total = ${self.across_lanes('part', lanes, pair)};
  ${self.share('total', 'scratch', pair)}
  if (across == 0) ${self.finish('total - %s' % zero if zero else 'total / %d.0f' % count if averaged else 'total', 'row', 'column')}
