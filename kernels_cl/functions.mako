## The formulas of the elementwise layers, for scalars and vectors alike.
<%namespace name="memory" file="memory.mako"/>
<%namespace name="cpu" file="cpu/functions.mako"/>
<%!
  ACTIVATIONS = {
      'Sigmoid': '1.0f / one_plus_exp{width}({x}, -1.0f)',
      'TanH': '{a} * tanh({b} * {x})',
      'Linear': '{a} * {x} + {b}',
      'SoftReLu': 'fmax({x}, 0.0f) + log1p(exp(-fabs({x})))',
      'LeakyReLu': '{x} > 0.0f ? {x} : {a} * {x}',
      'Abs': 'fabs({x})',
      'Sqrt': 'sqrt({x})',
      'Square': '{x} * {x}',
      'Elu': '{x} > 0.0f ? {x} : {a} * expm1({x})',
      'HardSwish': '{x} * fmin(fmax({x} + 3.0f, 0.0f), 6.0f) * (1.0f / 6.0f)',
      'Gelu': '0.5f * {x} * (1.0f + erf_float{width}(0.70710678f * {x}))',
      'ApproximateGelu': '{x} / one_plus_exp{width}({x} + 0.044715f * {x} * {x} * {x}, -1.5957691f)',
      'HardSigmoid': '{x} == {x} ? fmin(fmax({a} * {x} + {b}, 0.0f), 1.0f) : {x}',
      'Swish': '{x} / one_plus_exp{width}({x}, -{a})',
  }
  UNARY = {
      'Abs': '{x} < 0 ? -{x} : {x}',
      'Neg': '-{x}',
      'Sign': '{x} > 0 ? ({type})(1) : {x} < 0 ? ({type})(-1) : {x} - {x}',  # zero, or a NaN that stays one
      'LogicalNot': '{x} ^ 1',
      'Rsqrt': '1.0f / sqrt({x})',
      'Round': 'rint({x})',
      **{name: name.lower() + '({x})' for name in (
          'Expm1', 'Sqrt', 'Log', 'Log1p', 'Ceil', 'Floor',
          'Sin', 'Cos', 'Tan', 'Asin', 'Acos', 'Atan', 'Sinh', 'Cosh', 'Asinh', 'Acosh', 'Atanh')},
      'Exp': 'exp_float{width}({x})',
      'Erf': 'erf_float{width}({x})',
  }
  OPERATORS = {
      'Add': '+', 'Sub': '-', 'Mul': '*', 'BitwiseAnd': '&', 'BitwiseOr': '|', 'BitwiseXor': '^',
      'LogicalAnd': '&', 'LogicalOr': '|', 'LogicalXor': '^',
      'Equal': '==', 'NotEqual': '!=', 'Greater': '>', 'GreaterOrEqual': '>=', 'Less': '<', 'LessOrEqual': '<=',
  }
%>

<%def name="activation(operation, x, a, b, width)" buffered="True" filter="trim">
  ${ACTIVATIONS[operation].format(x=x, a=a, b=b, width=width)}
</%def>

<%def name="unary(operation, x, type, width)" buffered="True" filter="trim">
  <% formula = (ACTIVATIONS if (operation, type) == ('Abs', 'float') else UNARY)[operation] %>
  ${formula.format(x=x, type=memory.vector(type, width), width=width)}
</%def>

<%def name="define_exp(width)">
  <% floats = memory.vector('float', width) %>
  #ifndef EXP_FLOAT${width}
  #define EXP_FLOAT${width}
  INLINE ${floats} exp_float${width}(const ${floats} x) {
  % if serial:
    ${cpu.exponential(width)}\
  % else:
    return exp(x);
  % endif
  }
  #endif
</%def>

## A GPU's short exponential needs half the built-in's instructions. It is within three units in the last place, plus
## what one rounding of its argument would cause. Denormals become 0.
<%def name="define_short_exp()">
  #ifndef SHORT_EXP
  #define SHORT_EXP
  // 2^t for t from -127, which gives 0, to 128, which gives infinity.
  INLINE float short_exp2(const float t) {
    // The sum rounds to a whole number n, and leaves the exponent of 2^n in its last bits.
    const float shifted = t + 12583039.0f, r = t - (shifted - 12583039.0f);
    const float high = 0.055507336f + r * (0.009671513f + r * 0.0013264727f);
    return (1.0f + r * (0.693147f + r * (0.24022242f + r * high))) * as_float(as_uint(shifted) << 23);
  }
  INLINE float falling_exp1(const float x) { return x < -87.33f ? 0.0f : short_exp2(x * 1.44269504f); }
  INLINE float one_plus_exp1(const float x, const float factor) {
    const float t = x * (factor * 1.44269504f), at_most = t > 128.0f ? 128.0f : t;
    return 1.0f + short_exp2(at_most < -127.0f ? -127.0f : at_most);
  }
  #endif
</%def>

## The exponential of a softmax, whose argument is never positive.
<%def name="define_falling_exp(width)">
  ${define_short_exp()}
  ${define_by_lanes('falling_exp', width)}
</%def>

## The divisor of a sigmoid: 1 + exp(factor * x).
<%def name="define_one_plus_exp(width)">
  % if serial:
    <% floats = memory.vector('float', width) %>
    ${define_exp(width)}
    #ifndef ONE_PLUS_EXP${width}
    #define ONE_PLUS_EXP${width}
    INLINE ${floats} one_plus_exp${width}(const ${floats} x, const float factor) {
      return 1.0f + exp_float${width}(factor * x);
    }
    #endif
  % else:
    ${define_short_exp()}
    ${define_by_lanes('one_plus_exp', width, 'factor')}
  % endif
</%def>

## A function of a vector, which applies the function of one float to each lane. They share any further `scalars`.
<%def name="define_by_lanes(function, width, *scalars)">
  % if width > 1:
    <% declared, passed = (''.join(f', {type}{scalar}' for scalar in scalars) for type in ('const float ', '')) %>\
    #ifndef ${function.upper()}${width}
    #define ${function.upper()}${width}
    INLINE float${width} ${function}${width}(const float${width} x${declared}) {
      return (float${width})(${', '.join(f'{function}1(x.s{lane:x}{passed})' for lane in range(width))});
    }
    #endif
  % endif
</%def>

<%def name="define_divide(width)">
  <% floats, ints = memory.vector('float', width), memory.vector('int', width) %>
  #ifndef DIVIDE_FLOAT${width}
  #define DIVIDE_FLOAT${width}
  // The nearest float to x / y. OpenCL's own may be 2.5 places off, so that floor(82 / 41) is 1.
  INLINE ${floats} divide_float${width}(const ${floats} x, const ${floats} y) {
  % if serial:
    #if defined(__x86_64__) || defined(__aarch64__)
    return x / y;  // the processor's own division is exact
    #endif
  % endif
    // The scale keeps the reciprocal and the remainders from becoming denormals, which a device may flush.
    const ${floats} scale =
      fabs(y) > 0x1p64f ? (${floats})0x1p-32f : fabs(x) < 0x1p-64f ? (${floats})0x1p32f : (${floats})1.0f;
    const ${floats} a = x * scale, b = y * scale, rough = a / b, error = fma(-rough, b, a);
    // One correction leaves the right float or its neighbour. The exact remainders tell which.
    const ${floats} close = rough + error / b, rest = fma(-close, b, a);
    const ${floats} next = as_${floats}(as_${ints}(close) + ((as_${ints}(rest) ^ as_${ints}(a)) >> 31 | 1));
    const ${floats} nearest = fabs(fma(-next, b, a)) < fabs(rest) ? next : close;
    return rough != 0.0f && fabs(close) < INFINITY ? nearest : rough;
  }
  #endif
</%def>

## A GPU takes it lane by lane, with the short exponential.
<%def name="define_erf(width)">
  <%
    own = width if serial else 1
    floats = memory.vector('float', own)
  %>
  ${define_exp(width) if serial else define_short_exp()}
  #ifndef ERF_FLOAT${own}
  #define ERF_FLOAT${own}
  // Taylor's series near zero, else Abramowitz and Stegun's 7.1.26. Unlike the built-in, it has no branches.
  // The tail stops shrinking once it no longer counts, before it would be a denormal.
  INLINE ${floats} erf_float${own}(const ${floats} x) {
    const ${floats} square = x * x, t = 1.0f / (1.0f + 0.3275911f * fabs(x));
    const ${floats} high = 1.421413741f + t * (-1.453152027f + t * 1.061405429f);
    const ${floats} tail = t * (0.254829592f + t * (-0.284496736f + t * high));
    const ${floats} series =
      x * (1.128379167f + square * (-0.376126389f + square * (0.112837917f - square * 0.026866171f)));
    const ${floats} exponent = square > 20.0f ? (${floats})-20.0f : -square;
    const ${floats} power = ${f'exp_float{own}(exponent)' if serial else 'short_exp2(exponent * 1.44269504f)'};
    return square < 0.0625f ? series : copysign(1.0f - tail * power, x);
  }
  #endif
  % if not serial:
    ${define_by_lanes('erf_float', width)}
  % endif
</%def>

## What is no C operator is a function, which `define_binary` must have written.
<%def name="binary(operation, left, right, type, width)" buffered="True" filter="trim">
  % if operation in OPERATORS:
    ${left} ${OPERATORS[operation]} ${right}
  % else:
    ${operation}_${type}${width}(${left}, ${right})
  % endif
</%def>

<%def name="define_binary(operation, type, width)">\
  % if operation not in OPERATORS:
    <% values = memory.vector(type, width) %>
    % if type == 'float' and operation in ('Div', 'FloorDiv'):
      ${define_divide(width)}
    % endif
    #ifndef ${operation.upper()}_${type.upper()}${width}
    #define ${operation.upper()}_${type.upper()}${width}
    INLINE ${values} ${operation}_${type}${width}(const ${values} a, const ${values} b) {
    % if operation == 'SqDiff':
      return (a - b) * (a - b);
    % elif type == 'float':
      ${of_floats(operation, values, width)}\
    % else:
      ${of_integers(operation, values, 63 if type == 'long' else 31)}\
    % endif
    }
    #endif
  % endif
</%def>

<%def name="of_floats(operation, values, width)" buffered="True">
  % if operation in ('Maximum', 'Minimum'):
    return a ${'>' if operation == 'Maximum' else '<'} b || a != a ? a : b;
  % elif operation == 'FloorDiv':
    // The quotient may have been rounded up to an integer. The exact remainder tells.
    const ${values} quotient = floor(divide_float${width}(a, b)), rest = fma(-quotient, b, a) * sign(b);
    return rest < 0.0f ? quotient - 1.0f : quotient;
  % elif operation == 'Div':
    return divide_float${width}(a, b);
  % elif operation == 'FloorMod':
    const ${values} rest = fmod(a, b);
    return rest * sign(b) < 0.0f ? rest + b : rest;
  % elif operation == 'Prelu':
    return a >= 0.0f ? a : a * b;
  % else:
    return ${{'Power': 'pow', 'TruncMod': 'fmod', 'Atan2': 'atan2'}[operation]}(a, b);
  % endif
</%def>

<%def name="of_integers(operation, values, bits)" buffered="True">
  % if operation in ('Maximum', 'Minimum'):
    return ${operation[:3].lower()}(a, b);
  % elif operation == 'Pair':
    return (b & 255) << 8 | (a & 255);
  % elif operation == 'RightShift':
    return a >> clamp(b, (${values})(0), (${values})(${bits}));
  % elif operation == 'LeftShift':
    return b >= 0 && b <= ${bits} ? as_${values}(as_u${values}(a) << as_u${values}(b)) : (${values})(0);
  % elif operation == 'Power':
    u${values} power = 1, square = as_u${values}(a);
    for (int bit = 0; bit < ${bits}; ++bit, square *= square) power = (b >> bit & 1) != 0 ? power * square : power;
    return b >= 0 || a == 1 || a == -1 ? as_${values}(power) : (${values})(0);
  % else:
    // A processor traps on a division by 0, and on that of the lowest integer by -1.
    const ${values} divisor = b == 0 || b == -1 ? (${values})(1) : b, whole = a / divisor, rest = a - whole * divisor;
    % if operation == 'FloorMod':
      return rest != 0 && (rest ^ b) < 0 ? rest + b : rest;
    % elif operation == 'TruncMod':
      return rest;
    % else:
      const ${values} quotient = b == divisor ? whole : as_${values}(as_u${values}(a) * as_u${values}(b));
      return ${'quotient' if operation == 'Div' else 'rest != 0 && (rest ^ b) < 0 ? quotient - 1 : quotient'};
    % endif
  % endif
</%def>
