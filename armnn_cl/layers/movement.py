"""Layers that move elements without computing on them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from armnn_cl.ir.graph import Layer, Node, Trait, require
from armnn_cl.ir.packed import as_packed
from armnn_cl.ir.rounding import quantize, round_away, saturate
from armnn_cl.ir.sizes import ceiling, is_open, known_equal, maximum, minimum
from armnn_cl.ir.tensor import Array, DataType, Quantization, Shape, Tensor, TensorInfo, normal_booleans
from armnn_cl.layers.aliases import alias
from armnn_cl.layers.elementwise import stored_values
from armnn_cl.layers.geometry import Padding, checked_axis, checked_padding, require_rank


def require_each_axis(name: str, values: Sequence[object], tensor: Tensor) -> None:
    """Reject a field that does not have one entry for each axis."""
    require(len(values) == len(tensor.shape), f"{name} is {values}; must have an entry for each axis of {tensor.shape}")


def checked_axes(axes: Shape, tensor: Tensor) -> Shape:
    """Distinct axes, counted from the front."""
    counted = tuple(checked_axis(axis, tensor) for axis in axes)
    require(len(set(counted)) == len(counted), f"the axes {axes} name one axis of {tensor.shape} twice")
    return counted


def checked_new_axis(axis: int, tensor: Tensor) -> int:
    """The place of an axis that is added to the tensor's, counted from the front."""
    rank = len(tensor.shape) + 1
    require(-rank <= axis < rank, f"axis {axis} cannot be added to the shape {tensor.shape}")
    return axis % rank


def inverse(permutation: Shape) -> Shape:
    """The permutation that undoes this one."""
    return tuple(sorted(range(len(permutation)), key=permutation.__getitem__))


class Span(NamedTuple):
    """Evenly spaced indices, like a `range` whose ends may be open sizes."""

    start: int
    length: int
    step: int = 1

    @classmethod
    def sliced(cls, size: int, begin: int | None, end: int | None, step: int) -> "Span":
        """Return the indices of Python's `begin:end:step` along an axis."""
        # A window that slides, as over a table of positions, is worth a guard: clamping would leave its length open.
        length = 0 if begin is None or end is None or not is_open(begin) else end - begin
        if begin is not None and not is_open(length) and min(length, step) > 0 and 0 <= begin <= size - length:
            return cls(begin, ceiling(length, step), step)
        low, high = (0, size) if step > 0 else (-1, size - 1)

        def clamped(index: int | None, default: int) -> int:
            return default if index is None else minimum(index, high) if index >= 0 else maximum(index + size, low)

        first, stop = (
            (clamped(begin, low), clamped(end, high)) if step > 0 else (clamped(begin, high), clamped(end, low))
        )
        return cls(first, maximum(ceiling(stop - first if step > 0 else first - stop, abs(step)), 0), step)


@dataclass(frozen=True, kw_only=True)
class Movement(Layer):
    """A layer that does no arithmetic."""

    selects = True
    takes_epilogue = False

    def traits(self, node: Node) -> Trait:
        return Trait.PICKS

    def flops(self, node: Node) -> int:
        return 0


@dataclass(frozen=True, kw_only=True)
class View(Movement):
    """A layer whose result is its input's elements, in their order."""

    rearranges = True
    shares_memory = True
    computes_view = True

    def moved_bytes(self, node: Node, touched: Mapping[Tensor, int]) -> int:
        return 0

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        return [arrays[0].reshape(node.output.shape)]


@dataclass(frozen=True, kw_only=True)
class Picking(Movement):
    """A layer that reads only those elements of its first input that it gives."""

    def moved_bytes(self, node: Node, touched: Mapping[Tensor, int]) -> int:
        source = node.inputs[0]
        unread = source.size - minimum(source.size, node.output.size)
        if as_packed(source.value):
            return super().moved_bytes(node, touched) - unread * source.nbytes // source.size
        return super().moved_bytes(node, touched) - unread * touched.get(source, 0)


@dataclass(frozen=True, kw_only=True)
class Reshape(View):
    """The same elements in another shape. One size may be -1, for whatever is left."""

    keeps_steps = True

    shape: Shape

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source = inputs[0]
        known = math.prod(size for size in self.shape if size != -1)
        shape = [source.size // (known or 1) if size == -1 else size for size in self.shape]
        fits = self.shape.count(-1) <= 1 and all(size >= 0 for size in shape) and math.prod(shape) == source.size
        require(fits, f"the shape {source.shape} cannot become {self.shape}")
        return [source.resized(shape)]


@dataclass(frozen=True, kw_only=True)
class Transpose(Movement):
    """Axis i of the result is axis `permutation[i]` of the input."""

    rearranges = True
    keeps_steps = True
    computes_view = True

    permutation: Shape

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source, quantization = inputs[0], inputs[0].info.quantization
        fits = sorted(self.permutation) == list(range(len(source.shape)))
        require(fits, f"permutation is {self.permutation}; must name each axis of {source.shape} once")
        if quantization and quantization.axis is not None:
            axis = self.permutation.index(quantization.axis)
            quantization = Quantization(quantization.scales, quantization.zero_points, axis)
        return [TensorInfo((source.shape[axis] for axis in self.permutation), source.data_type, quantization)]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        return [arrays[0].transpose(self.permutation).copy()]


@alias(Transpose)
def Permute(*, mapping: Sequence[int]) -> Transpose:
    """Axis i of the input becomes axis `mapping[i]` of the result."""
    require(sorted(mapping) == list(range(len(mapping))), f"Permute: mapping is {mapping}; must name each axis once")
    return Transpose(permutation=inverse(tuple(mapping)))


@dataclass(frozen=True, kw_only=True)
class Slice(Picking):
    """A box of the input. A size of -1 reaches to the end of its axis."""

    rearranges = True
    keeps_steps = True
    per_axis_fields = ("begin", "size")
    computes_view = True

    begin: Shape
    size: Shape

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source = inputs[0]
        require_each_axis("begin", self.begin, source)
        require_each_axis("size", self.size, source)
        rooms = [extent - begin for extent, begin in zip(source.shape, self.begin, strict=True)]
        shape = [room if size == -1 else size for room, size in zip(rooms, self.size, strict=True)]
        fits = all(begin >= 0 and 0 <= size <= room for begin, size, room in zip(self.begin, shape, rooms, strict=True))
        require(fits, f"a box of {self.size} at {self.begin} does not fit the shape {source.shape}")
        return [source.resized(shape)]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        box = (slice(begin, begin + size) for begin, size in zip(self.begin, node.output.shape, strict=True))
        return [np.asarray(arrays[0][tuple(box)])]


@dataclass(frozen=True, kw_only=True)
class StridedSlice(Picking):
    """Python's `begin:end:stride` along each axis. Each of `shrink_axes` must keep one element, and is dropped."""

    rearranges = True
    keeps_steps = True
    per_axis_fields = ("begin", "end", "stride")
    computes_view = True

    begin: tuple[int | None, ...]
    end: tuple[int | None, ...]
    stride: Shape
    shrink_axes: Shape = ()

    def ranges(self, source: Tensor) -> list[Span]:
        """Return the indices that are kept along each axis."""
        return list(map(Span.sliced, source.shape, self.begin, self.end, self.stride))

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source = inputs[0]
        for name in ("begin", "end", "stride"):
            require_each_axis(name, getattr(self, name), source)
        require(all(self.stride), f"stride is {self.stride}; none may be 0")
        shape, dropped = [kept.length for kept in self.ranges(source)], checked_axes(self.shrink_axes, source)
        single = all(shape[axis] == 1 for axis in dropped)
        require(single, f"the slice of {source.shape} has the shape {shape}; axes {dropped} must have size 1")
        return [source.resized(size for axis, size in enumerate(shape) if axis not in dropped)]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        return [arrays[0][tuple(map(slice, self.begin, self.end, self.stride))].reshape(node.output.shape)]


@dataclass(frozen=True, kw_only=True)
class Splitter(Movement):
    """Cuts a tensor into parts of these sizes along an axis."""

    rearranges = True
    axis_field = "axis"
    computes_view = True

    sizes: Shape
    axis: int = -1

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source = inputs[0]
        axis = checked_axis(self.axis, source)
        fits = bool(self.sizes) and all(size >= 0 for size in self.sizes) and sum(self.sizes) == source.shape[axis]
        require(fits, f"the sizes {self.sizes} do not add up to axis {axis} of the shape {source.shape}")
        return [source.resized((*source.shape[:axis], size, *source.shape[axis + 1 :])) for size in self.sizes]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        return np.split(arrays[0], np.cumsum(self.sizes[:-1], dtype=int), self.axis)


@dataclass(frozen=True, kw_only=True)
class Pad(Movement):
    """Surrounds a tensor with a real value, or with its mirror image: Symmetric repeats the edge, Reflect does not.

    A second operand, a scalar, takes the place of `value`.
    """

    operands = ("input", "value")
    optional = 1
    per_axis_fields = ("padding",)

    padding: Padding
    value: float = 0.0
    mode: Literal["Constant", "Reflect", "Symmetric"] = "Constant"

    def numbers(self) -> tuple[float, ...]:
        return (self.value,)

    def fill(self, result: Tensor) -> Array:
        """The value as it is stored."""
        return quantize(np.array(self.value), result)

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source = inputs[0]
        axes = list(zip(source.shape, checked_padding(self.padding, len(source.shape)), strict=True))
        for value in inputs[1:]:
            require(not value.shape, f"value has the shape {value.shape}; must be a scalar")
            require(self.mode == "Constant", f"mode is {self.mode}; must be Constant with a value operand")
        if self.mode != "Constant":
            fits = all(count <= maximum(size - (self.mode == "Reflect"), 0) for size, pair in axes for count in pair)
            require(fits, f"padding is {self.padding}; the shape {source.shape} has too little to mirror")
        return [source.resized(size + sum(pair) for size, pair in axes)]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        if not self.padding:
            return [arrays[0]]
        if self.mode == "Constant":
            fill = arrays[1] if arrays[1:] else self.fill(node.output)
            return [np.pad(arrays[0], self.padding, constant_values=fill)]
        return [np.pad(arrays[0], self.padding, "reflect" if self.mode == "Reflect" else "symmetric")]


@dataclass(frozen=True, kw_only=True)
class Concat(Movement):
    """Joins tensors along an axis, bringing quantized ones to the result's scale."""

    variadic = True
    rearranges = True
    keeps_steps = True
    axis_field = "axis"

    axis: int = -1

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        first = inputs[0]
        axis = checked_axis(self.axis, first)
        before, after = first.shape[:axis], first.shape[axis + 1 :]
        for tensor in inputs:
            fits = len(tensor.shape) == len(first.shape) and tensor.shape == (*before, tensor.shape[axis], *after)
            require(fits, f"the shapes {first.shape} and {tensor.shape} must differ only along axis {axis}")
        return [first.resized((*before, sum(tensor.shape[axis] for tensor in inputs), *after))]

    def table(self, source: Tensor, result: Tensor) -> Array | None:
        """What each byte of an input becomes, if it changes."""
        return _rescaled(stored_values(source), source, result) if _rescales(source, result) else None

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        parts = [
            _rescaled(values, source, node.output) if _rescales(source, node.output) else values
            for values, source in zip(arrays, node.inputs, strict=True)
        ]
        return [np.concatenate(parts, self.axis)]


def _rescales(source: Tensor, result: Tensor) -> bool:
    return source.quantized and source.quantization != result.quantization


def _rescaled(values: Array, source: Tensor, result: Tensor) -> Array:
    scale = np.float32(source.quantization.scale) * (np.float32(1) / np.float32(result.quantization.scale))
    offset = np.float32(-source.quantization.zero_point) * scale
    return saturate(round_away(values.astype(np.float32) * scale + offset), result)


@dataclass(frozen=True, kw_only=True)
class Stack(Movement):
    """Joins tensors of one shape along a new axis."""

    variadic = True
    rearranges = True

    axis: int = 0

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        first = inputs[0]
        axis = checked_new_axis(self.axis, first)
        for tensor in inputs:
            require(tensor.shape == first.shape, f"the shapes {first.shape} and {tensor.shape} must be equal")
        return [first.resized((*first.shape[:axis], len(inputs), *first.shape[axis:]))]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        return [np.stack(arrays, self.axis)]


@dataclass(frozen=True, kw_only=True)
class ReverseV2(Movement):
    """Reverses the order of the elements along some axes."""

    rearranges = True
    axis_field = "axes"

    axes: Shape

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        checked_axes(self.axes, inputs[0])
        return [inputs[0].info]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        return [np.flip(arrays[0], self.axes)]


@dataclass(frozen=True, kw_only=True)
class Tile(Movement):
    """Repeats the whole tensor so many times along each axis."""

    rearranges = True
    per_axis_fields = ("multiples",)

    multiples: Shape

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source = inputs[0]
        require_each_axis("multiples", self.multiples, source)
        require(all(count >= 0 for count in self.multiples), f"multiples is {self.multiples}; none may be negative")
        return [source.resized(size * count for size, count in zip(source.shape, self.multiples, strict=True))]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        return [np.tile(arrays[0], self.multiples)]


@dataclass(frozen=True, kw_only=True)
class BroadcastTo(Movement):
    """Repeats a tensor along its axes of size 1, and along new leading ones, as in numpy."""

    rearranges = True

    shape: Shape

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source = inputs[0]
        sizes = zip(reversed(source.shape), reversed(self.shape), strict=False)
        fits = len(source.shape) <= len(self.shape) and all(
            known_equal(x, 1) or x == wanted or x == 1 for x, wanted in sizes
        )
        require(fits, f"the shape {source.shape} does not broadcast to {self.shape}")
        return [source.resized(self.shape)]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        return [np.broadcast_to(arrays[0], self.shape)]


@dataclass(frozen=True, kw_only=True)
class Fill(BroadcastTo):
    """A tensor of this shape that holds one value, its scalar input, everywhere."""

    operands = ("value",)

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        require_rank("value", inputs[0], 0)
        return super().infer(inputs)


@dataclass(frozen=True, kw_only=True)
class BitCast(Movement):
    """The same bits, read as another type. A narrower type adds a last axis, and a wider one takes it away."""

    shares_memory = True

    data_type: DataType

    def moved_bytes(self, node: Node, touched: Mapping[Tensor, int]) -> int:
        return 0

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        shape, old, new = inputs[0].shape, inputs[0].dtype.itemsize, TensorInfo((), self.data_type).dtype.itemsize
        if new > old:
            fits = shape[-1:] == (new // old,)
            require(
                fits, f"input is {inputs[0].info}; its last axis must have the {new // old} parts of a {self.data_type}"
            )
        return [TensorInfo(shape[:-1] if new > old else (*shape, old // new) if new < old else shape, self.data_type)]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        values = np.ravel(arrays[0]).view(node.output.dtype)
        return [normal_booleans(values).reshape(node.output.shape)]
