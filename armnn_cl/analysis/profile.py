"""Times each step of a plan."""

import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from armnn_cl.analysis.arithmetic import FLOAT32, arithmetic_of, executed_flops
from armnn_cl.errors import DeviceError, InputError
from armnn_cl.ir.tensor import Array
from armnn_cl.options import Setup
from armnn_cl.placement.policy import GPU
from armnn_cl.plans import Plans
from armnn_cl.runtime.timing import Timing

VERSION = 1


@dataclass(frozen=True)
class StepProfile:
    """A step's median time, its arithmetic, and the size of what it reads and writes.

    `spread_ms` is the interquartile range, and `share` its part of all steps' time. Without time, the rates are 0.
    `flops` counts by the layers' formulas, and `executed_flops` what the kernels do, in the type `arithmetic`.
    """

    kernel: str
    layers: list[str]
    backend: str
    ms: float
    flops: int
    bytes: int
    types: list[str]
    start_ms: float
    spread_ms: float
    share: float
    gflops: float
    gbps: float
    arithmetic: str | None
    executed_flops: int


@dataclass(frozen=True)
class CopyProfile:
    """A tensor's "upload" to the device, or its "download"."""

    direction: str
    bytes: int
    ms: float
    start_ms: float


@dataclass(frozen=True)
class Profile:
    """`wall_ms` is the median of whole runs, copies included, with the device's timers off."""

    version: int
    device: str | None
    runs: int
    wall_ms: float
    steps: list[StepProfile]
    copies: list[CopyProfile]
    load_ms: float
    device_bytes: int
    peak_gflops: float | None
    peak_gbps: float | None
    timer: Literal["events", "wall"]
    notes: list[str]
    peaks: dict[str, float]  # GFLOP/s of float32, and of each other type of arithmetic that a step uses


@dataclass(frozen=True)
class _Typical:
    """A step or a copy over all runs, in milliseconds."""

    timing: Timing
    start: float
    ms: float
    spread: float


def profile(setup: Setup, plans: Plans, feed: Mapping[str, Array], runs: int) -> Profile:
    """Time so many runs, after one that warms up."""
    if runs < 1:
        raise InputError(f"runs is {runs}; must be at least 1")
    plans.run(feed, {}, [])  # some drivers finish compiling at the first launch
    walls, samples = _measure(plans, feed, runs)
    if len(_timer_faults(samples)) > 1:  # the timers failed on the way, so none of their figures counts
        walls, samples = _measure(plans, feed, runs)
    fault = max(_timer_faults(samples), default="")

    notes = []
    if fault:
        notes.append(
            f"the driver's timers cannot be used: {fault}. The wall clock timed each step by itself instead, "
            "which adds a round trip to the device to each"
        )
    if len({tuple(key for key, _ in _keyed(sample)) for sample in samples}) > 1:
        notes.append("the runs took different steps; these are the last run's")
    typical = list(_typical(samples))
    total = sum(entry.ms for entry in typical if entry.timing.nodes)
    has_half = setup.gpu is not None and setup.gpu.device.has_half
    steps = [_step(entry, total, has_half) for entry in typical if entry.timing.nodes]
    peaks: dict[str, float] = {}
    peak_gbps = None
    if setup.gpu:
        from armnn_cl.analysis.peak_kernels import peak_sources
        from armnn_cl.runtime.opencl.peaks import measure_peaks

        for kind in dict.fromkeys([FLOAT32, *(step.arithmetic for step in steps if step.arithmetic)]):
            try:  # one at a time, since a driver may refuse only one of the kernels
                measured, peak_gbps = measure_peaks(
                    setup.gpu.device, setup.gpu.context, setup.gpu.library, [kind], peak_sources
                )
                peaks |= measured
            except DeviceError as error:
                notes.append(str(error))
    return Profile(
        version=VERSION,
        device=setup.device,
        runs=runs,
        wall_ms=1e3 * statistics.median(walls),
        steps=steps,
        copies=[CopyProfile(x.timing.kernel, x.timing.bytes, x.ms, x.start) for x in typical if not x.timing.nodes],
        load_ms=1e3 * sum(stage.load_seconds for stage in plans.latest_stages),
        device_bytes=sum(stage.held_bytes for stage in plans.latest_stages),
        peak_gflops=peaks.get(FLOAT32),
        peak_gbps=peak_gbps,
        timer="events" if setup.gpu and not fault else "wall",
        notes=notes,
        peaks=peaks,
    )


def rate(count: int, ms: float) -> float:
    """Return the rate in billions a second."""
    return 1e-6 * count / ms if ms else 0.0


def _measure(plans: Plans, feed: Mapping[str, Array], runs: int) -> tuple[list[float], list[list[Timing]]]:
    """Alternate plain and timed runs, so that both see the same clock speeds. The report is of the last, timed one."""
    walls: list[float] = []
    samples: list[list[Timing]] = [[] for _ in range(runs)]
    for timings in samples:
        start = time.perf_counter()
        plans.run(feed, {})
        walls.append(time.perf_counter() - start)
        plans.run(feed, {}, timings)
    return walls, samples


def _timer_faults(samples: list[list[Timing]]) -> set[str]:
    return {timing.timer_fault for sample in samples for timing in sample if timing.backend == GPU}


def _keyed(sample: list[Timing]) -> Iterator[tuple[Hashable, Timing]]:
    """Yield what finds a step again in another run, whose stages may be others, or may have been loaded anew."""
    seen: Counter[Hashable] = Counter()
    for timing in sample:
        name = tuple(node.name for node in timing.nodes) or timing.kernel
        seen[name] += 1
        yield (name, seen[name]), timing


def _typical(samples: list[list[Timing]]) -> Iterator[_Typical]:
    """Yield the last run's steps and copies, each with its median length and the median pause before it."""
    measured: dict[Hashable, list[tuple[float, float]]] = defaultdict(list)
    for sample in filter(None, samples):
        end = sample[0].start
        for key, timing in _keyed(sample):
            measured[key].append((max(timing.start - end, 0), timing.seconds))
            end = max(end, timing.start) + timing.seconds
    end = 0.0
    for key, timing in _keyed(samples[-1]):
        (_, low), (pause, ms), (_, high) = (1e3 * np.percentile(measured[key], [25, 50, 75], axis=0)).tolist()
        yield _Typical(timing, end + pause, ms, high - low)
        end = end + pause + ms


def _step(entry: _Typical, total: float, has_half: bool) -> StepProfile:
    timing = entry.timing
    flops = int(sum(node.layer.flops(node) for node in timing.nodes))
    return StepProfile(
        kernel=timing.kernel,
        layers=[node.name for node in timing.nodes],
        backend=timing.backend,
        ms=entry.ms,
        flops=flops,
        bytes=timing.bytes,
        types=[node.type for node in timing.nodes],
        start_ms=entry.start,
        spread_ms=entry.spread,
        share=entry.ms / total if total else 0.0,
        gflops=rate(flops, entry.ms),
        gbps=rate(timing.bytes, entry.ms),
        arithmetic=arithmetic_of(timing, has_half) if timing.backend == GPU else None,
        executed_flops=executed_flops(timing, flops),
    )
