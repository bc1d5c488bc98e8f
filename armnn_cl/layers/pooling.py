"""Pooling."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from armnn_cl.ir.graph import Layer, Node, Trait, require
from armnn_cl.ir.rounding import UNCLAMPED, Clamp, dequantize, quantize, round_away, stored_limits
from armnn_cl.ir.sizes import indicator
from armnn_cl.ir.tensor import Array, Shape, Tensor, TensorInfo
from armnn_cl.layers.geometry import Padding, checked_padding, require_rank, require_steps, window_positions, windows


@dataclass(frozen=True, kw_only=True)
class Pooling(Layer):
    """Pools windows of a channels-last tensor. L2 is the root of the mean square.

    Max skips NaNs, unless there is nothing else.
    """

    stores_rows = True

    rank: ClassVar[int]

    operation: Literal["Max", "Average", "L2"] = "Max"
    window: Shape
    stride: Shape
    padding: Padding
    count_padding: bool = False  # whether a mean counts the padding, as zeros
    ceil_mode: bool = False  # whether a last window may pass the end of the padding, if it starts inside the input
    clamp: Clamp = UNCLAMPED

    def quantizes_floats(self, node: Node) -> bool:
        return not self.on_stored_values(node)

    def traits(self, node: Node) -> Trait:
        return Trait.PICKS if self.operation == "Max" else Trait.CARRIES | Trait.SUMS

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source, axes = inputs[0], self.rank - 2
        require_rank("input", source, self.rank)
        require_steps(axes, window=self.window, stride=self.stride)
        pairs = zip(checked_padding(self.padding, axes), self.window, strict=True)
        overlaps = all(count < size for pair, size in pairs for count in pair)
        require(overlaps, f"padding {self.padding} must be smaller than the window {self.window}")
        positions = window_positions(source, self.window, self.stride, (1,) * axes, self._reach(source.shape))
        return [source.resized((source.shape[0], *positions, source.shape[-1]))]

    def on_stored_values(self, node: Node) -> bool:
        """Whether integers are pooled as they are, zero point and all, rather than the numbers that they stand for."""
        source = node.inputs[0]
        return source.quantized and self.operation != "L2" and source.quantization == node.output.quantization

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        source, result = node.inputs[0], node.output
        if self.on_stored_values(node):
            pooled = round_away(self._pooled(arrays[0], source.quantization.zero_point))
            return [np.clip(pooled, *stored_limits(result, self.clamp)).astype(result.dtype)]
        return [quantize(np.clip(self._pooled(dequantize(arrays[0], source), 0), *self.clamp), result)]

    def flops(self, node: Node) -> int:
        return node.output.size * math.prod(self.window)

    def _pooled(self, values: Array, zero: int) -> Array:
        reach, axes = self._reach(values.shape), tuple(range(self.rank - 1, 2 * self.rank - 3))

        def gathered(array: Array, fill: float = 0) -> Array:
            return windows(array, self.window, self.stride, (1,) * len(axes), reach, fill)

        if self.operation == "Max":
            return np.asarray(np.fmax.reduce(gathered(values.astype(np.float32, copy=False), np.nan), axes))
        inside = counts = gathered(np.ones((1, *values.shape[1:-1], 1), np.int64)).sum(axes)
        if self.count_padding:
            padded = np.pad(np.ones(values.shape[1:-1], np.int64), self.padding, constant_values=1)[None, ..., None]
            beyond = tuple((0, far[1] - near[1]) for far, near in zip(reach, self.padding, strict=True))
            counts = windows(padded, self.window, self.stride, (1,) * len(axes), beyond).sum(axes)
        if self.operation == "L2":
            return np.asarray(np.sqrt(gathered(np.square(values)).sum(axes, np.float64) / counts))
        return np.asarray((gathered(values).sum(axes, np.float64) + zero * (counts - inside)) / counts)

    def _reach(self, shape: Shape) -> Padding:
        """The padding, and what the last windows need beyond it."""
        reach = []
        for size, window, step, (before, after) in zip(
            shape[1:-1], self.window, self.stride, self.padding, strict=True
        ):
            extra = (window - size - before - after) % step
            reach.append((before, after + extra * indicator(window - 1, after + extra) if self.ceil_mode else after))
        return tuple(reach)


@dataclass(frozen=True, kw_only=True)
class Pooling2d(Pooling):
    """Pools a (batch, height, width, channel) tensor."""

    rank = 4

    stride: Shape = (1, 1)
    padding: Padding = ((0, 0), (0, 0))


@dataclass(frozen=True, kw_only=True)
class Pooling3d(Pooling):
    """Pools a (batch, depth, height, width, channel) tensor."""

    rank = 5

    stride: Shape = (1, 1, 1)
    padding: Padding = ((0, 0), (0, 0), (0, 0))
