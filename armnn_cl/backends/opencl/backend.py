"""Loads segments onto a device, and runs them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyopencl as cl

from armnn_cl.backends import Timing, Values
from armnn_cl.backends.opencl import compiler
from armnn_cl.backends.opencl.devices import Device, driver_errors
from armnn_cl.backends.opencl.memory import DeviceMemory
from armnn_cl.codegen.grouping import Step
from armnn_cl.codegen.kernel import Candidate, Launch, Sides, shrunk
from armnn_cl.codegen.lowering import Lowering
from armnn_cl.codegen.memory import plan_memory
from armnn_cl.errors import DeviceError
from armnn_cl.scheduler import Policy, Segment
from armnn_cl.support.rules import GPU
from armnn_cl.support.targets import Target
from armnn_cl.tensor import Tensor

FLUSH_EVERY = 16  # launches: the device starts while the host still enqueues, and no driver's queue grows long


@dataclass(frozen=True)
class Enqueue:
    """A kernel with its arguments bound, and one range to run it over."""

    kernel: cl.Kernel
    size: Sides
    group: Sides
    offset: Sides | None
    flush: bool  # whether it is a part of a split launch, which must reach the device as a job of its own


@dataclass(frozen=True)
class BoundStep:
    """A step that is ready to run."""

    label: str
    enqueues: list[Enqueue]
    bytes: int


class OpenCLBackend:
    """GpuAcc on one device."""

    def __init__(self, device: Device, target: Target, policy: Policy, cache: Path) -> None:
        self.device, self.target, self.policy, self._cache = device, target, policy, cache
        with driver_errors("open the device"):
            self.context = cl.Context([device.handle])

    def load(self, segments: Sequence[Segment]) -> "OpenCLProgram":
        """Generate, build and bind the segments' kernels."""
        with driver_errors("load the network"):
            return OpenCLProgram(self, Lowering(segments, self.target, self.policy))

    def build(self, launches: Iterable[Launch]) -> cl.Program:
        """One program with every distinct kernel: each further program costs a start of the compiler."""
        sources = {launch.name: launch.source for launch in launches}
        return compiler.build(self.context, self.device, "\n".join(sources.values()), self._cache)


class OpenCLProgram:
    """The kernels and buffers of one plan. A run only copies at the edges and enqueues."""

    def __init__(self, backend: OpenCLBackend, lowering: Lowering) -> None:
        self._backend, self._lowering = backend, lowering
        self._queue = cl.CommandQueue(backend.context)
        self._timed_queue: cl.CommandQueue | None = None  # made when it is needed: the T628 hangs on one
        self._memory = DeviceMemory(backend.context, backend.device.shares_memory, plan_memory(lowering))
        self._steps: dict[Step, BoundStep] = {}
        waiting = {step: lowering.candidates(step) for step in lowering.steps}
        while waiting:
            self._bind_next(waiting)
            waiting = {step: candidates for step, candidates in waiting.items() if step not in self._steps}
        self._enqueues = {
            segment: [enqueue for step in steps for enqueue in self._steps[step].enqueues]
            for segment, steps in lowering.steps_by_segment.items()
        }

    def run(self, segment: Segment, values: Values, timings: list[Timing] | None) -> None:
        """Run a segment, and wait for its exports."""
        if timings is not None and self._timed_queue is None:
            profiling = cl.command_queue_properties.PROFILING_ENABLE
            self._timed_queue = cl.CommandQueue(self._backend.context, properties=profiling)
        queue = self._timed_queue if timings is not None and self._timed_queue else self._queue
        with driver_errors("run the network"):
            for tensor in segment.imports:
                self._memory.upload(queue, tensor, values[tensor])
            events = []
            for count, part in enumerate(self._enqueues[segment], 1):
                events.append(cl.enqueue_nd_range_kernel(queue, part.kernel, part.size, part.group, part.offset))
                if part.flush or count % FLUSH_EVERY == 0:
                    queue.flush()
            for tensor in segment.exports:
                values[tensor] = self._memory.download(queue, tensor)
            queue.finish()
            if timings is not None:
                timings += self._timings(segment, iter(events))

    def close(self) -> None:
        """Free the device's memory now, not when the garbage is collected."""
        self._steps.clear()
        self._enqueues.clear()
        self._memory.release()

    def _bind_next(self, waiting: dict[Step, Iterator[Candidate]]) -> None:
        """Bind each step to its next candidate, unless the built kernel cannot have the work-group that it needs."""
        chosen = {step: next(candidates, None) for step, candidates in waiting.items()}
        launches = [launch for candidate in chosen.values() if candidate for launch in candidate.launches]
        program = self._backend.build(launches) if launches else None
        for step, candidate in chosen.items():
            if candidate is None:
                raise DeviceError(f"no kernel for {step.nodes[0].name!r} fits this device's work-groups")
            kernels = {launch: cl.Kernel(program, launch.name) for launch in candidate.launches if program}
            groups = {launch: shrunk(launch.group, self._group_limit(kernel)) for launch, kernel in kernels.items()}
            if all(group == launch.group or not launch.fixed for launch, group in groups.items()):
                enqueues = [part for launch in kernels for part in self._bind(launch, kernels[launch], groups[launch])]
                label = "+".join(dict.fromkeys(launch.name for launch in kernels)) or candidate.label
                self._steps[step] = BoundStep(label, enqueues, self._traffic(step))

    def _group_limit(self, kernel: cl.Kernel) -> int:
        """A kernel that needs many registers allows fewer work-items than its device does."""
        return int(kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._backend.device.handle))

    def _bind(self, launch: Launch, kernel: cl.Kernel, group: Sides) -> list[Enqueue]:
        for index, parameter in enumerate(launch.parameters):
            if isinstance(parameter.value, Tensor):
                kernel.set_arg(index, self._memory.buffer(parameter.value))
            elif isinstance(parameter.value, np.ndarray):
                kernel.set_arg(index, self._memory.constant(parameter.value, image=parameter.kind == "image"))
            else:
                kernel.set_arg(index, parameter.value)
        ranges = list(launch.ranges(group, self._backend.target))
        return [
            Enqueue(kernel, size, group, offset if any(offset) else None, len(ranges) > 1) for offset, size in ranges
        ]

    def _traffic(self, step: Step) -> int:
        tensors = () if step.is_view else (*step.inputs, *step.outputs)
        return sum(tensor.size * self._lowering.context.stored(tensor).itemsize for tensor in tensors)

    def _timings(self, segment: Segment, events: Iterator[cl.Event]) -> Iterator[Timing]:
        for step in self._lowering.steps_by_segment[segment]:
            bound = self._steps[step]
            spans = [next(events).profile for _ in bound.enqueues]
            seconds = sum(max(span.end - span.start, 0) for span in spans) * 1e-9
            yield Timing(bound.label, step.nodes, GPU, seconds, bound.bytes)
