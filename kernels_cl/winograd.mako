## Winograd's transforms, matrix * tile * matrix^T, for one tile and one vector of channels.
## Without an epilogue the tile comes from the picture; with one it comes from the products, and goes to the picture.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%
  outward, span = 'epilogue' in context.keys(), range(side + 2)
  floats, channels = memory.vector('float', width), result[3] if outward else source[3]
  aligned = channels % width == 0
  across_count, down_count = (ceiling(size, side) for size in (result[2], result[1]))
  height, length = map(str, (result if outward else source)[1:3])
  def combined(factors, names):
      terms = [(factor, name) for factor, name in zip(factors, names) if factor]
      text = ''.join(' %s %s%s' % ('+-'[factor < 0], '%rf * ' % abs(factor) if abs(factor) != 1 else '', name) for factor, name in terms)
      return text.removeprefix(' +').strip()
  def place(y, x):
      return (y * len(span) + x) * channels
%>\
  const int number = down${' + min(turn * %s, %s)' % bands if bands else ''};
  const int column = ${memory.start('across', width, channels)}, image = number / ${across_count} / ${down_count};
  const int top = number / ${across_count} % ${down_count} * ${side}${'' if outward else ' - ' + str(padding[0])};
  const int left = number % ${across_count} * ${side}${'' if outward else ' - ' + str(padding[1])};
  const int pixel = (image * ${height} + top) * ${length} + left, tile = down * ${len(span) ** 2 * channels} + column;
% for x in span:
  % for y in span:
    % if outward:
      const ${floats} v${y}_${x} = ${memory.load(input, 'input + (tile + %d)' % place(y, x), width, aligned)};
    % else:
      <% value = memory.load(input, 'input + ((pixel + %d * %s + %d) * %d + column)' % (y, length, x, channels), width, aligned) %>\
      const ${floats} v${y}_${x} = (uint)(top + ${y}) < (uint)${height} && (uint)(left + ${x}) < (uint)${length} ? ${value} : (${floats})0.0f;
    % endif
  % endfor
  % for y, factors in enumerate(matrix):
    const ${floats} t${y}_${x} = ${combined(factors, ['v%d_%d' % (i, x) for i in span])};
  % endfor
% endfor
% for y in range(len(matrix)):
  % for x, factors in enumerate(matrix):
    <% value = combined(factors, ['t%d_%d' % (y, i) for i in span]) %>\
    % if outward:
      <% tests = ['%s + %d < %s' % test[:3] for test in (('top', y, height, result[1]), ('left', x, length, result[2])) if test[1] and not known_multiple(test[3], side)] %>\
      ${'if (%s) ' % ' && '.join(tests) if tests else ''}${self.finish(value, 'pixel + %d * %s + %d' % (y, length, x), 'column')}
    % else:
      ${memory.store(context['output'], 'output + (tile + %d)' % place(y, x), width, aligned, value)}
    % endif
  % endfor
% endfor
