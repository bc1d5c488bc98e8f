## The inverses of `layers/fixed_normalization.py`. Each declares the `multiplier` and `right` that rescale takes.
<%namespace name="memory" file="memory.mako"/>

<%def name="times(first, second, width)" buffered="True" filter="trim">
  <% ints = memory.vector('int', width) %>
  rescale${width}((${ints})(${first}), (${ints})(${second}), (${ints})0)
</%def>

## From powers in Q0 to probabilities in steps of 2^-bits, given their sum in Q12.
<%def name="inverse(sum, width, bits)" buffered="True" filter="trim">
  <% ints = memory.vector('int', width) %>
  const ${ints} zeros = clz(${sum}), divisor = ${sum} << (zeros - 1), shift = ${43 - bits} - zeros;
  ${ints} inverse = ${round(48 / 17 * 2**29)} + ${times('divisor', round(-32 / 17 * 2**29), width)};
  for (int turn = 0; turn < 3; ++turn) {
    const ${ints} error = (1 << 29) - ${times('divisor', 'inverse', width)};
    inverse += 4 * ${times('inverse', 'error', width)};
  }
  const ${ints} multiplier = shift > 31 ? (${ints})0 : add_sat(inverse, inverse), right = min(shift, 31);
</%def>

## From steps, times the `factor` that this declares too, to a vector of length 128, given the sum of their squares.
<%def name="inverse_root(squares, width, signed)" buffered="True" filter="trim">
  <% ints = memory.vector('int', width) %>
  const ${ints} radicand = max(${squares}, 1), pairs = (clz(radicand) - 3) / 2;
  const ${ints} halved = ((radicand << 2 * pairs >> 1) + 1) >> 1;
  ${ints} root = 1 << 28;
  for (int turn = 0; turn < 5; ++turn) {
    const ${ints} cube = ${times(times('root', 'root', width), 'root', width)};
    const ${ints} wide = cube >= 1 << 25 ? (${ints})INT_MAX : cube << 6;
    root = 8 * (${times('root', '3 << 27', width)} - ${times('halved', 'wide', width)});
  }
  root = ${times('root', round(0.5**0.5 * 2**31), width)} << max(pairs - 11, 0);
  const ${ints} multiplier = radicand > 1 ? root : (${ints})INT_MAX, shift = max(11 - pairs, 0);
  const ${ints} cancelled = min(shift, ${7 if signed else 0});
  const ${ints} factor = (${ints})128 >> cancelled, right = shift - cancelled;
</%def>
