## Depthwise convolution, for a `Depthwise` of `compiler/ops/depthwise.py`. A work-item keeps the sums of a patch of
## pixels in registers. It loads each input once, and adds it to all the sums whose windows hold it.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%! ids = ('run_vector', 'band') %>\
<%
  patch, window, width = kernel.patch, kernel.patch.window, epilogue.width
  (height, length), (bands, runs) = window.result, patch.counts()
  vectors, sums = ceiling(epilogue.columns, width), memory.vector(kernel.starts.ctype, width)
%>\
  const int column = ${run_start(digit('run_vector', 1, vectors), width, epilogue.columns)};
  const int left = ${run_start(digit('run_vector', vectors), patch.pixels, length)};
  const int top = ${run_start(digit('band', 1, bands), patch.lines, height)};
  const int image = ${digit('band', bands)};
  const ${sums} start = ${memory.load(kernel.starts, memory.at(kernel.starts, 'column'), width, epilogue.aligned)};
% for line in range(patch.lines):
  % for pixel in range(patch.pixels):
    ${sums} sum${line}_${pixel} = start;
  % endfor
% endfor

  // x and y count from the start of the padding.
  int x = ${scaled('left', window.stride[1])}, y = ${scaled('top', window.stride[0])};
  const int corner = (image * ${window.source[0]} + y - ${window.before[0]}) * ${window.source[1]} + x;
  uint at = (uint)corner * ${window.channels} + ${digit('column', kernel.multiplier)}, w = column;
% if patch.lines == 1:
  ## Mesa would unroll a loop with a plain counter, and then keep so much from row to row that it spills.
  const uint end = w + ${window.size[0] * window.size[1] * epilogue.columns};
  do {
% endif
% if patch.taps < window.size[1]:
  for (int j = 0; j < ${window.size[1]}; ++j) {
% endif
  ${add_rows(kernel.starts.ctype)}
  w += ${patch.taps * epilogue.columns};
% if patch.taps < window.size[1]:
  x += ${window.dilation[1]};
  at += ${window.dilation[1] * window.channels};
  }
  x -= ${window.size[1] * window.dilation[1]};
  at -= ${window.size[1] * window.dilation[1] * window.channels};
% endif
% if patch.lines == 1:
  y += ${window.dilation[0]};
  at += ${window.dilation[0] * window.source[1] * window.channels};
  } while (w != end);
% endif

  const int row = (image * ${height} + top) * ${length} + left;
  ${self.hold('column')}
% for line in range(patch.lines):
  % for pixel in range(patch.pixels):
    <% total = memory.convert('int', width, f'sum{line}_{pixel}') if kernel.zero_point else f'sum{line}_{pixel}' %>\
    <% row = scaled('row', 1, line * length + pixel) %>\
    ${only_if(patch.exists(line, pixel))}${self.finish(total, row, 'column', held=True)}
  % endfor
% endfor
##
<%def name="only_if(test)" buffered="True">${f'if ({test}) ' if test else ''}</%def>\
##
## Adds each input row to the lines that read it, multiplying in `type`.
<%def name="add_rows(type)" buffered="True" filter="trim">
  <% patch, window, width = kernel.patch, kernel.patch.window, epilogue.width %>
  % for row, lines in patch.rows.items():
    {
    global const ${kernel.weights.ctype} *taps = ${memory.at(kernel.weights, 'w')};
    % for line, i in lines:
      % for j in range(patch.taps):
        <% pointer = scaled('taps', 1, (i * patch.taps + j) * epilogue.columns) %>\
        const ${memory.vector(type, width)} w${line}_${j} = ${load(type, kernel.weights, pointer, width)};
      % endfor
    % endfor
    ${only_if(patch.row_inside(row))}{
      <% first = scaled('at', 1, row * window.source[1] * window.channels) %>\
      global const ${kernel.input.ctype} *in = ${memory.at(kernel.input, first)};
      ${add_columns(type, [line for line, _ in lines])}
    % if kernel.zero_point and patch.row_inside(row):
      } else {
      % for line, _ in lines:
        <% weights = ' + '.join(f'w{line}_{j}' for j in range(patch.taps)) %>\
        const ${memory.vector(type, width)} padding${line} = (${type})zero_point * (${weights});
        % for pixel in range(patch.pixels):
          sum${line}_${pixel} += padding${line};
        % endfor
      % endfor
    % endif
    }
    }
  % endfor
</%def>\
##
<%def name="add_columns(type, lines)" buffered="True" filter="trim">
  <% patch, window, width = kernel.patch, kernel.patch.window, epilogue.width %>
  % for n, pixels in patch.columns.items():
    ${load_input(type, f'a{n}', scaled('in', 1, (n - window.before[1]) * window.channels), patch.column_inside(n))}
    % for line in lines:
      % for pixel, j in pixels:
        sum${line}_${pixel} += a${n} * w${line}_${j};
      % endfor
    % endfor
  % endfor
</%def>\
##
## Declares an input.
<%def name="load_input(type, name, pointer, inside)" buffered="True" filter="trim">
  <%
    lanes = epilogue.width if kernel.multiplier == 1 else 1
    values = memory.vector(type, lanes)
  %>
  % if not inside:
    const ${values} ${name} = ${load(type, kernel.input, pointer, lanes)};
  % else:
    ${values} ${name} = (${type})${kernel.zero_point or 0};
    if (${inside}) ${name} = ${load(type, kernel.input, pointer, lanes)};
  % endif
</%def>\
##
<%def name="load(type, buffer, pointer, lanes)" buffered="True" filter="trim">
  % if type == buffer.working_type:
    ${memory.load(buffer, pointer, lanes, epilogue.aligned)}
  % else:
    ${memory.convert(type, lanes, memory.stored(buffer.ctype, pointer, lanes, epilogue.aligned))}
  % endif
</%def>\
