"""Joins a plan's launches into one kernel, for CPU runtimes.

PoCL's threads sleep between launches, and waking them takes as long as a small layer. Here they stay awake, and meet
after each launch on a counter. That relies on the processor's memory model, so it is never used on a GPU.
"""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from armnn_cl.compiler.kernel import Launch, Parameter, ceiling
from armnn_cl.compiler.rendering import Rendered, render
from armnn_cl.ir.tensor import Array
from armnn_cl.placement.targets import Target

MAX_BUFFERS = 120  # arguments take at most 1,024 bytes
CACHE_LINE = 64
PARTS_PER_WORKER = 8  # at least, so that a late worker can be helped
PART_WORK = 1 << 22  # operations at most, so that nobody waits long for the last part
PATIENCE = 1 << 18  # spins: some milliseconds
HEADER = 4  # words in a table's row before the parameters
ARRIVED, WORKED = 1, 2  # the 64-bit words of a worker's counter where it notes when it began, and ended its last part

Place = tuple[int, int]  # a buffer's number, and an offset in bytes


def fixed_source(
    distinct: Iterable[Launch], target: Target, buffer_count: int, rendered: Rendered | None = None
) -> str:
    """A `sequence` that runs any launches of these kernels, as a table describes them. Their sizes are constants."""
    return _source(distinct, buffer_count, target.compute_units, rendered, general=False)


def general_source(distinct: Iterable[Launch], target: Target) -> str:
    """The same for general kernels, and for a plan with any number of buffers."""
    return _source(distinct, MAX_BUFFERS, target.compute_units, None, general=True)


def table(launches: Sequence[Launch], kinds: Sequence[int], places: Mapping[Parameter, Place], workers: int) -> Array:
    """Where each launch's row starts, and the rows, which begin with its kernel's number in the source.

    A parameter has two words: its place, or a scalar's bits. A constant without a place follows the rows.
    The kernel counts the table itself as its first buffer.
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
                words += [1 + places[parameter][0], places[parameter][1]]
            else:
                assert isinstance(value, np.ndarray)
                offset = in_lines(size)
                attached[offset], size = value, offset + value.nbytes
                words += [0, offset]
    contents = np.zeros(size, np.uint8)
    for offset, array in ({0: np.array(words, np.int32)} | attached).items():
        contents[offset : offset + array.nbytes] = array.reshape(-1).view(np.uint8)
    return contents


def counter_bytes(workers: int) -> int:
    """For each launch. They must be zero at the start."""
    return (workers + 1) * CACHE_LINE


def progress(counters: Array, workers: int) -> Array | None:
    """From 0 to 1: when a timed range of launches began, and when each ended; unless the kernel found no clock."""
    noted = counters.view(np.uint64).reshape(-1, workers + 1, CACHE_LINE // 8)[:, 1:]
    ticks = np.maximum.accumulate(np.append(noted[0, :, ARRIVED].min(), noted[:, :, WORKED].max(1)))
    return (ticks - ticks[0]) / (ticks[-1] - ticks[0]) if ticks[-1] > ticks[0] else None


def in_lines(size: int) -> int:
    """A size, rounded up to whole cache lines."""
    return ceiling(size, CACHE_LINE) * CACHE_LINE


def _part_size(launch: Launch, workers: int) -> int:
    return max(math.prod(launch.items) // max(workers * PARTS_PER_WORKER, launch.work // PART_WORK), 1)


def _source(
    distinct: Iterable[Launch], buffer_count: int, workers: int, rendered: Rendered | None, **fields: object
) -> str:
    fields |= {"distinct": list(distinct), "buffer_count": buffer_count, "workers": workers}
    return render(
        "sequence",
        rendered,
        spacing=CACHE_LINE // 4,
        patience=PATIENCE,
        header=HEADER,
        arrived=ARRIVED,
        worked=WORKED,
        **fields,
    )
