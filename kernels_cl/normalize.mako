## Normalizes lines, by a team: one pass for each statistic, and one to store.
## Vectors lie `along` a line if that is the last axis. Otherwise each lane belongs to a line of its own.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="arithmetic" file="arithmetic.mako"/>
<%namespace name="combining" file="combining.mako"/>
<%namespace name="fixed_point" file="fixed_point.mako"/>
<%namespace name="functions" file="functions.mako"/>
<%def name="helpers()">
  % if formula in ('Softmax', 'LogSoftmax'):
    ${functions.define_exp(epilogue.width)}
  % endif
  % if formula in ('InstanceNormalization', 'LayerNormalization'):
    ${functions.define_divide(1 if along else epilogue.width)}
  % endif
  % if input.working_type == 'int':
    ${arithmetic.define_rescale(epilogue.width)}
    % if along:
      ${arithmetic.define_rescale(1)}
    % endif
  % endif
</%def>\
##
## Opens a loop in which `x` is each of this member's vectors. It is a statement of its own, so that a product
## with beta is rounded in the same way in every pass.
<%def name="each()" buffered="True" filter="trim">
  % if along:
    for (int i = across; i < ${ceiling(length, epilogue.width)}; i += ${team}) {
      const int column = ${memory.start('i', epilogue.width, length)};
  % else:
    for (int i = across; i < ${length}; i += ${team}) {
      const int row = first + i * ${stride};
  % endif
    const ${memory.vector(input.working_type, epilogue.width)} x = ${memory.load(input, 'input + row * %s + column' % str(epilogue.columns), epilogue.width, epilogue.aligned)}${' * %s' % scaled_by if scaled_by else ''};
</%def>\
##
## Declares `name` as the combination of a term in `x` over the line.
<%def name="statistic(name, operation, term)" buffered="True" filter="trim">
  <%
    width, type = epilogue.width, input.working_type
    pair, neutral = combining.pair(operation, type), combining.neutral(operation, type)
    values, kept = memory.vector(type, width), memory.vector(type, 1 if along else width)
    if along and not epilogue.aligned and operation == 'Sum':  # the last vector overlaps the one before
        lanes = '(%s)(%s)' % (memory.vector('int', width), ', '.join(map(str, range(width))))
        term = '(%s + column < i * %d ? (%s)%s : %s)' % (lanes, width, values, neutral, term)
  %>\
  ${values} ${name}_part = ${neutral};
  ${each()}
    ${name}_part = ${pair % (name + '_part', term)};
  }
  ${kept} ${name} = ${self.across_lanes(name + '_part', width if along else 1, pair)};
  % if team > 1:
    local ${kept} ${name}_scratch[${team}];
    ${self.share(name, name + '_scratch', pair)}
  % endif
</%def>\
<%
  width = epilogue.width
  kept_width, vectors = 1 if along else width, str(ceiling(epilogue.columns, width))
  kept, ints = memory.vector('float', kept_width), memory.vector('int', width)
%>\
% if along:
  const int row = down;
% else:
  const int first = ${combining.line_start('down / ' + vectors, length, stride)};
  const int column = ${memory.start('down % ' + vectors, width, epilogue.columns)};
% endif

% if formula in ('Softmax', 'LogSoftmax'):
  <% power = 'exp_float%d(x - maximum)' % width %>\
  ${statistic('maximum', 'Max', 'x')}
  % if formula == 'Softmax':
    ${statistic('sum', 'Sum', power)}
    const ${kept} inverse = 1.0f / sum;
    <% result = power + ' * inverse' %>
  % else:
    ## The maximum's power is 1. Leaving it out of the sum keeps a result near zero from rounding to zero.
    <% peak = '(x - maximum == 0.0f ? (%(floats)s)1.0f : (%(floats)s)0.0f)' % {'floats': memory.vector('float', width)} %>
    ${statistic('peaks', 'Sum', peak)}
    ${statistic('rest', 'Sum', '(%s - %s)' % (power, peak))}
    const ${kept} logarithm = log1p(rest + (peaks - 1.0f));
    <% result = 'x - maximum - logarithm' %>
  % endif
% elif formula == 'L2Normalization':
  ${statistic('squares', 'Sum', 'x * x')}
  const ${kept} norm = sqrt(squares < epsilon ? (${kept})epsilon : squares);
  <% result = 'x / norm' %>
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
  ${statistic('sum', 'Sum', '(((%s >> 11) + 1) >> 1)' % power)}
  ${fixed_point.inverse('sum', kept_width, context['bits'])}
  <% result = 'rescale%d(%s, (%s)multiplier, (%s)right)' % (width, power, ints, ints) %>
% elif formula == 'FixedL2Normalization':
  ${statistic('squares', 'Sum', '(x - zero) * (x - zero)')}
  ${fixed_point.inverse_root('squares', kept_width, context['signed'])}
  <% result = 'rescale%d((x - zero) * factor, (%s)multiplier, (%s)right)' % (width, ints, ints) %>
% endif
  ${each()}
    ${self.finish(result, 'row', 'column')}
  }
