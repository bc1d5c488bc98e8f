## Reads packed weights. Each def takes an `Unpacking` of `compiler/ops/unpacking.py`. A vector `v` of filters has its
## next codes in the words `q{v}`, and their block's numbers in `scale{v}` and `zero{v}`.
<%namespace name="memory" file="/memory.mako"/>

## The one definition of a weight, but for its scale: the level of each word's n-th code, less the zero point.
<%def name="level(packed, v, n)" buffered="True" filter="trim">
  <%
    width, code = packed.width, packed.code(f'q{v}', n)
    if packed.levels:
        lanes = (memory.at(packed.levels, memory.lane(f'({code})', width, lane)) for lane in range(width))
        value = f"({memory.vector('float', width)})({', '.join(f'*({lane})' for lane in lanes)})"
    else:
        value = memory.convert('float', width, code)
  %>
  ${f'({value} - zero{v})' if packed.zeros else value}
</%def>

## The weight with its block's scale.
<%def name="weight(packed, v, n)" buffered="True">${level(packed, v, n)}${f' * scale{v}' if packed.block else ''}</%def>

## Each defines a number of the block that lies at this index.
<%def name="load_scale(packed, v, index)" buffered="True" filter="trim">
  <% scale = memory.load(packed.scales, memory.at(packed.scales, index), packed.width, True) %>
  const ${memory.vector('float', packed.width)} scale${v} = ${scale}${f' * {1 / packed.unit}f' * (packed.unit > 1)};
</%def>

<%def name="load_zero(packed, v, index)" buffered="True" filter="trim">
  <% zeros, width, unit = packed.zeros, packed.width, f' * {packed.unit}.0f' * (packed.unit > 1) %>
  % if zeros and zeros.kind == 'scalar':
    const float zero${v} = ${zeros}${unit};
  % elif zeros:
    <% loaded = memory.convert('float', width, memory.load(zeros, memory.at(zeros, index), width, True)) %>\
    const ${memory.vector('float', width)} zero${v} = ${loaded}${unit};
  % endif
</%def>

## Before a walk along the depth, at each of its words, and after it. `index(v, block)` says where a block's numbers
## lie. If whole filters have one scale, their sums are scaled in place of their weights.
<%def name="begin(packed, vectors, index)" buffered="True" filter="trim">
  % for v in () if packed.block else range(vectors):
    ${load_zero(packed, v, index(v, '0'))}
  % endfor
</%def>

<%def name="load(packed, v, pointer, index, k)" buffered="True" filter="trim">
  const ${memory.vector('uint', packed.width)} q${v} = ${memory.stored('uint', pointer, packed.width, True)};
  % if packed.block:
    ${load_scale(packed, v, index(v, f'(uint)({k}) / {packed.block}u'))}
    ${load_zero(packed, v, index(v, f'(uint)({k}) / {packed.block}u'))}
  % endif
</%def>

<%def name="end(packed, vectors, index, sums)" buffered="True" filter="trim">
  % for v in () if packed.block else range(vectors):
    ${load_scale(packed, v, index(v, '0'))}
    ${' '.join(f'{sum} *= scale{v};' for sum in sums(v))}
  % endfor
</%def>

## Adds to each row's sum the products of `input(r, n)` with the codes at these places. A lone row scales its sum.
<%def name="multiply(packed, vectors, places, input, sums)" buffered="True" filter="trim">
  % if len(sums(0)) == 1:
    % for v in range(vectors):
      ${sums(v)[0]} += ${f'scale{v} * ' if packed.block else ''}(
        ${' +\n'.join(f'{input(0, n)} * {level(packed, v, n)}' for n in places)}
      );
    % endfor
  % else:
    % for n in places:
      % for v in range(vectors):
        const ${memory.vector('float', packed.width)} w${n}_${v} = ${weight(packed, v, n)};
      % endfor
      % for r in range(len(sums(0))):
        ${' '.join(f'{sums(v)[r]} += {input(r, n)} * w{n}_{v};' for v in range(vectors))}
      % endfor
    % endfor
  % endif
</%def>
