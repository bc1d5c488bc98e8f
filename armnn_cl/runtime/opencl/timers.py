"""Reads the times of a driver's events, and finds out once in a process whether they can be believed."""

import math
import re
import time
from collections.abc import Sequence

import numpy as np
import pyopencl as cl

from armnn_cl.runtime.opencl.library import Library

Span = tuple[int, int]  # an event's start and end, in nanoseconds of the device's clock

LONG_ENOUGH = 1e-3  # seconds, beside which the cost of a launch is small
REPEATS = 5  # the quickest counts: the others were disturbed, or met a clock that was still rising
MAX_ROUNDS = 1 << 26
RESULT_FLOATS = 256  # room for a tile's widest vectors
_SPINNING = """kernel void arithmetic(global float *result, const float factor, const int rounds) {
    float value = result[1];
    for (int i = 0; i < rounds; ++i) {
        for (int step = 0; step < 8; ++step) value = value * factor + factor;
    }
    if (value < 0.0f) result[0] = value;
}
"""

_faults: dict[cl.Device, str] = {}


def timed_queue(context: cl.Context) -> cl.CommandQueue:
    """Return a queue whose events have times."""
    return cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)


def span(event: cl.Event) -> Span:
    """Return what the driver says of a complete event."""
    return event.profile.start, event.profile.end


def timer_fault(context: cl.Context, library: Library) -> str:
    """Return what is wrong with the timers of the context's device, if anything."""
    if (device := context.devices[0]) not in _faults:
        _faults[device] = _try_timers(context, library)
        library.store_additions()
    return _faults[device]


def checked_spans(device: cl.Device, events: Sequence[cl.Event], wall: float) -> list[Span] | None:
    """Return the times of kernels that ran within `wall` seconds.

    Impossible ones discredit the device's timers for good.
    """
    spans, fault = read_spans(events, wall)
    if fault:
        _faults[device] = fault
    return None if fault else spans


def read_spans(events: Sequence[cl.Event], wall: float) -> tuple[list[Span], str]:
    try:
        spans = [span(event) for event in events]
    except cl.Error:
        return [], "they give no times"
    lengths = [end - start for start, end in spans]
    if any(length < 0 for length in lengths):
        return spans, "a kernel ends before it starts"
    if spans and not any(lengths):
        return spans, "every kernel takes no time"
    if len(spans) > 1 and len(set(spans)) == 1:
        return spans, "every kernel has the same times"
    if spans and 1e-9 * max(sum(lengths), spans[-1][1] - spans[0][0]) > 1.05 * wall:
        return spans, "the kernels take longer than the wall clock allows"
    return spans, ""


class Probes:
    """A program with a kernel `arithmetic`, whose time grows with the number of rounds that it is given."""

    def __init__(self, context: cl.Context, library: Library, source: str) -> None:
        self.device, self._program = context.devices[0], library.build(source)
        self._result = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.ones(RESULT_FLOATS, np.float32))
        self.arithmetic = self.kernel("arithmetic")
        self.arithmetic.set_arg(1, np.float32(0.5))

    def kernel(self, name: str) -> cl.Kernel:
        """Return a kernel whose first argument is set."""
        kernel = cl.Kernel(self._program, name)
        kernel.set_arg(0, self._result)
        return kernel

    def launch(self, queue: cl.CommandQueue, kernel: cl.Kernel, items: int, group: int) -> tuple[cl.Event, float]:
        """Return the complete event, and the seconds on the wall clock."""
        limit = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self.device)
        group = math.gcd(items, 1 << min(group, limit, self.device.max_work_item_sizes[0]).bit_length() - 1)
        start = time.perf_counter()
        event = cl.enqueue_nd_range_kernel(queue, kernel, (items,), (group,))
        queue.finish()
        return event, time.perf_counter() - start


def _try_timers(context: cl.Context, library: Library) -> str:
    """Only a long kernel shows a wrong unit. A busy host wakes late, so they grow until two agree with its clock."""
    if re.search(r"Mali-T6\d\d", context.devices[0].name):
        return "this GPU's driver hangs when they are switched on"
    probes = Probes(context, library, _SPINNING)
    try:
        queue = timed_queue(context)
    except cl.Error:
        return "it has no profiling queue"
    agreeing, long_walls = set(), 0
    for exponent in range(8, MAX_ROUNDS.bit_length()):
        probes.arithmetic.set_arg(2, np.int32(1 << exponent))
        for _ in range(2):
            event, wall = probes.launch(queue, probes.arithmetic, 1, 1)
            spans, fault = read_spans([event], wall)
            if fault and wall > LONG_ENOUGH:  # a coarse timer may see nothing of a short kernel
                return fault
            if spans and (length := spans[0][1] - spans[0][0]) > 0.6e9 * wall and not fault:
                agreeing.add(length)
        if agreeing and max(agreeing) > 1.5 * min(agreeing):
            return ""
        long_walls += wall > 20 * LONG_ENOUGH
        if long_walls == 3:  # longer kernels would near a watchdog
            break
    return "they disagree with the wall clock on a kernel of known length"
