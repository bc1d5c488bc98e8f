"""Runs a segment so that each step is timed, or shows what it read and wrote."""

import functools
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyopencl as cl

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.lowering import Lowering
from armnn_cl.placement.rules import GPU
from armnn_cl.placement.scheduler import Segment
from armnn_cl.runtime import Timing, Values, Watch, moved_bytes
from armnn_cl.runtime.opencl import peaks
from armnn_cl.runtime.opencl.binding import FLUSH_EVERY, Kernels, finish
from armnn_cl.runtime.opencl.library import Library
from armnn_cl.runtime.opencl.memory import DeviceMemory
from armnn_cl.runtime.opencl.pocl.joined import JoinedKernels

Interval = tuple[float, float]  # a start by `time.perf_counter`, and a length in seconds


class Stepper:
    """One program's. Its times come from the driver's events while those can be believed, else from the wall clock."""

    def __init__(
        self, queue: cl.CommandQueue, lowering: Lowering, memory: DeviceMemory, kernels: Kernels, library: Library
    ) -> None:
        self._queue, self._lowering, self._memory, self._kernels = queue, lowering, memory, kernels
        self._clocked = kernels if isinstance(kernels, JoinedKernels) else None
        self._library = library

    def run(self, segment: Segment, values: Values, timings: list[Timing] | None, watch: Watch | None) -> None:
        """Run a segment, and wait for its exports."""
        measured = self._run(segment, values, timings is not None, watch)
        if measured is None:
            # The times were of no use. The steps may have overwritten what earlier segments left for them, so a second
            # run is good only for its times, and must not spoil what the first has left for later segments.
            kept = {buffer: np.empty(buffer.size, np.uint8) for buffer in self._memory.buffers}
            for buffer, contents in kept.items():
                cl.enqueue_copy(self._queue, contents, buffer)
            while measured is None:  # each failure rules out one way of timing, and the wall clock never fails
                measured = self._run(segment, dict(values), True, None)
            for buffer, contents in kept.items():
                cl.enqueue_copy(self._queue, buffer, contents)
            self._queue.finish()
        if timings is not None:
            timings += measured

    def _run(self, segment: Segment, values: Values, timed: bool, watch: Watch | None) -> list[Timing] | None:
        steps = self._lowering.steps_by_segment[segment]
        fault = peaks.timer_fault(self._queue.context, self._library) if timed else ""
        by_events = timed and not fault
        queue, copies = self._timed_queue if by_events else self._queue, []
        for tensor in segment.imports:
            start = time.perf_counter()
            event = self._memory.upload(queue, tensor, values[tensor])
            copies.append((event, self._copy(queue, "upload", tensor.nbytes, start, by_events)))
        intervals = self._by_events(steps, watch) if by_events else self._by_wall(steps, watch)
        for tensor in segment.exports:
            start = time.perf_counter()
            values[tensor], event = self._memory.download(queue, tensor)
            copies.append((event, self._copy(queue, "download", tensor.nbytes, start, by_events)))
        queue.finish()
        if intervals is None:
            return None
        timings = [_completed(copy, event) if by_events else copy for event, copy in copies]
        timings[len(segment.imports) : len(segment.imports)] = map(self._timing, steps, intervals)
        return [replace(timing, timer_fault=fault) for timing in timings] if fault else timings

    def _by_wall(self, steps: Sequence[Step], watch: Watch | None) -> list[Interval]:
        intervals = []
        for step in steps:
            start = time.perf_counter()
            launched = self._kernels.enqueue(self._queue, [step])
            finish(self._queue, launched)
            intervals.append((start, time.perf_counter() - start if launched else 0.0))
            if watch:
                self._show(self._queue, step, watch)
        return intervals

    def _by_events(self, steps: Sequence[Step], watch: Watch | None) -> list[Interval] | None:
        queue, joined, start = self._timed_queue, None if watch else self._clocked, time.perf_counter()
        events, counts = [], []
        if joined:
            events = joined.enqueue(queue, steps, timed=True)
        else:
            for step in steps:
                counts.append(len(launched := self._kernels.enqueue(queue, [step])))
                events += launched
                if watch:
                    self._show(queue, step, watch)
                elif len(counts) % FLUSH_EVERY == 0:
                    queue.flush()
        finish(queue, events)
        end = time.perf_counter()
        if (spans := peaks.checked_spans(queue.device, events, end - start)) is None:
            return None
        # The device's clock has another origin than the host's, which saw the last kernel end.
        launches = [(end - 1e-9 * (spans[-1][1] - first), 1e-9 * (last - first)) for first, last in spans]
        if joined:
            counts = [joined.launch_count(step) for step in steps]
            if (divided := joined.divide(queue, steps, launches)) is None:
                self._clocked = None
                return None
            launches = divided
        return _by_step(launches, counts, launches[0][0] if launches else end)

    @functools.cached_property
    def _timed_queue(self) -> cl.CommandQueue:
        """Made only for a profile, since the timers cost time."""
        return peaks.timed_queue(self._queue.context)

    def _show(self, queue: cl.CommandQueue, step: Step, watch: Watch) -> None:
        stored = self._lowering.context.stored
        touched = (tensor for tensor in (*step.inputs, *step.outputs) if tensor.value is None)
        watch(self._timing(step, (0.0, 0.0)), {x: self._memory.peek(queue, x, stored(x)) for x in touched})

    def _copy(self, queue: cl.CommandQueue, direction: str, size: int, start: float, by_events: bool) -> Timing:
        """The host's part of a copy, which is all of a mapped one. Without events it is waited for."""
        if not by_events:
            queue.finish()
        return Timing(direction, (), GPU, time.perf_counter() - start, size, start=start)

    def _timing(self, step: Step, interval: Interval) -> Timing:
        size = moved_bytes(step.nodes[0], step.inputs, step.outputs, self._lowering.context.stored)
        choice, (start, seconds) = self._kernels.choices[step], interval
        return Timing(choice.name, step.nodes, GPU, seconds, size, choice.label, "\n".join(choice.sources), start)


def _completed(copy: Timing, event: cl.Event) -> Timing:
    """A copy takes the host's time or the device's, whichever did the work. Not every driver times copies."""
    try:
        start, end = peaks.span(event)
    except cl.Error:
        return copy
    seconds = 1e-9 * (end - start)
    return replace(copy, seconds=seconds) if copy.seconds < seconds < time.perf_counter() - copy.start else copy


def _by_step(launches: Sequence[Interval], counts: Sequence[int], end: float) -> list[Interval]:
    """Each step's launches as one. A step without any stands where the one before it ended."""
    intervals, taken = [], 0
    for count in counts:
        own, taken = launches[taken : taken + count], taken + count
        intervals.append((own[0][0] if own else end, sum((seconds for _, seconds in own), 0.0)))
        end = sum(intervals[-1])
    return intervals
