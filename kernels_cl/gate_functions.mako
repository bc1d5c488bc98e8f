## The activation functions of the recurrent layers, for scalars and vectors alike.
## The kernel has the parameters alpha, beta and clip of those of its `functions` that need them, numbered alike.
<%namespace name="memory" file="memory.mako"/>
<%namespace name="library" file="functions.mako"/>
<%!
  # They compare instead of calling fmin or fmax, so that a NaN stays one.
  FORMULAS = {
      'Clamp': 'x < alpha ? ({floats})alpha : x > beta ? ({floats})beta : x',
      'Relu': 'x < 0.0f ? ({floats})0.0f : x',
      'Tanh': 'tanh(x)',
      'Sigmoid': '1.0f / (1.0f + exp_float{width}(-x))',
      'Softplus': 'fmax(x, 0.0f) + log1p(exp(-fabs(x)))',
      'Softsign': 'x / (1.0f + fabs(x))',
      'Elu': 'x < 0.0f ? alpha * expm1(x) : x',
      'LeakyRelu': 'x < 0.0f ? alpha * x : x',
      'ThresholdedRelu': 'x > alpha ? x : ({floats})0.0f',
      'Affine': 'alpha * x + beta',
      'ScaledTanh': 'alpha * tanh(beta * x)',
      'HardSigmoid': 'gate_Clamp{width}(alpha * x + beta, 0.0f, 1.0f)',
  }
  PARAMETERS = ('alpha', 'beta')
%>

<%def name="define(width)">
  <%
    floats = memory.vector('float', width)
    counts = {'Clamp': 2} | {x.name: len(x.parameters) for x in kernel.functions}
  %>
  ${library.define_exp(width)}
  % for function, count in counts.items():
    <% declared = ''.join(f', const float {parameter}' for parameter in PARAMETERS[:count]) %>
    #ifndef GATE_${function.upper()}${width}
    #define GATE_${function.upper()}${width}
    INLINE ${floats} gate_${function}${width}(const ${floats} x${declared}) {
      return ${FORMULAS[function].format(floats=floats, width=width)};
    }
    #endif
  % endfor
</%def>

## The index-th of the layer's functions, of `x`.
<%def name="apply(index, x, width)" buffered="True" filter="trim">
  <%
    function = kernel.functions[index]
    clipped = x if function.clip is None else f'gate_Clamp{width}({x}, -clip{index}, clip{index})'
    arguments = [clipped, *(f'{parameter}{index}' for parameter in PARAMETERS[:len(function.parameters)])]
  %>
  gate_${function.name}${width}(${', '.join(arguments)})
</%def>
