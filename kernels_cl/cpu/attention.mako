## Attention. Each lane is a query, so keys and values are read as they lie and the softmax needs no sums across lanes.
## A team takes tile.vectors vectors of queries through the keys in chunks, rescaling what it has as the peak rises.
<%inherit file="/base.mako"/>
<%namespace name="memory" file="/memory.mako"/>
<%namespace name="functions" file="/functions.mako"/>
<%def name="helpers()">${functions.define_exp(width)}</%def>\
<%
  rows, vectors, count = range(tile.rows), range(tile.vectors), tile.vectors
  floats, space = memory.vector('float', width), 'local ' if team > 1 else ''
  meet, own = (self.local_barrier(), 'across') if team > 1 else ('', 0)
  runs, last = str(ceiling(query_count, count * width)), str(query_count - 1)
  def at(matrices, row, column):
      along = '(%s) * %s' % (column, str(matrices.column_stride)) if not known_equal(matrices.column_stride, 1) else column
      return '%s + (%s_at + %s * %s + %s)' % (matrices.buffer, matrices.buffer, row, str(matrices.row_stride), along)
  def load(matrices, row, column):
      aligned = matrices.buffer.ctype == 'half'  # floats may be the caller's own array
      return memory.load(matrices.buffer, at(matrices, row, column), matrices.unit, aligned)
  def query(v, lane):
      return 'min(first + %s * %d + %d, %s)' % (v, width, lane, last)
  def mask_lanes(mask, v):
      lanes = [load(mask, query(v, lane), 'start + i') for lane in range(1 if known_equal(mask.row_stride, 0) else width)]
      return '(%s)(%s)' % (memory.vector(mask.buffer.working_type, width), ', '.join(lanes))
%>\
  ${space}${floats} turned[${depth * count}], scores[${chunk * count}], totals[${-(-results // tile.rows) * tile.rows * count}];
  ## Each member's running figures. A Mali has no registers for them beside a tile.
  ${space}${floats} ${', '.join('peaks%d[%d], weights%d[%d]' % (v, team, v, team) for v in vectors)};
% if team > 1:
  local ${floats} ${', '.join('shared%d[%d]' % (v, team) for v in vectors)};
% endif
  const int batch = down / ${runs}, first = down % ${runs} * ${count * width};
## Offsets, since a pointer takes two registers.
% for matrices in [queries, keys, values, output] + [mask[0] for mask in masks]:
  const int ${matrices.buffer}_at = ${matrices.start} + ${memory.offset('batch', matrices.terms)};
% endfor
  for (int i = across; i < ${depth // queries.unit * count}; i += ${team}) {
    const int v = i / ${depth // queries.unit}, k = i % ${depth // queries.unit} * ${queries.unit};
% for lane in range(width):
    const ${memory.vector('float', queries.unit)} q${lane} = ${load(queries, query('v', lane), 'k')};
% endfor
% for k in range(queries.unit):
    turned[(k + ${k}) * ${count} + v] = (${floats})(${', '.join(memory.lane('q%d' % lane, queries.unit, k) for lane in range(width))}) * scale;
% endfor
  }
  for (int i = across; i < ${-(-results // tile.rows) * tile.rows * count}; i += ${team}) totals[i] = 0.0f;
  ${' '.join('peaks%d[%s] = -INFINITY; weights%d[%s] = 0.0f;' % (v, own, v, own) for v in vectors)}
  ${meet}

  for (int start = 0; start < ${key_count}; start += ${chunk}) {
    const int length = min(${key_count} - start, ${chunk});
    for (int j = across * ${tile.rows}; j < length; j += ${team * tile.rows}) {
% for r in rows:
      const int key${r} = start + min(j + ${r}, length - 1);
      ${floats} ${', '.join('sum%d_%d = 0.0f' % (r, v) for v in vectors)};
% endfor
      for (int k = 0; k < ${depth}; k += ${keys.unit}) {
% for r in rows:
        const ${memory.vector('float', keys.unit)} a${r} = ${load(keys, 'key%d' % r, 'k')};
% endfor
% for k in range(keys.unit):
        const ${floats} ${', '.join('b%d_%d = turned[(k + %d) * %d + %d]' % (k, v, k, count, v) for v in vectors)};
  % for r in rows:
        ${' '.join('sum%d_%d += %s * b%d_%d;' % (r, v, memory.lane('a%d' % r, keys.unit, k), k, v) for v in vectors)}
  % endfor
% endfor
      }
% for r in rows:
      ${' '.join('scores[(j + %d) * %d + %d] = sum%d_%d;' % (r, count, v, r, v) for v in vectors)}
% endfor
    }
    ${floats} ${', '.join('top%d = peaks%d[%s]' % (v, v, own) for v in vectors)};
    for (int j = across * ${tile.rows}; j < length; j += ${team * tile.rows}) {
      for (int i = j; i < min(j + ${tile.rows}, length); ++i) {
% for v in vectors:
        ${floats} score${v} = scores[i * ${count} + ${v}];
  % for mask, fill, where in masks:
    % if fill:
        score${v} = ${mask_lanes(mask, v)} ${'!=' if where else '=='} 0 ? (${floats})${fill} : score${v};
    % else:
        score${v} += ${mask_lanes(mask, v)};
    % endif
  % endfor
  % if masks:
        scores[i * ${count} + ${v}] = score${v};
  % endif
        top${v} = score${v} > top${v} ? score${v} : top${v};
% endfor
      }
    }
% for v in vectors:
    ${self.share('top%d' % v, 'shared%d' % v, 'fmax(%s, %s)')}
    const ${floats} level${v} = top${v} == -INFINITY ? (${floats})0.0f : top${v}, kept${v} = exp_float${width}(peaks${v}[${own}] - level${v});
    peaks${v}[${own}] = top${v};
    ${floats} weight${v} = weights${v}[${own}] * kept${v};
% endfor
    for (int i = across; i < length; i += ${team}) {
% for v in vectors:
      const ${floats} power${v} = exp_float${width}(scores[i * ${count} + ${v}] - level${v});
      scores[i * ${count} + ${v}] = power${v};
      weight${v} += power${v};
% endfor
    }
    ${' '.join('weights%d[%s] = weight%d;' % (v, own, v) for v in vectors)}
    ${meet}
    for (int k = across * ${tile.rows}; k < ${results}; k += ${team * tile.rows}) {
% for r in rows:
      ${floats} ${', '.join('sum%d_%d = totals[(k + %d) * %d + %d] * kept%d' % (r, v, r, count, v, v) for v in vectors)};
% endfor
      for (int i = 0; i < length; ++i) {
        const ${floats} ${', '.join('b%d = scores[i * %d + %d]' % (v, count, v) for v in vectors)};
% for r in rows:
  % if r % values.unit == 0:
        const ${memory.vector('float', values.unit)} a${r} = ${load(values, '(start + i)', 'min(k + %d, %d)' % (r, results - values.unit) if results % tile.rows else 'k + %d' % r)};
  % endif
        ${' '.join('sum%d_%d += %s * b%d;' % (r, v, memory.lane('a%d' % (r - r % values.unit), values.unit, r % values.unit), v) for v in vectors)}
% endfor
      }
% for r in rows:
      ${' '.join('totals[(k + %d) * %d + %d] = sum%d_%d;' % (r, count, v, r, v) for v in vectors)}
% endfor
    }
    ${meet}
  }

% for v in vectors:
  ${floats} weight${v} = weights${v}[${own}];
  ${self.share('weight%d' % v, 'shared%d' % v, '%s + %s')}
  const ${floats} factor${v} = 1.0f / weight${v};
  for (int k = across * ${output.unit}; k < ${results}; k += ${team * output.unit}) {
  % for k in range(output.unit):
    <% result = 'totals[(k + %d) * %d + %d] * factor%d' % (k, count, v, v) %>\
    const ${floats} result${k} = ${'weight%d > 0.0f ? %s : (%s)0.0f' % (v, result, floats) if zeroes_undefined else result};
  % endfor
  % for lane in range(width):
    <% row = '(%s)(%s)' % (memory.vector('float', output.unit), ', '.join(memory.lane('result%d' % k, width, lane) for k in range(output.unit))) %>\
    ${memory.store(output.buffer, at(output, query(v, lane), 'k'), output.unit, True, row)}
  % endfor
  }
% endfor
