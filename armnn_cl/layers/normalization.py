"""Layers that scale each element by what lies along an axis or around it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from armnn_cl.ir.graph import Node, Trait, require
from armnn_cl.ir.rounding import saturate
from armnn_cl.ir.tensor import Array, Shape, Tensor, TensorInfo
from armnn_cl.layers.fixed_normalization import softmax_of_bytes, softmax_of_shorts, unit_vectors
from armnn_cl.layers.geometry import checked_axis
from armnn_cl.layers.real import Real

Arithmetic = Literal["Float32", "FixedPoint"]


@dataclass(frozen=True, kw_only=True)
class Normalizing(Real):
    """Takes statistics over a run of axes, and applies them to each element."""

    def traits(self, node: Node) -> Trait:
        return Trait.AMPLIFIES

    def quantizes_floats(self, node: Node) -> bool:
        return not self.in_fixed_point(node)

    def spanned_axes(self, source: Tensor) -> Shape:
        """The neighbouring axes that the statistics are taken over, counted from the front."""
        raise NotImplementedError

    def length(self, source: Tensor) -> int:
        """How many elements share their statistics."""
        return math.prod(source.shape[axis] for axis in self.spanned_axes(source))

    def in_fixed_point(self, node: Node) -> bool:
        """Whether the node computes with integers."""
        return False

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        self.spanned_axes(inputs[0])
        return [inputs[0].info]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        return [self.real(node, *arrays)] if node.output.dtype == np.float64 else super().compute(node, arrays)

    def flops(self, node: Node) -> int:
        return 5 * node.output.size  # as in softmax: maximum, difference, exponential, sum, quotient


@dataclass(frozen=True, kw_only=True)
class AlongAxis(Normalizing):
    axis: int = -1

    def spanned_axes(self, source: Tensor) -> Shape:
        return (checked_axis(self.axis, source),)


def _stored_as(tensor: Tensor, scale: float, zero_point: int) -> bool:
    quantization = tensor.quantization
    return math.isclose(quantization.scale, scale, rel_tol=1e-3) and quantization.zero_point == zero_point


def _below_maximum(values: Array, beta: float, axis: int) -> Array:
    scaled = values * np.float32(beta)
    return np.asarray(scaled - scaled.max(axis, keepdims=True, initial=-np.inf))


@dataclass(frozen=True, kw_only=True)
class Softmax(AlongAxis):
    """exp(beta * x), normalized along an axis.

    FixedPoint rounding is defined for results whose steps divide 0 to 1 evenly; all others round from float32.
    """

    beta: float = 1.0
    rounding: Arithmetic = "Float32"

    def traits(self, node: Node) -> Trait:
        return super().traits(node) | Trait.EXPONENTIATES | Trait.PROBABILITIES

    def step(self, source: Tensor) -> float:
        """What one step of a quantized input adds to the exponent."""
        return self.beta * source.quantization.scale

    def in_fixed_point(self, node: Node) -> bool:
        source, result = node.inputs[0], node.output
        if self.rounding != "FixedPoint" or not (source.quantized and result.quantized and source.size):
            return False
        # The limits keep sums and exponents within 32 bits.
        if source.dtype.itemsize == 2:
            return _stored_as(result, 2**-15, 0) and self.length(source) < 2**16 and 0 < self.step(source) < 2
        limits = np.iinfo(result.dtype)
        evenly = _stored_as(result, 2.0**-limits.bits, limits.min)
        return evenly and self.length(source) < 2**12 and 2**-26 < self.step(source) < 16

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        if not self.in_fixed_point(node):
            return super().compute(node, arrays)
        source, result = node.inputs[0], node.output
        distances = arrays[0].max(self.axis, keepdims=True).astype(np.int32) - arrays[0]
        if source.dtype.itemsize == 2:
            return [saturate(softmax_of_shorts(distances, float(np.float32(self.step(source))), self.axis), result)]
        return [saturate(softmax_of_bytes(distances, self.step(source), self.axis, 8 * result.dtype.itemsize), result)]

    def real(self, node: Node, *values: Array) -> Array:
        powers = np.exp(_below_maximum(values[0], self.beta, self.axis))
        return np.asarray(powers / powers.sum(self.axis, keepdims=True))


@dataclass(frozen=True, kw_only=True)
class LogSoftmax(AlongAxis):
    """The logarithm of Softmax."""

    beta: float = 1.0

    def traits(self, node: Node) -> Trait:
        return super().traits(node) | Trait.EXPONENTIATES | Trait.CARRIES | Trait.NEAR_ONE

    def real(self, node: Node, *values: Array) -> Array:
        exponents = _below_maximum(values[0], self.beta, self.axis)
        # The maximum's power is 1. Leaving it out of the sum keeps a result near zero from rounding to zero.
        peaks = (exponents == 0).astype(exponents.dtype)
        rest = (np.exp(exponents) - peaks).sum(self.axis, keepdims=True)
        return np.asarray(exponents - np.log1p(rest + (peaks.sum(self.axis, keepdims=True) - 1)))


@dataclass(frozen=True, kw_only=True)
class L2Normalization(AlongAxis):
    """x / sqrt(max(sum of squares along an axis, epsilon)).

    FixedPoint rounding is defined for 8-bit results from -1 to 1, and needs no epsilon; all others round from float32.
    """

    epsilon: float = 1e-12
    rounding: Arithmetic = "Float32"

    def in_fixed_point(self, node: Node) -> bool:
        source, result = node.inputs[0], node.output
        if self.rounding != "FixedPoint" or not (source.quantized and source.dtype.itemsize == 1):
            return False
        return _stored_as(result, 2**-7, np.iinfo(source.dtype).min + 128) and self.length(source) <= 2**13

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        if not self.in_fixed_point(node):
            return super().compute(node, arrays)
        steps = arrays[0].astype(np.int64) - node.inputs[0].quantization.zero_point
        return [saturate(unit_vectors(steps, self.axis, signed=node.output.dtype.kind == "i"), node.output)]

    def real(self, node: Node, *values: Array) -> Array:
        squares = np.square(values[0]).sum(self.axis, keepdims=True)
        return np.asarray(values[0] / np.sqrt(np.maximum(squares, squares.dtype.type(self.epsilon))))


@dataclass(frozen=True, kw_only=True)
class LayerNormalization(AlongAxis):
    """(x - mean) / sqrt(variance + epsilon) along one axis. A scale and a bias are elementwise layers behind it."""

    epsilon: float = 1e-5

    def real(self, node: Node, *values: Array) -> Array:
        return _standardized(values[0], self.spanned_axes(node.output), self.epsilon)


@dataclass(frozen=True, kw_only=True)
class RMSNormalization(AlongAxis):
    """x / sqrt(mean of the squares along one axis + epsilon). A scale is an elementwise layer behind it."""

    epsilon: float = 1e-5

    def traits(self, node: Node) -> Trait:
        # Its input is a language model's residual stream, in which a few channels grow to the end of the halves' range.
        return super().traits(node) | Trait.SINGULAR

    def real(self, node: Node, *values: Array) -> Array:
        squares = np.square(values[0]).sum(self.axis, keepdims=True) / max(self.length(node.output), 1)
        return np.asarray(values[0] / np.sqrt(squares + self.epsilon))


def _standardized(values: Array, axes: Shape, epsilon: float) -> Array:
    length = math.prod(values.shape[axis] for axis in axes)
    deviations = values - values.sum(axes, np.float64, keepdims=True) / length
    variance = np.square(deviations).sum(axes, keepdims=True) / length
    return np.asarray(deviations / np.sqrt(variance + epsilon))


def _spatial_axes(source: Tensor) -> Shape:
    require(len(source.shape) >= 3, f"input has the shape {source.shape}; must have a batch, positions and channels")
    return tuple(range(1, len(source.shape) - 1))


@dataclass(frozen=True, kw_only=True)
class InstanceNormalization(Normalizing):
    """gamma * (x - mean) / sqrt(variance + epsilon) + beta, over the positions of each channel of each image."""

    gamma: float = 1.0
    beta: float = 0.0
    epsilon: float = 1e-12

    def spanned_axes(self, source: Tensor) -> Shape:
        return _spatial_axes(source)

    def real(self, node: Node, *values: Array) -> Array:
        return _standardized(values[0], self.spanned_axes(node.output), self.epsilon) * self.gamma + self.beta


@dataclass(frozen=True, kw_only=True)
class Normalization(Real):
    """Local response normalization: x / (bias + alpha * sum of the squares in a window) ** beta.

    The window has `size` elements Across the channels, or along each spatial axis Within one channel.
    An even one reaches further forward than back.
    """

    operation: Literal["Across", "Within"] = "Across"
    size: int
    alpha: float = 1.0
    beta: float = 0.5
    bias: float = 1.0

    def reaches(self, source: Tensor) -> dict[int, tuple[int, int]]:
        """How far the window reaches back and forward along each of its axes, without leaving the tensor for good."""
        axes = (checked_axis(-1, source),) if self.operation == "Across" else _spatial_axes(source)
        return {
            axis: (min((self.size - 1) // 2, source.shape[axis]), min(self.size // 2, source.shape[axis]))
            for axis in axes
        }

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        require(self.size > 0, f"size is {self.size}; must be positive")
        self.reaches(inputs[0])
        return [inputs[0].info]

    def real(self, node: Node, *values: Array) -> Array:
        sums = np.square(values[0])
        for axis, reach in self.reaches(node.output).items() if sums.size else ():
            padded = np.pad(sums, [reach if other == axis else (0, 0) for other in range(sums.ndim)])
            sums = sum(np.moveaxis(sliding_window_view(padded, sum(reach) + 1, axis), -1, 0), np.zeros_like(sums))
        return np.asarray(values[0] * (np.float32(self.bias) + np.float32(self.alpha) * sums) ** np.float32(-self.beta))

    def flops(self, node: Node) -> int:
        window = math.prod(sum(reach) + 1 for reach in self.reaches(node.output).values())
        return (2 * window + 4) * node.output.size
