## Attention, for a `TiledAttention` of `compiler/ops/attention.py`. Each lane of a vector is a query, so keys and
## values are read as they lie, and the softmax needs no sums across lanes. A work-group takes its queries through the
## keys in chunks, and rescales what it has as the peak of the scores rises.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="parts" file="attention_parts.mako"/>
<%namespace name="steps" file="attention_steps.mako"/>
<%namespace name="functions" file="functions.mako"/>
<%! ids = ('query_block', 'batch_member') %>\
<%def name="helpers()">${functions.define_falling_exp(4)}</%def>\
<%
  operands, rows, blocks, members = kernel.operands, kernel.rows, kernel.blocks, kernel.members
  queries, output, results = operands.queries, operands.output, operands.results
  space, barrier = ('', '') if kernel.alone else ('local ', self.local_barrier())
%>\
  ${space}float4 turned[${operands.depth * blocks}], powers[${members * rows * blocks}], totals[${results}][${blocks}];
  // Each member's running figures. A Mali has no registers for them beside a tile.
  ${space}float4 tops[${members}][${blocks}], peaks[${members}][${blocks}], weights[${members}][${blocks}];
  const int first_query = query_block * 4, block = ${digit('query_block', 1, blocks)};
  const int batch = ${digit('batch_member', members)}, member = ${digit('batch_member', 1, members)};
  ${parts.locate(queries)}
  for (int k = member * ${queries.unit}; k < ${operands.depth}; k += ${members * queries.unit}) {
% for lane in range(4):
    <% loaded = parts.load(queries, steps.query(lane), 'k', queries.unit) %>\
    const ${memory.vector('float', queries.unit)} q${lane} = ${loaded};
% endfor
% for k in range(queries.unit):
    <% lanes = ', '.join(memory.lane(f'q{lane}', queries.unit, k) for lane in range(4)) %>\
    turned[(k + ${k}) * ${blocks} + block] = (float4)(${lanes}) * scale;
% endfor
  }
  for (int k = member; k < ${results}; k += ${members}) totals[k][block] = 0.0f;
  ## If each member did this for itself, the addresses would stay in registers for the whole kernel.
  for (int other = 0; member == 0 && other < ${members}; ++other) {
    peaks[other][block] = ${parts.lowest_peak()};
    weights[other][block] = 0.0f;
  }
  ${barrier}

  for (int start = 0; start < ${operands.key_count}; start += ${members * rows}) {
    ${steps.scores()}
    float4 top = peaks[member][block];
% for r in range(rows):
    top = fmax(top, score${r});
% endfor
    tops[member][block] = top;
    ${barrier}

    for (int other = 1; other < ${members}; ++other) top = fmax(top, tops[(member + other) % ${members}u][block]);
    float4 weight = 0.0f;
% for r in range(rows):
    score${r} = falling_exp4(score${r} - top);
    powers[(member * ${rows} + ${r}) * ${blocks} + block] = score${r};
    weight += score${r};
% endfor
    const float4 kept = falling_exp4(peaks[member][block] - top);
    peaks[member][block] = top;
    weights[member][block] = weights[member][block] * kept + weight;
    ${barrier}

    ${steps.add_values()}
  }
  ${barrier}

  float4 weight = 0.0f;
  for (int other = 0; other < ${members}; ++other) weight += weights[other][block];
  const float4 factor = 1.0f / weight;
  ${parts.locate(output)}
  for (int k = member * ${output.unit}; k < ${results}; k += ${members * output.unit}) {
% for k in range(output.unit):
    const float4 total${k} = totals[k + ${k}][block];
% endfor
% for lane in range(4):
    if (first_query + ${lane} < ${operands.query_count}) {
      const ${memory.vector('float', output.unit)} result = (${memory.vector('float', output.unit)})(
  % for k in range(output.unit):
        ${parts.result(operands, f'total{k}.s{lane}', f'weight.s{lane}', f'factor.s{lane}')}${'' if loop.last else ','}
  % endfor
      );
      ${parts.store(output, f'(first_query + {lane})', 'k', 'result', output.unit)}
    }
% endfor
  }
