"""Binds a plan's launches to kernel objects, so that a run only enqueues and a new size only sets what it changes."""

import functools
import math
import operator
import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Protocol

import pyopencl as cl

from armnn_cl.plan.format import Launch, Plan, Sides, cut_into_parts, shrunk
from armnn_cl.plan.refusals import RefusedKernelsError
from armnn_cl.plan.sizes import Numbers
from armnn_cl.plan.store import Fetch
from armnn_cl.runtime.opencl.library import Library
from armnn_cl.runtime.opencl.memory import DeviceConstant, DeviceConstants, DeviceMemory

FLUSH_EVERY = 16  # launches: the device starts while the host still enqueues, and no driver's queue grows long
_CODES = cl.status_code
# The last is what a Mali says of a group whose registers do not fit.
_GROUP_REFUSALS = (_CODES.INVALID_WORK_GROUP_SIZE, _CODES.INVALID_WORK_ITEM_SIZE, _CODES.OUT_OF_RESOURCES)

_parts = functools.lru_cache(maxsize=256)(cut_into_parts)  # like layers have like launches


class Kernels(Protocol):
    """A plan's launches, ready to run. Steps are numbered through all its segments."""

    @property
    def held_bytes(self) -> int:
        """Return the size of the constants that the kernels read."""

    def resize(self, numbers: Numbers) -> None:
        """Bind the kernels to these sizes, and to the buffers as they are now."""

    def bind(self, number: int, buffer: Any) -> None:
        """Bind the kernels to memory that is lent as one of the buffers, without keeping it alive."""

    def enqueue(self, queue: cl.CommandQueue, steps: range) -> list[cl.Event]:
        """Start consecutive steps, and return their kernels' events."""


def finish(queue: cl.CommandQueue, events: Sequence[cl.Event | None]) -> None:
    """Wait for the queue. Only the events tell of a command that was aborted, as by a watchdog."""
    queue.finish()
    if commands := [event for event in events if event is not None]:
        cl.wait_for_events(commands)


def set_scalar(kernel: cl.Kernel, index: int, number: int, size: int = 4) -> None:
    """Set an argument to the bits of an integer.

    `set_arg` takes sixty times as long, since it first tries each kind of memory object and catches the errors.
    """
    kernel._set_arg_buf(index, (number % (1 << 8 * size)).to_bytes(size, sys.byteorder))  # type: ignore[attr-defined]


class _Bound:
    """One launch, with a kernel object of its own."""

    def __init__(self, plan: Plan, launch: Launch, kernel: cl.Kernel, group: Sides) -> None:
        self.launch, self.kernel, self.group = launch, kernel, group
        self.parts: list[tuple[Sides, Sides]] = []
        arguments = list(enumerate(launch.arguments))
        self.buffers = [(index, number) for index, (kind, number) in arguments if kind == "buffer"]
        self.turn = next((index for index, (kind, _) in arguments if kind == "turn"), None)
        scalars = [(index, register) for index, (kind, register) in arguments if kind == "scalar"]
        self._scalars = [(index, register) for index, register in scalars if plan.sizes.is_open(register)]
        for index, register in scalars:
            if isinstance(value := plan.sizes.initial[register], int):
                set_scalar(kernel, index, value)
        self._select = operator.itemgetter(*launch.items, launch.work, *(register for _, register in self._scalars))
        self._latest: tuple[int | None, ...] = (None,) * (3 + len(self._scalars))

    def resize(self, numbers: Numbers, most_work: int) -> None:
        """Set the scalars and the ranges, if the new sizes change them."""
        if (now := self._select(numbers)) == self._latest:
            return
        before, self._latest = self._latest, (None,) * len(now)
        for (index, _), old, new in zip(self._scalars, before[3:], now[3:], strict=True):
            if old != new:
                set_scalar(self.kernel, index, new)
        self.parts, self._latest = _parts(now[:2], self.group, now[2], most_work), now


class SeparateKernels:
    """`Kernels` that start one by one, as on every GPU."""

    def __init__(
        self,
        plan: Plan,
        memory: DeviceMemory,
        library: Library,
        constants: DeviceConstants,
        fetch: Fetch,
        most_work: int,
    ) -> None:
        self._plan, self._memory, self._refusals, self._most_work = plan, memory, library.refusals, most_work
        self._steps = plan.steps
        programs = library.programs(plan.kernels)
        created = [[self._create(x, programs) for x in (*step.launches, *step.loop)] for step in self._steps]
        if not all(map(all, created)):
            raise RefusedKernelsError
        self._by_step = [[bound for bound in own if bound] for own in created]
        self._launches = [bound for own in self._by_step for bound in own]
        self._constants: set[DeviceConstant] = set()
        for bound in self._launches:
            for index, (kind, number) in enumerate(bound.launch.arguments):
                if kind in ("constant", "image"):
                    self._constants.add(constant := constants.get(plan.constants[number], kind == "image", fetch))
                    bound.kernel.set_arg(index, constant.memory)
        self._arguments: dict[int, list[tuple[cl.Kernel, int]]] = defaultdict(list)  # that take each buffer
        for bound in self._launches:
            for index, number in bound.buffers:
                self._arguments[number].append((bound.kernel, index))
        self._buffers: dict[int, cl.Buffer] = {}  # as the kernels have them
        self._numbers: Numbers = ()

    @property
    def held_bytes(self) -> int:
        return sum(constant.memory.size for constant in self._constants)

    def resize(self, numbers: Numbers) -> None:
        buffers, self._numbers = self._memory.buffers, numbers
        for number, buffer in buffers.items():
            if self._buffers.get(number) is not buffer:
                self.bind(number, buffer)
        self._buffers = dict(buffers)
        for bound in self._launches:
            bound.resize(numbers, self._most_work)

    def bind(self, number: int, buffer: cl.Buffer) -> None:
        for kernel, index in self._arguments[number]:
            kernel.set_arg(index, buffer)

    def enqueue(self, queue: cl.CommandQueue, steps: range) -> list[cl.Event]:
        events: list[cl.Event] = []
        accepted = True  # the rest is started even after a refusal, so that one new plan avoids all such kernels
        for number in steps:
            step, own = self._steps[number], self._by_step[number]
            for bound in own[: len(step.launches)] if step.loop else own:
                accepted &= self._start(queue, bound, events)
            for turn in range(self._numbers[step.turns]) if step.loop else ():
                for bound in own[len(step.launches) :]:
                    if bound.turn is not None:
                        set_scalar(bound.kernel, bound.turn, turn)
                    accepted &= self._start(queue, bound, events)
        if not accepted:
            raise RefusedKernelsError
        return events

    def _start(self, queue: cl.CommandQueue, bound: _Bound, events: list[cl.Event]) -> bool:
        for offset, size in bound.parts:
            at = offset if offset != (0, 0) else None
            try:
                events.append(cl.enqueue_nd_range_kernel(queue, bound.kernel, size, bound.group, at))
            except cl.Error as error:
                if error.code not in _GROUP_REFUSALS:
                    raise
                if bound.launch.fixed:
                    kernel = self._plan.kernels[bound.launch.kernel]
                    self._refusals.kernels[kernel.name, kernel.portable] = f"the driver refused {kernel.name}: {error}"
                    return False
                events.append(_enqueue_smaller(queue, bound, size, at, error))
            # A part of a split launch must reach the device as a job of its own.
            if len(bound.parts) > 1 or bound.turn is not None or len(events) % FLUSH_EVERY == 0:
                queue.flush()
        return True

    def _create(self, launch: Launch, programs: dict[bool, cl.Program]) -> _Bound | None:
        """Return a launch's kernel object, unless the driver refuses it or the work-group that it needs."""
        record = self._plan.kernels[launch.kernel]
        key = record.name, record.portable
        try:
            kernel = cl.Kernel(programs[record.portable], record.name)
        except cl.Error as error:  # some drivers finish compiling only now
            if error.code == _CODES.OUT_OF_HOST_MEMORY:
                raise
            self._refusals.kernels[key] = f"the driver failed to build {record.name}: {error}"
            return None
        group = shrunk(launch.group, self._group_limit(kernel))
        if launch.fixed and group != launch.group:
            self._refusals.kernels[key] = ""
            return None
        return _Bound(self._plan, launch, kernel, group)

    def _group_limit(self, kernel: cl.Kernel) -> int:
        """Return a kernel's largest work-group. One that needs many registers allows less than its device."""
        device = self._memory.context.devices[0]
        return int(kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device))


def _enqueue_smaller(
    queue: cl.CommandQueue, bound: _Bound, size: Sides, offset: Sides | None, refusal: cl.Error
) -> cl.Event:
    """Halve a refused group until the driver takes it, and keep that one. It must still divide the range."""
    group = bound.group
    while group != (1, 1) and refusal.code in _GROUP_REFUSALS:
        across, down = shrunk(group, math.prod(group) // 2)
        group = math.gcd(across, group[0]), math.gcd(down, group[1])
        try:
            event = cl.enqueue_nd_range_kernel(queue, bound.kernel, size, group, offset)
        except cl.Error as error:
            refusal = error
        else:
            bound.group = group
            return event
    raise refusal
