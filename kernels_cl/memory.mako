## Types, indices, loads and stores. Every def gives an expression or one statement.
<%! import math %>

<%def name="vector(type, width)" buffered="True">${type}${width if width > 1 else ''}</%def>

<%def name="lane(value, width, index)" buffered="True">${value}${f'.s{index:x}' if width > 1 else ''}</%def>

<%def name="lanes(value, width, first, count)" buffered="True" filter="trim">
  ${value}${'.s' + '0123456789abcdef'[first : first + count] if count < width else ''}
</%def>

<%def name="convert(type, width, value)" buffered="True" filter="trim">
  % if width > 1:
    CONVERT(${type}${width}, ${value})
  % else:
    (${type})(${value})
  % endif
</%def>

## The offset that `strides.offset_terms` describes.
<%def name="offset(index, terms)" buffered="True" filter="trim">
  <%
    def term(divisor, modulus, stride):
        quotient = index if known_equal(divisor, 1) else f'{index} / {divisor}'
        return scaled(quotient if modulus is None else f'{quotient} % {modulus}', stride)
  %>
  ${' + '.join(term(*numbers) for numbers in terms) or '0'}
</%def>

## The coordinate along an axis of `shape`, for a flat index.
<%def name="coordinate(index, shape, axis)" buffered="True" filter="trim">
  <% inner = math.prod(shape[axis + 1:]) %>
  ${index}${'' if known_equal(inner, 1) else f' / {inner}'} % ${shape[axis]}
</%def>

## Guards a statement about the r-th row of a tile. A tile can be longer than its line only if that is open.
<%def name="within(r, length)" buffered="True">${f'if ({r} < {length}) ' if is_open(length) and r else ''}</%def>

## Where the index-th run of `width` starts. The last one moves back to end at `extent`, so none is partial.
<%def name="start(index, width, extent)" buffered="True" filter="trim">
  % if width > 1 and not known_multiple(extent, width):
    min(${index} * ${width}, ${maximum(extent - width, 0)})
  % else:
    ${index}${f' * {width}' if width > 1 else ''}
  % endif
</%def>

## The pointer to a buffer's element, whose index is the sum of the terms and must not be negative. On a GPU it takes
## 32-bit arithmetic, which reaches all of the 2^30 elements that the rules allow, unless they have 8 bytes each.
<%def name="at(buffer, *terms)" buffered="True" filter="trim">
  % if serial or buffer.ctype == 'long' or not terms:
    ${' + '.join(map(str, (buffer, *terms)))}
  % else:
    AT(${buffer.ctype}, ${buffer}, ${' + '.join(map(str, terms))})
  % endif
</%def>

## The same for an offset in bytes, which a GPU's inner loop advances without a shift. A CPU's kernel cannot use it.
<%def name="at_byte(buffer, offset)" buffered="True">AT_BYTE(${buffer.ctype}, ${buffer}, ${offset})</%def>

## Elements as they are stored. Mesa splits a vloadn into scalar loads, so aligned ones go through a vector pointer.
<%def name="stored(ctype, pointer, width, aligned)" buffered="True" filter="trim">
  % if width == 1:
    *(${pointer})
  % elif aligned:
    *(global const ${ctype}${width} *)(${pointer})
  % else:
    vload${width}(0, ${pointer})
  % endif
</%def>

## Elements of `buffer` at `pointer`, as floats or ints.
## Unaligned halves go lane by lane: PoCL 3.1 takes the pointer of a vload_halfn or vstore_halfn to be aligned.
<%def name="load(buffer, pointer, width, aligned)" buffered="True" filter="trim">
  % if buffer.ctype == 'half' and width > 1 and aligned:
    LOAD_HALVES(${width}, ${pointer})
  % elif buffer.ctype == 'half':
    (${vector('float', width)})(${', '.join(f'vload_half({index}, {pointer})' for index in range(width))})
  % elif buffer.dequantization:
    <%
      scale, zero_point = buffer.dequantization
      steps = convert('int', width, stored(buffer.ctype, pointer, width, aligned))
    %>
    (${convert('float', width, f'{steps} - {zero_point}')} * ${scale})
  % elif buffer.ctype == buffer.working_type:
    ${stored(buffer.ctype, pointer, width, aligned)}
  % else:
    ${convert(buffer.working_type, width, stored(buffer.ctype, pointer, width, aligned))}
  % endif
</%def>

<%def name="store(buffer, pointer, width, aligned, value)" buffered="True" filter="trim">
  <% narrowed = value if buffer.ctype == buffer.working_type else convert(buffer.ctype, width, value) %>
  % if buffer.ctype == 'half' and width > 1 and aligned:
    STORE_HALVES(${width}, ${pointer}, ${value});
  % elif buffer.ctype == 'half':
    <% stores = [f"vstore_half({lane('lanes', width, index)}, {index}, {pointer});" for index in range(width)] %>
    { const ${vector('float', width)} lanes = ${value}; ${' '.join(stores)} }
  % elif width == 1:
    *(${pointer}) = ${narrowed};
  % elif aligned:
    *(global ${buffer.ctype}${width} *)(${pointer}) = ${narrowed};
  % else:
    vstore${width}(${narrowed}, 0, ${pointer});
  % endif
</%def>

## The entries of a table of 256 for the bytes of `value`.
<%def name="look_up(table, width, value)" buffered="True" filter="trim">
  (${vector('int', width)})(${', '.join(f'{table}[{lane(value, width, i)} & 255]' for i in range(width))})
</%def>

## Only functions that are not inlined say `restrict`: Oclgrind cannot run what inlining makes of it.
<%def name="declare(parameter, restrict=False)" buffered="True" filter="trim">
  % if parameter.kind == 'scalar':
    const ${parameter.ctype} ${parameter}
  % elif parameter.kind == 'image':
    read_only image2d_t ${parameter}
  % else:
    global ${'const ' * (parameter.kind == 'read')}${parameter.ctype} *${'restrict ' * restrict}${parameter}
  % endif
</%def>
