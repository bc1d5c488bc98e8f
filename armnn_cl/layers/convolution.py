"""Layers that sum products with weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cl.graph import Layer, Node, require
from armnn_cl.layers.geometry import Padding, Pair, require_rank, window_positions, windows
from armnn_cl.rounding import (
    UNCLAMPED,
    Clamp,
    Rounding,
    accumulator_scales,
    centred,
    fixed_point,
    rescale,
    round_away,
    saturate,
)
from armnn_cl.tensor import Array, Tensor, TensorInfo

EXACT_TERMS = 2**24 // 255**2  # float32 sums this many products of 8-bit differences exactly
_BLOCK = 1 << 15  # elements that are requantized at a time, so that the passes over them stay in cache


@dataclass(frozen=True, kw_only=True)
class Weighted(Layer):
    """A sum of products, then a bias, a rescaling if it is quantized, and a clamp."""

    operands = ("input", "weights", "bias")
    optional = 1

    clamp: Clamp = UNCLAMPED
    rounding: Rounding = "FixedPoint"

    def sums(self, node: Node, source: Array, weights: Array) -> Array:
        """The sums of products, in the precision of the arguments."""
        raise NotImplementedError

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        source, weights, *bias = arrays
        if not node.output.quantized:
            sums = self.sums(node, source, weights)
            if bias:
                sums += bias[0]
            return [sums if self.clamp == UNCLAMPED else np.clip(sums, *self.clamp, out=sums)]
        source, weights = centred(source, node.inputs[0]), centred(weights, node.inputs[1])
        if terms(node) > EXACT_TERMS:
            source, weights = source.astype(np.float64), weights.astype(np.float64)
        return [self._requantize(node, self.sums(node, source, weights), bias[0] if bias else np.zeros(1, np.int32))]

    def flops(self, node: Node) -> int:
        return 2 * node.output.size * terms(node)

    def _requantize(self, node: Node, sums: Array, bias: Array) -> Array:
        scales = accumulator_scales(node.inputs[0], node.inputs[1], node.output)
        multiplier, exponent = fixed_point(scales)
        rows = sums.reshape(-1, len(scales))
        result = np.empty(rows.shape, node.output.dtype)
        step = _BLOCK // len(scales) + 1
        for start in range(0, len(rows), step):
            block = rows[start : start + step].astype(np.int32) + bias
            steps = round_away(block * scales) if self.rounding == "Float64" else rescale(block, multiplier, exponent)
            result[start : start + step] = saturate(steps, node.output, self.clamp)
        return result.reshape(sums.shape)


def terms(node: Node) -> int:
    """How many products a weighted layer sums for each result."""
    return node.inputs[1].size // node.output.shape[-1]


def _check_weights(inputs: Sequence[Tensor], rank: int, axis: int) -> int:
    """The number of output channels, which lie along `axis` of the weights."""
    weights = inputs[1]
    require_rank("weights", weights, rank)
    require(weights.size, f"weights has the empty shape {weights.shape}")
    channels, quantized_axis = weights.shape[axis], weights.quantization.axis
    require(quantized_axis in (None, axis), f"weights is quantized along axis {quantized_axis}; must be {axis}")
    for bias in inputs[2:]:
        require(bias.shape == (channels,), f"bias has the shape {bias.shape}; must be ({channels},)")
    return channels


@dataclass(frozen=True, kw_only=True)
class Windowed(Weighted):
    """A weighted layer that slides over a (batch, height, width, channel) tensor."""

    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: Padding = ((0, 0), (0, 0))

    def _result(self, source: Tensor, weights: Tensor, channels: int) -> TensorInfo:
        positions = window_positions(source, weights.shape[1:3], self.stride, self.dilation, self.padding)
        return source.resized((source.shape[0], *positions, channels))

    def _patches(self, source: Array, weights: Array) -> Array:
        return windows(source, weights.shape[1:3], self.stride, self.dilation, self.padding)


@dataclass(frozen=True, kw_only=True)
class Convolution2d(Windowed):
    """Weights have the axes (output channel, height, width, input channel of the group)."""

    groups: int = 1

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source, weights = inputs[:2]
        channels = _check_weights(inputs, 4, 0)
        result = self._result(source, weights, channels)
        needed = weights.shape[3] * self.groups
        require(source.shape[3] == needed, f"input has {source.shape[3]} channels; the weights need {needed}")
        require(self.groups > 0 and channels % self.groups == 0, f"{channels} channels are not {self.groups} groups")
        return [result]

    def sums(self, node: Node, source: Array, weights: Array) -> Array:
        groups = zip(
            np.split(self._patches(source, weights), self.groups, -1), np.split(weights, self.groups), strict=True
        )
        parts = [patches.reshape(-1, terms(node)) @ filters.reshape(-1, terms(node)).T for patches, filters in groups]
        return np.asarray(parts[0] if self.groups == 1 else np.hstack(parts)).reshape(node.output.shape)


@dataclass(frozen=True, kw_only=True)
class DepthwiseConvolution2d(Windowed):
    """Weights have the axes (1, height, width, output channel). Each input channel feeds the same number of outputs."""

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source, weights = inputs[:2]
        channels = _check_weights(inputs, 4, 3)
        result = self._result(source, weights, channels)
        fits = weights.shape[0] == 1 and source.shape[3] and channels % source.shape[3] == 0
        require(fits, f"weights has the shape {weights.shape}; must be (1, height, width, n * {source.shape[3]})")
        return [result]

    def sums(self, node: Node, source: Array, weights: Array) -> Array:
        if multiplier := weights.shape[3] // source.shape[3] - 1:
            source = np.repeat(source, multiplier + 1, axis=3)
        return np.asarray(np.einsum("nyxijc,ijc->nyxc", self._patches(source, weights), weights[0]))


@dataclass(frozen=True, kw_only=True)
class FullyConnected(Weighted):
    """Weights have the axes (output, input). The input is cut into rows, unless `keep_dimensions` is set."""

    keep_dimensions: bool = False

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source, channels, depth = inputs[0], _check_weights(inputs, 2, 0), inputs[1].shape[1]
        fits = source.shape[-1:] == (depth,) if self.keep_dimensions else source.size % depth == 0
        require(fits, f"input has the shape {source.shape}, which is not rows of {depth}")
        return [
            source.resized((*source.shape[:-1], channels) if self.keep_dimensions else (source.size // depth, channels))
        ]

    def sums(self, node: Node, source: Array, weights: Array) -> Array:
        return np.asarray(source.reshape(-1, weights.shape[1]) @ weights.T).reshape(node.output.shape)
