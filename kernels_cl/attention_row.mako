## Attention for one query to a work-group, as a decoder needs it, for a `RowAttention` of `compiler/ops/attention.py`.
## Each slice of the keys has a softmax of its own, so that work-items compare their peaks only once, at the end.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="parts" file="attention_parts.mako"/>
<%namespace name="functions" file="functions.mako"/>
<%! ids = ('item', 'row') %>\
<%def name="helpers()">${functions.define_falling_exp(1)}</%def>\
<%
  operands, lanes, slices, chunk = kernel.operands, kernel.lanes, kernel.slices, kernel.chunk
  unit, size, key_vectors = operands.values.unit, lanes * slices, operands.depth // operands.keys.unit
  floats, vectors = memory.vector('float', unit), operands.results // unit
  space, barrier = ('', '') if kernel.alone else ('local ', self.local_barrier())
%>\
  ${space}${memory.vector('float', operands.keys.unit)} asked[${key_vectors}];
  ${space}${floats} totals[${slices}][${vectors}];
  ${space}float scores[${chunk}], peaks[${slices}], weights[${slices}];
  const int batch = ${digit('row', operands.query_count)}, query = ${digit('row', 1, operands.query_count)};
  const int slice = ${digit('item', lanes)}, lane = ${digit('item', 1, lanes)};
% for matrices in operands.queries, operands.keys, operands.values, operands.output:
  ${parts.locate(matrices)}
% endfor
  ${parts.ask(operands, 'item', size)}
  for (int v = lane; v < ${vectors}; v += ${lanes}) totals[slice][v] = 0.0f;
  float peak = ${parts.lowest_peak()}, weight = 0.0f;

  for (int start = 0; start < ${operands.key_count}; start += ${chunk}) {
    const int end = min(start + ${chunk}, ${operands.key_count});
    ${barrier}
    for (int key = start + item; key < end; key += ${size}) {
      ${parts.score(operands)}
      scores[key - start] = score;
    }
    ${barrier}

    const float earlier = peak;
    for (int key = start + slice; key < end; key += ${slices}) peak = fmax(peak, scores[key - start]);
    const float kept = falling_exp1(earlier - peak);
    float added = 0.0f;
    for (int v = lane; v < ${vectors}; v += ${lanes}) {
      ${floats} sum = totals[slice][v] * kept;
      added = 0.0f;
      for (int key = start + slice; key < end; key += ${slices}) {
        const float power = falling_exp1(scores[key - start] - peak);
        sum += power * ${parts.load(operands.values, 'key', scaled('v', unit), unit)};
        added += power;
      }
      totals[slice][v] = sum;
    }
    weight = weight * kept + added;
  }
  if (lane == 0) {
    peaks[slice] = peak;
    weights[slice] = weight;
  }
  ${barrier}

  for (int other = 0; other < ${slices}; ++other) peak = fmax(peak, peaks[other]);
  for (int v = item; v < ${vectors}; v += ${size}) {
    ${floats} total = 0.0f;
    weight = 0.0f;
    for (int other = 0; other < ${slices}; ++other) {
      const float kept = falling_exp1(peaks[other] - peak);
      total += totals[other][v] * kept;
      weight += weights[other] * kept;
    }
    const float factor = 1.0f / weight;
% for k in range(unit):
    <% result = parts.result(operands, memory.lane('total', unit, k), 'weight', 'factor') %>\
    ${parts.store(operands.output, 'query', f"({scaled('v', unit, k)})", result)}
% endfor
  }
