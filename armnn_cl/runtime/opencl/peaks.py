"""Measures a device, once in a process: whether its timers are right, and how quickly it computes and reads."""

import functools
import math
import re
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from armnn_cl.compiler.rendering import render
from armnn_cl.placement.targets import Target, target_for
from armnn_cl.runtime.opencl.devices import Device, driver_errors
from armnn_cl.runtime.opencl.library import Library

Span = tuple[int, int]  # an event's start and end, in nanoseconds of the device's clock

LONG_ENOUGH = 1e-3  # seconds, beside which the cost of a launch is small
REPEATS = 5  # the quickest counts: the others were disturbed, or met a clock that was still rising
DEPTH = 8  # multiply-adds of a chain in one round
READS = 8  # vectors that a work-item reads
RESULT_FLOATS = 256  # room for a tile's widest vectors
MAX_ROUNDS = 1 << 26
MAX_BYTES = 1 << 28

_faults: dict[cl.Device, str] = {}
_peaks: dict[tuple[cl.Device, str], float] = {}  # by the type of the arithmetic, or "memory"


class Peaks(NamedTuple):
    """Operations of each type of arithmetic, and bytes read from memory, in billions a second."""

    gflops: dict[str, float]
    gbps: float


def timed_queue(context: cl.Context) -> cl.CommandQueue:
    """A queue whose events have times."""
    return cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)


def span(event: cl.Event) -> Span:
    """What the driver says of a complete event."""
    return event.profile.start, event.profile.end


def timer_fault(context: cl.Context, library: Library) -> str:
    """What is wrong with the timers of the context's device, if anything."""
    if (device := context.devices[0]) not in _faults:
        _faults[device] = _try_timers(context, library)
        library.store_additions()
    return _faults[device]


def checked_spans(device: cl.Device, events: Sequence[cl.Event], wall: float) -> list[Span] | None:
    """The times of kernels that ran within `wall` seconds. Impossible ones discredit the device's timers for good."""
    spans, fault = _read(events, wall)
    if fault:
        _faults[device] = fault
    return None if fault else spans


def measure_peaks(device: Device, context: cl.Context, library: Library, types: Iterable[str]) -> Peaks:
    """Measure reads, and arithmetic of the `types` "float32", "float16" or "int8", as the device's target shapes it."""

    def peak(kind: str) -> float:
        if (device.handle, kind) not in _peaks:
            with driver_errors("measure the device's peaks"):
                _peaks[device.handle, kind] = _measure_peak(device, context, library, kind)
                library.store_additions()
        return _peaks[device.handle, kind]

    return Peaks({kind: peak(kind) for kind in types}, peak("memory"))


def _read(events: Sequence[cl.Event], wall: float) -> tuple[list[Span], str]:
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


class _Probes:
    """The kernels of `peaks.mako` or `peak_products.mako`."""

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
        """The complete event, and the seconds on the wall clock."""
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
    probes = _Probes(context, library, render("peaks", width=1, chains=1, depth=DEPTH, reads=READS))
    try:
        queue = timed_queue(context)
    except cl.Error:
        return "it has no profiling queue"
    agreeing, long_walls = set(), 0
    for exponent in range(8, MAX_ROUNDS.bit_length()):
        probes.arithmetic.set_arg(2, np.int32(1 << exponent))
        for _ in range(2):
            event, wall = probes.launch(queue, probes.arithmetic, 1, 1)
            spans, fault = _read([event], wall)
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


def _sources(kind: str, target: Target) -> tuple[list[str], int]:
    """Return the programs of which the quickest gives a kind of peak, and a work-item's multiply-adds in one round."""
    width, tile = target.vector_width, target.tiles["integer" if kind == "int8" else "float"][0]
    chains = tile.rows * tile.vectors
    products = functools.partial(render, "peak_products", rows=tile.rows, vectors=tile.vectors, depth=DEPTH)
    if kind == "int8":
        dot = {"signed": not target.mixed_sign_dot, "mixed": target.mixed_sign_dot, "flip": False}
        # Bytes that all lanes share cost a CPU a shuffle, but save work for a driver that emulates dot products.
        forms = [products(width=width, dot=dot, name="peak", shared=shared) for shared in (False, True)]
        return forms, 4 * DEPTH * chains * width
    if kind == "float16":
        width = min(2 * width, 16)  # halves fill the same registers
        return [products(width=width, dot=None, name="peak", shared=False)], DEPTH * chains * width
    return [render("peaks", width=width, chains=chains, depth=DEPTH, reads=READS)], DEPTH * chains * width


def _measure_peak(device: Device, context: cl.Context, library: Library, kind: str) -> float:
    target, wrong = target_for(device.facts), timer_fault(context, library)
    sources, products = _sources(kind, target)
    forms, group = [_Probes(context, library, source) for source in sources], math.prod(target.group)
    queue = cl.CommandQueue(context) if wrong else timed_queue(context)

    def seconds(kernel: cl.Kernel, items: int, group: int) -> float:
        event, wall = forms[0].launch(queue, kernel, items, group)
        spans, fault = _read([event], wall)
        return wall if wrong or fault else 1e-9 * (spans[0][1] - spans[0][0])

    def compute(probes: _Probes, rounds: int) -> tuple[int, float]:
        items = 8 * target.busy_items * target.compute_units
        probes.arithmetic.set_arg(2, np.int32(rounds))
        # A CPU runtime would interleave a group's work-items, whose chains then no longer fit its registers.
        run = functools.partial(seconds, probes.arithmetic, items, 1 if device.facts.is_cpu else group)
        return 2 * items * rounds * products, _quickest(run)

    def read(size: int) -> tuple[int, float]:
        data = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.ones(size // 4, np.float32))
        kernel = forms[0].kernel("bandwidth")
        kernel.set_arg(1, data)
        return size, _quickest(functools.partial(seconds, kernel, size // (4 * target.vector_width * READS), group))

    if kind == "memory":
        return _rate(read, 1 << 16, min(MAX_BYTES, target.limits.buffer_bytes))
    return max(_rate(functools.partial(compute, probes), 1, MAX_ROUNDS) for probes in forms)


def _quickest(run: Callable[[], float]) -> float:
    return min(run() for _ in range(REPEATS))


def _rate(measure: Callable[[int], tuple[int, float]], size: int, most: int) -> float:
    """In billions a second, at the first size that takes long enough. For reads, that has outgrown the caches."""
    count, seconds = measure(size)
    while seconds < 2 * LONG_ENOUGH and 4 * size <= most:
        size *= 4
        count, seconds = measure(size)
    return 1e-9 * count / seconds
