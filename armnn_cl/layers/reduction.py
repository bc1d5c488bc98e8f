"""Layers that combine the elements along axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from armnn_cl.graph import Layer, Node
from armnn_cl.layers.geometry import checked_axis
from armnn_cl.rounding import Rescaler, centred, dequantize, mean_fixed_point, quantize, saturate
from armnn_cl.tensor import Array, Shape, Tensor, TensorInfo


@dataclass(frozen=True, kw_only=True)
class Reduce(Layer):
    """Reduces the given axes, or all of them."""

    operation: Literal["Mean"]
    axes: Shape | None = None
    keep_dimensions: bool = False

    def reduced_axes(self, source: Tensor) -> Shape:
        """The axes in order, each once and counted from the front."""
        axes = range(len(source.shape)) if self.axes is None else self.axes
        return tuple(sorted({checked_axis(axis, source) for axis in axes}))

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source = inputs[0]
        axes = self.reduced_axes(source)
        if self.keep_dimensions:
            return [source.resized(1 if axis in axes else size for axis, size in enumerate(source.shape))]
        return [source.resized(size for axis, size in enumerate(source.shape) if axis not in axes)]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        source, result = node.inputs[0], node.output
        count = source.size // max(result.size, 1)
        values = centred(arrays[0], source) if source.quantized else arrays[0]
        sums = np.asarray(values.sum(self.reduced_axes(source), np.float64)).reshape(result.shape)
        if not source.quantized:
            return [np.asarray(sums / count, result.dtype)]
        scale = mean_fixed_point(source.quantization.scale / result.quantization.scale, max(count, 1))
        return [saturate(Rescaler(*scale)(sums.astype(np.int32)), result)]

    def flops(self, node: Node) -> int:
        return node.inputs[0].size


@dataclass(frozen=True, kw_only=True)
class Softmax(Layer):
    """exp(beta * x), normalized along an axis."""

    beta: float = 1.0
    axis: int = -1

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        checked_axis(self.axis, inputs[0])
        return [inputs[0].info]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        values = dequantize(arrays[0], node.inputs[0]) * np.float32(self.beta)
        powers = np.exp(values - values.max(self.axis, keepdims=True, initial=-np.inf))
        return [quantize(powers / powers.sum(self.axis, keepdims=True), node.output)]

    def flops(self, node: Node) -> int:
        return 5 * node.output.size  # maximum, difference, exponential, sum, quotient
