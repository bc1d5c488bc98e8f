## Turns indices of the shape (outer, inner) into (outer, depth, inner), for a `OneHot` of `compiler/ops/indexing.py`.
<%inherit file="base.mako"/>
<%namespace name="moving" file="moving.mako"/>
<%! ids = ('element', 'outer') %>\
  const int hot = ${digit('element', kernel.inner)}, inner = ${digit('element', 1, kernel.inner)};
  const bool hit = ${moving.load(kernel.indices, flat(('outer', 'inner'), [kernel.inner]), 1, True)} == hot;
  const ${moving.carried(kernel.on, 1)} value =
    hit ? ${moving.load(kernel.on, 0, 1, True)} : ${moving.load(kernel.off, 0, 1, True)};
  ${moving.store(kernel.output, flat(('outer', 'element'), [kernel.depth * kernel.inner]), 1, True, 'value')}
