"""Makes integer layers of the float ones that stand between Dequantize and Quantize."""

from dataclasses import replace

import numpy as np

from armnn_cl import layers
from armnn_cl.ir.graph import Layer, Node
from armnn_cl.ir.packed import as_packed
from armnn_cl.ir.rounding import UNCLAMPED, Clamp, dequantize, quantize
from armnn_cl.ir.tensor import DataType, Quantization, Tensor, TensorInfo, describe
from armnn_cl.layers.convolution import Weighted
from armnn_cl.layers.pooling import Pooling
from armnn_cl.passes.patterns import Rewriter, fuses
from armnn_cl.placement.policy import REFERENCE
from armnn_cl.placement.rules import refusals

MAX_MOVES = 8  # layers that a pattern looks through
BIAS_ERROR = 0.02  # in steps of the result: how far a float bias may move to become an integer one
_ANY = 2**31  # readers


def _only_picks(layer: Layer) -> bool:
    """Whether each result is one of the input's elements, whatever their scale."""
    is_max = isinstance(layer, Pooling) and layer.operation == "Max" and layer.clamp == UNCLAMPED
    return is_max or layer.keeps_steps


def _relabels(node: Node) -> bool:
    return isinstance(node.layer, layers.Cast) and node.inputs[0].dtype == node.output.dtype


def _is_byte(tensor: Tensor) -> bool:
    return tensor.quantized and tensor.dtype.itemsize == 1 and tensor.quantization.axis is None


@fuses(layers.Cast)
def join_labels(rewriter: Rewriter, node: Node) -> Tensor | None:
    """Quantized numbers that are seen as plain integers, and then as quantized ones again."""
    before = rewriter.producer(node.inputs[0], layers.Cast, readers=_ANY)
    if before and _relabels(before) and _relabels(node) and before.inputs[0].info == node.output.info:
        return before.inputs[0]
    return None


@fuses(layers.Pooling2d, layers.Pooling3d, layers.Reshape, layers.Transpose)
def keep_label(rewriter: Rewriter, node: Node) -> Tensor | None:
    """Quantized numbers become plain integers only behind a layer that picks among them, where they may not need to."""
    before = rewriter.producer(node.inputs[0], layers.Cast)
    if not (before and _relabels(before) and _is_byte(before.inputs[0]) and _only_picks(node.layer)):
        return None
    picked = rewriter.add(node.layer, before.inputs[0], name=node.name)
    return rewriter.add(before.layer, picked, name=before.name, like=node.output.info)


@fuses(layers.Quantize, layers.Cast)
def integer_layers(rewriter: Rewriter, node: Node) -> Tensor | None:
    """Float layers of dequantized numbers, whose result is quantized again or is a whole-numbered sum."""
    source, result = node.inputs[0], node.output
    if isinstance(node.layer, layers.Quantize):
        fits = node.layer.rounding == "TiesToEven" and _is_byte(result)
    else:
        fits = result.data_type == DataType.Signed32
    return _stored_as(rewriter, source, result) if fits and source.data_type == DataType.Float32 else None


def _stored_as(
    rewriter: Rewriter, tensor: Tensor, like: Tensor, clamp: Clamp = UNCLAMPED, moves: int = 0
) -> Tensor | None:
    """A float tensor, clamped and then stored as `like` is, if integer layers can make that."""
    if node := rewriter.producer(tensor, layers.Dequantize, readers=_ANY):
        source = node.inputs[0]
        if not (like.quantized and _is_byte(source) and clamp == UNCLAMPED):
            return None
        if source.info == like.resized(source.shape):
            return source
        return rewriter.add(layers.Quantize(rounding="TiesToEven"), source, name=node.name, like=like.resized(()))
    node = rewriter.producer(tensor, Layer)
    if node is None or moves > MAX_MOVES:
        return None
    layer = node.layer
    if isinstance(layer, Weighted):
        return _integer_product(rewriter, node, replace(layer, clamp=_within(layer.clamp, clamp)), like)
    if isinstance(layer, layers.Activation) and layer.clamp:
        return _stored_as(rewriter, node.inputs[0], like, _within(layer.clamp, clamp), moves + 1)
    if not _only_picks(layer) or (isinstance(layer, Pooling) and not like.quantized):
        return None
    parts = [_stored_as(rewriter, part, like, clamp, moves + 1) for part in node.inputs]
    return rewriter.add(layer, *filter(None, parts), name=node.name) if all(parts) else None


def _within(first: Clamp, second: Clamp) -> Clamp:
    """One clamp that does what two do in turn."""
    low, high = np.clip(first, *second).tolist()
    return low, high


def _integer_product(rewriter: Rewriter, node: Node, layer: Weighted, like: Tensor) -> Tensor | None:
    source, weights = _undone(rewriter, node.inputs[0], None), _undone(rewriter, node.inputs[1], layer.channel_axis)
    if source is None or weights is None or any(bias.value is None for bias in node.inputs[2:]):
        return None
    result = Tensor(node.name, like.resized(node.output.shape))
    scales = np.float32(source.quantization.scale) * np.array(weights.quantization.scales, np.float32)
    inputs = [source, weights]
    if like.quantized:
        # A limit that lies on a step is the same under any rounding.
        low, high = dequantize(quantize(np.array(layer.clamp), result, "TiesToEven"), result).tolist()
        layer = replace(layer, rounding="Float32", clamp=UNCLAMPED if layer.clamp == UNCLAMPED else (low, high))
    elif np.any(scales != 1) or node.inputs[2:] or layer.clamp != UNCLAMPED:
        return None
    for bias in node.inputs[2:]:
        with np.errstate(all="ignore"):
            steps = np.clip(np.rint(bias.constant / scales.astype(np.float64)), -(2**31), 2**31 - 1)
            close = np.abs(steps * scales - bias.constant) <= BIAS_ERROR * result.quantization.scale
        if not close.all():
            return None
        inputs.append(rewriter.network.constant(steps.astype(np.int32), name=bias.name))
    if refusals(REFERENCE, Node(node.name, layer, tuple(inputs), (result,))):
        return None
    return rewriter.add(layer, *inputs, name=node.name, like=result.info)


def _undone(rewriter: Rewriter, tensor: Tensor, axis: int | None, moves: int = 0) -> Tensor | None:
    """The 8-bit tensor that was dequantized to this one. A constant may have a scale for each index of `axis`."""
    if tensor.value is not None:
        return _integers(tensor, tensor.origin, axis) if tensor.origin else None
    node = rewriter.producer(tensor, Layer, readers=_ANY)
    if node is None or moves > MAX_MOVES:
        return None
    if isinstance(node.layer, layers.Dequantize):
        return node.inputs[0] if _is_byte(node.inputs[0]) else None
    source = len(node.inputs) == 1 and _only_picks(node.layer) and _undone(rewriter, node.inputs[0], axis, moves + 1)
    return rewriter.add(node.layer, source, name=node.name) if source else None


def _integers(constant: Tensor, origin: TensorInfo, axis: int | None) -> Tensor | None:
    """A constant in the quantization that it was folded from, if that still gives its values exactly."""
    assert origin.quantization is not None
    scales, zero_points = origin.quantization.scales, origin.quantization.zero_points
    if origin.dtype.itemsize > 1 or (len(scales) > 1 and (axis is None or constant.shape[axis] != len(scales))):
        return None
    quantization = Quantization(scales, zero_points, None if axis is None else axis % len(constant.shape))
    stored = Tensor(constant.name, describe(constant.shape, origin.dtype, quantization))
    if (packed := as_packed(constant.value)) and packed.scales.size == packed.scales.shape[axis or 0]:
        return Tensor(constant.name, stored.info, packed.integers())  # only its axes can have moved
    with np.errstate(all="ignore"):
        values = quantize(constant.constant, stored, "TiesToEven")
    exact = np.array_equal(dequantize(values, stored), constant.constant)
    return Tensor(constant.name, stored.info, values) if exact else None
