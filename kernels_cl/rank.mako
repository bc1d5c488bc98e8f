## Finds the best k elements of a line, by a team, in one pass for each. A pair is (key, index), and no two are equal.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="combining" file="combining.mako"/>
<%def name="helpers()">
  #ifndef RANKS_BEFORE
  #define RANKS_BEFORE
  INLINE bool ranks_before(const int2 a, const int2 b) { return a.x > b.x || (a.x == b.x && a.y < b.y); }
  INLINE int2 first_ranked(const int2 a, const int2 b) { return ranks_before(a, b) ? a : b; }
  // An integer in the order of the floats, with both zeros equal and NaN below everything.
  INLINE int rank_key(const float value) {
    const int size = as_int(value) & INT_MAX;
    return size > as_int(INFINITY) ? INT_MIN : as_int(value) < 0 ? -size : size;
  }
  #endif
</%def>\
<%
  step = str(stride)
  def element(index):
      return memory.load(input, 'first + %s * %s' % (index, step), 1, True)
  if input.working_type == 'float':
      key = 'rank_key(%s%s)' % ('' if largest else '-', element('i'))
  else:
      key = ('' if largest else '~') + element('i')
%>\
% if team > 1:
  local int2 scratch[${team}];
% endif
  global const ${input.ctype} *first = input + ${combining.line_start('down', length, stride)};
  int2 previous = (int2)(INT_MAX, -1);
  for (int place = 0; place < ${k}; ++place) {
    int2 best = (int2)(INT_MIN, INT_MAX);
    for (int i = across; i < ${length}; i += ${team}) {
      const int2 pair = (int2)(${key}, i);
      if (${'ranks_before(previous, pair) && ' if not known_equal(k, 1) else ''}ranks_before(pair, best)) best = pair;
    }
    ${self.share('best', 'scratch', 'first_ranked(%s, %s)')}
    if (across == 0) {
      const int row = ${combining.line_start('down', k, stride)} + place * ${step};
% if indices:
      ${memory.store(indices, 'indices + row', 1, True, 'best.y')}
% endif
      ${self.finish(element('best.y') if indices else 'best.y', 'row', '0')}
    }
    previous = best;
% if team > 1 and not known_equal(k, 1):
    ${self.local_barrier()}
% endif
  }
