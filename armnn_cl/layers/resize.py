"""Resizing of images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from armnn_cl.ir.graph import Layer, Node, Trait, require
from armnn_cl.ir.reals import float32
from armnn_cl.ir.rounding import dequantize, quantize, round_away
from armnn_cl.ir.sizes import indicator, maximum
from armnn_cl.ir.tensor import Array, Tensor, TensorInfo
from armnn_cl.layers.geometry import Pair, require_rank, require_steps

FRACTION_BITS = 10  # of the coordinates with which signed tensors are interpolated


def cubic_weights(distances: Array, a: float) -> Array:
    """Keys's cubic filter, whose slope at a distance of 1 is `a`."""
    near = ((a + 2) * distances - a - 3) * distances**2 + 1
    far = a * (distances - 1) * (distances - 2) ** 2
    return np.asarray(np.where(distances <= 1, near, far * (distances < 2)))


@dataclass(frozen=True, kw_only=True)
class Resize(Layer):
    """Resizes a (batch, height, width, channel) tensor to `size`."""

    stores_rows = True

    operation: Literal["Bilinear", "NearestNeighbor"] = "Bilinear"
    size: Pair
    align_corners: bool = False
    half_pixel_centers: bool = False

    def quantizes_floats(self, node: Node) -> bool:
        return not (self.in_fixed_point(node) or (self.on_stored_values(node) and self.operation != "Bilinear"))

    def traits(self, node: Node) -> Trait:
        return Trait.SUMS | (Trait.PICKS if self.operation == "NearestNeighbor" else Trait.CARRIES)

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source = inputs[0]
        require_rank("input", source, 4)
        require_steps(2, size=self.size)
        require(all(size > 0 for size in source.shape[1:3]), f"input has the empty shape {source.shape}")
        both = self.operation == "Bilinear" and self.align_corners and self.half_pixel_centers
        require(not both, "align_corners and half_pixel_centers exclude each other")
        return [source.resized((source.shape[0], *self.size, source.shape[3]))]

    def on_stored_values(self, node: Node) -> bool:
        """Whether integers are resized as they are, zero point and all, rather than the numbers that they stand for."""
        return node.output.quantized and node.inputs[0].quantization == node.output.quantization

    def in_fixed_point(self, node: Node) -> bool:
        """Whether the interpolation is done in integers."""
        return self.operation == "Bilinear" and self.on_stored_values(node) and node.output.dtype.kind == "i"

    def step(self, node: Node, axis: int) -> float:
        """How far apart in the input two neighbours of the output lie."""
        old, new = node.inputs[0].shape[axis], self.size[axis - 1]
        if self.align_corners:
            old, new = old - indicator(new, 2), maximum(new - 1, 1)
        if self.in_fixed_point(node):
            return ((old << FRACTION_BITS) + new // 2) // new
        return float32(float32(old) / float32(new))

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        result, stored, fixed = node.output, self.on_stored_values(node), self.in_fixed_point(node)
        values = arrays[0] if stored else dequantize(arrays[0], node.inputs[0])
        if self.operation == "NearestNeighbor":
            values = values.take(self.nearest(node, 1), 1).take(self.nearest(node, 2), 2)
            return [values if stored else quantize(values, result)]
        values = values.astype(f"i{4 * values.itemsize}" if fixed else np.float32, copy=False)
        rows, columns = self._neighbours(node, 1), self._neighbours(node, 2)
        total = np.asarray(
            sum(
                (values.take(y, 1) * y_weight[:, None, None]).take(x, 2) * x_weight[:, None]
                for x, x_weight in columns
                for y, y_weight in rows
            )
        )
        if fixed:
            return [round_away(total / 4.0**FRACTION_BITS).astype(result.dtype)]
        return [(total + np.float32(0.5)).astype(result.dtype) if stored else quantize(total, result)]

    def flops(self, node: Node) -> int:
        return 8 * node.output.size if self.operation == "Bilinear" else 0

    def nearest(self, node: Node, axis: int) -> Array:
        """The input's index for each of the output's."""
        centres = np.arange(self.size[axis - 1], dtype=np.float32) + np.float32(self.half_pixel_centers / 2)
        positions = centres * np.float32(self.step(node, axis))
        nearest = round_away(positions) if self.align_corners else np.floor(positions)
        return np.asarray(np.minimum(nearest, node.inputs[0].shape[axis] - 1), np.intp)

    def positions(self, node: Node, axis: int) -> Array:
        """Where in the input each index of the output is interpolated."""
        step: Any = (np.int32 if self.in_fixed_point(node) else np.float32)(self.step(node, axis))
        indices: Array = np.arange(self.size[axis - 1], dtype=step.dtype)
        if self.in_fixed_point(node):
            return np.asarray(indices * step + (step // 2 - (1 << FRACTION_BITS) // 2) * self.half_pixel_centers)
        half = np.float32(self.half_pixel_centers / 2)
        return np.asarray((indices + half) * step - half)

    def _neighbours(self, node: Node, axis: int) -> list[tuple[Array, Array]]:
        """The lower and the upper neighbours along an axis, each with its weights."""
        positions, last = self.positions(node, axis), node.inputs[0].shape[axis] - 1
        one = 1 << FRACTION_BITS if self.in_fixed_point(node) else 1
        lower, upper = np.clip(positions // one, 0, last), np.clip(-(-positions // one), 0, last)
        weight = positions - lower * one
        return [(lower.astype(np.intp), one - weight), (upper.astype(np.intp), weight)]
