## Runs a range of launches as one, on a CPU runtime, with one work-item for each core.
<%namespace name="memory" file="memory.mako"/>
#define SEQUENCED
% for launch in distinct:
${launch.source}
static __attribute__((noinline)) void ${launch.name}_part(
% for parameter in launch.parameters:
  ${memory.declare(parameter, True)},
% endfor
  const int first, const int end
) {
  int across = first % ${launch.items[0]}, down = first / ${launch.items[0]};
  for (int item = first; item < end; ++item) {
    ${launch.name}_item(${', '.join(map(str, launch.parameters))}, across, down);
    if (++across == ${launch.items[0]}) across = 0, ++down;
  }
}

% endfor
constant int item_counts[] = {${', '.join(str(launch.items[0] * launch.items[1]) for launch in launches)}};
constant int part_sizes[] = {${', '.join(map(str, part_sizes))}};

kernel void sequence(
  const int first_launch, const int end_launch, global int *counters, global const uchar *constants,
  ${', '.join('global void *buffer%d' % index for index in range(buffer_count))}
) {
  for (int launch = first_launch; launch < end_launch; ++launch) {
    global int *finished = counters + launch * ${(workers + 1) * spacing};
    const int count = item_counts[launch], size = part_sizes[launch];
    // Each worker starts on its own share, which its core has in cache from the launch before, then helps the others.
    for (int turn = 0; turn < ${workers}; ++turn) {
      const int owner = (get_global_id(0) + turn) % ${workers};
      const int start = (long)count * owner / ${workers}, stop = (long)count * (owner + 1) / ${workers};
      global int *claimed = finished + (owner + 1) * ${spacing};
      int done = 0;
      while (start + __atomic_load_n(claimed, __ATOMIC_RELAXED) < stop) {
        const int first = start + __atomic_fetch_add(claimed, size, __ATOMIC_RELAXED), end = min(first + size, stop);
        if (first >= stop) break;
        switch (launch) {
% for launch in launches:
          case ${loop.index}: ${launch.name}_part(${', '.join(argument(parameter) for parameter in launch.parameters)}, first, end); break;
% endfor
        }
        done += end - first;
      }
      if (done) __atomic_fetch_add(finished, done, __ATOMIC_ACQ_REL);
    }
    // Only parts that a running worker has claimed are awaited, so this cannot deadlock. A worker that waits long
    // leaves the rest to the others: one of them has lost its core, and spinning would keep it from getting one.
    for (int spins = 0; __atomic_load_n(finished, __ATOMIC_ACQUIRE) < count; ++spins) {
      if (spins > ${patience}) return;
#ifdef __SSE2__
      __builtin_ia32_pause();
#endif
    }
  }
}
<%def name="argument(parameter)" buffered="True" filter="trim">
  % if parameter in offsets:
    ${'*' if parameter.kind == 'scalar' else ''}(global const ${parameter.ctype} *)(constants + ${offsets[parameter]})
  % else:
    buffer${buffers[parameter.value]}
  % endif
</%def>
