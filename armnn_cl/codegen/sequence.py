"""Joins a plan's launches into one kernel, for CPU runtimes.

PoCL's threads sleep between launches, and waking them takes as long as a small layer. Here they stay awake, and meet
after each launch on a counter. That relies on the processor's memory model, so it is never used on a GPU.
"""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cl.codegen.kernel import Launch, Parameter, ceiling, render
from armnn_cl.codegen.memory import MemoryPlan
from armnn_cl.support.targets import Target
from armnn_cl.tensor import Array, Tensor

MAX_BUFFERS = 120  # arguments take at most 1,024 bytes
CACHE_LINE = 64
PARTS_PER_WORKER = 8  # at least, so that a late worker can be helped
PART_WORK = 1 << 22  # operations at most, so that nobody waits long for the last part
PATIENCE = 1 << 18  # spins: some milliseconds
HEADER = 4  # words in a table's row before the parameters

Place = tuple[int, int]  # a buffer's number, and an offset in bytes


@dataclass(frozen=True)
class Joined:
    """The source of the kernel `sequence`, and the layout of the buffers that it takes before the plan's own."""

    source: str
    offsets: dict[Parameter, int]  # of each constant and scalar in one buffer
    constant_bytes: int


def join(launches: Sequence[Launch], memory: MemoryPlan, target: Target) -> Joined | None:
    """The launches as one kernel, unless they need work-groups, or more memory or arguments than it can take."""
    offsets, size, workers = {}, 0, target.compute_units
    for parameter in (parameter for launch in launches for parameter in launch.parameters):
        if not isinstance(parameter.value, Tensor):
            offsets[parameter] = size
            size += in_lines(parameter.value.nbytes)
    if any(launch.fixed for launch in launches) or len(memory.sizes) > MAX_BUFFERS or size > target.limits.buffer_bytes:
        return None
    source = _source(
        {launch.name: launch for launch in launches}.values(),
        len(memory.sizes),
        workers,
        launches=launches,
        part_sizes=[_part_size(launch, workers) for launch in launches],
        offsets=offsets,
        buffers=memory.buffers,
    )
    return Joined(source, offsets, max(size, 1))


def general_source(distinct: Iterable[Launch], target: Target) -> str:
    """A `sequence` that runs any launches of these kernels, as a table describes them."""
    return _source(distinct, MAX_BUFFERS, target.compute_units, launches=None)


def table(launches: Sequence[Launch], kinds: Sequence[int], places: Mapping[Parameter, Place], workers: int) -> Array:
    """Where each launch's row starts, and the rows, which begin with its kernel's number in `general_source`.

    A parameter has two words: its place, or a scalar's bits. A constant without a place follows the rows.
    """
    lengths = (HEADER + 2 * len(launch.parameters) for launch in launches)
    *starts, end = itertools.accumulate(lengths, initial=len(launches))
    words, size, attached = starts, 4 * end, {}
    for launch, kind in zip(launches, kinds, strict=True):
        words += [kind, math.prod(launch.items), _part_size(launch, workers), launch.items[0]]
        for parameter in launch.parameters:
            if isinstance(value := parameter.value, np.generic):
                words += [0, int(value.view(np.int32))]
            elif parameter in places:
                words += places[parameter]
            else:
                assert isinstance(value, np.ndarray)
                offset = in_lines(size)
                attached[offset], size = value, offset + value.nbytes
                words += [MAX_BUFFERS, offset]
    contents = np.zeros(size, np.uint8)
    for offset, array in ({0: np.array(words, np.int32)} | attached).items():
        contents[offset : offset + array.nbytes] = array.reshape(-1).view(np.uint8)
    return contents


def counter_bytes(workers: int) -> int:
    """For each launch. They must be zero at the start."""
    return (workers + 1) * CACHE_LINE


def in_lines(size: int) -> int:
    """A size, rounded up to whole cache lines."""
    return ceiling(size, CACHE_LINE) * CACHE_LINE


def _part_size(launch: Launch, workers: int) -> int:
    return max(math.prod(launch.items) // max(workers * PARTS_PER_WORKER, launch.work // PART_WORK), 1)


def _source(distinct: Iterable[Launch], buffer_count: int, workers: int, **fields: object) -> str:
    fields |= {"distinct": list(distinct), "buffer_count": buffer_count, "workers": workers}
    return render("sequence", spacing=CACHE_LINE // 4, patience=PATIENCE, header=HEADER, **fields)
