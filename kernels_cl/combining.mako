## How the kernels that walk along axes combine values, and find their way.

## A pattern for two values. fmax and fmin skip NaNs, as LiteRT does.
<%def name="pair(operation, type)" buffered="True" filter="trim">
  % if operation in ('Max', 'Min'):
    ${'f' if type == 'float' else ''}${operation.lower()}(%s, %s)
  % else:
    (%s ${'*' if operation == 'Prod' else '+'} %s)
  % endif
</%def>

## The value that changes nothing. For an extreme it is a NaN, which remains if there is nothing but NaNs.
<%def name="neutral(operation, type)" buffered="True" filter="trim">
  % if type == 'float':
    ${{'Sum': '0.0f', 'Prod': '1.0f', 'Max': 'NAN', 'Min': 'NAN'}[operation]}
  % else:
    ${{'Sum': '0', 'Prod': '1', 'Max': 'INT_MIN', 'Min': 'INT_MAX'}[operation]}
  % endif
</%def>

## Where the index-th line starts, if each has `length` places that lie `stride` apart.
<%def name="line_start(index, length, stride)" buffered="True" filter="trim">
  % if not known_equal(stride, 1):
    <% step = str(stride) %>
    ${index} / ${step} * ${length * stride} + ${index} % ${step}
  % else:
    ${index} * ${length}
  % endif
</%def>
