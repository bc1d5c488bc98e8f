## Transposes a tile in registers, so that both its loads and its stores are vectors.
## It takes a `Transposition` of `compiler/ops/transposing.py`.
<%inherit file="base.mako"/>
<%namespace name="moving" file="moving.mako"/>
<%! ids = ('tile', 'strip') %>\
<%
  source, result = kernel.source, kernel.result
  loaded, stored = moving.carried(source.buffer, source.width), moving.carried(source.buffer, result.width)
%>\
% for name, value in kernel.coordinates.items():
  const int ${name} = ${value};
% endfor
  const int source = ${source.corner};
  const int result = ${result.corner};
% for offset, _ in source.vectors:
  <% at = scaled('source', 1, offset) %>\
  const ${loaded} v${loop.index} = ${moving.load(source.buffer, at, source.width, source.aligned)};
% endfor
% for offset, elements in result.vectors:
  <% lanes = f"({stored})({', '.join(map(source.lane_of, elements))})" %>\
  ${moving.store(result.buffer, scaled('result', 1, offset), result.width, result.aligned, lanes)}
% endfor
