## Runs a range of launches as one, on a CPU runtime, with one work-item for each core.
## A table at the start of `constants` describes them (`sequence.table`), so the text grows only with distinct kernels.
<%namespace name="memory" file="memory.mako"/>
#define SEQUENCED
% for launch in distinct:
${launch.source}
static __attribute__((noinline)) void ${launch.name}_part(
% for parameter in launch.parameters:
  ${memory.declare(parameter, True)},
% endfor
  const int first, const int end${', const int line' if general else ''}
) {
  <% line = 'line' if general else launch.items[0] %>\
  // Two loops, so that what depends on `down` alone is worked out once for a line.
  for (int down = first / ${line}; down * ${line} < end; ++down) {
    const int stop = min(end - down * ${line}, ${line});
    #pragma clang loop unroll(disable) vectorize(disable) interleave(disable)
    for (int across = max(first - down * ${line}, 0); across < stop; ++across) {
      ${launch.name}_item(${', '.join(map(str, launch.parameters))}, across, down);
    }
  }
}

% endfor
// Notes the time, in ticks of a steady clock that all cores share. Other processors leave the word at zero.
static void note_time(global int *word) {
#if defined(__x86_64__)
  *(global ulong *)word = __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
  ulong ticks;
  __asm__ __volatile__("isb; mrs %0, cntvct_el0" : "=r"(ticks));
  *(global ulong *)word = ticks;
#endif
}

kernel void sequence(
  const int first_launch, const int end_launch, const int timed, global int *counters, global const uchar *constants,
  ${', '.join('global void *buffer%d' % index for index in range(buffer_count))}
) {
  global const uchar *buffers[] = {constants, ${', '.join('buffer%d' % index for index in range(buffer_count))}};
  for (int launch = first_launch; launch < end_launch; ++launch) {
    global int *finished = counters + launch * ${(workers + 1) * spacing};
    global int *own = finished + (get_global_id(0) + 1) * ${spacing};
    global const int *row = (global const int *)constants + ((global const int *)constants)[launch];
    const int count = row[1], size = row[2];
    if (timed && launch == first_launch) note_time(own + ${2 * arrived});
    // Each worker starts on its own share, which its core has in cache from the launch before, then helps the others.
    for (int turn = 0; turn < ${workers}; ++turn) {
      const int owner = (get_global_id(0) + turn) % ${workers};
      const int start = (long)count * owner / ${workers}, stop = (long)count * (owner + 1) / ${workers};
      global int *claimed = finished + (owner + 1) * ${spacing};
      int done = 0;
      while (start + __atomic_load_n(claimed, __ATOMIC_RELAXED) < stop) {
        const int first = start + __atomic_fetch_add(claimed, size, __ATOMIC_RELAXED), end = min(first + size, stop);
        if (first >= stop) break;
        switch (row[0]) {
% for launch in distinct:
          case ${loop.index}: ${launch.name}_part(${', '.join(argument(*pair) for pair in enumerate(launch.parameters))}, first, end${', row[3]' if general else ''}); break;
% endfor
        }
        done += end - first;
      }
      if (done) {
        if (timed) note_time(own + ${2 * worked});
        __atomic_fetch_add(finished, done, __ATOMIC_ACQ_REL);
      }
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
<%def name="argument(index, parameter)" buffered="True" filter="trim">
  % if parameter.kind == 'scalar':
    as_${parameter.ctype}(row[${header + 2 * index + 1}])
  % else:
    (global ${parameter.ctype} *)(buffers[row[${header + 2 * index}]] + row[${header + 2 * index + 1}])
  % endif
</%def>
