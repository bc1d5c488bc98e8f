## Runs a range of launches as one, on a CPU runtime, with one work-item for each core.
## A table describes them (`plan/joined.py`), so the text grows only with distinct kernels.
<%namespace name="memory" file="/memory.mako"/>
<% spacing = layout.CACHE_LINE // 4 %>\
#define SEQUENCED
% for launch in distinct:
${launch.source}
static __attribute__((noinline)) void ${launch.name}_part(
% for parameter in launch.parameters:
  ${memory.declare(parameter, True)},
% endfor
  const int first, const int end, const int open_line
) {
  <% line = 'open_line' if is_open(launch.items[0]) else launch.items[0] %>\
  // Two loops, so that what depends on `y` alone is worked out once for a line.
  for (int y = first / ${line}; y * ${line} < end; ++y) {
    const int stop = min(end - y * ${line}, ${line});
    #pragma clang loop unroll(disable) vectorize(disable) interleave(disable)
    for (int x = max(first - y * ${line}, 0); x < stop; ++x) {
      ${launch.name}_item(${', '.join(map(str, launch.parameters))}, x, y);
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

// The last three arguments are addresses of the host's. `order` has the row and the turn of each launch.
kernel void sequence(
  const long first_launch, const long end_launch, const long timed,
  const long counters, const long table, const long order
) {
  for (int launch = first_launch; launch < end_launch; ++launch) {
    global int *finished = (global int *)(size_t)counters + launch * ${(workers + 1) * spacing};
    global int *own = finished + (get_global_id(0) + 1) * ${spacing};
    global const long *entry = (global const long *)(size_t)order + 2 * launch;
    global const long *row = (global const long *)(size_t)table + entry[0];
    const int count = row[${layout.ITEMS}], size = row[${layout.PART}];
    if (timed && launch == first_launch) note_time(own + ${2 * layout.ARRIVED});
    // Each worker starts on its own share, which its core has in cache from the launch before, then helps the others.
    for (int turn = 0; turn < ${workers}; ++turn) {
      const int owner = (get_global_id(0) + turn) % ${workers};
      const int start = (long)count * owner / ${workers}, stop = (long)count * (owner + 1) / ${workers};
      global int *claimed = finished + (owner + 1) * ${spacing};
      int done = 0;
      while (start + __atomic_load_n(claimed, __ATOMIC_RELAXED) < stop) {
        const int first = start + __atomic_fetch_add(claimed, size, __ATOMIC_RELAXED), end = min(first + size, stop);
        if (first >= stop) break;
        switch (row[${layout.KERNEL}]) {
% for launch in distinct:
          <% arguments = ', '.join(argument(*pair) for pair in enumerate(launch.parameters)) %>\
          case ${loop.index}: ${launch.name}_part(${arguments}, first, end, row[${layout.LINE}]); break;
% endfor
        }
        done += end - first;
      }
      if (done) {
        if (timed) note_time(own + ${2 * layout.WORKED});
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
  % if parameter.name == 'turn':
    entry[1]
  % elif parameter.kind == 'scalar':
    as_${parameter.ctype}((int)row[${layout.HEADER + index}])
  % else:
    (global ${parameter.ctype} *)(size_t)row[${layout.HEADER + index}]
  % endif
</%def>
