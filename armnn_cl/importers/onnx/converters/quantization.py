"""Quantization. In ONNX a quantized tensor is plain integers, and its scale belongs to the operator that reads it.

A quantized operator becomes the float one between Dequantize and Quantize, which a rewrite makes an integer layer.
Scales that a tensor cannot carry, such as those computed at run time, are operands of elementwise layers.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.onnx.arrays import numpy_type
from armnn_cl.importers.onnx.converters import convolution, pooling  # noqa: F401 (for `like_standard`)
from armnn_cl.importers.onnx.converters.integer_products import by_channel, by_column, by_row, integer_sums
from armnn_cl.importers.onnx.converters.packed import dequantized_constant
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.importers.onnx.quantized import (
    Steps,
    converted,
    dequantized,
    flattened,
    in_floats,
    like_standard,
    quantized,
    rounded,
    single_steps,
    standard,
    steps_along,
)
from armnn_cl.importers.onnx.small_floats import is_small_float, to_small_floats
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.ir.graph import require
from armnn_cl.ir.tensor import Tensor


@converts("QuantizeLinear", "com.microsoft.QuantizeLinear")
def _quantize_linear(
    operator: Operator,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Results:
    steps = steps_along(
        operator, 1, numpy_type(output_dtype) if output_dtype else np.uint8, operator[0], axis, block_size
    )
    if is_small_float(steps.zero.dtype):
        parts = (converted(operator, x, numpy_type(precision or 1)) for x in (operator[0], steps.scale))
        quotients = operator.inner(layers.Division(), *parts)
        shifted = in_floats(operator, layers.Addition(), quotients, steps.zero)
        return to_small_floats(operator, shifted, steps.zero.dtype, saturate)
    if not precision or numpy_type(precision) == np.float32:
        return quantized(operator, operator[0], steps, main=True)
    operands = (converted(operator, tensor, numpy_type(precision)) for tensor in (operator[0], steps.scale))
    return rounded(operator, operator.add(layers.Division(), *operands), steps.zero)


@converts("DequantizeLinear", "com.microsoft.DequantizeLinear")
def _dequantize_linear(operator: Operator, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0) -> Results:
    dtype = numpy_type(output_dtype) if output_dtype else operator[1].dtype
    if packed := dequantized_constant(operator, axis, block_size, dtype):
        return packed
    steps = steps_along(operator, 1, operator[0].dtype, operator[0], axis, block_size)
    if is_small_float(operator[0].dtype):
        centred = in_floats(operator, layers.Subtraction(), operator[0], steps.zero)
        return converted(operator, in_floats(operator, layers.Multiplication(), centred, steps.scale), dtype)
    return converted(operator, dequantized(operator, operator[0], steps, main=True), dtype)


def _rescaled(operator: Operator, sums: Tensor, first: Tensor, second: Tensor, result: Steps) -> Tensor:
    factor = in_floats(
        operator, layers.Division(), in_floats(operator, layers.Multiplication(), first, second), result.scale
    )
    return rounded(operator, in_floats(operator, layers.Multiplication(), sums, factor), result.zero)


@converts("QLinearMatMul")
def _qlinear_matmul(operator: Operator) -> Results:
    left, right, result = operator[0], operator[3], single_steps(operator, 6, operator[0].dtype)
    first = Steps(by_row(operator, operator[1]), by_row(operator, operator[2]))
    second = Steps(by_column(operator, operator[4]), by_column(operator, operator[5]))
    if first.label(left) and second.label(right) and result.label(left):
        values = dequantized(operator, left, first), dequantized(operator, right, second)
        return quantized(operator, standard(operator, "MatMul", values), result)
    sums = integer_sums(operator, "MatMul", (left, right), (first.zero, second.zero))
    return _rescaled(operator, sums, first.scale, second.scale, result)


@converts("QLinearConv")
@like_standard("Conv")
def _qlinear_conv(operator: Operator, **attributes: Any) -> Results:
    source, weights, bias = operator[0], operator[3], [operator[8]] if operator.has(8) else []
    first, result = single_steps(operator, 1, source.dtype), single_steps(operator, 6, source.dtype)
    second = steps_along(operator, 4, weights.dtype, weights, 0)
    constant = all(tensor.value is not None for tensor in bias)
    if constant and first.label(source) and second.label(weights) and result.label(source):
        values = [dequantized(operator, source, first), dequantized(operator, weights, second)]
        values += _real_bias(operator, bias, first.scale, flattened(operator, second.scale))
        return quantized(operator, standard(operator, "Conv", values, **attributes), result)
    scale, zero = (by_channel(operator, operator[index], weights) for index in (4, 5))
    sums = integer_sums(operator, "Conv", (source, weights), (first.zero, zero), **attributes)
    for tensor in bias:
        sums = operator.inner(layers.Addition(), sums, by_channel(operator, tensor, weights))
    return _rescaled(operator, sums, first.scale, scale, result)


def _real_bias(operator: Operator, bias: Sequence[Tensor], first: Tensor, second: Tensor) -> list[Tensor]:
    """What a bias, if there is one, stands for in steps of the product of two scales."""
    scale = in_floats(operator, layers.Multiplication(), first, second)
    return [in_floats(operator, layers.Multiplication(), tensor, scale) for tensor in bias]


def _operand(operator: Operator, index: int) -> Tensor:
    """The numbers that an input stands for, by the scale and zero point that follow it."""
    return dequantized(operator, operator[index], single_steps(operator, index + 1, operator[index].dtype))


def _result(operator: Operator, values: Tensor, index: int) -> Tensor:
    return quantized(operator, values, single_steps(operator, index, operator[0].dtype))


def _float_operator(operator: Operator) -> str:
    return operator.record.operator.removeprefix("com.microsoft.QLinear")


@converts("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul")
def _qlinear_binary(operator: Operator) -> Results:
    values = _operand(operator, 0), _operand(operator, 3)
    return _result(operator, standard(operator, _float_operator(operator), values), 6)


@converts("com.microsoft.QLinearSigmoid")
def _qlinear_unary(operator: Operator, **attributes: Any) -> Results:
    return _result(operator, standard(operator, _float_operator(operator), [_operand(operator, 0)], **attributes), 3)


@converts("com.microsoft.QLinearLeakyRelu")
def _qlinear_leaky_relu(operator: Operator, *, alpha: float = 0.01) -> Results:
    return _qlinear_unary(operator, alpha=alpha)


@converts("com.microsoft.QLinearSoftmax")
def _qlinear_softmax(operator: Operator, *, axis: int = -1, opset: int = 13) -> Results:
    return _qlinear_unary(operator, axis=axis, opset=opset)


@converts("com.microsoft.QLinearGlobalAveragePool")
def _qlinear_global_pool(operator: Operator, *, channels_last: int = 0, **attributes: Any) -> Results:
    values = _operand(operator, 0)
    values = operator.channels_first(values) if channels_last else values
    pooled = _result(operator, standard(operator, _float_operator(operator), [values], **attributes), 3)
    return operator.channels_last(pooled) if channels_last else pooled


@converts("com.microsoft.QLinearAveragePool")
@like_standard("AveragePool")
def _qlinear_pool(operator: Operator, *, channels_last: int = 0, **attributes: Any) -> Results:
    return _qlinear_global_pool(operator, channels_last=channels_last, **attributes)


@converts("com.microsoft.QLinearConcat")
def _qlinear_concat(operator: Operator, *, axis: int = 0) -> Results:
    steps = single_steps(operator, 0, operator[2].dtype)
    parts = [_operand(operator, index) for index in range(2, len(operator.inputs), 3)]
    return quantized(operator, standard(operator, "Concat", parts, axis=axis), steps)


@converts("com.microsoft.QLinearWhere")
def _qlinear_where(operator: Operator) -> Results:
    if len(operator.inputs) > 9:
        raise NotUnderstoodError("it has the unknown input 9")
    require(operator[0].dtype == bool, f"condition is {operator[0].dtype}; must be bool")
    chosen = operator.add(layers.Where(), operator[0], _operand(operator, 1), _operand(operator, 4))
    return quantized(operator, chosen, single_steps(operator, 7, operator[1].dtype))


@converts("com.microsoft.QGemm")
def _qgemm(operator: Operator, *, alpha: float = 1.0, transA: int = 0, transB: int = 0) -> Results:  # noqa: N803
    """alpha scales the bias too. Without a scale for it, the result is float."""
    first, second = (
        single_steps(operator, 1, operator[0].dtype),
        steps_along(operator, 4, operator[3].dtype, operator[3], int(not transB)),
    )
    second = replace(second, scale=in_floats(operator, layers.Multiplication(), second.scale, operator.constant(alpha)))
    values = [dequantized(operator, operator[0], first), dequantized(operator, operator[3], second)]
    values += _real_bias(
        operator, [operator[6]] if operator.has(6) else [], first.scale, flattened(operator, second.scale)
    )
    product = standard(operator, "Gemm", values, transA=transA, transB=transB)
    return _result(operator, product, 7) if operator.has(7) else product
