"""Builds a plan's kernels and binds their arguments, so that a run only enqueues."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyopencl as cl

from armnn_cl.backends.opencl.library import Library
from armnn_cl.backends.opencl.memory import DeviceMemory
from armnn_cl.codegen.grouping import Step
from armnn_cl.codegen.kernel import Candidate, Launch, Sides, shrunk
from armnn_cl.codegen.lowering import Lowering
from armnn_cl.errors import DeviceError
from armnn_cl.sharing import SHARED_BYTES
from armnn_cl.support.targets import Target
from armnn_cl.tensor import Array, Tensor

FLUSH_EVERY = 16  # launches: the device starts while the host still enqueues, and no driver's queue grows long


@dataclass(frozen=True)
class Choice:
    """What a profile says of the candidate that a step took. It does not keep the packed constants alive."""

    name: str
    label: str
    sources: tuple[str, ...]

    @classmethod
    def of(cls, candidate: Candidate) -> "Choice":
        """The description of a candidate."""
        sources = {launch.name: launch.source for launch in candidate.launches}
        return cls("+".join(sources) or candidate.label, candidate.label, tuple(sources.values()))


class Kernels(Protocol):
    """A plan's steps, ready to run."""

    choices: dict[Step, Choice]

    def enqueue(self, queue: cl.CommandQueue, steps: Sequence[Step]) -> list[cl.Event]:
        """Start consecutive steps, and return their kernels' events."""


def _concatenated(launches: Iterable[Launch], target: Target) -> str:
    return "\n".join(launch.source for launch in launches)


@dataclass(frozen=True)
class _Range:
    kernel: cl.Kernel
    size: Sides
    group: Sides
    offset: Sides | None
    flush: bool  # a part of a split launch must reach the device as a job of its own


class SeparateKernels:
    """Each launch is a kernel object of its own."""

    def __init__(self, lowering: Lowering, memory: DeviceMemory, library: Library, device: cl.Device) -> None:
        self.choices: dict[Step, Choice] = {}
        self._ranges: dict[Step, list[_Range]] = {}
        self._memory, self._library, self._device = memory, library, device
        self._general = lowering.context.general
        waiting = {step: lowering.candidates(step) for step in lowering.steps}
        while waiting:
            self._bind_next(waiting, lowering)
            waiting = {step: candidates for step, candidates in waiting.items() if step not in self.choices}

    def enqueue(self, queue: cl.CommandQueue, steps: Sequence[Step]) -> list[cl.Event]:
        """Start the steps."""
        events = []
        for step in steps:
            for part in self._ranges[step]:
                events.append(cl.enqueue_nd_range_kernel(queue, part.kernel, part.size, part.group, part.offset))
                if part.flush or len(events) % FLUSH_EVERY == 0:
                    queue.flush()
        return events

    def _bind_next(self, waiting: dict[Step, Iterator[Candidate]], lowering: Lowering) -> None:
        """Bind each step to its next candidate, unless the built kernel cannot have the work-group that it needs."""
        chosen, target = {}, lowering.context.target
        for step, candidates in waiting.items():
            if (candidate := next(candidates, None)) is None:
                raise DeviceError(f"no kernel for {step.nodes[0].name!r} fits this device's work-groups")
            chosen[step] = candidate
        # One program for all: each further one costs a start of the compiler.
        launches = [launch for candidate in chosen.values() for launch in candidate.launches]
        built = self._library.programs(launches, _concatenated, lowering)
        for step, candidate in chosen.items():
            kernels = {launch: cl.Kernel(built[launch.name].program, launch.name) for launch in candidate.launches}
            groups = {launch: shrunk(launch.group, self._group_limit(kernel)) for launch, kernel in kernels.items()}
            if all(group == launch.group or not launch.fixed for launch, group in groups.items()):
                self.choices[step] = Choice.of(candidate)
                self._ranges[step] = [
                    part for launch in kernels for part in self._bind(launch, kernels[launch], groups[launch], target)
                ]

    def _group_limit(self, kernel: cl.Kernel) -> int:
        """A kernel that needs many registers allows fewer work-items than its device does."""
        return int(kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._device))

    def _constant(self, data: Array, image: bool) -> cl.Buffer | cl.Image:
        if not self._general or data.nbytes < SHARED_BYTES:
            return self._memory.constant(data, image)
        stored = self._library.alone(data, image)
        self._memory.borrowed[stored] = stored.memory
        return stored.memory

    def _bind(self, launch: Launch, kernel: cl.Kernel, group: Sides, target: Target) -> list[_Range]:
        for index, parameter in enumerate(launch.parameters):
            if isinstance(parameter.value, Tensor):
                kernel.set_arg(index, self._memory.buffer(parameter.value))
            elif isinstance(parameter.value, np.ndarray):
                kernel.set_arg(index, self._constant(parameter.value, image=parameter.kind == "image"))
            else:
                kernel.set_arg(index, parameter.value)
        ranges = list(launch.ranges(group, target))
        return [_Range(kernel, size, group, start if any(start) else None, len(ranges) > 1) for start, size in ranges]
