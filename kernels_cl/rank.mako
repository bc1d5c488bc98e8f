## Finds the best k elements of a line, by a team, in one pass for each. A pair is (key, index), and no two are equal.
## It takes a `Ranking` of `compiler/ops/lines.py`.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%! ids = ('member', 'line') %>\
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
<% k = kernel.result.length %>\
% if team > 1:
  local int2 scratch[${team}];
% endif
  const int first = ${kernel.source.start};
  int2 previous = (int2)(INT_MAX, -1);
  for (int place = 0; place < ${k}; ++place) {
    int2 best = (int2)(INT_MIN, INT_MAX);
    for (int i = member; i < ${kernel.source.length}; i += ${team}) {
% if kernel.input.working_type == 'float':
      const int2 pair = (int2)(rank_key(${'' if kernel.largest else '-'}${element('i')}), i);
% else:
      const int2 pair = (int2)(${'' if kernel.largest else '~'}${element('i')}, i);
% endif
      if (${'' if known_equal(k, 1) else 'ranks_before(previous, pair) && '}ranks_before(pair, best)) best = pair;
    }
    ${self.share('best', 'scratch', 'first_ranked(%s, %s)')}
    if (member == 0) {
      const int row = ${kernel.result.start} + ${scaled('place', kernel.result.stride)};
% if kernel.indices:
      ${memory.store(kernel.indices, memory.at(kernel.indices, 'row'), 1, True, 'best.y')}
% endif
      ${self.finish(element('best.y') if kernel.indices else 'best.y', 'row', '0')}
    }
    previous = best;
% if team > 1 and not known_equal(k, 1):
    ${self.local_barrier()}
% endif
  }

<%def name="element(index)" buffered="True" filter="trim">
  ${memory.load(kernel.input, memory.at(kernel.input, 'first', scaled(index, kernel.source.stride)), 1, True)}
</%def>
