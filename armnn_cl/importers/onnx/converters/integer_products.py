"""Converts MatMulInteger and ConvInteger, whose exact sums the other quantized products build on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.onnx.converters import convolution
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.importers.onnx.quantized import (
    Steps,
    converted,
    dequantized,
    flattened,
    like_standard,
    spread,
    standard,
    zero_point,
)
from armnn_cl.ir.graph import require
from armnn_cl.ir.sizes import known_alike
from armnn_cl.ir.tensor import Tensor
from armnn_cl.layers.geometry import Padding


def integer_sums(
    operator: Operator, kind: str, stored: Sequence[Tensor], zeros: Sequence[Tensor], **attributes: Any
) -> Tensor:
    """The int32 Conv or MatMul of two tensors less their zero points. Those of the second lie as in the result.

    A zero point that no tensor can carry is taken out of the product: f(x - z, w) = f(x, w) - z * f(1, w).
    """
    one, is_conv = operator.constant(1, np.float32), kind == "Conv"
    for side, (tensor, zero) in enumerate(zip(stored, zeros, strict=True)):
        fits = tensor.dtype == zero.dtype and tensor.dtype in (np.int8, np.uint8)
        require(fits, f"input {side} is {tensor.dtype} and its zero point {zero.dtype}; must be like 8-bit integers")

    def may_shift(zero: Tensor) -> bool:
        return zero.value is None or bool(zero.constant.any())

    sizes = stored[0].shape
    ones = [(1, *sizes[-1:])[-len(sizes) :], stored[1].shape]
    if is_conv and may_shift(zeros[0]) and not Steps(one, zeros[0]).label(stored[0]):
        # Without padding, f(1, w) is the same at every place, so that one window's worth of ones gives it.
        window = {name: attributes[name] for name in ("strides", "dilations", "pads", "auto_pad") if name in attributes}
        sliding = convolution.Sliding.of(sizes[2:], stored[1].shape[2:], **window)
        stored = _padded(operator, stored[0], sliding.padding, zeros[0]), stored[1]
        attributes |= {"pads": (), "auto_pad": "VALID"}
        ones[0] = (1, sizes[1], *sliding.spans)

    def product(pair: Sequence[Tensor], offsets: Sequence[Tensor]) -> Tensor:
        own = [offsets[0], spread(operator, flattened(operator, offsets[1]), pair[1], 0) if is_conv else offsets[1]]
        steps = [Steps(one, zero) for zero in own]
        for side in (0, 1):
            if may_shift(offsets[side]) and not steps[side].label(pair[side]):
                operator.reserve(*ones[side])
                unit = operator.filled(ones[side], 1, pair[side].dtype)
                none = _with(offsets, side, operator.constant(0, unit.dtype))
                share = product(_with(pair, side, unit), none)
                share = operator.inner(layers.Multiplication(), share, converted(operator, offsets[side], np.int32))
                return operator.inner(layers.Subtraction(), product(pair, none), share)
        values = [dequantized(operator, *operand) for operand in zip(pair, steps, strict=True)]
        return converted(operator, standard(operator, kind, values, **attributes), np.int32)

    return product(stored, zeros)


def _padded(operator: Operator, source: Tensor, padding: Padding, fill: Tensor) -> Tensor:
    """A channels-first picture with a border of a value that may be computed, which a Pad layer's cannot be."""
    if all(known_alike(pair, (0, 0)) for pair in padding):
        return source
    padded = operator.inner(layers.Pad(padding=((0, 0), (0, 0), *padding)), source)
    operator.reserve(*padded.shape[2:])
    border = operator.inner(layers.Pad(padding=padding, value=1), operator.filled(source.shape[2:], 0, bool))
    choices = (
        converted(operator, tensor, np.int32) for tensor in (fill, padded)
    )  # GpuAcc chooses among no plain bytes
    filled = operator.inner(layers.Where(), border, *choices)
    return converted(operator, filled, source.dtype)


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
