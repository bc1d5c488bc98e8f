## What the kernels of attention share. Each def takes parts of an `Operands` of `compiler/ops/attention_operands.py`.
<%namespace name="memory" file="/memory.mako"/>

## Defines where the operand's matrix for `batch` starts.
<%def name="locate(matrices)" buffered="True" filter="trim">
  const int ${matrices.buffer}_at = ${matrices.start} + ${memory.offset('batch', matrices.terms)};
</%def>

## A CPU may be given the caller's own array of floats, which is not aligned.
<%def name="load(matrices, row, column, width=1)" buffered="True" filter="trim">
  <% aligned = not serial or matrices.buffer.ctype == 'half' %>
  ${memory.load(matrices.buffer, memory.at(matrices.buffer, matrices.index(row, column)), width, aligned)}
</%def>

<%def name="store(matrices, row, column, value, width=1)" buffered="True" filter="trim">
  ${memory.store(matrices.buffer, memory.at(matrices.buffer, matrices.index(row, column)), width, True, value)}
</%def>

## Applies a mask's element to one score.
<%def name="apply(mask, element, score)" buffered="True" filter="trim">
  % if mask.fill:
    ${score} = ${element} ${'!=' if mask.where else '=='} 0 ? ${mask.fill} : ${score};
  % else:
    ${score} += ${element};
  % endif
</%def>

## Where the peak of the scores starts. It is finite, so that subtracting it from a masked score gives no NaN.
<%def name="lowest_peak()" buffered="True">-FLT_MAX</%def>

## A result, from its weighted sum, the sum of the weights and the reciprocal of that.
<%def name="result(operands, total, weight, factor)" buffered="True" filter="trim">
  % if operands.zeroes_undefined:
    ${weight} > 0.0f ? ${total} * ${factor} : 0.0f
  % else:
    ${total} * ${factor}
  % endif
</%def>

## Defines `score`: that of the key `key` for the query `query`, which lies scaled in `asked`.
<%def name="score(operands)" buffered="True" filter="trim">
  <% unit = operands.keys.unit %>
  ${memory.vector('float', unit)} products = 0.0f;
  for (int k = 0; k < ${operands.depth // unit}; ++k) {
    products += asked[k] * ${load(operands.keys, 'key', scaled('k', unit), unit)};
  }
  float score = ${' + '.join(memory.lane('products', unit, lane) for lane in range(unit))};
  % for mask in operands.masks:
    ${locate(mask.matrices)}
    ${apply(mask, load(mask.matrices, 'query', 'key'), 'score')}
  % endfor
</%def>

## Fills `asked` with the scaled query, rotated if there are angles. A work-item takes every `step`-th vector.
<%def name="ask(operands, first, step)" buffered="True" filter="trim">
  <% unit, angles = operands.keys.unit, operands.angles %>
  % for matrices in angles[:2] if angles else ():
    ${locate(matrices)}
  % endfor
  for (int k = ${first}; k < ${operands.depth // unit}; k += ${step}) {
  % for lane in range(unit):
    <% i = f'i{lane}' %>\
    const int ${i} = ${scaled('k', unit, lane)};
    float x${lane} = ${load(operands.queries, 'query', i)};
    % if angles:
      <% reach = angles.reach %>\
      const int way${lane} = ${i} % ${2 * reach} < ${reach} ? -1 : 1;
      const float turned${lane} = way${lane} * ${load(operands.queries, 'query', f'({i} - way{lane} * {reach})')};
      x${lane} = x${lane} * ${load(angles.cosines, 'query', i)} + turned${lane} * ${load(angles.sines, 'query', i)};
    % endif
  % endfor
    asked[k] = scale * (${memory.vector('float', unit)})(${', '.join(f'x{lane}' for lane in range(unit))});
  }
</%def>
