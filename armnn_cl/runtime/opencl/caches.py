"""Lets a plan's kernels work in the memory of kept values, so that a decoder's caches are not copied in each run.

`compiler/caches.py` finds the caches. Their buffers are not the plan's own: each run lends it some.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pyopencl as cl

from armnn_cl.plan.format import Cache, Plan
from armnn_cl.plan.sizes import Numbers
from armnn_cl.runtime.opencl.kept import Block, KeptBuffer
from armnn_cl.runtime.opencl.launches import Kernels
from armnn_cl.runtime.opencl.memory import Memory, grown, layout_of
from armnn_cl.runtime.values import DeviceArray, Value, contents_of


@dataclass
class Loans:
    """The inputs that need no upload, and the results that need no copy and are valid once the segment has run."""

    in_place: set[int] = field(default_factory=set)
    results: dict[int, DeviceArray] = field(default_factory=dict)
    written: list[int] = field(default_factory=list)  # the buffers that the segment writes
    uploaded: dict[int, DeviceArray] = field(default_factory=dict)  # unchanging values that go into a spare buffer


class Lender:
    """Provides the buffers of one plan's caches: a kept value's own, a new one to be kept, or else a spare one."""

    def __init__(self, plan: Plan, queue: cl.CommandQueue, memory: Memory, kernels: Kernels) -> None:
        self._plan, self._queue, self._memory, self._kernels = plan, queue, memory, kernels
        self._numbers: Numbers = ()
        self._lent: dict[int, Any] = {}
        self._spares: dict[int, Block] = {}
        self._uploaded: WeakValueDictionary[int, DeviceArray] = WeakValueDictionary()  # what those hold already
        self._blank_rows: dict[int, int] = {}  # how many bytes of a spare list of rows say that none is stale
        self._identity = object()

    @property
    def held_bytes(self) -> int:
        """The size of the spare buffers."""
        return sum(block.size for block in self._spares.values())

    def lend(
        self, caches: Sequence[Cache], numbers: Numbers, values: Mapping[int, Value], kept: Container[int]
    ) -> Loans:
        """Bind the buffers of a segment's caches, until `take_back`. A cache without a value gets spare ones."""
        loans, self._numbers = Loans(), numbers
        for cache in caches:
            value = values.get(cache.past)
            if cache.present is None:
                self._read(cache, value, loans)
                continue
            loans.written.append(cache.buffer)
            past = self._kept_buffer(cache, value)
            present = (self._update if cache.twin else self._append)(cache, past, cache.present in kept, loans)
            if present:
                self._bind(cache.buffer, present.block.buffer)
                self._spares.pop(cache.buffer, None)
                loans.results[cache.present] = DeviceArray(present, *layout_of(self._plan, cache.present, numbers)[1:])
            else:
                self._bind(cache.buffer, self._spare(cache.buffer).buffer)
        return loans

    def settle(self, loans: Loans, values: dict[int, Value]) -> None:
        """Give out the results of a segment that has run well."""
        values.update(loans.results)
        self._uploaded.update(loans.uploaded)

    def take_back(self) -> None:
        """End a run, so that only its values keep their memory alive."""
        while self._lent:
            self._memory.lend(self._lent.popitem()[0], None)

    def release(self) -> None:
        """Free the spare buffers."""
        self._spares, self._blank_rows = {}, {}
        self._uploaded.clear()

    def _read(self, cache: Cache, value: Value | None, loans: Loans) -> None:
        if value is not None and (buffer := self._memory.readable(value)) is not None:
            self._spares.pop(cache.buffer, None)
            self._uploaded.pop(cache.past, None)
            loans.in_place.add(cache.past)
            self._bind(cache.buffer, buffer)
            return
        before = self._spares.get(cache.buffer)
        self._bind(cache.buffer, (spare := self._spare(cache.buffer)).buffer)
        if self._uploaded.pop(cache.past, None) is value and spare is before:
            loans.in_place.add(cache.past)
        if isinstance(value, DeviceArray):
            loans.uploaded[cache.past] = value

    def _append(self, cache: Cache, past: KeptBuffer | None, is_kept: bool, loans: Loans) -> KeptBuffer | None:
        """Return the present: behind the past if there is room that no other value has taken, else in a new block."""
        if not is_kept:
            return None
        size = self._size(cache.buffer)
        if past and (present := past.block.claim(past, size, cache.outermost)):
            loans.in_place.add(cache.past)
            return present
        (roomy,) = grown([size - 1], [size], self._queue.device)
        return self._memory.new_block(roomy).claim(None, size, cache.outermost)

    def _update(self, cache: Cache, past: KeptBuffer | None, is_kept: bool, loans: Loans) -> KeptBuffer | None:
        """Return the present: in the past's twin if that is free, else in a new block, which gets all of the past."""
        assert cache.twin
        (latest, stale, written), size = cache.twin, self._size(cache.buffer)
        form = self._identity, cache.past, self._plan.shape(cache.past, self._numbers), self._size(written)
        present = past.block.claim_twin(form, size) if past and is_kept else None
        if past and present:
            assert past.block.written
            loans.in_place.add(cache.past)
            self._bind(latest, past.block.buffer)
            self._bind(stale, past.block.written.buffer)
        else:
            self._bind(latest, self._bind_blank_rows(stale))  # it is not read
            present = self._memory.new_block(size).claim(None, size) if is_kept else None
        loans.written.append(written)
        if present is None:
            self._bind(written, self._spare(written).buffer)
            return None
        block = present.block
        if block.written is None or block.written.size < self._size(written):
            block.written = self._memory.new_block(self._size(written))
        block.twin = past.block.as_twin(form) if past else None
        self._bind(written, block.written.buffer)
        return present

    def _bind_blank_rows(self, number: int) -> Any:
        self._bind(number, (spare := self._spare(number)).buffer)
        if self._blank_rows.get(number) != spare.size:
            self._memory.write_buffer(self._queue, number, np.full(spare.size, 0xFF, np.uint8))
            self._blank_rows[number] = spare.size
        return spare.buffer

    def _kept_buffer(self, cache: Cache, value: Value | None) -> KeptBuffer | None:
        """Return a value's memory, if the kernels can go on in it."""
        if not isinstance(value, DeviceArray) or not isinstance(kept := contents_of(value), KeptBuffer):
            return None
        return (
            kept if kept.block.context == self._memory.context and kept.lies_as(value.shape, cache.outermost) else None
        )

    def _size(self, number: int) -> int:
        return int(max(self._numbers[self._plan.buffers[number]], 1))

    def _spare(self, number: int) -> Block:
        capacity = self._spares[number].size if number in self._spares else 0
        if capacity < (size := self._size(number)):
            self._spares.pop(number, None)
            self._spares[number] = self._memory.new_block(grown([capacity], [size], self._queue.device)[0])
        return self._spares[number]

    def _bind(self, number: int, buffer: Any) -> None:
        self._lent[number] = buffer
        self._memory.lend(number, buffer)
        self._kernels.bind(number, buffer)
