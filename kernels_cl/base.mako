## The frame of every kernel. Sources are joined into one program, so what they share has an include guard,
## and their own functions carry their name.
## Each template names its two global ids for what they index, in `ids`.
<%namespace name="memory" file="/memory.mako"/>
<%namespace name="stages" file="/epilogue.mako"/>
% if serial:
  <%include file="/cpu/prelude.mako"/>\
% else:
  #ifndef CONVERT
  #define INLINE static inline
  #define CONVERT(type, value) convert_##type(value)
  // A GPU takes several instructions for each 64-bit sum or shift, so offsets stay 32 bits wide until the last sum.
  #define AT_BYTE(type, buffer, offset) ((global type *)((global char *)(buffer) + (uint)(offset)))
  #define AT(type, buffer, index) AT_BYTE(type, buffer, (uint)(index) * (uint)sizeof(type))
  #endif
% endif

% if any(parameter.ctype == 'half' for parameter in parameters):
  #ifndef LOAD_HALVES
  #ifdef cl_khr_fp16
  #pragma OPENCL EXTENSION cl_khr_fp16 : enable
  #define HALF_ARITHMETIC
  #define LOAD_HALVES(n, pointer) convert_float##n(*(global const half##n *)(pointer))
  #define STORE_HALVES(n, pointer, value) *(global half##n *)(pointer) = convert_half##n(value)
  #else
  #define LOAD_HALVES(n, pointer) vloada_half##n(0, pointer)
  #define STORE_HALVES(n, pointer, value) vstorea_half##n(value, 0, pointer)
  #endif
  #endif
% endif

${self.helpers()}
% if context.get('epilogue'):
  ${stages.define_finish(context['epilogue'])}
% endif

<% x, y = self.attr.ids %>\
% if group:
  ${signature()}
    const int ${x} = get_global_id(0), ${y} = get_global_id(1);
    ${next.body()}\
  }
% else:
  INLINE void ${name}_item(
  % for parameter in parameters:
    ${memory.declare(parameter)},
  % endfor
    const int ${x}, const int ${y}
  ) {
    ${next.body()}\
  }

  % if serial:
    #ifndef SEQUENCED
  % endif
  ${signature()}
    const int ${x} = get_global_id(0), ${y} = get_global_id(1);
    if (${x} < ${items[0]} && ${y} < ${items[1]}) ${name}_item(${', '.join(map(str, parameters))}, ${x}, ${y});
  }
  % if serial:
    #endif
  % endif
% endif

<%def name="signature()" buffered="True" filter="trim">
  kernel void ${name}(
  % for parameter in parameters:
    ${memory.declare(parameter, True)}${'' if loop.last else ','}
  % endfor
  ) {
</%def>

<%def name="helpers()"></%def>

## Hand a vector of results to the epilogue, which stores it. With `held`, `hold` has loaded its column's constants.
<%def name="finish(value, row, column, held=False)" buffered="True" filter="trim">
  <% constants = [f'{x.buffer}_{column}' if held else self.of_column(x.buffer, column) for x in epilogue.held] %>
  ${name}_finish(${value}, ${row}, ${column}, ${', '.join(map(str, (*constants, *epilogue.parameters.items)))});
</%def>

## Load the epilogue's constants for the column in this variable. No compiler dares to keep them across a row's store.
<%def name="hold(column)" buffered="True" filter="trim">
  % for buffer in (operand.buffer for operand in epilogue.held):
    const ${memory.vector(buffer.working_type, epilogue.width)} ${buffer}_${column} = ${self.of_column(buffer, column)};
  % endfor
</%def>

<%def name="of_column(buffer, column)" buffered="True" filter="trim">
  ${memory.load(buffer, memory.at(buffer, column), epilogue.width, epilogue.aligned)}
</%def>

## Without the fence, Intel's compiler moves a read of a kernel's own local array across the barrier.
<%def name="local_barrier()" buffered="True">barrier(CLK_LOCAL_MEM_FENCE); mem_fence(CLK_LOCAL_MEM_FENCE);</%def>

## Combine `value` over a team, through `scratch`. Every member ends with the result.
<%def name="share(value, scratch, combine)" buffered="True" filter="trim">
  % if team > 1:
    <% member = self.attr.ids[0] %>\
    ${scratch}[${member}] = ${value};
    ${self.local_barrier()}
    % for reach in (team >> level for level in range(1, team.bit_length())):
      <% own, other = f'{scratch}[{member}]', f'{scratch}[{member} + {reach}]' %>\
      if (${member} < ${reach}) ${own} = ${combine % (own, other)};
      ${self.local_barrier()}
    % endfor
    ${value} = ${scratch}[0];
  % endif
</%def>

## Combine the lanes of a vector.
<%def name="across_lanes(value, width, combine)" buffered="True" filter="trim">
  <%
    parts = [memory.lane(value, width, index) for index in range(width)]
    while len(parts) > 1:
        parts = [combine % pair for pair in zip(parts[::2], parts[1::2])]
  %>
  ${parts[0]}
</%def>
