"""Converts MatMulInteger and ConvInteger, whose exact sums the other quantized products build on."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.onnx.converters import convolution
from armnn_cl.importers.onnx.converters.matrices import matrix_product
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.importers.onnx.quantized import (
    converted,
    like_standard,
    spread,
    standard,
    zero_point,
)
from armnn_cl.ir.graph import require
from armnn_cl.ir.sizes import known_alike
from armnn_cl.ir.tensor import Array, Quantization, Tensor, describe

_SAFE_TERMS = 2**31 // 255**2  # of a sum that no bytes can overflow


def integer_sums(
    operator: Operator, kind: str, stored: Sequence[Tensor], zeros: Sequence[Tensor], **attributes: Any
) -> Tensor:
    """The int32 Conv or MatMul of two tensors less their zero points. Those of the second lie as in the result.

    A zero point that no tensor can carry is taken out of the product: f(x - z, w) = f(x, w) - z * f(1, w).
    """
    is_conv, sizes = kind == "Conv", stored[0].shape
    for side, (tensor, zero) in enumerate(zip(stored, zeros, strict=True)):
        fits = tensor.dtype == zero.dtype and tensor.dtype in (np.int8, np.uint8)
        require(fits, f"input {side} is {tensor.dtype} and its zero point {zero.dtype}; must be like 8-bit integers")
    ones = [(1, *sizes[-1:])[-len(sizes) :], stored[1].shape]
    if is_conv and not _quantization(stored[0], zeros[0]):
        # Without padding, f(1, w) is the same at every place, so that one window's worth of ones gives it.
        window = {name: attributes[name] for name in ("strides", "dilations", "pads", "auto_pad") if name in attributes}
        sliding = convolution.Sliding.of(sizes[2:], stored[1].shape[2:], **window)
        if not all(known_alike(pair, (0, 0)) for pair in sliding.padding):
            border = layers.Pad(padding=((0, 0), (0, 0), *sliding.padding))
            stored = operator.inner(border, stored[0], zeros[0]), stored[1]
        attributes |= {"pads": (), "auto_pad": "VALID"}
        ones[0] = (1, sizes[1], *sliding.spans)

    def product(pair: Sequence[Tensor], offsets: Sequence[Tensor]) -> Tensor:
        channels = 0 if is_conv else len(pair[1].shape) - 1
        labels = _quantization(pair[0], offsets[0]), _quantization(pair[1], offsets[1], channels, is_conv)
        if labels[0] and labels[1]:
            operands = _labelled(operator, pair[0], labels[0]), _labelled(operator, pair[1], labels[1])
            return _sums(operator, kind, *operands, **attributes)
        side = 0 if labels[0] is None else 1
        none = _with(offsets, side, operator.constant(0, pair[side].dtype))
        whole = product(pair, none)
        if side == 0 and labels[1] and pair[1].value is not None:
            share = operator.constant(_weight_sums(pair[1].value, labels[1], is_conv, len(sizes) > 1))
        else:
            operator.reserve(*ones[side])
            share = product(_with(pair, side, operator.filled(ones[side], 1, pair[side].dtype)), none)
        share = operator.inner(layers.Multiplication(), share, converted(operator, offsets[side], np.int32))
        return operator.inner(layers.Subtraction(), whole, share)

    return product(stored, zeros)


def _quantization(tensor: Tensor, zero: Tensor, axis: int | None = None, is_conv: bool = False) -> Quantization | None:
    """Return steps of one from a zero point, if the tensor can carry it. Constants may have several along `axis`."""
    if zero.value is None:
        return None
    points = zero.value.ravel()
    if points.size == 1 or not points.any():
        return Quantization(1, points.sum())
    along = is_conv or zero.shape[-1] == points.size
    if axis is None or tensor.value is None or not along or tensor.shape[axis:][:1] != points.shape:
        return None
    return Quantization(np.ones(points.size), points, axis) if len(tensor.shape) > 1 else None


def _labelled(operator: Operator, tensor: Tensor, quantization: Quantization) -> Tensor:
    """Return the same bytes as a quantized tensor."""
    label = describe(tensor.shape, tensor.dtype, quantization)
    return converted(operator, tensor, label) if tensor.value is None else Tensor(tensor.name, label, tensor.value)


def _sums(operator: Operator, kind: str, left: Tensor, right: Tensor, **attributes: Any) -> Tensor:
    """Return the int32 product of two quantized tensors."""
    terms = math.prod(right.shape[1:] if kind == "Conv" else left.shape[-1:])
    if not (left.size and right.size) or terms > _SAFE_TERMS:  # a rewrite makes it an integer layer if the rules allow
        values = [operator.inner(layers.Dequantize(), tensor) for tensor in (left, right)]
        return converted(operator, standard(operator, kind, values, **attributes), np.int32)
    if kind == "Conv":
        return convolution.conv(replace(operator, inputs=[left, right]), np.int32, **attributes)
    return matrix_product(operator, left, right, np.int32)


def _weight_sums(weights: Array, quantization: Quantization, is_conv: bool, has_rows: bool) -> Array:
    """Return f(1, w) of constant weights, in a shape that broadcasts against the result."""
    axes = tuple(range(1, weights.ndim)) if is_conv else (max(weights.ndim - 2, 0),)
    sums = weights.sum(axes, np.int64, keepdims=not is_conv and has_rows and weights.ndim > 2)
    centred = sums - np.squeeze(quantization.zero_points) * math.prod(weights.shape[axis] for axis in axes)
    return np.asarray(centred.reshape(1, -1, *[1] * (weights.ndim - 2)) if is_conv else centred, np.int32)


def _with(tensors: Sequence[Tensor], index: int, other: Tensor) -> list[Tensor]:
    return [*tensors[:index], other, *tensors[index + 1 :]]


def by_channel(operator: Operator, values: Tensor, weights: Tensor) -> Tensor:
    """A value for each filter, in a shape that broadcasts against a convolution's result."""
    values = spread(operator, values, weights, 0)
    return operator.reshaped(values, values.shape[:-1])


def by_row(operator: Operator, values: Tensor) -> Tensor:
    """Values for a left matrix, which as a vector belong to its rows."""
    if values.size == 1:
        return operator.reshaped(values, ())
    return operator.reshaped(values, (*values.shape, 1)) if len(values.shape) == 1 else values


def by_column(operator: Operator, values: Tensor) -> Tensor:
    return operator.reshaped(values, ()) if values.size == 1 else values


@converts("MatMulInteger")
def _matmul_integer(operator: Operator) -> Results:
    left, right = operator[0], operator[1]
    zeros = (
        by_row(operator, zero_point(operator, 2, left.dtype)),
        by_column(operator, zero_point(operator, 3, right.dtype)),
    )
    return integer_sums(operator, "MatMul", (left, right), zeros)


@converts("ConvInteger")
@like_standard("Conv")
def _conv_integer(operator: Operator, **attributes: Any) -> Results:
    source, weights = operator[0], operator[1]
    zero = operator.reshaped(zero_point(operator, 2, source.dtype), ())
    zeros = zero, by_channel(operator, zero_point(operator, 3, weights.dtype), weights)
    return integer_sums(operator, "Conv", (source, weights), zeros, **attributes)
