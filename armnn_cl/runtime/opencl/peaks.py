"""Measures a device, once in a process: how quickly it computes and reads."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from armnn_cl.placement.targets import Target, target_for
from armnn_cl.runtime.opencl.devices import Device, driver_errors
from armnn_cl.runtime.opencl.library import Library
from armnn_cl.runtime.opencl.timers import (
    LONG_ENOUGH,
    MAX_ROUNDS,
    REPEATS,
    Probes,
    read_spans,
    timed_queue,
    timer_fault,
)

READS = 8  # vectors that a work-item reads
MAX_BYTES = 1 << 28

# The programs of which the quickest gives a kind of peak, and a work-item's multiply-adds in one round.
Sources = Callable[[str, Target], tuple[list[str], int]]

_peaks: dict[tuple[cl.Device, str], float] = {}  # by the type of the arithmetic, or "memory"


class Peaks(NamedTuple):
    """Operations of each type of arithmetic, and bytes read from memory, in billions a second."""

    gflops: dict[str, float]
    gbps: float


def measure_peaks(
    device: Device, context: cl.Context, library: Library, types: Iterable[str], sources_of: Sources
) -> Peaks:
    """Measure reads, and arithmetic of the `types` "float32", "float16" or "int8", as the device's target shapes it."""

    def peak(kind: str) -> float:
        if (device.handle, kind) not in _peaks:
            with driver_errors("measure the device's peaks"):
                _peaks[device.handle, kind] = _measure_peak(device, context, library, kind, sources_of)
                library.store_additions()
        return _peaks[device.handle, kind]

    return Peaks({kind: peak(kind) for kind in types}, peak("memory"))


def _measure_peak(device: Device, context: cl.Context, library: Library, kind: str, sources_of: Sources) -> float:
    target, wrong = target_for(device.facts), timer_fault(context, library)
    sources, products = sources_of(kind, target)
    forms, group = [Probes(context, library, source) for source in sources], math.prod(target.group)
    queue = cl.CommandQueue(context) if wrong else timed_queue(context)

    def seconds(kernel: cl.Kernel, items: int, group: int) -> float:
        event, wall = forms[0].launch(queue, kernel, items, group)
        spans, fault = read_spans([event], wall)
        return wall if wrong or fault else 1e-9 * (spans[0][1] - spans[0][0])

    def compute(probes: Probes, rounds: int) -> tuple[int, float]:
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
    """Return billions a second, at the first size that takes long enough. Reads have then outgrown the caches."""
    count, seconds = measure(size)
    while seconds < 2 * LONG_ENOUGH and 4 * size <= most:
        size *= 4
        count, seconds = measure(size)
    return 1e-9 * count / seconds
