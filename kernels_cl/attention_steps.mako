## The two products of `attention.mako`, for one chunk of keys.
<%namespace name="memory" file="memory.mako"/>
<%namespace name="parts" file="attention_parts.mako"/>

## The query of a lane. Lanes past the end repeat the last one.
<%def name="query(lane)" buffered="True">min(first_query + ${lane}, ${kernel.operands.query_count - 1})</%def>

## Defines the masked scores of the member's keys. Those of keys past the end are minus infinity.
<%def name="scores()" buffered="True" filter="trim">
  <%
    operands, rows, blocks = kernel.operands, range(kernel.rows), kernel.blocks
    keys, count = operands.keys, operands.key_count
  %>
  const int first_key = start + member * ${kernel.rows};
  float4 ${', '.join(f'score{r}' for r in rows)};
  % if kernel.ragged and not operands.masks:
    ## Deciding this first frees a register. A key past the end repeats the last one, whose finite terms change nothing.
    % for r in rows:
  score${r} = first_key + ${r} < ${count} ? 0.0f : -INFINITY;
    % endfor
  % else:
  ${' = '.join(f'score{r}' for r in rows)} = first_key < ${count} ? 0.0f : -INFINITY;
  % endif
  if (first_key < ${count}) {
    ${parts.locate(keys)}
    uint at = (uint)(${keys.index('first_key', '0')}) * ${kernel.key_size};
  % if kernel.ragged:
    uint last = (uint)(keys_at + ${(count - 1) * keys.row_stride}) * ${kernel.key_size};
  % endif
    int k = block;
    do {
  % for k in range(keys.unit):
      const float4 q${k} = turned[k + ${k * blocks}];
  % endfor
  % for r in rows:
      <% loaded = memory.load(keys.buffer, kernel.key_pointer(r), keys.unit, True) %>\
      const ${memory.vector('float', keys.unit)} key${r} = ${loaded};
    % for k in range(keys.unit):
      score${r} += ${memory.lane(f'key{r}', keys.unit, k)} * q${k};
    % endfor
  % endfor
  % for offset in ('at', 'last') if kernel.ragged else ('at',):
      ${offset} += ${keys.unit * keys.column_stride * kernel.key_size};
  % endfor
      k += ${keys.unit * blocks};
    } while (k < ${operands.depth * blocks});
  % for mask in operands.masks:
    ${parts.locate(mask.matrices)}
  % endfor
  % for r in rows if operands.masks else ():
    ${f'if (first_key + {r} >= {count}) score{r} = -INFINITY; else ' if kernel.ragged and r else ''}{
    % for mask in operands.masks:
      % for lane in range(4):
      ${parts.apply(mask, parts.load(mask.matrices, query(lane), f'(first_key + {r})'), f'score{r}.s{lane}')}
      % endfor
    % endfor
    }
  % endfor
  }
</%def>

## Rescales the member's columns of the totals by `kept`, and adds the chunk's values, weighted by their powers.
<%def name="add_values()" buffered="True" filter="trim">
  <%
    operands, blocks, rows = kernel.operands, kernel.blocks, min(kernel.rows, kernel.operands.results)
    values, results, unit = operands.values, operands.results, operands.values.unit
    size, once = 2 if values.buffer.ctype == 'half' else 4, results <= kernel.members * rows
  %>
  const int end = min(${operands.key_count} - start, ${kernel.members * kernel.rows}) * ${blocks};
  ${parts.locate(values)}
  % if once:
    const int column = member * ${rows};
    if (column < ${results}) {
  % else:
    for (int column = member * ${rows}; column < ${results}; column += ${kernel.members * rows}) {
  % endif
  % for r in range(rows):
    ## Past the last column, a tile repeats its first ones, which it then leaves out.
    % if results % rows and r >= results % rows:
      const int shift${r} = column + ${r} < ${results} ? ${r} : 0;
    % else:
      const int shift${r} = ${r};
    % endif
    float4 sum${r} = totals[column + shift${r}][block] * kept;
  % endfor
    uint at = (uint)(${values.index('start', 'column')}) * ${size};
    int i = block;
    do {
      const float4 power = powers[i];
      global const ${values.buffer.ctype} *row = ${memory.at_byte(values.buffer, 'at')};
  % for r in range(rows):
    % if r % unit == 0:
      <% loaded = memory.load(values.buffer, 'row + ' + scaled(f'shift{r}', values.column_stride), unit, True) %>\
      const ${memory.vector('float', unit)} value${r} = ${loaded};
    % endif
      sum${r} += ${memory.lane(f'value{r - r % unit}', unit, r % unit)} * power;
  % endfor
      at += ${values.row_stride * size};
      i += ${blocks};
    } while (i < end);
  % for r in range(rows):
    if (shift${r} == ${r}) totals[column + ${r}][block] = sum${r};
  % endfor
  }
</%def>
