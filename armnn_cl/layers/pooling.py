"""Pooling."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from armnn_cl.graph import Layer, Node, require
from armnn_cl.layers.geometry import Padding, Pair, window_positions, windows
from armnn_cl.rounding import UNCLAMPED, Clamp, round_away, stored_limits
from armnn_cl.tensor import Array, Tensor, TensorInfo


@dataclass(frozen=True, kw_only=True)
class Pooling2d(Layer):
    """Pools windows of a (batch, height, width, channel) tensor. Padding takes no part in the result."""

    operation: Literal["Max", "Average"] = "Max"
    window: Pair
    stride: Pair = (1, 1)
    padding: Padding = ((0, 0), (0, 0))
    clamp: Clamp = UNCLAMPED

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source = inputs[0]
        positions = window_positions(source, self.window, self.stride, (1, 1), self.padding)
        overlaps = all(max(pair) < size for pair, size in zip(self.padding, self.window, strict=True))
        require(overlaps, f"padding {self.padding} must be smaller than the window {self.window}")
        return [source.resized((source.shape[0], *positions, source.shape[3]))]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        result = node.output
        if self.operation == "Max":
            pooled = self._windows(arrays[0].astype(np.float32), -np.inf).max((3, 4))
        else:
            counts = self._windows(np.ones_like(arrays[0][:1, :, :, :1]), 0).sum((3, 4))
            pooled = self._windows(arrays[0], 0).sum((3, 4), np.float64) / counts
        if result.quantized:  # the stored values are averaged, with their zero point
            return [np.clip(round_away(pooled), *stored_limits(result, self.clamp)).astype(result.dtype)]
        return [np.clip(pooled, *self.clamp).astype(result.dtype)]

    def flops(self, node: Node) -> int:
        return node.output.size * math.prod(self.window)

    def _windows(self, values: Array, fill: float) -> Array:
        return windows(values, self.window, self.stride, (1, 1), self.padding, fill)
