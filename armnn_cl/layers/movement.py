"""Layers that move elements without computing on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cl.graph import Layer, Node, require
from armnn_cl.layers.elementwise import stored_values
from armnn_cl.layers.geometry import Padding, checked_axis, checked_padding
from armnn_cl.rounding import quantize, round_away, saturate
from armnn_cl.tensor import Array, Shape, Tensor, TensorInfo


@dataclass(frozen=True, kw_only=True)
class Movement(Layer):
    """A layer that does no arithmetic."""

    def flops(self, node: Node) -> int:
        return 0


@dataclass(frozen=True, kw_only=True)
class View(Movement):
    """A layer whose result is its input's elements, in their order."""

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        return [arrays[0].reshape(node.output.shape)]


@dataclass(frozen=True, kw_only=True)
class Reshape(View):
    """The same elements in another shape. One size may be -1, for whatever is left."""

    shape: Shape

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source = inputs[0]
        known = math.prod(size for size in self.shape if size != -1)
        shape = [source.size // max(known, 1) if size == -1 else size for size in self.shape]
        fits = self.shape.count(-1) <= 1 and min(shape, default=0) >= 0 and math.prod(shape) == source.size
        require(fits, f"the shape {source.shape} cannot become {self.shape}")
        return [source.resized(shape)]


@dataclass(frozen=True, kw_only=True)
class Pad(Movement):
    """Surrounds a tensor with a real value."""

    padding: Padding
    value: float = 0.0

    def fill(self, result: Tensor) -> Array:
        """The value as it is stored."""
        return quantize(np.array(self.value), result)

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source = inputs[0]
        padding = checked_padding(self.padding, len(source.shape))
        return [source.resized(size + sum(pair) for size, pair in zip(source.shape, padding, strict=True))]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        return [np.pad(arrays[0], self.padding, constant_values=self.fill(node.output)) if self.padding else arrays[0]]


@dataclass(frozen=True, kw_only=True)
class Concat(Movement):
    """Joins tensors along an axis, bringing quantized ones to the result's scale."""

    variadic = True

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
        if not source.quantized or source.quantization == result.quantization:
            return None
        scale = np.float32(source.quantization.scale) * (np.float32(1) / np.float32(result.quantization.scale))
        offset = np.float32(-source.quantization.zero_point) * scale
        return saturate(round_away(stored_values(source).astype(np.float32) * scale + offset), result)

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        tables = [self.table(source, node.output) for source in node.inputs]
        parts = [x if table is None else table.take(x.view(np.uint8)) for x, table in zip(arrays, tables, strict=True)]
        return [np.concatenate(parts, self.axis)]
