## Finds the best k elements of a line, by a team, in one pass for each. A pair is (key, index), and no two are equal.
## It takes a `Ranking` of `compiler/ops/lines.py`.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%! ids = ('member', 'line') %>\
<%def name="helpers()">
  <% pair = f'{kernel.key_type}2' %>\
  INLINE bool ${name}_precedes(const ${pair} a, const ${pair} b) { return a.x > b.x || (a.x == b.x && a.y < b.y); }
  INLINE ${pair} ${name}_first(const ${pair} a, const ${pair} b) { return ${name}_precedes(a, b) ? a : b; }
  #ifndef RANK_KEY
  #define RANK_KEY
  // An integer in the order of the floats, with both zeros equal and NaN below everything.
  INLINE int rank_key(const float value) {
    const int size = as_int(value) & INT_MAX;
    return size > as_int(INFINITY) ? INT_MIN : as_int(value) < 0 ? -size : size;
  }
  #endif
</%def>\
<% k, key, pair = kernel.result.length, kernel.key_type, f'{kernel.key_type}2' %>\
% if team > 1:
  local ${pair} scratch[${team}];
% endif
  const int first = ${kernel.source.start};
  ${pair} previous = (${pair})(${key.upper()}_MAX, -1);
  for (int place = 0; place < ${k}; ++place) {
    ${pair} best = (${pair})(${key.upper()}_MIN, INT_MAX);
    for (int i = member; i < ${kernel.source.length}; i += ${team}) {
% if kernel.input.working_type == 'float':
      const int2 pair = (int2)(rank_key(${'' if kernel.largest else '-'}${element('i')}), i);
% else:
      const ${pair} pair = (${pair})(${'' if kernel.largest else '~'}${element('i')}, i);
% endif
      <% unused = '' if known_equal(k, 1) else f'{name}_precedes(previous, pair) && ' %>\
      if (${unused}${name}_precedes(pair, best)) best = pair;
    }
    ${self.share('best', 'scratch', name + '_first(%s, %s)')}
    if (member == 0) {
      const int row = ${kernel.result.start} + ${scaled('place', kernel.result.stride)}, index = best.y;
% if kernel.indices:
      ${memory.store(kernel.indices, memory.at(kernel.indices, 'row'), 1, True, 'index')}
% endif
      ${self.finish(element('index') if kernel.indices else 'index', 'row', '0')}
    }
    previous = best;
% if team > 1 and not known_equal(k, 1):
    ${self.local_barrier()}
% endif
  }

<%def name="element(index)" buffered="True" filter="trim">
  ${memory.load(kernel.input, memory.at(kernel.input, 'first', scaled(index, kernel.source.stride)), 1, True)}
</%def>
