"""Runs a segment so that each step is timed, or shows what it read and wrote."""

import time
from collections.abc import Container, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from armnn_cl.ir.tensor import Array
from armnn_cl.placement.policy import GPU
from armnn_cl.plan.format import Plan
from armnn_cl.plan.layers import SizedGraph
from armnn_cl.runtime.opencl import timers
from armnn_cl.runtime.opencl.launches import FLUSH_EVERY, Kernels, finish
from armnn_cl.runtime.opencl.library import Library
from armnn_cl.runtime.opencl.memory import Memory, elements_of, layout_of
from armnn_cl.runtime.opencl.pocl.joined import JoinedKernels
from armnn_cl.runtime.timing import Timing, Watch
from armnn_cl.runtime.values import DeviceArray, Value

Interval = tuple[float, float]  # a start by `time.perf_counter`, and a length in seconds


class Transfers(NamedTuple):
    """The tensors that are copied before and after a segment, and those of them that stay on the device."""

    imports: Sequence[int]
    exports: Sequence[int]
    kept: Container[int]
    written: Sequence[int]  # the lent buffers that the segment writes


class Stepper:
    """Steps through one program. Times come from the driver's events while those can be believed, else from a clock."""

    def __init__(self, plan: Plan, queue: cl.CommandQueue, memory: Memory, kernels: Kernels, library: Library) -> None:
        self._plan, self._queue, self._memory, self._kernels, self._library = plan, queue, memory, kernels, library
        self._steps = plan.steps
        self._clocked = kernels if isinstance(kernels, JoinedKernels) else None
        self.queues = [queue]  # a second is made only for a profile, since the timers cost time

    def run(
        self,
        graph: SizedGraph,
        steps: range,
        transfers: Transfers,
        values: dict[int, Value],
        timings: list[Timing] | None,
        watch: Watch | None,
    ) -> None:
        """Run a segment, and wait for its exports."""
        measured = self._run(graph, steps, transfers, values, timings is not None, watch)
        if measured is None:
            # The times were of no use. The steps may have overwritten what earlier segments left for them, so a second
            # run is good only for its times, and must not spoil what the first has left for later segments.
            own = set(range(len(self._plan.buffers))) - self._plan.lent_buffers
            saved = {number: self._memory.read_buffer(self._queue, number) for number in (*own, *transfers.written)}
            while measured is None:  # each failure rules out one way of timing, and the wall clock never fails
                measured = self._run(graph, steps, transfers, dict(values), True, None)
            for number, contents in saved.items():
                self._memory.write_buffer(self._queue, number, contents)
        if timings is not None:
            timings += measured

    def _run(
        self,
        graph: SizedGraph,
        steps: range,
        transfers: Transfers,
        values: dict[int, Value],
        timed: bool,
        watch: Watch | None,
    ) -> list[Timing] | None:
        fault = timers.timer_fault(self._queue.context, self._library) if timed else ""
        by_events = timed and not fault
        queue, before, after = self._timed_queue() if by_events else self._queue, [], []
        for tensor in transfers.imports:
            start = time.perf_counter()
            event = self._memory.upload(queue, tensor, values[tensor])
            before.append((event, _copy(queue, "upload", values[tensor], start, by_events)))
        intervals = self._by_events(graph, steps, watch) if by_events else self._by_wall(graph, steps, watch)
        for tensor in transfers.exports:
            start, transfer = (
                time.perf_counter(),
                self._memory.keep if tensor in transfers.kept else self._memory.download,
            )
            values[tensor], event = transfer(queue, tensor)
            after.append((event, _copy(queue, "download", values[tensor], start, by_events)))
        queue.finish()
        if intervals is None:
            return None
        uploads, downloads = (
            [_completed(copy, event) if by_events else copy for event, copy in side if copy] for side in (before, after)
        )
        timings = [*uploads, *(self._timing(graph, *pair) for pair in zip(steps, intervals, strict=True)), *downloads]
        return [replace(timing, timer_fault=fault) for timing in timings] if fault else timings

    def _by_wall(self, graph: SizedGraph, steps: range, watch: Watch | None) -> list[Interval]:
        intervals = []
        for step in steps:
            start = time.perf_counter()
            launched = self._kernels.enqueue(self._queue, range(step, step + 1))
            finish(self._queue, launched)
            intervals.append((start, time.perf_counter() - start if launched else 0.0))
            if watch:
                self._show(self._queue, graph, step, watch)
        return intervals

    def _by_events(self, graph: SizedGraph, steps: range, watch: Watch | None) -> list[Interval] | None:
        queue, joined, start = self._timed_queue(), None if watch else self._clocked, time.perf_counter()
        events, counts = [], []
        if joined:
            events = joined.enqueue(queue, steps, timed=True)
        else:
            for step in steps:
                counts.append(len(launched := self._kernels.enqueue(queue, range(step, step + 1))))
                events += launched
                if watch:
                    self._show(queue, graph, step, watch)
                elif len(counts) % FLUSH_EVERY == 0:
                    queue.flush()
        finish(queue, events)
        end = time.perf_counter()
        if (spans := timers.checked_spans(queue.device, events, end - start)) is None:
            return None
        # The device's clock has another origin than the host's, which saw the last kernel end.
        launches = [(end - 1e-9 * (spans[-1][1] - first), 1e-9 * (last - first)) for first, last in spans]
        if joined:
            counts = [joined.launch_count(step) for step in steps]
            if (divided := joined.divide(steps, *launches[0]) if launches else []) is None:
                self._clocked = None
                return None
            launches = divided
        return _by_step(launches, counts, launches[0][0] if launches else end)

    def _timed_queue(self) -> cl.CommandQueue:
        if len(self.queues) == 1:
            self.queues.append(timers.timed_queue(self._queue.context))
        return self.queues[1]

    def _show(self, queue: cl.CommandQueue, graph: SizedGraph, step: int, watch: Watch) -> None:
        stored = {graph.tensor(x): self._peek(queue, graph, x) for x in self._steps[step].tensors}
        watch(self._timing(graph, step, (0.0, 0.0)), stored)

    def _peek(self, queue: cl.CommandQueue, graph: SizedGraph, tensor: int) -> Array:
        """Return any living tensor, in the type in which it is stored."""
        number, shape, _ = layout_of(self._plan, tensor, graph.numbers)
        contents = self._memory.read_buffer(queue, number)
        return np.array(elements_of(self._plan, tensor, graph.numbers, contents).reshape(shape))

    def _timing(self, graph: SizedGraph, number: int, interval: Interval) -> Timing:
        step, (start, seconds) = self._steps[number], interval
        source = "\n".join(kernel.source for kernel in self._plan.kernels_of(step))
        name, nodes, size = (
            self._plan.kernel_names(step),
            tuple(map(graph.node, step.nodes)),
            graph.numbers[step.moved_bytes],
        )
        numbers = graph.numbers
        counts = [*((x, 1) for x in step.launches), *((x, numbers[step.turns]) for x in step.loop)]
        ran = tuple((x.arithmetic, turns * numbers[x.flops]) for x, turns in counts if numbers[x.items[1]])
        return Timing(
            name, nodes, GPU, seconds, size, step.label, source, start, tuning_key=step.tuning_key, launches=ran
        )


def _copy(queue: cl.CommandQueue, direction: str, value: Value, start: float, by_events: bool) -> Timing | None:
    """Time the host's part of a copy, which is all of a mapped one. A value that stays on the device makes none."""
    if not by_events:
        queue.finish()
    if isinstance(value, DeviceArray):
        return None
    return Timing(direction, (), GPU, time.perf_counter() - start, value.nbytes, start=start)


def _completed(copy: Timing, event: cl.Event | None) -> Timing:
    """Wait for a copy, which takes the host's time or the device's. Not every driver times copies."""
    if event is None:
        return copy
    try:
        start, end = timers.span(event)
    except cl.Error:
        return copy
    seconds = 1e-9 * (end - start)
    return replace(copy, seconds=seconds) if copy.seconds < seconds < time.perf_counter() - copy.start else copy


def _by_step(launches: Sequence[Interval], counts: Sequence[int], end: float) -> list[Interval]:
    """Return each step's launches as one. A step without any stands where the one before it ended."""
    intervals, taken = [], 0
    for count in counts:
        own, taken = launches[taken : taken + count], taken + count
        intervals.append((own[0][0] if own else end, sum((seconds for _, seconds in own), 0.0)))
        end = sum(intervals[-1])
    return intervals
