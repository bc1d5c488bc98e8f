## An RMS normalization before a matrix-vector product, for a `StagedRow` of `compiler/ops/prologues.py`.
## The norm is one factor for the whole row, so the product's sums take it and need not wait for it.
<%namespace name="memory" file="memory.mako"/>

## Brings `row` times the gains into local memory. The `first` work-group also stores it, normalized, for other layers.
<%def name="stage(row, item, first, barrier)" buffered="True" filter="trim">
  <% offset = f'row * {4 * row.vectors} + v * 4' %>
  local float4 staged[${row.vectors}], squares[${row.loaders // 4}];
  const int loader = ${item};
  if (loader < ${row.loaders}) {
    float4 part = 0.0f;
    for (int v = loader; v < ${row.vectors}; v += ${row.loaders}) {
      const float4 x = ${memory.load(row.source, memory.at(row.source, offset), 4, True)};
      part += x * x;
      staged[v] = x${f" * {memory.load(row.gains, memory.at(row.gains, 'v * 4'), 4, True)}" if row.gains else ''};
    }
    ((local float *)squares)[loader] = part.s0 + part.s1 + part.s2 + part.s3;
  }
  ${barrier}
  if (${first}) {
    ${define_factor(row)}
    for (int v = loader; v < ${row.vectors}; v += ${row.items}) {
      ${memory.store(row.normalized, memory.at(row.normalized, offset), 4, True, '(staged[v] * factor)')}
    }
  }
</%def>

<%def name="define_factor(row)" buffered="True" filter="trim">
  const float4 total = ${' + '.join(f'squares[{n}]' for n in range(row.loaders // 4))};
  const float factor = 1.0f / sqrt((total.s0 + total.s1 + total.s2 + total.s3) / ${4 * row.vectors}.0f + epsilon);
</%def>
