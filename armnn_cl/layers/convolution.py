"""Layers that sum products with weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cl.graph import Computation, Layer, Node, require
from armnn_cl.layers.geometry import Padding, Pair, require_rank, window_positions, windows
from armnn_cl.rounding import (
    UNCLAMPED,
    Clamp,
    Requantizer,
    Rounding,
    accumulator_scales,
    centred,
    round_away,
    saturate,
)
from armnn_cl.tensor import Array, Tensor, TensorInfo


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
        if node.output.quantized:
            return [self._quantized(node, *arrays[1:])(arrays[0])]
        sums = self.sums(node, arrays[0], arrays[1])
        for bias in arrays[2:]:
            sums += bias
        return [sums if self.clamp == UNCLAMPED else np.clip(sums, *self.clamp, out=sums)]

    def bind(self, node: Node) -> Computation:
        if not node.output.quantized or any(tensor.value is None for tensor in node.inputs[1:]):
            return super().bind(node)
        apply = self._quantized(node, *(tensor.constant for tensor in node.inputs[1:]))
        return lambda arrays: [apply(arrays[0])]

    def flops(self, node: Node) -> int:
        return 2 * node.output.size * terms(node)

    def _quantized(self, node: Node, weights: Array, bias: Array | None = None) -> Callable[[Array], Array]:
        """The layer as a function of its input. Its sums are whole numbers, in floats wide enough to be exact."""
        source, result = node.inputs[0], node.output
        dtype = np.float32 if largest_sum(node, weights) <= 2**24 else np.float64
        weights = centred(weights, node.inputs[1]).astype(dtype, copy=False)
        scales = accumulator_scales(source, node.inputs[1], result)
        offsets = np.zeros(len(scales), np.int32) if bias is None else bias

        def in_float64(sums: Array) -> Array:
            return saturate(round_away((sums.astype(np.int32) + offsets) * scales), result, self.clamp)

        finish = in_float64 if self.rounding == "Float64" else Requantizer(offsets, scales, result, self.clamp)
        return lambda values: finish(self.sums(node, centred(values, source).astype(dtype, copy=False), weights))


def largest_sum(node: Node, weights: Array | None) -> int:
    """A bound on a quantized layer's sums of products, for any input, and for any weights if none are given."""
    if weights is None:
        return 255 * 255 * terms(node)
    steps = np.abs(centred(weights, node.inputs[1]))
    by_channel = steps.T if isinstance(node.layer, DepthwiseConvolution2d) else steps
    return 255 * int(by_channel.reshape(len(by_channel), -1).sum(1, np.float64).max())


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
        patches, filters = self._patches(source, weights), weights.reshape(self.groups, -1, terms(node))
        grouped = np.moveaxis(patches.reshape(*patches.shape[:-1], self.groups, weights.shape[3]), -2, 0)
        sums = grouped.reshape(self.groups, -1, terms(node)) @ filters.swapaxes(1, 2)
        return np.asarray(sums.swapaxes(0, 1).reshape(node.output.shape))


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
        patches, taps = self._patches(source, weights), weights[0]
        if self.stride[1] == 1:  # a row's pixels and channels are then one run, which numpy sums much faster
            patches = patches.transpose(0, 1, 3, 4, 2, 5).reshape(*patches.shape[:2], *taps.shape[:2], -1)
            sums = np.einsum("nyijk,ijk->nyk", patches, np.tile(taps, node.output.shape[2]))
            return np.asarray(sums).reshape(node.output.shape)
        return np.asarray(np.einsum("nyxijc,ijc->nyxc", patches, taps))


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
