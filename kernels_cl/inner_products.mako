## A product with few rows or columns. A team shares one row's sums for a few columns, in vectors along the depth.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%! ids = ('member', 'walk') %>\
<%
  width, window, type = epilogue.width, product.window, epilogue.start_type
  columns, sums, blocks = range(width), memory.vector(type, lanes), -(-product.columns // width)
%>\
% if team > 1:
  local ${memory.vector(type, width)} scratch[${team}];
% endif
  const int row = walk / ${blocks}, column = ${memory.start(f'walk % {blocks}', width, product.columns)};
  global const ${weights.ctype} *w = weights + column * ${product.taps * product.depth};
  ${sums} ${', '.join('sum%d = 0' % c for c in columns)};
% if window:
  <% height, length = map(str, window.source) %>\
  const int image = row / ${window.result[0] * window.result[1]};
  % for n, axis in enumerate('yx'):
    <% position = memory.coordinate('row', window.result, n) %>\
    const int first_${axis} = ${position} * ${window.stride[n]} - ${window.before[n]};
  % endfor
  for (int tap_y = 0; tap_y < ${window.size[0]}; ++tap_y) {
    for (int tap_x = 0; tap_x < ${window.size[1]}; ++tap_x, w += ${product.depth}) {
      const int y = first_y + tap_y * ${window.dilation[0]}, x = first_x + tap_x * ${window.dilation[1]};
      if ((uint)y >= (uint)${height} || (uint)x >= (uint)${length}) continue;
      const int pixel = (image * ${height} + y) * ${length} + x;
% endif
  for (int k = member * ${lanes}; k < ${product.depth}; k += ${team * lanes}) {
    <% pointer = memory.at(input, f"({'pixel' if window else 'row'} * {product.depth} + k)") %>\
    const ${sums} a = ${memory.load(input, pointer, lanes, True)}${' - zero' if zero else ''};
% for c in columns:
    sum${c} += a * ${memory.load(weights, f'w + ({c * product.taps * product.depth} + k)', lanes, True)};
% endfor
  }
% if window:
    }
  }
% endif
  ${memory.vector(type, width)} total = (${memory.vector(type, width)})(
    ${',\n'.join(self.across_lanes('sum%d' % c, lanes, '(%s + %s)') for c in columns)}
  );
  ${self.share('total', 'scratch', '%s + %s')}
  if (member == 0) ${self.finish('total', 'row', 'column')}
