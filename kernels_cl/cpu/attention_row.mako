## Attention for one query, for a `OneQuery` of `compiler/cpu/attention.py`. A work-item takes one head through the keys
## in chunks, with vectors along the depth, and rescales what it has as the peak of the scores rises.
<%inherit file="/base.mako"/>
<%namespace name="memory" file="/memory.mako"/>
<%namespace name="parts" file="/attention_parts.mako"/>
<%namespace name="functions" file="/functions.mako"/>
<%! ids = ('query', 'batch') %>\
<%def name="helpers()">${functions.define_exp(1)}${functions.define_exp(kernel.width)}</%def>\
<%
  operands, chunk, width = kernel.operands, kernel.chunk, kernel.width
  unit, key_vectors = operands.values.unit, operands.depth // operands.keys.unit
  vectors = operands.results // unit
%>\
  ${memory.vector('float', operands.keys.unit)} asked[${key_vectors}];
  ${memory.vector('float', unit)} totals[${vectors}];
  float scores[${chunk}], peak = ${parts.lowest_peak()};
  float${width} weights = 0.0f;
% for matrices in operands.queries, operands.keys, operands.values, operands.output:
  ${parts.locate(matrices)}
% endfor
  ${parts.ask(operands, 0, 1)}
  for (int v = 0; v < ${vectors}; ++v) totals[v] = 0.0f;

  for (int start = 0; start < ${operands.key_count}; start += ${chunk}) {
    const int length = min(${operands.key_count} - start, ${chunk});
    const float earlier = peak;
    for (int key = start; key < start + length; ++key) {
      ${parts.score(operands)}
      scores[key - start] = score;
      peak = score > peak ? score : peak;
    }
    const float kept = exp_float1(earlier - peak);
    for (int i = length; i % ${width}; ++i) scores[i] = -INFINITY;
    weights *= kept;
    for (int i = 0; i < length; i += ${width}) {
      const float${width} powers = exp_float${width}(vload${width}(0, scores + i) - peak);
      vstore${width}(powers, 0, scores + i);
      weights += powers;
    }
    for (int v = 0; v < ${vectors}; ++v) totals[v] *= kept;
    for (int key = start; key < start + length; ++key) {
      const float power = scores[key - start];
      for (int v = 0; v < ${vectors}; ++v) {
        totals[v] += power * ${parts.load(operands.values, 'key', scaled('v', unit), unit)};
      }
    }
  }

  const float weight = ${' + '.join(memory.lane('weights', width, lane) for lane in range(width))};
  const float factor = 1.0f / weight;
  for (int v = 0; v < ${vectors}; ++v) {
% for k in range(unit):
    <% result = parts.result(operands, memory.lane('totals[v]', unit, k), 'weight', 'factor') %>\
    ${parts.store(operands.output, '0', f"({scaled('v', unit, k)})", result)}
% endfor
  }
