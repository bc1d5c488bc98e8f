"""Runs a plan's launches through the kernel `sequence`, which takes any range of them (`codegen/sequence.py`)."""

import itertools
from collections.abc import Sequence

import numpy as np
import pyopencl as cl

from armnn_cl.backends.opencl.binding import Choice
from armnn_cl.backends.opencl.library import Library
from armnn_cl.backends.opencl.memory import DeviceMemory
from armnn_cl.codegen import sequence
from armnn_cl.codegen.grouping import Step
from armnn_cl.codegen.kernel import Candidate, Launch
from armnn_cl.codegen.lowering import Lowering
from armnn_cl.codegen.memory import MemoryPlan
from armnn_cl.sharing import SHARED_BYTES
from armnn_cl.tensor import Tensor

Arguments = Sequence[cl.Buffer | cl.Image | None]  # the constants, then the buffers
Loaded = tuple[list[cl.Program], Arguments]  # with each launch's program


class JoinedKernels:
    """Consecutive launches of one program run as one. Most plans have only one program."""

    def __init__(self, chosen: dict[Step, Candidate], loaded: Loaded, memory: DeviceMemory, workers: int) -> None:
        self.choices = {step: Choice.of(candidate) for step, candidate in chosen.items()}
        ends = list(itertools.accumulate((len(candidate.launches) for candidate in chosen.values()), initial=0))
        self._spans = dict(zip(chosen, itertools.pairwise(ends), strict=True))
        self._workers, (programs, arguments) = workers, loaded
        self._counters = memory.allocate(ends[-1] * sequence.counter_bytes(workers))
        kernels = {id(program): cl.Kernel(program, "sequence") for program in {id(x): x for x in programs}.values()}
        for kernel in kernels.values():
            for index, buffer in enumerate([self._counters, *arguments], 2):
                kernel.set_arg(index, buffer)
        self._kernels = [kernels[id(program)] for program in programs]

    def enqueue(self, queue: cl.CommandQueue, steps: Sequence[Step]) -> list[cl.Event]:
        """Start the steps."""
        first, end = self._spans[steps[0]][0], self._spans[steps[-1]][1]
        if first == end:
            return []
        size, events = sequence.counter_bytes(self._workers), []
        cl.enqueue_fill_buffer(queue, self._counters, np.zeros(1, np.int32), first * size, (end - first) * size)
        for kernel, run in itertools.groupby(self._kernels[first:end]):
            kernel.set_arg(0, np.int32(first))
            first += len(list(run))
            kernel.set_arg(1, np.int32(first))
            events.append(cl.enqueue_nd_range_kernel(queue, kernel, (self._workers,), (1,)))
        return events


def join_kernels(
    lowering: Lowering, plan: MemoryPlan, memory: DeviceMemory, library: Library, queue: cl.CommandQueue
) -> JoinedKernels | None:
    """The plan's kernels, unless they need work-groups, or more memory or arguments than `sequence` can take."""
    chosen = {step: next(lowering.candidates(step)) for step in lowering.steps}
    launches = [launch for candidate in chosen.values() for launch in candidate.launches]
    load = _load_general if lowering.context.general else _load_fixed
    loaded = load(launches, lowering, plan, memory, library, queue) if launches else None
    return loaded and JoinedKernels(chosen, loaded, memory, lowering.context.target.compute_units)


def _load_fixed(
    launches: list[Launch],
    lowering: Lowering,
    plan: MemoryPlan,
    memory: DeviceMemory,
    library: Library,
    queue: cl.CommandQueue,
) -> Loaded | None:
    if (joined := sequence.join(launches, plan, lowering.context.target)) is None:
        return None
    constants = memory.allocate(joined.constant_bytes)
    for parameter, offset in joined.offsets.items():
        cl.enqueue_copy(queue, constants, np.asarray(parameter.value).reshape(-1), dst_offset=offset)
    return [library.build(joined.source)] * len(launches), [constants, *memory.buffers]


def _load_general(
    launches: list[Launch],
    lowering: Lowering,
    plan: MemoryPlan,
    memory: DeviceMemory,
    library: Library,
    queue: cl.CommandQueue,
) -> Loaded | None:
    target, parameters = lowering.context.target, [parameter for launch in launches for parameter in launch.parameters]
    large = {x: x.value for x in parameters if isinstance(x.value, np.ndarray) and x.value.nbytes >= SHARED_BYTES}
    size = sum(sequence.in_lines(array.nbytes) for array in large.values())
    if any(launch.fixed for launch in launches) or size >= min(target.limits.buffer_bytes, 1 << 31):
        return None
    stored = library.pooled(queue, list(large.values()))
    pools = list(dict.fromkeys(part.memory for part in stored))
    if (unused := sequence.MAX_BUFFERS - len(memory.buffers) - len(pools)) < 0:
        return None
    memory.borrowed |= {part: part.memory for part in stored}
    places = {x: (plan.buffers[x.value], 0) for x in parameters if isinstance(x.value, Tensor)}
    for parameter, part in zip(large, stored, strict=True):
        places[parameter] = len(memory.buffers) + pools.index(part.memory), part.offset
    built = library.programs(launches, sequence.general_source, lowering)
    kinds = [built[launch.name].numbers[launch.name] for launch in launches]
    table = memory.constant(sequence.table(launches, kinds, places, target.compute_units), image=False)
    return [built[launch.name].program for launch in launches], [table, *memory.buffers, *pools, *[None] * unused]
