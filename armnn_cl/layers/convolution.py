"""Convolutions, and what all layers that sum products with weights share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from armnn_cl.ir.graph import Computation, Layer, Node, Trait, require
from armnn_cl.ir.packed import as_packed
from armnn_cl.ir.rounding import (
    UNCLAMPED,
    Clamp,
    Requantizer,
    Rounding,
    accumulator_scales,
    centred,
    float32_scales,
    rescale,
    rescale_wide,
    round_away,
    saturate,
)
from armnn_cl.ir.tensor import Array, Shape, Tensor, TensorInfo
from armnn_cl.layers.geometry import (
    Padding,
    Pair,
    bands,
    checked_padding,
    require_rank,
    require_steps,
    spans,
    window_positions,
    windows,
)

BAND_ELEMENTS = 2**21  # of the working memory for one band of a convolution's result


@dataclass(frozen=True, kw_only=True)
class Weighted(Layer):
    """A sum of products, then a bias, a rescaling if it is quantized, and a clamp.

    Float32 rounding takes ties to even. A Signed32 result of quantized operands is the sum of their steps and the
    bias, neither rescaled nor clamped.
    """

    operands = ("input", "weights", "bias")
    optional = 1
    stores_rows = True

    clamp: Clamp = UNCLAMPED
    rounding: Rounding = "FixedPoint"

    def traits(self, node: Node) -> Trait:
        return Trait.MULTIPLIES | Trait.SUMS

    @property
    def channel_axis(self) -> int:
        """The axis of the weights along which the output channels lie."""
        return 0

    def filters(self, weights: Array) -> Array:
        """The weights, with the output channels first."""
        return np.moveaxis(weights, self.channel_axis, 0)

    def terms(self, node: Node) -> int:
        """How many products are summed for each result, at most."""
        return node.inputs[1].size // node.output.shape[-1]

    def sums(self, node: Node, source: Array, weights: Array) -> Array:
        """The sums of products, in the precision of the arguments."""
        raise NotImplementedError

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        if not node.output.size:
            return [np.empty(node.output.shape, node.output.dtype)]
        prepare = self._quantized if node.inputs[0].quantized else self._unquantized
        return [prepare(node, *arrays[1:])(arrays[0])]

    def bind(self, node: Node) -> Computation:
        if not (node.inputs[0].quantized and node.output.size) or any(x.value is None for x in node.inputs[1:]):
            return super().bind(node)
        apply = self._quantized(node, *(tensor.constant for tensor in node.inputs[1:]))
        return lambda arrays: [apply(arrays[0])]

    def flops(self, node: Node) -> int:
        return 2 * node.output.size * self.terms(node)

    def _channels(self, inputs: Sequence[Tensor], rank: int) -> int:
        """The number of output channels, once the weights and the bias are found valid."""
        weights = inputs[1]
        require_rank("weights", weights, rank)
        axis, quantized_axis = self.channel_axis % rank, weights.quantization.axis
        require(quantized_axis in (None, axis), f"weights is quantized along axis {quantized_axis}; must be {axis}")
        channels = weights.shape[axis]
        for bias in inputs[2:]:
            require(bias.shape == (channels,), f"bias has the shape {bias.shape}; must be ({channels},)")
        return channels

    def _in_bands(self, node: Node, source: Array, compute: Callable[[Node, Array], Array]) -> Array:
        """Apply `compute` to the node, or to smaller nodes that each give a part of its result."""
        return compute(node, source)

    def _unquantized(self, node: Node, weights: Array, bias: Array | None = None) -> Callable[[Array], Array]:
        """The layer as a function of its input. It sums in at least 32 bits."""
        working = node.output.dtype if node.output.dtype.itemsize >= 4 else np.float32
        weights = weights if as_packed(weights) and weights.ndim == 2 else weights.astype(working, copy=False)

        def compute(part: Node, values: Array) -> Array:
            sums = _sums(part, values.astype(working, copy=False), weights)
            if bias is not None:
                sums += bias
            if self.clamp != UNCLAMPED:
                np.clip(sums, *self.clamp, out=sums, casting="unsafe")
            return sums.astype(node.output.dtype, copy=False)

        return lambda values: self._in_bands(node, values, compute)

    def _quantized(self, node: Node, weights: Array, bias: Array | None = None) -> Callable[[Array], Array]:
        """The layer as a function of its input. Its sums are whole numbers, in floats wide enough to be exact."""
        source = node.inputs[0]
        dtype = np.float32 if largest_sum(node, weights) <= 2**24 else np.float64
        weights = centred(weights, node.inputs[1]).astype(dtype, "C", copy=False)
        finishers: dict[Shape, Callable[[Array], Array]] = {}

        def compute(part: Node, values: Array) -> Array:
            if part.output.shape not in finishers:
                finishers[part.output.shape] = self._requantizer(part, bias)
            return finishers[part.output.shape](_sums(part, centred(values, source).astype(dtype, copy=False), weights))

        return lambda values: self._in_bands(node, values, compute)

    def _requantizer(self, node: Node, bias: Array | None) -> Callable[[Array], Array]:
        """8-bit layers sum in 32 bits. 16-bit ones sum in 64, unless their bias has 32 and the sum fits."""
        result, scales = node.output, accumulator_scales(node.inputs[0], node.inputs[1], node.output)
        offsets = np.zeros(len(scales), np.int32) if bias is None else bias
        if not result.quantized:
            return lambda sums: sums.astype(np.int32) + offsets
        if self.rounding == "Float32":
            factors, wide = float32_scales(node.inputs[0], node.inputs[1], result), offsets.astype(np.float64)
            return lambda sums: saturate(np.rint((sums + wide).astype(np.float32) * factors), result, self.clamp)
        if self.rounding == "FixedPoint" and result.dtype.itemsize == 1:
            return Requantizer(offsets, scales, result, self.clamp)

        def finish(sums: Array) -> Array:
            totals = sums.astype(np.int64) + offsets
            if self.rounding == "Float64":
                return saturate(round_away(totals * scales), result, self.clamp)
            steps = rescale_wide(totals, scales)
            if bias is not None and bias.dtype == np.int32:
                steps = np.where(np.abs(totals) < 2**31, rescale(totals, scales), steps)
            return saturate(steps, result, self.clamp)

        return finish


def _sums(node: Node, source: Array, weights: Array) -> Array:
    assert isinstance(node.layer, Weighted)
    return node.layer.sums(node, source, weights)


def largest_sum(node: Node, weights: Array | None) -> int:
    """A bound on a quantized layer's sums of products, for any input, and for any weights if none are given."""
    assert isinstance(node.layer, Weighted)
    input_steps, weight_steps = (256**tensor.dtype.itemsize - 1 for tensor in node.inputs[:2])
    any_weights = weight_steps * terms(node)
    if weights is None or not (weights.size and node.inputs[1].quantized):
        return int(input_steps * any_weights)
    steps = node.layer.filters(np.abs(centred(weights, node.inputs[1])))
    return int(input_steps * min(int(steps.reshape(len(steps), -1).sum(1, np.float64).max()), any_weights))


def terms(node: Node) -> int:
    """How many products a weighted layer sums for each result."""
    assert isinstance(node.layer, Weighted)
    return node.layer.terms(node)


@dataclass(frozen=True, kw_only=True)
class Windowed(Weighted):
    """A weighted layer that slides over the spatial axes of a (batch, ..., channel) tensor."""

    rank: ClassVar[int] = 4

    stride: Shape = (1, 1)
    dilation: Shape = (1, 1)
    padding: Padding = ((0, 0), (0, 0))

    def window(self, weights: Tensor | Array) -> Shape:
        """The spatial sizes of the weights."""
        return weights.shape[1:3] if self.rank == 4 else weights.shape[:3]

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source, weights = inputs[:2]
        channels = self._channels(inputs, self.rank)
        require(weights.size, f"weights has the empty shape {weights.shape}")
        require_rank("input", source, self.rank)
        self._check_depth(source.shape[-1], weights, channels)
        return [source.resized((source.shape[0], *self._positions(source, self.window(weights)), channels))]

    def bind(self, node: Node) -> Computation:
        weights = node.inputs[1].value
        if weights is None or as_packed(weights) or weights.flags.c_contiguous or node.inputs[0].quantized:
            return super().bind(node)
        packed = weights.copy()  # or each run would copy a transposed view
        return lambda arrays: self.compute(node, [arrays[0], packed, *arrays[2:]])

    def _in_bands(self, node: Node, source: Array, compute: Callable[[Node, Array], Array]) -> Array:
        """The windows of a whole picture, written out, would take many times the picture's own memory."""
        (first, weights, *others), output = node.inputs, node.output
        # A band as large as the weights costs no more than they do, and spreads the cost of reading them.
        positions = max(max(BAND_ELEMENTS, weights.size) // self._scratch(node), 1)
        if math.prod(output.shape[:-1]) <= positions:
            return compute(node, source)
        result, reach = np.empty(output.shape, output.dtype), spans(self.window(weights), self.dilation)
        for band in bands(output.shape[:-1], positions):
            befores = (before for before, _ in self.padding)
            axes = map(self._needed, band[1:], first.shape[1:-1], reach, self.stride, befores)
            taken, padding = zip(*axes, strict=True)
            values, destination = source[(band[0], *taken)], result[band]
            inputs = (Tensor(first.name, first.resized(values.shape)), weights, *others)
            outputs = (Tensor(output.name, output.resized(destination.shape)),)
            destination[...] = compute(Node(node.name, replace(self, padding=padding), inputs, outputs), values)
        return result

    def _scratch(self, node: Node) -> int:
        """Roughly how many elements `sums` holds for each position of the result."""
        return node.inputs[0].shape[-1] * math.prod(self.stride) + 2 * node.output.shape[-1]

    def _needed(self, band: slice, size: int, span: int, step: int, before: int) -> tuple[slice, Pair]:
        """Along one axis, the part of the input that a band of the result reads, and that part's padding."""
        start, length = band.start * step - before, (band.stop - band.start - 1) * step + span
        first, end = (min(max(place, 0), size) for place in (start, start + length))
        leading = min(max(-start, 0), length)
        return slice(first, end), (leading, length - leading - (end - first))

    def _check_depth(self, depth: int, weights: Tensor, channels: int) -> None:
        raise NotImplementedError

    def _positions(self, source: Tensor, window: Shape) -> Shape:
        return window_positions(source, window, self.stride, self.dilation, self.padding)

    def _patches(self, source: Array, weights: Array) -> Array:
        return windows(source, self.window(weights), self.stride, self.dilation, self.padding)


@dataclass(frozen=True, kw_only=True)
class DepthwiseConvolution2d(Windowed):
    """Weights have the axes (1, height, width, output channel). Each input channel feeds the same number of outputs."""

    @property
    def channel_axis(self) -> int:
        return 3

    def _check_depth(self, depth: int, weights: Tensor, channels: int) -> None:
        fits = weights.shape[0] == 1 and depth and channels % depth == 0
        require(fits, f"weights has the shape {weights.shape}; must be (1, height, width, n * {depth})")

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
class Grouped(Windowed):
    """Each output channel sums over all input channels of its group."""

    groups: int = 1

    def _check_depth(self, depth: int, weights: Tensor, channels: int) -> None:
        needed = weights.size // channels // math.prod(self.window(weights)) * self.groups
        require(depth == needed, f"input has {depth} channels; the weights need {needed}")
        require(self.groups > 0 and channels % self.groups == 0, f"{channels} channels are not {self.groups} groups")

    def _scratch(self, node: Node) -> int:
        return super()._scratch(node) + self.groups * self.terms(node)

    def _products(self, rows: Array, filters: Array) -> Array:
        """(..., group, term) times (channel, term), as (row, channel)."""
        terms = filters.size // len(filters)
        grouped = np.moveaxis(rows.reshape(*rows.shape[:-1], self.groups, filters.shape[-1]), -2, 0)
        sums = grouped.reshape(self.groups, -1, terms) @ filters.reshape(self.groups, -1, terms).swapaxes(1, 2)
        return np.asarray(sums.swapaxes(0, 1).reshape(-1, len(filters)))

    def sums(self, node: Node, source: Array, weights: Array) -> Array:
        return self._products(self._patches(source, weights), self.filters(weights)).reshape(node.output.shape)


@dataclass(frozen=True, kw_only=True)
class Convolution2d(Grouped):
    """Weights have the axes (output channel, height, width, input channel of the group)."""


@dataclass(frozen=True, kw_only=True)
class Convolution3d(Grouped):
    """Weights have the axes (depth, height, width, input channel of the group, output channel)."""

    rank = 5

    stride: Shape = (1, 1, 1)
    dilation: Shape = (1, 1, 1)
    padding: Padding = ((0, 0), (0, 0), (0, 0))

    @property
    def channel_axis(self) -> int:
        return 4


@dataclass(frozen=True, kw_only=True)
class Transposed(Grouped):
    """Each input pixel adds a window to the result, `stride` from its neighbour's. `padding` is then cut off.

    `size` gives the result's spatial sizes instead of the padding at the far ends. Where no window reaches is the bias.
    """

    computes_stepwise = True

    size: Shape | None = None

    def flops(self, node: Node) -> int:
        return 2 * math.prod(node.inputs[0].shape[:-1]) * node.inputs[1].size

    def sums(self, node: Node, source: Array, weights: Array) -> Array:
        filters, result = self.filters(weights), node.output.shape
        sums = np.zeros(result, source.dtype)
        for tap in np.ndindex(filters.shape[1:-1]):
            starts = [place * gap - pair[0] for place, gap, pair in zip(tap, self.dilation, self.padding, strict=True)]
            axes = map(_landing, starts, self.stride, source.shape[1:-1], result[1:-1])
            taken, reached = zip((slice(None), slice(None)), *axes, strict=True)
            sums[reached] += self._products(source[taken], filters[(slice(None), *tap)]).reshape(sums[reached].shape)
        return sums

    def _scratch(self, node: Node) -> int:
        return node.inputs[0].shape[-1] + 2 * node.output.shape[-1]

    def _needed(self, band: slice, size: int, span: int, step: int, before: int) -> tuple[slice, Pair]:
        # Where no window reaches the band's start, what is cut off there is negative.
        taken, _ = _landing(span - 1 - before - band.start, step, size, band.stop - band.start + span - 1)
        return taken, (band.start + before - taken.start * step, 0)

    def _positions(self, source: Tensor, window: Shape) -> Shape:
        rank = len(window)
        require_steps(rank, stride=self.stride, dilation=self.dilation)
        padding = checked_padding(self.padding, rank)
        axes = zip(source.shape[1:-1], self.stride, spans(window, self.dilation), padding, strict=True)
        size = self.size or tuple((count - 1) * step + span - sum(pair) for count, step, span, pair in axes)
        require_steps(rank, size=size)
        return size


def _landing(start: int, step: int, count: int, size: int) -> tuple[slice, slice]:
    """Of `count` elements that are put `step` apart from `start`: those that land within `size`, and where."""
    first = max(-(start // step), 0)
    end = max(min(-((start - size) // step), count), first)
    return slice(first, end), slice(start + first * step, start + end * step, step)


@dataclass(frozen=True, kw_only=True)
class TransposeConvolution2d(Transposed):
    """Weights have the axes (output channel, height, width, input channel of the group)."""


@dataclass(frozen=True, kw_only=True)
class TransposeConvolution3d(Transposed):
    """Weights have the axes (depth, height, width, output channel, input channel of the group)."""

    rank = 5

    stride: Shape = (1, 1, 1)
    dilation: Shape = (1, 1, 1)
    padding: Padding = ((0, 0), (0, 0), (0, 0))

    @property
    def channel_axis(self) -> int:
        return 3
