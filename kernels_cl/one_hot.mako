## Turns indices of the shape (outer, inner) into (outer, depth, inner).
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="moving" file="moving.mako"/>
  const bool hit = indices[down * ${inner} + across % ${inner}] == across / ${inner};
  const ${moving.carried(on, 1)} value = hit ? ${moving.load(on, 0, 1, True)} : ${moving.load(off, 0, 1, True)};
  ${memory.store(output, 'output + down * %s + across' % (depth * inner), 1, True, 'value')}
