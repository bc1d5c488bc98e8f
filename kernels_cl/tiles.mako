## The parts that a GPU's tiled products share. Each def takes a `Tiling` of `compiler/ops/tiling.py`.
<%namespace name="memory" file="memory.mako"/>

## Defines the work-item's ids, and `w`: where its next weights are, in bytes of a buffer or in loads of an image.
<%def name="locate(tiling, weights)" buffered="True" filter="trim">
  % for id, value in tiling.ids.items():
    const int ${id} = ${value};
  % endfor
  % if weights.kind == 'image':
    const int block = ${tiling.block};
    uint w = ${tiling.first_load};
  % else:
    uint w = ((${tiling.block}) * ${tiling.layout.block_loads}u + ${tiling.first_load}) * ${stride(tiling, weights)};
  % endif
</%def>

## How far `w` moves for so many loads.
<%def name="stride(tiling, weights, loads=1)" buffered="True" filter="trim">
  ${loads if weights.kind == 'image' else loads * tiling.layout.load_size * tiling.layout.itemsize}u
</%def>

## Repeats its body for each tap, with the tap's place in x, y and z. It skips the taps that lie in the padding along y
## or z, which is right only where padding adds nothing to the sums.
<%def name="each_tap(tiling, weights, skips=True)">\
  % for axis in tiling.axes:
    % if axis.taps > 1:
      for (int tap_${axis.name} = 0; tap_${axis.name} < ${axis.taps}; ++tap_${axis.name}) {
        const int ${axis.name} = ${axis.origin} + ${scaled('tap_' + axis.name, axis.dilation)};
    % else:
      const int ${axis.name} = ${axis.origin};
    % endif
    % if skips and axis.outside:
      if (${axis.outside}) {
        w += ${stride(tiling, weights, axis.inner_taps * tiling.layout.loads(tiling.product.depth))};
      } else {
    % endif
  % endfor
  ${caller.body()}\
  % for axis in reversed(tiling.axes):
    % for _ in range(bool(skips and axis.outside) + (axis.taps > 1)):
      }
    % endfor
  % endfor
</%def>

## Defines the first row of the results, and each vector's first column.
<%def name="locate_results(tiling)" buffered="True" filter="trim">
  % for id, value in tiling.spread_positions.items():
    const int ${id} = ${value};
  % endfor
  const int row = ${tiling.first_row};
  % for v in range(tiling.tile.vectors):
    const int column${v} = ${tiling.column(v)};
  % endfor
</%def>

## Hands each row's vectors, which `total(r, v)` names, to `finish` of `base.mako`.
<%def name="finish_tile(tiling, total, finish)" buffered="True" filter="trim">
  % for v in range(tiling.tile.vectors):
    % for r in range(tiling.tile.rows):
      % if tiling.result_exists(r):
        if (${tiling.result_exists(r)})\
      % endif
 ${finish(total(r, v), tiling.result_row(r), f'column{v}')}
    % endfor
  % endfor
</%def>
