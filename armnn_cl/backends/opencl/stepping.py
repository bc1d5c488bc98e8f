"""Runs a segment step by step, to time each step or to show what it read and wrote."""

import functools

import pyopencl as cl

from armnn_cl.backends import Timing, Values, Watch
from armnn_cl.backends.opencl.binding import Kernels
from armnn_cl.backends.opencl.memory import DeviceMemory
from armnn_cl.codegen.grouping import Step
from armnn_cl.codegen.lowering import Lowering
from armnn_cl.scheduler import Segment
from armnn_cl.support.rules import GPU


class Stepper:
    """One program's."""

    def __init__(self, queue: cl.CommandQueue, lowering: Lowering, memory: DeviceMemory, kernels: Kernels) -> None:
        self._queue, self._lowering, self._memory, self._kernels = queue, lowering, memory, kernels

    def run(self, segment: Segment, values: Values, timings: list[Timing] | None, watch: Watch | None) -> None:
        """Run a segment, and wait for its exports."""
        steps, queue = self._lowering.steps_by_segment[segment], self._queue if timings is None else self._timed_queue
        copies = [self._memory.upload(queue, tensor, values[tensor]) for tensor in segment.imports]
        events = []
        for step in steps:
            events.append(self._kernels.enqueue(queue, [step]))
            if watch:
                stored = self._lowering.context.stored
                touched = (tensor for tensor in (*step.inputs, *step.outputs) if tensor.value is None)
                watch(self._timing(step, []), {x: self._memory.peek(queue, x, stored(x)) for x in touched})
        for tensor in segment.exports:
            values[tensor], copy = self._memory.download(queue, tensor)
            copies.append(copy)
        queue.finish()
        if timings is not None:
            timings += map(self._timing, steps, events)

    @functools.cached_property
    def _timed_queue(self) -> cl.CommandQueue:
        """Made only for a profile: the T628's driver hangs on such a queue."""
        return cl.CommandQueue(self._queue.context, properties=cl.command_queue_properties.PROFILING_ENABLE)

    def _timing(self, step: Step, events: list[cl.Event]) -> Timing:
        seconds = 1e-9 * sum(max(event.profile.end - event.profile.start, 0) for event in events)
        tensors = () if step.is_view else (*step.inputs, *step.outputs)
        size = sum(tensor.size * self._lowering.context.stored(tensor).itemsize for tensor in tensors)
        choice = self._kernels.choices[step]
        return Timing(choice.name, step.nodes, GPU, seconds, size, choice.label, "\n".join(choice.sources))
