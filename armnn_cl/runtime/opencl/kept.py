"""The memory behind a `DeviceArray`, which a cache shares with the values that grow out of it."""

import functools
import math
import threading
import weakref
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from armnn_cl.ir.tensor import Array, Shape
from armnn_cl.runtime.opencl import forking
from armnn_cl.runtime.opencl.devices import driver_errors


class Twin(NamedTuple):
    """An older block that, at this `version`, differs from a newer one only in that one's `written` rows."""

    block: "Block"
    version: int
    form: object  # what the newer one's list of rows refers to


class Block:
    """A buffer, or with no context an array of bytes. Each value in it starts at its start, and is never written."""

    def __init__(self, context: cl.Context | None, buffer: Any) -> None:
        self.context, self.buffer, self.size = context, buffer, int(buffer.size)
        self.twin: Twin | None = None
        self.written: Block | None = None
        self._version = 0  # counts the runs that have written here
        self._values: list[weakref.ref[KeptBuffer]] = []  # the longest last
        self._lock = threading.Lock()  # executors in several threads may be given the same value
        forking.spare_in_children(self)

    def claim(self, behind: "KeptBuffer | None", size: int, outermost: int = 0) -> "KeptBuffer | None":
        """Return a new value of so many bytes, unless a living one reaches beyond the value that it is to follow.

        A run may then write the rest. If it fails, it drops the new value, and that frees the room again.
        """
        with self._lock:
            return self._claim(behind, size, outermost)

    def claim_twin(self, form: object, size: int) -> "KeptBuffer | None":
        """Give up the twin, and return a new value in it if it is still as it was left and nobody holds it."""
        with self._lock:
            twin, self.twin = self.twin, None
        if twin is None or twin.form != form:
            return None
        with twin.block._lock:
            return twin.block._claim(None, size, 0) if twin.block._version == twin.version else None

    def as_twin(self, form: object) -> Twin:
        """Return the record by which a newer block refers to this one."""
        return Twin(self, self._version, form)

    def _claim(self, behind: "KeptBuffer | None", size: int, outermost: int) -> "KeptBuffer | None":
        while self._values and self._values[-1]() is None:
            self._values.pop()
        if size > self.size or (self._values[-1]() if self._values else None) is not behind:
            return None
        value, self.twin = KeptBuffer(self, outermost), None
        self._values.append(weakref.ref(value))
        self._version += 1
        return value


@dataclass(frozen=True, eq=False)
class KeptBuffer:
    """One value's elements. They are stored as if the axis `outermost` were the first."""

    block: Block
    outermost: int

    def lies_as(self, shape: Shape, outermost: int) -> bool:
        """Return whether its elements are in the order of a tensor that is stored with that axis outermost."""
        return outermost == self.outermost or effective_axis(shape, outermost) == effective_axis(shape, self.outermost)

    def download(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        """Return a new array with its contents."""
        block, size = self.block, math.prod(shape)
        if block.context is None:
            return in_shape(block.buffer[: size * dtype.itemsize].view(dtype), shape, self.outermost).copy()
        array = np.empty(shape, dtype)
        with driver_errors("download an array"):
            cl.enqueue_copy(cl.CommandQueue(block.context), array.reshape(-1), block.buffer)
        return np.asarray(in_shape(array, shape, self.outermost), order="C")


def effective_axis(shape: Shape, outermost: int) -> int:
    """Return 0 if storing this axis outermost moves no element, and else the axis."""
    return outermost if math.prod(shape[:outermost]) > 1 and shape[outermost] > 1 else 0


def in_shape(elements: Array, shape: Shape, outermost: int) -> Array:
    """Return a view with a tensor's shape, of its elements as they are stored."""
    if not outermost:
        return elements if elements.shape == shape else elements.reshape(shape)
    stored = elements.reshape(shape[outermost], *shape[:outermost], *shape[outermost + 1 :])
    return stored.transpose(_order_of_axes(len(shape), outermost))


@functools.cache
def _order_of_axes(rank: int, outermost: int) -> tuple[int, ...]:
    return *range(1, outermost + 1), 0, *range(outermost + 1, rank)


def in_stored_order(array: Array, outermost: int) -> Array:
    """Return an array's elements as they are stored, in one piece."""
    return np.ascontiguousarray(np.moveaxis(array, outermost, 0) if outermost else array)
