"""Layers that take indices from a tensor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from armnn_cl.ir.graph import Node, Trait, require
from armnn_cl.ir.packed import as_packed
from armnn_cl.ir.sizes import is_open
from armnn_cl.ir.tensor import Array, Shape, Tensor, TensorInfo
from armnn_cl.layers.checked import Checked
from armnn_cl.layers.geometry import checked_axis
from armnn_cl.layers.movement import Movement, Picking, checked_new_axis


class Addressing(NamedTuple):
    """An input's shape, cut into four. Each tuple of indices picks a place in `indexed`."""

    batch: Shape  # shared with the indices
    outer: Shape
    indexed: Shape
    inner: Shape
    tuples: Shape  # the indices' own axes

    @property
    def picked(self) -> Shape:
        """The shape of all that is picked."""
        return (*self.batch, *self.outer, *self.tuples, *self.inner)


def _places(indices: Array, addressing: Addressing) -> tuple[Array, Array]:
    """For each batch and tuple, its flat place among the indexed axes, and whether it has one."""
    sizes = np.array(addressing.indexed, np.int64)
    tuples = indices.reshape(math.prod(addressing.batch), math.prod(addressing.tuples), len(sizes)).astype(np.int64)
    found = np.all((tuples >= -sizes) & (tuples < sizes), -1)
    if not found.any():
        return np.zeros(found.shape, np.intp), found
    # "wrap" steps towards the axis one size at a time, so it must not see a far index.
    near = np.moveaxis(tuples * found[..., None], -1, 0)
    return np.asarray(np.ravel_multi_index(tuple(near), addressing.indexed, mode="wrap")), found


def _shared_batch(batch_dims: int, source: Tensor, indices: Tensor, most: int) -> Shape:
    require(0 <= batch_dims <= most, f"batch_dims is {batch_dims}; must be from 0 to {most}")
    batch = source.shape[:batch_dims]
    fits = indices.shape[:batch_dims] == batch
    require(fits, f"the shapes {source.shape} and {indices.shape} must share their first {batch_dims} sizes")
    return batch


def _by_tuples(source: Tensor, indices: Tensor, batch_dims: int = 0) -> Addressing:
    """The last axis of the indices runs over leading axes of the input."""
    require(indices.shape, "indices is a scalar; must have rank 1 or more")
    batch = _shared_batch(batch_dims, source, indices, len(indices.shape) - 1)
    end = batch_dims + indices.shape[-1]
    fits = batch_dims < end <= len(source.shape)
    require(fits, f"tuples of {indices.shape[-1]} indices do not fit the sizes {source.shape[batch_dims:]}")
    return Addressing(batch, (), source.shape[batch_dims:end], source.shape[end:], indices.shape[batch_dims:-1])


@dataclass(frozen=True, kw_only=True)
class Indexed(Movement, Checked):
    """A layer that reads or writes its input at the places that its indices name.

    `bounds` says which indices it takes. With FromEnd a negative one counts from the end, and with NonNegative it is
    outside its axis. One that is outside raises InputError. Padded is FromEnd without the error: such an index gathers
    zeros and scatters nothing.
    """

    bounds: Literal["FromEnd", "NonNegative", "Padded"] = "FromEnd"

    def addressing(self, source: Tensor, indices: Tensor) -> Addressing:
        """What the indices pick."""
        raise NotImplementedError

    def index_ranges(self, node: Node) -> list[tuple[int, int]]:
        """Return the lowest and the highest index of each axis."""
        sizes = self.addressing(*node.inputs[:2]).indexed
        return [(0 if self.bounds == "NonNegative" else -size, size - 1) for size in sizes]

    def _problem(self, node: Node) -> str | None:
        if self.bounds == "Padded":
            return None
        if is_open(*(high for _, high in self.index_ranges(node))):  # the message serves every size
            return "an index is outside its axis"
        if any(high < 0 for _, high in self.index_ranges(node)):
            return "an index is outside its axis, which is empty"
        allowed = ", then ".join(f"from {low} to {high}" for low, high in self.index_ranges(node))
        return f"an index is outside its axis; must be {allowed}"

    def _accepts(self, node: Node, values: Array) -> bool:
        ranges = self.index_ranges(node)
        columns = zip(values.reshape(-1, len(ranges)).T, ranges, strict=True)
        return not values.size or all(low <= int(x.min()) and int(x.max()) <= high for x, (low, high) in columns)


@dataclass(frozen=True, kw_only=True)
class Gathering(Indexed, Picking):
    """Picks parts of the input. Its first `batch_dims` axes pair up with those of the indices."""

    operands = ("input", "indices")

    batch_dims: int = 0

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        return [inputs[0].resized(self.addressing(*inputs).picked)]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        addressing, result = self.addressing(*node.inputs), node.output
        self._check(node, arrays[1])
        places, found = _places(arrays[1], addressing)
        if not found.any():
            return [np.full(result.shape, result.quantization.zero_point, result.dtype)]
        if packed := as_packed(arrays[0]):  # the rules take one only for picking rows
            picked = packed.rows(places.ravel()).reshape(*places.shape, 1, -1)
        else:
            table = arrays[0].reshape([math.prod(part) for part in addressing[:4]])
            picked = table[np.arange(len(table))[:, None], :, places]  # (batch, tuple, outer, inner)
        picked[~found] = result.quantization.zero_point
        return [picked.swapaxes(1, 2).reshape(result.shape)]


@dataclass(frozen=True, kw_only=True)
class Gather(Gathering):
    """Picks along one axis, which the axes of the indices replace."""

    axis: int = 0

    def addressing(self, source: Tensor, indices: Tensor) -> Addressing:
        axis, shape = checked_axis(self.axis, source), source.shape
        batch = _shared_batch(self.batch_dims, source, indices, axis)
        outer, tuples = shape[len(batch) : axis], indices.shape[len(batch) :]
        return Addressing(batch, outer, (shape[axis],), shape[axis + 1 :], tuples)


@dataclass(frozen=True, kw_only=True)
class GatherNd(Gathering):
    """Picks along leading axes, by the tuples that lie along the last axis of the indices."""

    def addressing(self, source: Tensor, indices: Tensor) -> Addressing:
        return _by_tuples(source, indices, self.batch_dims)


_COMBINATIONS: dict[str, np.ufunc] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Max": np.maximum,
    "Min": np.minimum,
}


@dataclass(frozen=True, kw_only=True)
class ScatterNd(Indexed):
    """The input, with the updates applied in their order at the places that GatherNd would read."""

    operands = ("input", "indices", "updates")

    operation: Literal["Update", "Add", "Sub", "Mul", "Max", "Min"] = "Update"

    def traits(self, node: Node) -> Trait:
        return Trait.PICKS if self.operation in ("Update", "Max", "Min") else Trait.CARRIES | Trait.SUMS

    def addressing(self, source: Tensor, indices: Tensor) -> Addressing:
        """What the indices pick."""
        return _by_tuples(source, indices)

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source, indices, updates = inputs
        picked = self.addressing(source, indices).picked
        require(updates.shape == picked, f"updates has the shape {updates.shape}; must have {picked}")
        return [source.info]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        addressing, result = self.addressing(*node.inputs[:2]), node.output
        self._check(node, arrays[1])
        (places,), (found,) = _places(arrays[1], addressing)
        wide = np.dtype(np.int32 if result.quantized else np.float32 if result.dtype == np.float16 else result.dtype)
        inner, zero = math.prod(addressing.inner), result.quantization.zero_point
        values = arrays[0].reshape(math.prod(addressing.indexed), inner).astype(wide)
        updates = arrays[2].reshape(len(places), inner)[found].astype(wide)
        if self.operation == "Update":
            values[places[found]] = updates
        else:
            steps = updates - zero if zero and self.operation in ("Add", "Sub") else updates
            _COMBINATIONS[self.operation].at(values, places[found], steps)
        if result.quantized:
            values = np.clip(values, np.iinfo(result.dtype).min, np.iinfo(result.dtype).max)
        return [values.astype(result.dtype, copy=False).reshape(result.shape)]

    def flops(self, node: Node) -> int:
        return 0 if self.operation == "Update" else node.inputs[2].size


@dataclass(frozen=True, kw_only=True)
class OneHot(Movement):
    """A new axis of `depth` places, with `on` at each index and `off` elsewhere. A negative index has no place."""

    operands = ("indices", "on", "off")

    depth: int
    axis: int = -1

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        indices, on, off = inputs
        axis = checked_new_axis(self.axis, indices)
        require(self.depth >= 0, f"depth is {self.depth}; must not be negative")
        require(on.size == off.size == 1, f"on and off have the shapes {on.shape} and {off.shape}; must be one number")
        return [on.resized((*indices.shape[:axis], self.depth, *indices.shape[axis:]))]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        indices, on, off = arrays
        hits = np.moveaxis(indices[..., None] == np.arange(self.depth), -1, self.axis)
        return [np.where(hits, on.reshape(()), off.reshape(()))]
