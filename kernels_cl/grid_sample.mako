## Interpolates an image at the points of a grid, for a `Sampling` of `compiler/ops/sampling.py`.
## Positions are rounded as the reference rounds them, so that both find the same nearest pixel.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%! ids = ('vector', 'point') %>\
<%def name="helpers()">
  <% layer = kernel.layer %>\
  // A coordinate in pixels. The result is finite, and fits an int.
  INLINE float ${name}_position(const float coordinate, const int size) {
    #pragma OPENCL FP_CONTRACT OFF
  % if layer.in_pixels:
    const float position = coordinate;
  % elif layer.align_corners:
    const float position = (coordinate + 1) * 0.5f * (size - 1);
  % else:
    const float position = ((coordinate + 1) * size - 1) * 0.5f;
  % endif
    const float bounded = fmin(fmax(position, -${kernel.far}f), ${kernel.far}f);
    return ${'rint(bounded)' if layer.operation == 'Nearest' else 'bounded'};
  }

  // The pixel that stands for a place, which may lie outside the image.
  INLINE int ${name}_pixel(const int place, const int size) {
  % if layer.padding == 'Reflection':
    const int period = max(2 * (size - ${int(layer.align_corners)}), 1);
    const int rest = place % period, phase = rest < 0 ? rest + period : rest;
    return min(phase, period - ${int(not layer.align_corners)} - phase);
  % else:
    return clamp(place, 0, size - 1);
  % endif
  }

  INLINE float ${name}_weight(const float position, const int tap) {
    const float gap = fabs(floor(position) - position + tap);
  % if layer.operation == 'Cubic':
    return gap <= 1 ? (1.25f * gap - 2.25f) * gap * gap + 1 : -0.75f * (gap - 1) * (gap - 2) * (gap - 2);
  % else:
    return 1 - gap;
  % endif
  }
</%def>\
<%
  sizes, taps, width = kernel.sizes, kernel.layer.offsets, epilogue.width
  last = len(sizes) - 1
%>\
  const int column = ${run_start('vector', width, epilogue.columns)};
% for axis, size in enumerate(sizes):
  <% coordinate = memory.at(kernel.grid, scaled('point', len(sizes), last - axis)) %>\
  const float position${axis} = ${name}_position(${memory.load(kernel.grid, coordinate, 1, True)}, ${size});
% endfor

  ${memory.vector('float', width)} sum = 0;
% for axis, size in enumerate(sizes):
  for (int tap${axis} = ${taps.start}; tap${axis} < ${taps.stop}; ++tap${axis}) {
    const int place${axis} = (int)floor(position${axis}) + tap${axis};
    const int pixel${axis} = ${name}_pixel(place${axis}, ${size});
  % if kernel.layer.padding == 'Zeros':
    const float weight${axis} = pixel${axis} == place${axis} ? ${name}_weight(position${axis}, tap${axis}) : 0;
  % else:
    const float weight${axis} = ${name}_weight(position${axis}, tap${axis});
  % endif
% endfor
<%
  pixel = flat([digit('point', kernel.points), *(f'pixel{axis}' for axis in range(len(sizes)))], sizes)
  pointer = memory.at(kernel.input, scaled('pixel', epilogue.columns), 'column')
%>\
    const int pixel = ${pixel};
    const float weight = ${' * '.join(f'weight{axis}' for axis in range(len(sizes)))};
    ## A pixel without weight adds nothing, even if it is infinite.
    if (weight != 0) sum += weight * ${memory.load(kernel.input, pointer, width, epilogue.aligned)};
% for size in sizes:
  }
% endfor
  ${self.finish('sum', 'point', 'column')}
