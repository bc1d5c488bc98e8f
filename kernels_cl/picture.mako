## One pixel of a model's input from a camera frame, for a `Fitting` of `compiler/ops/pictures.py`.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="moving" file="moving.mako"/>
<%!
  from armnn_cl.ir.pictures import LEVELS
  from armnn_cl.layers.pictures import BORDER, COLOUR_BITS, FROM_YUV, OPAQUE, POSITION_BITS, TO_GREY, WEIGHT_BITS
  ids = ('column', 'line')
%>\
<%
  is_grey, one, dropped = kernel.format == 'grey', 1 << WEIGHT_BITS, POSITION_BITS - WEIGHT_BITS
  colour = 'int' if is_grey else 'int3'
  def byte(offset):
      return f'(int)*({memory.at(kernel.frames, f"({offset})")})'
%>\
  const int frame = ${digit('line', kernel.size[0])} * frame_bytes;
  const int y = ${digit('line', 1, kernel.size[0])} - y_start, x = column - x_start;
  ${colour} levels = ${BORDER};
% if kernel.has_border:
  if (y >= 0 && y < y_length && x >= 0 && x < x_length)
% endif
  {
% for a in 'yx':
    ## Half a pixel is added, not taken away, so that nothing is negative: this finds the second of the two pixels.
    const ulong ${a}_step = ((ulong)(uint)${a}_whole << ${POSITION_BITS}) + (uint)${a}_fraction;
    const ulong ${a}_centre = (2 * (uint)${a} + 1) * ${a}_step + ${(1 << POSITION_BITS - 1) + (1 << dropped - 1)}u;
    const int ${a}_at = (int)(${a}_centre >> ${dropped}), ${a}_next = ${a}_at >> ${WEIGHT_BITS};
    const int ${a}0 = max(${a}_next - 1, 0), ${a}1 = min(${a}_next, ${a}_side - 1);
    const int ${a}1_weight = ${a}_at & ${one - 1}, ${a}0_weight = ${one} - ${a}1_weight;
% endfor
    ${colour} sum = ${one * one // 2};
% for y, x in ('y0', 'x0'), ('y0', 'x1'), ('y1', 'x0'), ('y1', 'x1'):
    {
      const int pixel = frame + (${y} * x_side + ${x})${' * 3' * (kernel.format in ('rgb', 'bgr'))};
  % if is_grey:
      const int value = ${byte('pixel')};
  % elif kernel.format == 'nv12':
      const int pair = frame + (y_side + (${y} >> 1)) * x_side + (${x} & ~1);
      const int luma = max(${byte('pixel')} - 16, 0) * ${FROM_YUV[0, 0]} + ${1 << COLOUR_BITS - 1};
      const int u = ${byte('pair')} - 128, v = ${byte('pair + 1')} - 128;
      const int3 chroma =
        (int3)(v * ${FROM_YUV[0, 2]}, u * ${FROM_YUV[1, 1]} + v * ${FROM_YUV[1, 2]}, u * ${FROM_YUV[2, 1]});
      const int3 value = clamp((luma + chroma) >> ${COLOUR_BITS}, (int3)(0), (int3)(255));
  % else:
      const int3 value = (int3)(${byte('pixel')}, ${byte('pixel + 1')}, ${byte('pixel + 2')});
  % endif
      sum += value * (${y}_weight * ${x}_weight);
    }
% endfor
    levels = sum${'.zyx' * (kernel.format == 'bgr')} >> ${2 * WEIGHT_BITS};
  }
  const int place = (line * ${kernel.size[1]} + column) * ${kernel.channels};
% for channel in range(kernel.channels):
  % if channel == 3 or is_grey:
  const int level${channel} = ${OPAQUE if channel == 3 else 'levels'};
  % elif kernel.channels == 1:
  const int3 shares = levels * (int3)(${', '.join(map(str, TO_GREY))});
  const int level0 = (shares.x + shares.y + shares.z + ${1 << COLOUR_BITS - 1}) >> ${COLOUR_BITS};
  % else:
  const int level${channel} = levels.s${channel};
  % endif
  <% entry = moving.load(kernel.table, f'{channel * LEVELS} + level{channel}', 1, True) %>\
  ${moving.store(kernel.output, f'place + {channel}', 1, True, entry)}
% endfor
