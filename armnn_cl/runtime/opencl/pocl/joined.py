"""Runs a plan's launches through the kernel `sequence`, which takes any range of them (`compiler/cpu/sequence.py`)."""

import gc
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from armnn_cl.compiler.buffers import MemoryPlan
from armnn_cl.compiler.cpu import sequence
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Launch, Parameter
from armnn_cl.compiler.lowering import Lowering
from armnn_cl.ir.sharing import SHARED_BYTES
from armnn_cl.ir.tensor import Array, Tensor
from armnn_cl.runtime.opencl.binding import Choice
from armnn_cl.runtime.opencl.library import Library
from armnn_cl.runtime.opencl.memory import DeviceMemory, new_buffer

POOL_BYTES = 1 << 22  # of packed constants that gather on the host before they go to the device


class _Loaded(NamedTuple):
    programs: list[cl.Program]  # of each launch
    arguments: Sequence[cl.Buffer | cl.Image | None]  # the table, then the buffers


class JoinedKernels:
    """Consecutive launches of one program run as one. Most plans have only one program."""

    def __init__(
        self,
        chosen: dict[Step, tuple[Choice, int]],
        loaded: _Loaded,
        memory: DeviceMemory,
        workers: int,
    ) -> None:
        self.choices = {step: choice for step, (choice, _) in chosen.items()}
        ends = list(itertools.accumulate((count for _, count in chosen.values()), initial=0))
        self._spans = dict(zip(chosen, itertools.pairwise(ends), strict=True))
        self._workers, (programs, arguments) = workers, loaded
        self._counters = memory.allocate(ends[-1] * sequence.counter_bytes(workers))
        kernels = {id(program): cl.Kernel(program, "sequence") for program in {id(x): x for x in programs}.values()}
        for kernel in kernels.values():
            for index, buffer in enumerate([self._counters, *arguments], 3):
                kernel.set_arg(index, buffer)
        self._kernels = [kernels[id(program)] for program in programs]
        self._numbers: dict[tuple[int, int], int] = {}  # the arguments that were set last

    def enqueue(self, queue: cl.CommandQueue, steps: Sequence[Step], timed: bool = False) -> list[cl.Event]:
        """Start the steps. If they are `timed`, the kernel notes when each launch ends, for `divide`."""
        first, end = self._spans[steps[0]][0], self._spans[steps[-1]][1]
        if first == end:
            return []
        size, events = sequence.counter_bytes(self._workers), []
        cl.enqueue_fill_buffer(queue, self._counters, np.zeros(1, np.int32), first * size, (end - first) * size)
        for kernel, *numbers in self._ranges(steps):
            for index, number in enumerate([*numbers, timed]):
                if self._numbers.get((kernel.int_ptr, index)) != number:  # setting one takes as long as a small layer
                    kernel.set_arg(index, np.int32(number))
                    self._numbers[kernel.int_ptr, index] = number
            events.append(cl.enqueue_nd_range_kernel(queue, kernel, (self._workers,), (1,)))
        return events

    def launch_count(self, step: Step) -> int:
        """How many launches a step has."""
        return self._spans[step][1] - self._spans[step][0]

    def divide(
        self, queue: cl.CommandQueue, steps: Sequence[Step], events: Sequence[tuple[float, float]]
    ) -> list[tuple[float, float]] | None:
        """The start and length of each launch, from those of timed steps' events; unless the processor has no clock."""
        size = sequence.counter_bytes(self._workers)
        launches: list[tuple[float, float]] = []
        for (_, first, end), (start, length) in zip(self._ranges(steps), events, strict=True):
            counters = np.empty((end - first) * size, np.uint8)
            cl.enqueue_copy(queue, counters, self._counters, src_offset=first * size)
            if (progress := sequence.progress(counters, self._workers)) is None:
                return None
            launches += zip(
                (start + length * progress[:-1]).tolist(), (length * np.diff(progress)).tolist(), strict=True
            )
        return launches

    def _ranges(self, steps: Sequence[Step]) -> Iterator[tuple[cl.Kernel, int, int]]:
        end = self._spans[steps[0]][0]
        for kernel, run in itertools.groupby(self._kernels[end : self._spans[steps[-1]][1]]):
            first, end = end, end + len(list(run))
            yield kernel, first, end


class _Pools:
    """The buffers of a plan's large constants. These leave the host in batches, so they are never all there twice."""

    def __init__(self, queue: cl.CommandQueue, first_number: int, most_bytes: int) -> None:
        self._queue, self._first_number, self._most_bytes = queue, first_number, most_bytes
        self.buffers: list[cl.Buffer] = []
        self.places: dict[Parameter, sequence.Place] = {}
        self._waiting: dict[int, Array] = {}  # by offset
        self._size = self._uploaded = 0

    def take(self, launches: Sequence[Launch]) -> list[Launch]:
        """A step's launches, no longer holding their large constants."""
        taken = {x: self._take(x) for x in dict.fromkeys(x for launch in launches for x in launch.parameters)}
        return [replace(launch, parameters=tuple(taken[x] for x in launch.parameters)) for launch in launches]

    def flush(self, last: bool = False) -> bool:
        """Upload a batch if it is due. Batches grow, so that they stay few. False if the constants do not fit."""
        free = sequence.MAX_BUFFERS - self._first_number - len(self.buffers)
        if self._size > self._most_bytes or free < bool(self._size):
            return False
        if self._size and (last or (free > 1 and self._size >= max(POOL_BYTES, self._uploaded // 16))):
            self.buffers.append(new_buffer(self._queue.context, cl.mem_flags.READ_ONLY, self._size))
            while self._waiting:
                offset, array = self._waiting.popitem()
                cl.enqueue_copy(self._queue, self.buffers[-1], array.reshape(-1), dst_offset=offset)
            self._size, self._uploaded = 0, self._uploaded + self._size
            gc.collect(0)  # rendering a template leaves cycles that hold the arrays, and a load pauses the collector
        return True

    def _take(self, parameter: Parameter) -> Parameter:
        if (array := _large(parameter)) is None:
            return parameter
        parameter = replace(parameter, value=np.empty(0, array.dtype))
        self.places[parameter] = self._first_number + len(self.buffers), self._size
        self._waiting[self._size] = array
        self._size += sequence.in_lines(array.nbytes)
        return parameter


def join_kernels(
    lowering: Lowering, plan: MemoryPlan, memory: DeviceMemory, library: Library, queue: cl.CommandQueue
) -> JoinedKernels | None:
    """The plan's kernels, unless they need work-groups, or more memory or arguments than `sequence` can take."""
    target, general = lowering.context.target, lowering.context.general
    most_bytes = min(target.limits.buffer_bytes, (1 << 31) - 1)  # the table's offsets are ints
    chosen, pools = {}, _Pools(queue, len(memory.buffers), most_bytes)
    launches: list[Launch] = []
    for step in lowering.steps:
        candidate = next(lowering.candidates(step))
        chosen[step] = Choice.of(candidate), len(candidate.launches)
        launches += candidate.launches if general else pools.take(candidate.launches)
        needs_groups = any(launch.fixed for launch in candidate.launches)
        del candidate  # and with it the packed constants, once they are uploaded
        if needs_groups or not pools.flush():
            return None
    if not launches or not pools.flush(last=True):
        return None
    places = {x: (plan.buffers[x.value], 0) for y in launches for x in y.parameters if isinstance(x.value, Tensor)}
    if general:
        loaded = _load_general(launches, places, most_bytes, lowering, memory, library, queue)
    else:
        loaded = _load_fixed(launches, places | pools.places, pools.buffers, lowering, memory, library)
    return loaded and JoinedKernels(chosen, loaded, memory, target.compute_units)


def _large(parameter: Parameter) -> Array | None:
    """A constant that does not go into the table."""
    value = parameter.value
    return value if isinstance(value, np.ndarray) and value.nbytes >= SHARED_BYTES else None


def _load_fixed(
    launches: list[Launch],
    places: dict[Parameter, sequence.Place],
    pools: list[cl.Buffer],
    lowering: Lowering,
    memory: DeviceMemory,
    library: Library,
) -> _Loaded:
    target, buffers = lowering.context.target, [*memory.buffers, *pools]
    memory.borrowed |= {pool: pool for pool in pools}
    distinct = {launch.name: launch for launch in launches}
    numbers = {name: number for number, name in enumerate(distinct)}
    kinds = [numbers[launch.name] for launch in launches]
    table = memory.constant(sequence.table(launches, kinds, places, target.compute_units), image=False)
    program = library.build(sequence.fixed_source(distinct.values(), target, len(buffers), lowering.context.rendered))
    return _Loaded([program] * len(launches), [table, *buffers])


def _load_general(
    launches: list[Launch],
    places: dict[Parameter, sequence.Place],
    most_bytes: int,
    lowering: Lowering,
    memory: DeviceMemory,
    library: Library,
    queue: cl.CommandQueue,
) -> _Loaded | None:
    large = {x: array for launch in launches for x in launch.parameters if (array := _large(x)) is not None}
    if sum(sequence.in_lines(array.nbytes) for array in large.values()) > most_bytes:
        return None
    stored = library.pooled(queue, list(large.values()))
    pools = list(dict.fromkeys(part.memory for part in stored))
    if (unused := sequence.MAX_BUFFERS - len(memory.buffers) - len(pools)) < 0:
        return None
    memory.borrowed |= {part: part.memory for part in stored}
    for parameter, part in zip(large, stored, strict=True):
        places[parameter] = len(memory.buffers) + pools.index(part.memory), part.offset
    built = library.programs(launches, sequence.general_source, lowering)
    kinds = [built[launch.name].numbers[launch.name] for launch in launches]
    table = memory.constant(sequence.table(launches, kinds, places, lowering.context.target.compute_units), image=False)
    return _Loaded(
        [built[launch.name].program for launch in launches], [table, *memory.buffers, *pools, *[None] * unused]
    )
