## A product with a few rows. A work-group shares one row's sums for one vector of columns, and each member takes
## `lanes` inputs at a time. The weights lie as `convolution.mako` reads them: (block, input, vector, lane).
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%
  width = epilogue.width
  sums, count = memory.vector('float', width), ceiling(product.columns, width)
%>\
% if team > 1:
  local ${sums} scratch[${team}];
% endif
  const int row = down / ${count}, vector = down % ${count};
  const int column = ${memory.start('vector', width, product.columns)};
  const int first = (vector / ${vectors} * ${product.depth * vectors} + vector % ${vectors}) * ${width};
  ${sums} total = 0.0f;
  for (int k = across * ${lanes}; k < ${product.depth}; k += ${team * lanes}) {
    const ${memory.vector('float', lanes)} a = ${memory.load(input, 'input + (row * %d + k)' % product.depth, lanes, True)};
    global const ${weights.ctype} *w = weights + (first + k * ${vectors * width});
% for lane in range(lanes):
    total += ${memory.lane('a', lanes, lane)} * ${memory.load(weights, 'w + %d' % (lane * vectors * width), width, True)};
% endfor
  }
  ${self.share('total', 'scratch', '%s + %s')}
  if (across == 0) ${self.finish('total', 'row', 'column')}
