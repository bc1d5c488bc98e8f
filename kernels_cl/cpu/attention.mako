## Attention, for a `ManyQueries` of `compiler/cpu/attention.py`. Each lane is a query, so keys and values are read as
## they lie and the softmax needs no sums across lanes. A work-item takes tile.vectors vectors of queries through the
## keys in chunks, and rescales what it has as the peak of the scores rises.
<%inherit file="/base.mako"/>
<%namespace name="memory" file="/memory.mako"/>
<%namespace name="functions" file="/functions.mako"/>
<%! ids = ('unused', 'run') %>\
<%def name="helpers()">${functions.define_exp(kernel.width)}</%def>\
<%
  operands, tile, width, chunk = kernel.operands, kernel.tile, kernel.width, kernel.chunk
  queries, keys, values, output = operands.queries, operands.keys, operands.values, operands.output
  depth, results, floats = operands.depth, operands.results, memory.vector('float', width)
  rows, vectors, count = range(tile.rows), range(tile.vectors), tile.vectors
  runs, padded_results = ceiling(operands.query_count, count * width), ceiling(results, tile.rows) * tile.rows
%>\
  ${floats} turned[${depth * count}], scores[${chunk * count}], totals[${padded_results * count}];
  const int batch = run / ${runs}, first = run % ${runs} * ${count * width};
% for matrices in queries, keys, values, output, *(mask.matrices for mask in operands.masks):
  const int ${matrices.buffer}_at = ${matrices.start} + ${memory.offset('batch', matrices.terms)};
% endfor
  for (int i = 0; i < ${depth // queries.unit * count}; ++i) {
    const int v = i / ${depth // queries.unit}, k = i % ${depth // queries.unit} * ${queries.unit};
% for lane in range(width):
    const ${memory.vector('float', queries.unit)} q${lane} = ${load(queries, query('v', lane), 'k')};
% endfor
% for k in range(queries.unit):
    turned[(k + ${k}) * ${count} + v] = ${gathered('q', width, queries.unit, k)} * scale;
% endfor
  }
  for (int i = 0; i < ${padded_results * count}; ++i) totals[i] = 0.0f;
% for v in vectors:
  ${floats} peak${v} = -INFINITY, weight${v} = 0.0f;
% endfor

  for (int start = 0; start < ${operands.key_count}; start += ${chunk}) {
    const int length = min(${operands.key_count} - start, ${chunk});
    for (int j = 0; j < length; j += ${tile.rows}) {
% for r in rows:
      const int key${r} = start + min(j + ${r}, length - 1);
      ${floats} ${', '.join(f'sum{r}_{v} = 0.0f' for v in vectors)};
% endfor
      for (int k = 0; k < ${depth}; k += ${keys.unit}) {
% for r in rows:
        const ${memory.vector('float', keys.unit)} a${r} = ${load(keys, f'key{r}', 'k')};
% endfor
% for k in range(keys.unit):
        const ${floats} ${', '.join(f'b{k}_{v} = turned[(k + {k}) * {count} + {v}]' for v in vectors)};
  % for r in rows:
    % for v in vectors:
        sum${r}_${v} += ${memory.lane(f'a{r}', keys.unit, k)} * b${k}_${v};
    % endfor
  % endfor
% endfor
      }
      ${store_sums('scores', 'j')}
    }
    ${floats} ${', '.join(f'top{v} = peak{v}' for v in vectors)};
    for (int i = 0; i < length; ++i) {
% for v in vectors:
      ${floats} score${v} = scores[i * ${count} + ${v}];
  % for mask, fill, where in operands.masks:
    % if fill:
      score${v} = ${mask_lanes(mask, v)} ${'!=' if where else '=='} 0 ? (${floats})${fill} : score${v};
    % else:
      score${v} += ${mask_lanes(mask, v)};
    % endif
  % endfor
  % if operands.masks:
      scores[i * ${count} + ${v}] = score${v};
  % endif
      top${v} = score${v} > top${v} ? score${v} : top${v};
% endfor
    }
% for v in vectors:
    const ${floats} level${v} = top${v} == -INFINITY ? (${floats})0.0f : top${v};
    const ${floats} kept${v} = exp_float${width}(peak${v} - level${v});
    peak${v} = top${v};
    weight${v} *= kept${v};
% endfor
    for (int i = 0; i < length; ++i) {
% for v in vectors:
      const ${floats} power${v} = exp_float${width}(scores[i * ${count} + ${v}] - level${v});
      scores[i * ${count} + ${v}] = power${v};
      weight${v} += power${v};
% endfor
    }
    for (int k = 0; k < ${results}; k += ${tile.rows}) {
% for r in rows:
      ${floats} ${', '.join(f'sum{r}_{v} = totals[(k + {r}) * {count} + {v}] * kept{v}' for v in vectors)};
% endfor
      for (int i = 0; i < length; ++i) {
        const ${floats} ${', '.join(f'b{v} = scores[i * {count} + {v}]' for v in vectors)};
% for r in rows:
  % if r % values.unit == 0:
        <% column = f'min(k + {r}, {results - values.unit})' if results % tile.rows else f'k + {r}' %>\
        const ${memory.vector('float', values.unit)} a${r} = ${load(values, 'start + i', column)};
  % endif
  % for v in vectors:
        sum${r}_${v} += ${memory.lane(f'a{r - r % values.unit}', values.unit, r % values.unit)} * b${v};
  % endfor
% endfor
      }
      ${store_sums('totals', 'k')}
    }
  }

% for v in vectors:
  const ${floats} factor${v} = 1.0f / weight${v};
  for (int k = 0; k < ${results}; k += ${output.unit}) {
  % for k in range(output.unit):
    ${floats} result${k} = totals[(k + ${k}) * ${count} + ${v}] * factor${v};
    % if operands.zeroes_undefined:
    result${k} = weight${v} > 0.0f ? result${k} : (${floats})0.0f;
    % endif
  % endfor
  % for lane in range(width):
    <% pointer = f'{output.buffer} + ({output.index(query(v, lane), "k")})' %>\
    ${memory.store(output.buffer, pointer, output.unit, True, gathered('result', output.unit, width, lane))}
  % endfor
  }
% endfor

## Floats may be the caller's own array, which need not be aligned.
<%def name="load(matrices, row, column)" buffered="True" filter="trim">
  <% buffer, index = matrices.buffer, matrices.index(f'({row})', f'({column})') %>
  ${memory.load(buffer, f'{buffer} + ({index})', matrices.unit, buffer.ctype == 'half')}
</%def>

<%def name="query(v, lane)" buffered="True" filter="trim">
  min(first + ${v} * ${kernel.width} + ${lane}, ${kernel.operands.query_count - 1})
</%def>

<%def name="mask_lanes(mask, v)" buffered="True" filter="trim">
  <% lanes = range(1 if known_equal(mask.row_stride, 0) else kernel.width) %>
  <% type = memory.vector(mask.buffer.working_type, kernel.width) %>
  (${type})(${', '.join(load(mask, query(v, lane), 'start + i') for lane in lanes)})
</%def>

## One lane of each of the `count` vectors whose names start with `prefix`.
<%def name="gathered(prefix, count, width, lane)" buffered="True" filter="trim">
  (${memory.vector('float', count)})(${', '.join(memory.lane(f'{prefix}{n}', width, lane) for n in range(count))})
</%def>

<%def name="store_sums(array, first)" buffered="True" filter="trim">
  % for r in range(kernel.tile.rows):
    % for v in range(kernel.tile.vectors):
      ${array}[(${first} + ${r}) * ${kernel.tile.vectors} + ${v}] = sum${r}_${v};
    % endfor
  % endfor
</%def>
