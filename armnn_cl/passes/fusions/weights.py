"""Folds what is linear in each channel into the weights before it, and zero padding into the convolution behind it."""

from dataclasses import replace

import numpy as np

from armnn_cl import layers
from armnn_cl.ir.graph import Node
from armnn_cl.ir.packed import as_packed
from armnn_cl.ir.rounding import UNCLAMPED, Clamp
from armnn_cl.ir.sizes import known_alike
from armnn_cl.ir.tensor import Array, DataType, Tensor
from armnn_cl.layers.convolution import Weighted, Windowed
from armnn_cl.passes.patterns import Rewriter, fuses

_FLOATS = (DataType.Float32, DataType.Float16)


def _folded(rewriter: Rewriter, source: Tensor, factors: Array, shifts: Array, clamp: Clamp) -> Tensor | None:
    """clamp(source * factors + shifts), from the weighted layer that makes `source`, perhaps in another shape."""
    reshape = rewriter.producer(source, layers.Reshape)
    node = rewriter.producer(reshape.inputs[0] if reshape else source, Weighted)
    if node is None or node.output.shape[-1:] != source.shape[-1:] or node.output.data_type not in _FLOATS:
        return None
    layer, (operand, weights, *bias) = node.layer, node.inputs
    assert isinstance(layer, Weighted)
    if layer.clamp != UNCLAMPED or any(x.value is None or x.data_type != source.data_type for x in (weights, *bias)):
        return None
    with np.errstate(all="ignore"):
        shifts = shifts + sum(tensor.constant * factors for tensor in bias)
        offsets = np.broadcast_to(shifts, source.shape[-1:]).astype(source.dtype)
        if (factors != 1).any():
            if as_packed(weights.value):
                return None
            scaled = np.moveaxis(weights.constant, layer.channel_axis, -1) * factors.astype(np.float32)
            # Rounding halves a second time loses bits, and all of them below 2^-24. A kernel applies the factor anyway.
            if not np.array_equal(scaled.astype(source.dtype), scaled):
                return None
            values = np.ascontiguousarray(np.moveaxis(scaled, -1, layer.channel_axis), source.dtype)
            weights = Tensor(weights.name, weights.info, values)
    numbers = packed.scales if (packed := as_packed(weights.value)) else weights.constant
    if not (np.isfinite(offsets).all() and np.isfinite(numbers).all()):
        return None
    addend = Tensor(f"{node.name}/bias", source.resized(offsets.shape), offsets)
    result = rewriter.add(replace(layer, clamp=clamp), operand, weights, addend, name=node.name)
    return rewriter.add(reshape.layer, result, name=reshape.name) if reshape else result


@fuses(layers.BatchNormalization)
def _fold_batch_normalization(rewriter: Rewriter, node: Node) -> Tensor | None:
    layer, (source, *statistics) = node.layer, node.inputs
    assert isinstance(layer, layers.BatchNormalization)
    if any(tensor.value is None or tensor.quantized for tensor in statistics):
        return None
    mean, variance, beta, gamma = (tensor.constant.astype(np.float64) for tensor in statistics)
    factors = layer.factors(variance, gamma)
    with np.errstate(all="ignore"):
        return _folded(rewriter, source, factors, beta - mean * factors, UNCLAMPED)


@fuses(layers.ElementwiseBinary)
def _fold_arithmetic(rewriter: Rewriter, node: Node) -> Tensor | None:
    layer, (source, other) = node.layer, node.inputs
    assert isinstance(layer, layers.ElementwiseBinary)
    if source.value is not None and layer.operation in ("Add", "Mul"):
        source, other = other, source
    by_channel = other.value is not None and all(size == 1 for size in other.shape[:-1])
    if (
        not by_channel
        or not known_alike(source.shape, node.output.shape)
        or any(x.data_type != source.data_type for x in (other, node.output))
    ):
        return None
    values, one, zero = other.constant.astype(np.float64).ravel(), np.ones(1), np.zeros(1)
    with np.errstate(all="ignore"):
        forms = {"Add": (one, values), "Sub": (one, -values), "Mul": (values, zero), "Div": (1 / values, zero)}
    return _folded(rewriter, source, *forms[layer.operation], layer.clamp) if layer.operation in forms else None


@fuses(layers.Convolution2d, layers.Convolution3d, layers.DepthwiseConvolution2d)
def _fold_padding(rewriter: Rewriter, node: Node) -> Tensor | None:
    before = rewriter.producer(node.inputs[0], layers.Pad)
    if before is None or (layer := with_padding(node, before)) is None:
        return None
    return rewriter.add(layer, before.inputs[0], *node.inputs[1:], name=node.name, like=node.output.info)


def with_padding(node: Node, before: Node) -> Windowed | None:
    """A convolution's layer that also does the Pad before it, if that only puts zeros around the picture."""
    layer, pad, source = node.layer, before.layer, before.inputs[0]
    assert isinstance(pad, layers.Pad) and isinstance(layer, Windowed)
    adds_zeros = pad.mode == "Constant" and pad.value == 0 and before.output.info == source.resized(before.output.shape)
    if not adds_zeros or before.inputs[1:] or any(pad.padding[0] + pad.padding[-1]) or not source.size:
        return None
    pairs = zip(layer.padding, pad.padding[1:-1], strict=True)
    return replace(layer, padding=tuple((x[0] + y[0], x[1] + y[1]) for x, y in pairs))
