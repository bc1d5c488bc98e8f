## Picks rows of a packed table, for a `PackedGather` of `compiler/ops/indexing.py`. A work-item unpacks one word.
## An index outside the table gives zeros, and sets the flag if there is one.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="moving" file="moving.mako"/>
<%namespace name="unpacking" file="unpacking.mako"/>
<%! ids = ('word', 'row') %>\
<%
  lookup, packed, output = kernel.lookup, kernel.packed, kernel.output
  words, rest = ceiling(lookup.columns, packed.codes), lookup.columns % packed.codes
  block = f'place * {packed.blocks}u + column / {packed.block}u' if packed.block else 'place'
%>\
  const uint column = word * ${packed.codes};
  ${moving.locate(lookup, 'row')}
% if lookup.flag:
  if (!found) ${lookup.flag} = 1;
% endif
  if (!found) place = 0;
  const uint q0 = *(${memory.at(packed.words, f'place * {words}u', 'word')});
  ${unpacking.load_scale(packed, 0, f'({block})')}
  ${unpacking.load_zero(packed, 0, f'({block})')}
% for first in range(0, packed.codes, lookup.width):
  <%
    values = ',\n'.join(f'{unpacking.level(packed, 0, first + n)} * scale0' for n in range(lookup.width))
    floats, offset = memory.vector('float', lookup.width), flat(('row', f'column + {first}'), [lookup.columns])
  %>\
  ${f'if (word < {words - 1}) ' if 0 < rest <= first else ''}{
    const ${floats} value = found ? (${floats})(${values}) : (${floats})0.0f;
    ${moving.store(output, offset, lookup.width, True, 'value')}
  }
% endfor
