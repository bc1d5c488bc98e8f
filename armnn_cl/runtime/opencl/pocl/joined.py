"""Runs any range of a plan's launches through one kernel; `plan/joined.py` says why."""

import itertools
from collections import defaultdict

import numpy as np
import pyopencl as cl

from armnn_cl.ir.tensor import Array
from armnn_cl.plan import joined
from armnn_cl.plan.format import Plan
from armnn_cl.plan.refusals import RefusedKernelsError
from armnn_cl.plan.sizes import Numbers
from armnn_cl.plan.store import Fetch
from armnn_cl.runtime.constants import HostConstants, aligned_parts
from armnn_cl.runtime.opencl.building import BuildError
from armnn_cl.runtime.opencl.launches import set_scalar
from armnn_cl.runtime.opencl.library import Library
from armnn_cl.runtime.opencl.pocl.memory import SharedMemory

PARTS_PER_WORKER = 8  # at least, so that a late worker can be helped
PART_WORK = 1 << 22  # operations at most, so that nobody waits long for the last part


class JoinedKernels:
    """`Kernels` that run as one launch with a work-item for each core. A new size rewrites words of their table."""

    def __init__(
        self, plan: Plan, memory: SharedMemory, library: Library, constants: HostConstants, fetch: Fetch, workers: int
    ) -> None:
        assert plan.joined_source
        try:
            self._kernel = cl.Kernel(library.build(plan.joined_source), "sequence")
        except BuildError as error:
            library.refusals.joined[plan.joined_source] = str(error)
            raise RefusedKernelsError from error
        self._memory, self._workers = memory, workers
        self._steps = plan.steps
        launches = [launch for step in self._steps for launch in (*step.launches, *step.loop)]
        *starts, size = itertools.accumulate((joined.HEADER + len(x.arguments) for x in launches), initial=0)
        self._rows, self._table = np.array(starts, np.int64), np.zeros(size, np.int64)
        self._table[self._rows + joined.KERNEL] = [launch.kernel for launch in launches]
        words: dict[str, tuple[list[int], list[int]]] = {x: ([], []) for x in ("buffer", "constant", "scalar", "turn")}
        for start, launch in zip(starts, launches, strict=True):
            for word, (kind, number) in enumerate(launch.arguments, start + joined.HEADER):
                words[kind][0].append(word)
                words[kind][1].append(number)
        self._constants = constants.get([plan.constants[number] for number in words["constant"][1]], fetch)
        self._table[words["constant"][0]] = [contents.ctypes.data for contents in self._constants]
        self._buffer_words, self._scalar_words = (np.array(words[kind][0], np.int64) for kind in ("buffer", "scalar"))
        self._buffers = words["buffer"][1]
        self._words_of: dict[int, list[int]] = defaultdict(list)  # by buffer
        for word, number in zip(*words["buffer"], strict=True):
            self._words_of[number].append(word)
        # Many words hold the same register, so each is read once and then spread by numpy.
        wanted = [*words["scalar"][1], *(x for launch in launches for x in (*launch.items, launch.work))]
        registers, self._spread = np.unique(wanted, return_inverse=True)
        self._registers: list[int] = registers.tolist()
        self._bound: list[Array] = []  # the buffers whose addresses the table has
        self._turns: list[int] | None = None
        self._order: Array = self._table[:0]
        self._counters: Array = self._table[:0]
        self._ends: list[int] = []  # of each step in the order

    @property
    def held_bytes(self) -> int:
        return sum({contents.ctypes.data: contents.size for contents in self._constants}.values())

    def resize(self, numbers: Numbers) -> None:
        table, rows = self._table, self._rows
        if self._bound is not self._memory.buffers:
            addresses = np.array([buffer.ctypes.data for buffer in self._memory.buffers], np.int64)
            table[self._buffer_words], self._bound = addresses[self._buffers], self._memory.buffers
        values = np.array([numbers[register] for register in self._registers], np.int64)[self._spread]
        table[self._scalar_words] = values[: self._scalar_words.size]
        line, lines, work = values[self._scalar_words.size :].reshape(-1, 3).T
        table[rows + joined.ITEMS], table[rows + joined.LINE] = line * lines, line
        parts = np.maximum(self._workers * PARTS_PER_WORKER, work // PART_WORK)
        table[rows + joined.PART] = np.maximum(line * lines // parts, 1)
        if (turns := [numbers[step.turns] for step in self._steps if step.loop]) != self._turns:
            self._turns = None
            self._arrange(numbers)
            self._turns = turns

    def bind(self, number: int, buffer: Array) -> None:
        address = buffer.ctypes.data
        for word in self._words_of[number]:
            self._table[word] = address

    def enqueue(self, queue: cl.CommandQueue, steps: range, timed: bool = False) -> list[cl.Event]:
        """Start the steps. If they are `timed`, the kernel notes when each launch ends, for `divide`.

        With no steps the kernel is still started, and returns at once.
        """
        first, end = self._ends[steps.start], self._ends[steps.stop]
        if steps and first == end:
            return []
        self._counters[first:end] = 0
        addresses = (array.ctypes.data for array in (self._counters, self._table, self._order))
        for index, number in enumerate([first, end, timed, *addresses]):
            set_scalar(self._kernel, index, number, size=8)
        return [cl.enqueue_nd_range_kernel(queue, self._kernel, (self._workers,), (1,))]

    def launch_count(self, step: int) -> int:
        """Return how many launches a step has."""
        return self._ends[step + 1] - self._ends[step]

    def divide(self, steps: range, start: float, length: float) -> list[tuple[float, float]] | None:
        """Return the start and length of each launch of timed steps, unless the processor has no clock."""
        if (shares := progress(self._counters[self._ends[steps.start] : self._ends[steps.stop]])) is None:
            return None
        times = start + length * shares
        return list(zip(times[:-1].tolist(), np.diff(times).tolist(), strict=True))

    def _arrange(self, numbers: Numbers) -> None:
        """List the row and the turn of each launch in the order of running, with the loops written out."""
        rows, order, self._ends = iter(self._rows.tolist()), [], [0]
        for step in self._steps:
            order += [(next(rows), 0) for _ in step.launches]
            loop = [next(rows) for _ in step.loop]
            order += [(row, turn) for turn in range(numbers[step.turns] if loop else 0) for row in loop]
            self._ends.append(len(order))
        self._order = np.array(order, np.int64)
        (counters,) = aligned_parts([len(order) * (self._workers + 1) * joined.CACHE_LINE])
        self._counters = counters.view(np.uint64).reshape(-1, self._workers + 1, joined.CACHE_LINE // 8)


def progress(counters: Array) -> Array | None:
    """Return, from 0 to 1, when a timed range of launches began and when each ended; or None if there was no clock."""
    noted = counters[:, 1:]
    ticks = np.maximum.accumulate(np.append(noted[0, :, joined.ARRIVED].min(), noted[:, :, joined.WORKED].max(1)))
    return (ticks - ticks[0]) / (ticks[-1] - ticks[0]) if ticks[-1] > ticks[0] else None
