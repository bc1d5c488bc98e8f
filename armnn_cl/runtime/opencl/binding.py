"""Builds a plan's kernels and binds their arguments, so that a run only enqueues."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyopencl as cl

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Flag, Launch, Sides, shrunk
from armnn_cl.compiler.lowering import Lowering
from armnn_cl.errors import NoKernelError, RefusedLaunchError
from armnn_cl.ir.sharing import SHARED_BYTES
from armnn_cl.ir.tensor import Array, Tensor
from armnn_cl.placement.targets import Target
from armnn_cl.runtime.opencl.devices import PORTABLE
from armnn_cl.runtime.opencl.library import Built, Library, Link
from armnn_cl.runtime.opencl.memory import DeviceMemory

FLUSH_EVERY = 16  # launches: the device starts while the host still enqueues, and no driver's queue grows long
_CODES = cl.status_code
# The last is what a Mali says of a group whose registers do not fit.
_GROUP_REFUSALS = (_CODES.INVALID_WORK_GROUP_SIZE, _CODES.INVALID_WORK_ITEM_SIZE, _CODES.OUT_OF_RESOURCES)


@dataclass(frozen=True)
class Choice:
    """What a profile says of the candidate that a step took. It does not keep the packed constants alive."""

    name: str
    label: str
    sources: tuple[str, ...]
    flags: tuple[Flag, ...]

    @classmethod
    def of(cls, candidate: Candidate) -> "Choice":
        """The description of a candidate."""
        sources = {launch.name: launch.source for launch in candidate.launches}
        flags = tuple(flag for launch in candidate.launches for flag in launch.flags)
        return cls("+".join(sources) or candidate.label, candidate.label, tuple(sources.values()), flags)


class Kernels(Protocol):
    """A plan's steps, ready to run."""

    choices: dict[Step, Choice]

    def enqueue(self, queue: cl.CommandQueue, steps: Sequence[Step]) -> list[cl.Event]:
        """Start consecutive steps, and return their kernels' events."""


def finish(queue: cl.CommandQueue, events: list[cl.Event]) -> None:
    """Wait for the queue. Only the events tell of a command that was aborted, as by a watchdog."""
    queue.finish()
    if events:
        cl.wait_for_events(events)


def _concatenated(launches: Iterable[Launch], target: Target) -> str:
    return "\n".join(launch.source for launch in launches)


def _portable(launches: Iterable[Launch], target: Target) -> str:
    return PORTABLE + _concatenated(launches, target)


@dataclass
class _Range:
    kernel: cl.Kernel
    size: Sides
    group: Sides
    offset: Sides | None
    flush: bool  # a part of a split launch must reach the device as a job of its own
    fixed: bool
    key: tuple[Link, str]  # for `Library.refused`


class SeparateKernels:
    """Each launch is a kernel object of its own.

    A step takes the first candidate that the driver accepts; failing that, the first that works without extensions.
    """

    def __init__(self, lowering: Lowering, memory: DeviceMemory, library: Library, device: cl.Device) -> None:
        self.choices: dict[Step, Choice] = {}
        self._ranges: dict[Step, list[_Range]] = {}
        self._memory, self._library, self._device = memory, library, device
        self._general = lowering.context.general
        self._faults: dict[Step, str] = {}  # the first of each step
        for link in (_concatenated, _portable):
            waiting = {step: lowering.candidates(step) for step in lowering.steps if step not in self.choices}
            while chosen := _next_candidates(waiting):
                self._bind_all(chosen, link, lowering)
                waiting = {step: waiting[step] for step in chosen if step not in self.choices}
        if failed := [step for step in lowering.steps if step not in self.choices]:
            unfit = "no kernel for it fits this device's work-groups"
            raise NoKernelError({node.name: self._faults.get(step, unfit) for step in failed for node in step.nodes})

    @property
    def faults(self) -> list[str]:
        """A line for each step whose first choice the driver refused."""
        return [f"{step.nodes[0].name!r} runs with another kernel, since {why}" for step, why in self._faults.items()]

    def enqueue(self, queue: cl.CommandQueue, steps: Sequence[Step]) -> list[cl.Event]:
        """Start the steps."""
        events, refusal = [], None
        for step in steps:
            for part in self._ranges[step]:
                try:
                    events.append(cl.enqueue_nd_range_kernel(queue, part.kernel, part.size, part.group, part.offset))
                except cl.Error as error:
                    if error.code not in _GROUP_REFUSALS:
                        raise
                    if part.fixed:  # the rest is still started, so that one new plan avoids all such kernels
                        refusal = self._library.refused[part.key] = f"the driver refused {part.key[1]}: {error}"
                    else:
                        events.append(_enqueue_smaller(queue, part, error))
                if part.flush or len(events) % FLUSH_EVERY == 0:
                    queue.flush()
        if refusal:
            raise RefusedLaunchError(refusal)
        return events

    def _bind_all(self, chosen: dict[Step, Candidate], link: Link, lowering: Lowering) -> None:
        """Bind each step, unless a kernel is refused or cannot have the work-group that it needs."""
        target, refused = lowering.context.target, self._library.refused
        # One program for all: each further one costs a start of the compiler.
        launches = [launch for candidate in chosen.values() for launch in candidate.launches]
        built = self._library.working_programs(launches, link, lowering)
        for step, candidate in chosen.items():
            kernels = {launch: kernel for launch in candidate.launches if (kernel := self._kernel(launch, link, built))}
            if missing := [launch for launch in candidate.launches if launch not in kernels]:
                self._faults.setdefault(step, refused[link, missing[0].name])
                continue
            groups = {launch: shrunk(launch.group, self._group_limit(kernel)) for launch, kernel in kernels.items()}
            if all(group == launch.group or not launch.fixed for launch, group in groups.items()):
                self.choices[step] = Choice.of(candidate)
                bound = {x: self._bind(x, kernels[x], groups[x], link, target) for x in kernels}
                self._ranges[step] = [part for x in candidate.launches for part in bound[x]]  # some come repeatedly

    def _kernel(self, launch: Launch, link: Link, built: dict[str, Built]) -> cl.Kernel | None:
        if (link, launch.name) in self._library.refused:
            return None
        try:
            return cl.Kernel(built[launch.name].program, launch.name)
        except cl.Error as error:  # some drivers finish compiling only now
            if error.code == _CODES.OUT_OF_HOST_MEMORY:
                raise
            self._library.refused[link, launch.name] = f"the driver failed to build {launch.name}: {error}"
            return None

    def _group_limit(self, kernel: cl.Kernel) -> int:
        """A kernel that needs many registers allows fewer work-items than its device does."""
        return int(kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._device))

    def _constant(self, data: Array, image: bool) -> cl.Buffer | cl.Image:
        if not self._general or data.nbytes < SHARED_BYTES:
            return self._memory.constant(data, image)
        stored = self._library.alone(data, image)
        self._memory.borrowed[stored] = stored.memory
        return stored.memory

    def _bind(self, launch: Launch, kernel: cl.Kernel, group: Sides, link: Link, target: Target) -> list[_Range]:
        for index, parameter in enumerate(launch.parameters):
            if isinstance(parameter.value, Tensor):
                kernel.set_arg(index, self._memory.buffer(parameter.value))
            elif isinstance(parameter.value, np.ndarray):
                kernel.set_arg(index, self._constant(parameter.value, image=parameter.kind == "image"))
            else:
                kernel.set_arg(index, parameter.value)
        ranges = list(launch.ranges(group, target))
        split, key = len(ranges) > 1, (link, launch.name)
        return [_Range(kernel, size, group, at if any(at) else None, split, launch.fixed, key) for at, size in ranges]


def _next_candidates(waiting: dict[Step, Iterator[Candidate]]) -> dict[Step, Candidate]:
    return {step: candidate for step, candidates in waiting.items() if (candidate := next(candidates, None))}


def _enqueue_smaller(queue: cl.CommandQueue, part: _Range, refusal: cl.Error) -> cl.Event:
    """Halve a refused group until the driver takes it, and keep that one. It must still divide the range."""
    group = part.group
    while group != (1, 1) and refusal.code in _GROUP_REFUSALS:
        across, down = shrunk(group, math.prod(group) // 2)
        group = math.gcd(across, group[0]), math.gcd(down, group[1])
        try:
            event = cl.enqueue_nd_range_kernel(queue, part.kernel, part.size, group, part.offset)
        except cl.Error as error:
            refusal = error
        else:
            part.group = group
            return event
    raise refusal
