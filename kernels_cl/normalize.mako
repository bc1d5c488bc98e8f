## Normalizes lines, for a `Normalization` of `compiler/ops/reduction.py`: a pass for each statistic, and one to store.
## Vectors lie `along` a line if that is the last axis. Otherwise each lane belongs to a line of its own.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="arithmetic" file="arithmetic.mako"/>
<%namespace name="combining" file="combining.mako"/>
<%namespace name="fixed_point" file="fixed_point.mako"/>
<%namespace name="functions" file="functions.mako"/>
<%namespace name="passes" file="normalize_passes.mako"/>
<%! ids = ('item', 'group') %>\
<%def name="helpers()">
  % if kernel.formula in ('Softmax', 'LogSoftmax'):
    ${functions.define_exp(epilogue.width)}
  % endif
  % if kernel.formula in ('InstanceNormalization', 'LayerNormalization'):
    ${functions.define_divide(1 if kernel.along else epilogue.width)}
  % endif
  % if kernel.input.working_type == 'int':
    ${arithmetic.define_rescale(epilogue.width)}
    % if kernel.along:
      ${arithmetic.define_rescale(1)}
    % endif
  % endif
</%def>\
<%
  formula, width, length = kernel.formula, epilogue.width, kernel.lines.length
  kept_width, vectors = 1 if kernel.along else width, ceiling(epilogue.columns, width)
  kept, floats, ints = memory.vector('float', kept_width), memory.vector('float', width), memory.vector('int', width)
  def statistic(name, operation, term):
      return passes.statistic(name, operation, term, self.local_barrier())
%>\
  ${combining.locate(kernel.sharing)}
% if kernel.along:
  const int row = walk;
% else:
  const int line = ${digit('walk', vectors)}, first = ${kernel.lines.start};
  const int column = ${run_start(digit('walk', 1, vectors), width, epilogue.columns)};
% endif
  ${passes.hold()}

% if formula in ('Softmax', 'LogSoftmax'):
  <% power = f'exp_float{width}(x - maximum)' %>\
  ${statistic('maximum', 'Max', 'x')}
  % if formula == 'Softmax':
    ${statistic('sum', 'Sum', power)}
    const ${kept} inverse = 1.0f / sum;
    <% result = f'{power} * inverse' %>
  % else:
    ## The maximum's power is 1. Leaving it out of the sum keeps a result near zero from rounding to zero.
    <% peak = f'(x - maximum == 0.0f ? ({floats})1.0f : ({floats})0.0f)' %>
    ${statistic('peaks', 'Sum', peak)}
    ${statistic('rest', 'Sum', f'({power} - {peak})')}
    const ${kept} logarithm = log1p(rest + (peaks - 1.0f));
    <% result = 'x - maximum - logarithm' %>
  % endif
% elif formula == 'L2Normalization':
  ${statistic('squares', 'Sum', 'x * x')}
  const ${kept} norm = sqrt(squares < epsilon ? (${kept})epsilon : squares);
  <% result = 'x / norm' %>
% elif formula == 'RMSNormalization':
  ${statistic('squares', 'Sum', 'x * x')}
  const ${kept} factor = 1.0f / sqrt(squares / ${floating(length)} + epsilon);
  <% result = 'x * factor' %>
% elif formula in ('InstanceNormalization', 'LayerNormalization'):
  ## The variance comes from the deviations: the difference of two large means would lose it.
  ${statistic('sum', 'Sum', 'x')}
  const ${kept} mean = divide_float${kept_width}(sum, (${kept})(${floating(length)}));
  ${statistic('squares', 'Sum', '(x - mean) * (x - mean)')}
  <% gamma, beta = ('gamma', ' + beta') if formula == 'InstanceNormalization' else ('1.0f', '') %>
  const ${kept} factor = ${gamma} / sqrt(squares / ${floating(length)} + epsilon);
  <% result = '(x - mean) * factor' + beta %>
% elif formula == 'FixedSoftmax':
  <% power = memory.look_up('powers', width, '(maximum - x)') %>\
  ${statistic('maximum', 'Max', 'x')}
  ${statistic('sum', 'Sum', f'((({power} >> 11) + 1) >> 1)')}
  ${fixed_point.inverse('sum', kept_width, kernel.bits)}
  <% result = f'rescale{width}({power}, ({ints})multiplier, ({ints})right)' %>
% elif formula == 'FixedL2Normalization':
  ${statistic('squares', 'Sum', '(x - zero) * (x - zero)')}
  ${fixed_point.inverse_root('squares', kept_width, kernel.signed)}
  <% result = f'rescale{width}((x - zero) * factor, ({ints})multiplier, ({ints})right)' %>
% endif
% if kernel.sharing.has_spare:
  if (spare) return;
% endif
  ${passes.each(self.finish(result, 'row', 'column'))}
