## The function that takes a vector of results through the stages of `compiler/epilogue.py`, and stores it.
## Each stage is a def that gives an expression in `x`, the value so far.
<%namespace name="memory" file="memory.mako"/>
<%namespace name="arithmetic" file="arithmetic.mako"/>
<%namespace name="functions" file="functions.mako"/>
<%namespace name="cpu" file="cpu/functions.mako"/>

<%def name="define_finish(epilogue)">
  <% kinds = {stage.kind for stage in epilogue.stages} %>
  <% sums_of_bytes = {stage.fields['of_bytes'] for stage in epilogue.stages if stage.kind == 'quantized_sum'} %>\
  % if 'rescale' in kinds or False in sums_of_bytes:
    ${arithmetic.define_rescale(epilogue.width)}
  % endif
  % if True in sums_of_bytes:
    ${arithmetic.define_rescale_byte(epilogue.width)}
  % endif
  % if 'staircase' in kinds:
    ${arithmetic.define_staircase()}
  % endif
  % if 'rectify_and_rescale' in kinds:
    ${arithmetic.define_rectify_and_rescale(epilogue.width)}
  % endif
  % if 'rescale_as_float64' in kinds:
    ${arithmetic.define_rescale_as_float64(epilogue.width)}
  % endif
  % if 'quantize' in kinds:
    ${functions.define_divide(epilogue.width)}
  % endif
  % if epilogue.rounds:
    ${cpu.define_round_to_half(epilogue.width)}
  % endif
  <% operations = {stage.fields.get('operation') for stage in epilogue.stages} %>\
  % if operations & {'Sigmoid', 'Swish', 'ApproximateGelu'}:
    ${functions.define_one_plus_exp(epilogue.width)}
  % endif
  % if 'Exp' in operations:
    ${functions.define_exp(epilogue.width)}
  % endif
  % if operations & {'Erf', 'Gelu'}:
    ${functions.define_erf(epilogue.width)}
  % endif
  % for operation, type in sorted({(x.fields['operation'], x.type) for x in epilogue.stages if x.kind == 'binary'}):
    ${functions.define_binary(operation, type, epilogue.width)}\
  % endfor

  INLINE void ${name}_finish(
    const ${vector(epilogue.start_type)} x0, const int row, const int column,
  % for operand in epilogue.held:
    const ${vector(operand.buffer.working_type)} held_${operand.buffer},
  % endfor
  % for parameter in epilogue.parameters.items:
    ${memory.declare(parameter)}${'' if loop.last else ','}
  % endfor
  ) {
  % for stage in epilogue.stages:
    % if 'flag' in stage.fields:
      if (${any_zero(stage)}) ${stage.fields['flag']} = 1;
    % endif
    const ${vector(stage.type)} x${loop.index + 1} = ${getattr(local, stage.kind)(f'x{loop.index}', **stage.fields)};
  % endfor
    <% result = f'x{len(epilogue.stages)}' %>\
  % for place in epilogue.stores:
    % if not place.first and place.end is None:
      ${store(place, f'round_to_half{epilogue.width}({result})' if epilogue.rounds else result)}
    % elif place.whole_vectors and epilogue.aligned:
      if (${takes(place, 'column')}) ${store(place, result)}
    % else:
      % for lane in range(epilogue.width):
        if (${takes(place, f'column + {lane}')}) ${store(place, memory.lane(result, epilogue.width, lane), lane)}
      % endfor
    % endif
  % endfor
  }
</%def>

## Whether a `Store` takes a column.
<%def name="takes(place, column)" buffered="True" filter="trim">
  ${' && '.join([f'{column} >= {place.first}'] * bool(place.first) + [f'{column} < {place.end}'] * bool(place.end))}
</%def>

## Stores the vector at (row, column), or one of its lanes.
<%def name="store(place, value, lane=None)" buffered="True" filter="trim">
  <%
    shift = (lane or 0) - place.first
    row = [*filter(None, [place.start]), memory.offset('row', place.terms)]
    pointer = memory.at(place.buffer, *row, f'(column + {shift})' if shift else 'column')
    width = epilogue.width if lane is None else 1
  %>
  ${memory.store(place.buffer, pointer, width, epilogue.aligned and place.aligned, value)}
</%def>

<%def name="vector(type)" buffered="True">${memory.vector(type, epilogue.width)}</%def>

## The vector of an operand or of a scalar parameter that goes with the results at (row, column).
<%def name="read(source)" buffered="True" filter="trim">
  % if hasattr(source, 'stages'):
    x${source.stages}
  % elif source in epilogue.held:
    held_${source.buffer}
  % elif not hasattr(source, 'buffer'):
    (${vector(source.ctype)})${source}
  % elif source.lanes:
    (${vector(source.buffer.working_type)})(
    % for lane in range(epilogue.width):
      <% offsets = offset_of('row', source.terms), offset_of(f'(column + {lane})', source.lanes) %>\
      ${memory.load(source.buffer, memory.at(source.buffer, *offsets), 1, True)}${'' if loop.last else ','}
    % endfor
    )
  % elif source.fill:
    (column < ${source.inside} ? ${load(source)} : (${vector(source.buffer.working_type)})${source.fill})
  % else:
    ${load(source)}
  % endif
</%def>

<%def name="load(operand)" buffered="True" filter="trim">
  <%
    buffer, aligned = operand.buffer, epilogue.aligned and operand.aligned
    row = [*filter(None, [operand.start]), *[memory.offset('row', operand.terms)] * bool(operand.terms)]
    pointer = memory.at(buffer, *row, *['column'] * operand.has_columns)
  %>
  % if buffer.ctype == 'long':
    (${vector('long')})(${memory.stored('long', pointer, epilogue.width if operand.has_columns else 1, aligned)})
  % elif operand.has_columns:
    ${memory.load(buffer, pointer, epilogue.width, aligned)}
  % else:
    (${vector(buffer.working_type)})(${memory.load(buffer, pointer, 1, True)})
  % endif
</%def>

## The check is a statement of its own, which comes before this stage. The value passes unchanged.
<%def name="check_divisor(x, divisor, zero, flag)" buffered="True">${x}</%def>

<%def name="any_zero(stage)" buffered="True" filter="trim">
  ${'any' if epilogue.width > 1 else ''}(${read(stage.fields['divisor'])} == (${stage.type})${stage.fields['zero']})
</%def>

<%def name="recall(x, value)" buffered="True">${read(value)}</%def>

<%def name="binary(x, operation, other, swapped, type)" buffered="True" filter="trim">
  ${functions.binary(operation, *[x, read(other)][::-1 if swapped else 1], type, epilogue.width)}
</%def>

<%def name="scaled_binary(x, operation, factors, swapped)" buffered="True" filter="trim">
  <% product = f'({read(factors[0])} * {read(factors[1])})' %>
  ${functions.binary(operation, *[x, product][::-1 if swapped else 1], None, epilogue.width)}
</%def>

## A comparison is 1 in a scalar and -1 in a vector, whose lanes are as wide as the operands'.
<%def name="truth(comparison)" buffered="True">${memory.convert('int', epilogue.width, comparison)} & 1</%def>

<%def name="compare(x, operation, other, swapped)" buffered="True" filter="trim">
  ${truth(functions.binary(operation, *[x, read(other)][::-1 if swapped else 1], 'int', epilogue.width))}
</%def>

<%def name="is_nonzero(x)" buffered="True">${truth(x + ' != 0')}</%def>

<%def name="where(x, operands, type)" buffered="True" filter="trim">
  <% condition, chosen, other = (read(operand) if operand else x for operand in operands) %>
  ${convert(condition, type) if type == 'long' else condition} != 0 ? ${chosen} : ${other}
</%def>

<%def name="convert(x, type)" buffered="True">${memory.convert(type, epilogue.width, x)}</%def>

<%def name="truncate(x, type)" buffered="True" filter="trim">
  convert_${vector(type)}_sat(${x} == ${x} ? ${x} : (${vector('float')})(MAXFLOAT))
</%def>

<%def name="wrap(x, bits, low)" buffered="True">((${x} ^ ${-low}) & ${2**bits - 1}) - ${-low}</%def>

## Floats are compared, so that a NaN stays one: fmin and fmax would drop it.
<%def name="at_least(x, limit)" buffered="True" filter="trim">
  ${limited(x, '<', limit) if limit.ctype == 'float' else f'max({x}, {read(limit)})'}
</%def>

<%def name="at_most(x, limit)" buffered="True" filter="trim">
  ${limited(x, '>', limit) if limit.ctype == 'float' else f'min({x}, {read(limit)})'}
</%def>

## A GPU selects a scalar in one instruction, but a vector's lane through a mask, which takes five.
<%def name="limited(x, beyond, limit)" buffered="True" filter="trim">
  % if serial:
    ${x} ${beyond} ${limit} ? ${read(limit)} : ${x}
  % else:
    <% lanes = [memory.lane(x, epilogue.width, index) for index in range(epilogue.width)] %>
    (${vector('float')})(${', '.join(f'{lane} {beyond} {limit} ? {limit} : {lane}' for lane in lanes)})
  % endif
</%def>

<%def name="shift(x, by)" buffered="True">${x} + ${by}</%def>

<%def name="activation(x, operation, a, b)" buffered="True" filter="trim">
  ${functions.activation(operation, x, a, b, epilogue.width)}
</%def>

<%def name="unary(x, operation, type)" buffered="True">${functions.unary(operation, x, type, epilogue.width)}</%def>

<%def name="look_up(x, table)" buffered="True">${memory.look_up(table, epilogue.width, x)}</%def>

<%def name="look_up_pair(x, table)" buffered="True" filter="trim">
  (${vector('int')})(${', '.join(f'{table}[{memory.lane(x, epilogue.width, i)}]' for i in range(epilogue.width))})
</%def>

<%def name="dequantize(x, scale)" buffered="True">${convert(x, 'float')} * ${read(scale)}</%def>

## fmax comes first, so that a NaN becomes the lowest value.
<%def name="to_steps(x, ties)" buffered="True" filter="trim">
  ${convert(f"{'round' if ties == 'TiesAway' else 'rint'}(fmin(fmax({x}, -65536.0f), 65536.0f))", 'int')}
</%def>

<%def name="quantize(x, scale, ties)" buffered="True" filter="trim">
  ${to_steps(f'divide_float{epilogue.width}({x}, {read(scale)})', ties)}
</%def>

<%def name="rescale(x, scale)" buffered="True" filter="trim">
  <% shifted = f"{x} << {read(scale['left'])}" if 'left' in scale else x %>
  rescale${epilogue.width}(${shifted}, ${read(scale['multiplier'])}, ${read(scale['right'])})
</%def>

<%def name="rectify_and_rescale(x, scale)" buffered="True" filter="trim">
  rectify_and_rescale${epilogue.width}(${x}, ${read(scale['multiplier'])}, ${read(scale['right'])})
</%def>

<%def name="staircase(x, scale, numerator, denominator, up, down=None)" buffered="True" filter="trim">
  (${vector('int')})(
  % for lane in range(epilogue.width):
    staircase(
      ${memory.lane(x, epilogue.width, lane)},
      ${', '.join(read_lane(c, lane) for c in (scale, numerator, denominator))},
      ${read_lane(up, lane)}, ${f'{read_lane(down, lane)}, true' if down else '0, false'}
    )${'' if loop.last else ','}
  % endfor
  )
</%def>

<%def name="read_lane(source, lane)" buffered="True" filter="trim">
  ${memory.lane(f'({read(source)})', epilogue.width, lane) if hasattr(source, 'buffer') else source}
</%def>

<%def name="rescale_as_float64(x, high, low, exponent)" buffered="True" filter="trim">
  rescale_as_float64_${epilogue.width}(${x}, ${read(high)}, ${read(low)}, ${read(exponent)})
</%def>

<%def name="quantized_product(x, other, own_zero, other_zero)" buffered="True" filter="trim">
  (${x} - ${own_zero}) * (${read(other)} - ${other_zero})
</%def>

<%def name="quantized_sum(x, operation, other, swapped, own_zero, other_zero, own_scale, other_scale, headroom,
      of_bytes)" buffered="True" filter="trim">
  <%
    def scaled(value, zero, scale):
        if scale and of_bytes:
            return f"rescale_byte{epilogue.width}({value} - {zero}, {scale['multiplier']}, {scale['right']})"
        shifted = f'({value} - {zero}) * {1 << headroom - (not scale)}'
        return rescale(shifted, scale) if scale else shifted
    own, theirs = scaled(x, own_zero, own_scale), scaled(read(other), other_zero, other_scale)
  %>
  ${functions.binary(operation, *[own, theirs][::-1 if swapped else 1], 'int', epilogue.width)}
</%def>
