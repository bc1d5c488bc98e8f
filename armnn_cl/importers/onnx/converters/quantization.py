"""Quantization. In ONNX a quantized tensor is plain integers, and its scale belongs to the operator that reads it.

A quantized operator becomes the float one between Dequantize and Quantize, which a rewrite makes an integer layer.
Scales that a tensor cannot carry, such as those computed at run time, are operands of elementwise layers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from armnn_cl import layers
from armnn_cl.importers.onnx.arrays import numpy_type
from armnn_cl.importers.onnx.converters import convolution, pooling  # noqa: F401 (`_like` reads their attributes)
from armnn_cl.importers.onnx.formulas import binary
from armnn_cl.importers.onnx.operator import CONVERTERS, Operator, Results, converts
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.ir.graph import require
from armnn_cl.ir.sizes import known_alike
from armnn_cl.ir.tensor import Quantization, Tensor, TensorInfo, describe
from armnn_cl.layers.geometry import Padding, checked_axis


@dataclass(frozen=True)
class _Steps:
    """A scale and a zero point, which broadcast against their tensor."""

    scale: Tensor
    zero: Tensor

    def label(self, tensor: Tensor) -> TensorInfo | None:
        """The tensor as quantized numbers, if it can carry these steps. Only a constant may have several."""
        scale, zero = self.scale.value, self.zero.value
        if scale is None or zero is None or zero.dtype not in (np.int8, np.uint8, np.int16):
            return None
        if scale.dtype != np.float32 or not (tensor.size and np.all(np.isfinite(scale) & (scale > 0))):
            return None
        scale, zero = np.broadcast_arrays(scale, zero)
        axes = [axis for axis, size in enumerate(scale.shape, len(tensor.shape) - scale.ndim) if size != 1]
        if len(axes) > (tensor.value is not None):
            return None
        return describe(tensor.shape, zero.dtype, Quantization(scale, zero, *axes))


def _spread(operator: Operator, values: Tensor, like: Tensor, axis: int, block: int = 0) -> Tensor:
    """Scales or zero points, in a shape that broadcasts against the tensor."""
    if values.size == 1:
        return operator.reshaped(values, ())
    axis = checked_axis(axis, like)
    size, after = like.shape[axis], like.shape[axis + 1 :]
    needed = (*like.shape[:axis], -(-size // block), *after) if block > 0 else (size,)
    require(values.shape == needed, f"scales or zero points have the shape {values.shape}; must be {needed}")
    if block > 0:
        blocks = _cast(operator, binary(operator, "FloorDiv", operator.indices(size), block), np.int32)
        return operator.inner(layers.Gather(axis=axis), values, blocks)
    return operator.reshaped(values, (size, *(1 for _ in after)))


def _zero(operator: Operator, index: int, dtype: DTypeLike) -> Tensor:
    return operator[index] if operator.has(index) else operator.constant(0, dtype)


def _steps(operator: Operator, index: int, dtype: DTypeLike) -> _Steps:
    """One scale for a whole tensor, and the optional zero point that follows it among the inputs."""
    parts = operator[index], _zero(operator, index + 1, dtype)
    require(parts[0].size == parts[1].size == 1, f"inputs {index} and {index + 1} must be one value each")
    return _Steps(*(operator.reshaped(part, ()) for part in parts))


def _cast(operator: Operator, tensor: Tensor, kind: Any) -> Tensor:
    plain = not isinstance(kind, TensorInfo) and not tensor.quantized
    return tensor if plain and tensor.dtype == kind else operator.inner(layers.Cast(), tensor, kind=kind)


def _floats(operator: Operator, layer: layers.ElementwiseBinary, *tensors: Tensor) -> Tensor:
    return operator.inner(layer, *(_cast(operator, tensor, np.float32) for tensor in tensors))


def _dequantized(operator: Operator, stored: Tensor, steps: _Steps, main: bool = False) -> Tensor:
    """The float32 numbers that integers stand for."""
    fits = stored.dtype.kind in "iu" and steps.zero.dtype == stored.dtype
    require(fits, f"a quantized input is {stored.dtype} and its zero point {steps.zero.dtype}; must be like integers")
    add = operator.add if main else operator.inner
    if label := steps.label(stored):
        source = _cast(operator, stored, label) if stored.value is None else Tensor(stored.name, label, stored.value)
        return add(layers.Dequantize(), source)
    if steps.zero.value is None or steps.zero.value.any():
        stored = operator.inner(layers.Subtraction(), *(_cast(operator, x, np.int32) for x in (stored, steps.zero)))
    return add(layers.Multiplication(), *(_cast(operator, x, np.float32) for x in (stored, steps.scale)))


def _rounded(operator: Operator, quotients: Tensor, zero: Tensor) -> Tensor:
    """The nearest steps from the zero point, in its type. The cast saturates."""
    require(zero.dtype.kind in "iu", f"a zero point is {zero.dtype}; must be integers")
    whole = operator.inner(layers.ElementwiseUnary(operation="Round"), _cast(operator, quotients, np.float32))
    return _cast(operator, _floats(operator, layers.Addition(), whole, zero), zero.dtype)


def _quantized(operator: Operator, values: Tensor, steps: _Steps, main: bool = False) -> Tensor:
    """The integers that stand for real numbers."""
    add, values = operator.add if main else operator.inner, _cast(operator, values, np.float32)
    if steps.scale.size == steps.zero.size == 1 and (label := steps.label(values)):
        return _cast(operator, add(layers.Quantize(rounding="TiesToEven"), values, kind=label), label.dtype)
    return _rounded(operator, add(layers.Division(), values, _cast(operator, steps.scale, np.float32)), steps.zero)


def _along(operator: Operator, index: int, dtype: DTypeLike, like: Tensor, axis: int, block: int = 0) -> _Steps:
    """Like `_steps`, where there may be some for each index or block of an axis."""
    parts = operator[index], _zero(operator, index + 1, dtype)
    return _Steps(*(_spread(operator, part, like, axis, block) for part in parts))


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
    """`saturate` concerns only 8-bit floats, which no tensor has."""
    steps = _along(operator, 1, numpy_type(output_dtype) if output_dtype else np.uint8, operator[0], axis, block_size)
    if not precision or numpy_type(precision) == np.float32:
        return _quantized(operator, operator[0], steps, main=True)
    operands = (_cast(operator, tensor, numpy_type(precision)) for tensor in (operator[0], steps.scale))
    return _rounded(operator, operator.add(layers.Division(), *operands), steps.zero)


@converts("DequantizeLinear", "com.microsoft.DequantizeLinear")
def _dequantize_linear(operator: Operator, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0) -> Results:
    steps = _along(operator, 1, operator[0].dtype, operator[0], axis, block_size)
    values = _dequantized(operator, operator[0], steps, main=True)
    return _cast(operator, values, numpy_type(output_dtype) if output_dtype else steps.scale.dtype)


@converts("DynamicQuantizeLinear")
def _dynamic_quantize_linear(operator: Operator) -> Results:
    source = operator[0]
    zero, one, last = (operator.constant(value, np.float32) for value in (0, 1, 255))
    low, high = (_extreme(operator, source, operation) for operation in ("Min", "Max"))
    depth = operator.inner(layers.Subtraction(clamp=(0, np.inf)), zero, low)
    span = operator.inner(layers.Addition(), operator.inner(layers.Maximum(), high, zero), depth)
    flat = operator.inner(layers.Comparison(operation="Equal"), span, zero)
    scale = operator.inner(layers.Where(), flat, one, operator.inner(layers.Division(), span, last))
    zero_point = _rounded(operator, operator.inner(layers.Division(), depth, scale), operator.constant(0, np.uint8))
    return [_quantized(operator, source, _Steps(scale, zero_point), main=True), scale, zero_point]


def _extreme(operator: Operator, tensor: Tensor, operation: Any) -> Tensor:
    if not tensor.size:
        return operator.constant(0, np.float32)
    # A reduction that keeps its axes takes them in any order, so that a picture need not be transposed for it.
    # Other tensors are better off without the reshape, which keeps the next layers out of the reduction's kernel.
    rank = len(tensor.shape)
    layer = layers.Reduce(operation=operation, axes=tuple(range(rank)), keep_dimensions=rank > 3)
    return operator.reshaped(operator.inner(layer, tensor), ())


def _as(operator: Operator, kind: str, inputs: Sequence[Tensor], opset: int = 13, **attributes: Any) -> Tensor:
    """What one of the standard's operators makes of these inputs."""
    record = replace(operator.record, operator=kind, outputs=operator.record.outputs[:1], opset=opset, proto=None)
    result = CONVERTERS[kind](replace(operator, record=record, inputs=list(inputs)), **attributes)
    if not isinstance(result, Tensor):
        raise NotUnderstoodError(f"no layer fits its {kind}")
    return result


def _integer_sums(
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
    if is_conv and may_shift(zeros[0]) and not _Steps(one, zeros[0]).label(stored[0]):
        # Without padding, f(1, w) is the same at every place, so that one window's worth of ones gives it.
        window = {name: attributes[name] for name in ("strides", "dilations", "pads", "auto_pad") if name in attributes}
        sliding = convolution.Sliding.of(sizes[2:], stored[1].shape[2:], **window)
        stored = _padded(operator, stored[0], sliding.padding, zeros[0]), stored[1]
        attributes |= {"pads": (), "auto_pad": "VALID"}
        ones[0] = (1, sizes[1], *sliding.spans)

    def product(pair: Sequence[Tensor], offsets: Sequence[Tensor]) -> Tensor:
        own = [offsets[0], _spread(operator, _flat(operator, offsets[1]), pair[1], 0) if is_conv else offsets[1]]
        steps = [_Steps(one, zero) for zero in own]
        for side in (0, 1):
            if may_shift(offsets[side]) and not steps[side].label(pair[side]):
                operator.reserve(*ones[side])
                unit = operator.filled(ones[side], 1, pair[side].dtype)
                none = _with(offsets, side, operator.constant(0, unit.dtype))
                share = product(_with(pair, side, unit), none)
                share = operator.inner(layers.Multiplication(), share, _cast(operator, offsets[side], np.int32))
                return operator.inner(layers.Subtraction(), product(pair, none), share)
        values = [_dequantized(operator, *operand) for operand in zip(pair, steps, strict=True)]
        return _cast(operator, _as(operator, kind, values, **attributes), np.int32)

    return product(stored, zeros)


def _padded(operator: Operator, source: Tensor, padding: Padding, fill: Tensor) -> Tensor:
    """A channels-first picture with a border of a value that may be computed, which a Pad layer's cannot be."""
    if all(known_alike(pair, (0, 0)) for pair in padding):
        return source
    padded = operator.inner(layers.Pad(padding=((0, 0), (0, 0), *padding)), source)
    operator.reserve(*padded.shape[2:])
    border = operator.inner(layers.Pad(padding=padding, value=1), operator.filled(source.shape[2:], 0, bool))
    choices = (_cast(operator, tensor, np.int32) for tensor in (fill, padded))  # GpuAcc chooses among no plain bytes
    filled = operator.inner(layers.Where(), border, *choices)
    return _cast(operator, filled, source.dtype)


def _with(tensors: Sequence[Tensor], index: int, other: Tensor) -> list[Tensor]:
    return [*tensors[:index], other, *tensors[index + 1 :]]


def _flat(operator: Operator, tensor: Tensor) -> Tensor:
    return operator.reshaped(tensor, (tensor.size,))


def _by_channel(operator: Operator, values: Tensor, weights: Tensor) -> Tensor:
    """A value for each filter, in a shape that broadcasts against a convolution's result."""
    values = _spread(operator, values, weights, 0)
    return operator.reshaped(values, values.shape[:-1])


def _by_row(operator: Operator, values: Tensor) -> Tensor:
    """Values for a left matrix, which as a vector belong to its rows."""
    if values.size == 1:
        return operator.reshaped(values, ())
    return operator.reshaped(values, (*values.shape, 1)) if len(values.shape) == 1 else values


def _by_column(operator: Operator, values: Tensor) -> Tensor:
    return operator.reshaped(values, ()) if values.size == 1 else values


@converts("MatMulInteger")
def _matmul_integer(operator: Operator) -> Results:
    left, right = operator[0], operator[1]
    zeros = _by_row(operator, _zero(operator, 2, left.dtype)), _by_column(operator, _zero(operator, 3, right.dtype))
    return _integer_sums(operator, "MatMul", (left, right), zeros)


def _rescaled(operator: Operator, sums: Tensor, first: Tensor, second: Tensor, result: _Steps) -> Tensor:
    factor = _floats(
        operator, layers.Division(), _floats(operator, layers.Multiplication(), first, second), result.scale
    )
    return _rounded(operator, _floats(operator, layers.Multiplication(), sums, factor), result.zero)


@converts("QLinearMatMul")
def _qlinear_matmul(operator: Operator) -> Results:
    left, right, result = operator[0], operator[3], _steps(operator, 6, operator[0].dtype)
    first = _Steps(_by_row(operator, operator[1]), _by_row(operator, operator[2]))
    second = _Steps(_by_column(operator, operator[4]), _by_column(operator, operator[5]))
    if first.label(left) and second.label(right) and result.label(left):
        values = _dequantized(operator, left, first), _dequantized(operator, right, second)
        return _quantized(operator, _as(operator, "MatMul", values), result)
    sums = _integer_sums(operator, "MatMul", (left, right), (first.zero, second.zero))
    return _rescaled(operator, sums, first.scale, second.scale, result)


def _like(kind: str) -> Callable[[Callable[..., Results]], Callable[..., Results]]:
    """Give a converter that takes `**attributes` those that a standard operator's converter understands."""

    def extend(converter: Callable[..., Results]) -> Callable[..., Results]:
        converter.__kwdefaults__ = (converter.__kwdefaults__ or {}) | (CONVERTERS[kind].__kwdefaults__ or {})
        converter.__annotations__ = CONVERTERS[kind].__annotations__ | converter.__annotations__
        return converter

    return extend


@converts("ConvInteger")
@_like("Conv")
def _conv_integer(operator: Operator, **attributes: Any) -> Results:
    source, weights = operator[0], operator[1]
    zero = operator.reshaped(_zero(operator, 2, source.dtype), ())
    zeros = zero, _by_channel(operator, _zero(operator, 3, weights.dtype), weights)
    return _integer_sums(operator, "Conv", (source, weights), zeros, **attributes)


@converts("QLinearConv")
@_like("Conv")
def _qlinear_conv(operator: Operator, **attributes: Any) -> Results:
    source, weights, bias = operator[0], operator[3], [operator[8]] if operator.has(8) else []
    first, result = _steps(operator, 1, source.dtype), _steps(operator, 6, source.dtype)
    second = _along(operator, 4, weights.dtype, weights, 0)
    constant = all(tensor.value is not None for tensor in bias)
    if constant and first.label(source) and second.label(weights) and result.label(source):
        values = [_dequantized(operator, source, first), _dequantized(operator, weights, second)]
        values += _real_bias(operator, bias, first.scale, _flat(operator, second.scale))
        return _quantized(operator, _as(operator, "Conv", values, **attributes), result)
    scale, zero = (_by_channel(operator, operator[index], weights) for index in (4, 5))
    sums = _integer_sums(operator, "Conv", (source, weights), (first.zero, zero), **attributes)
    for tensor in bias:
        sums = operator.inner(layers.Addition(), sums, _by_channel(operator, tensor, weights))
    return _rescaled(operator, sums, first.scale, scale, result)


def _real_bias(operator: Operator, bias: Sequence[Tensor], first: Tensor, second: Tensor) -> list[Tensor]:
    """What a bias, if there is one, stands for in steps of the product of two scales."""
    scale = _floats(operator, layers.Multiplication(), first, second)
    return [_floats(operator, layers.Multiplication(), tensor, scale) for tensor in bias]


def _operand(operator: Operator, index: int) -> Tensor:
    """The numbers that an input stands for, by the scale and zero point that follow it."""
    return _dequantized(operator, operator[index], _steps(operator, index + 1, operator[index].dtype))


def _result(operator: Operator, values: Tensor, index: int) -> Tensor:
    return _quantized(operator, values, _steps(operator, index, operator[0].dtype))


def _float_operator(operator: Operator) -> str:
    return operator.record.operator.removeprefix("com.microsoft.QLinear")


@converts("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul")
def _qlinear_binary(operator: Operator) -> Results:
    values = _operand(operator, 0), _operand(operator, 3)
    return _result(operator, _as(operator, _float_operator(operator), values), 6)


@converts("com.microsoft.QLinearSigmoid")
def _qlinear_unary(operator: Operator, **attributes: Any) -> Results:
    return _result(operator, _as(operator, _float_operator(operator), [_operand(operator, 0)], **attributes), 3)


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
    pooled = _result(operator, _as(operator, _float_operator(operator), [values], **attributes), 3)
    return operator.channels_last(pooled) if channels_last else pooled


@converts("com.microsoft.QLinearAveragePool")
@_like("AveragePool")
def _qlinear_pool(operator: Operator, *, channels_last: int = 0, **attributes: Any) -> Results:
    return _qlinear_global_pool(operator, channels_last=channels_last, **attributes)


@converts("com.microsoft.QLinearConcat")
def _qlinear_concat(operator: Operator, *, axis: int = 0) -> Results:
    steps = _steps(operator, 0, operator[2].dtype)
    parts = [_operand(operator, index) for index in range(2, len(operator.inputs), 3)]
    return _quantized(operator, _as(operator, "Concat", parts, axis=axis), steps)


@converts("com.microsoft.QGemm")
def _qgemm(operator: Operator, *, alpha: float = 1.0, transA: int = 0, transB: int = 0) -> Results:  # noqa: N803
    """alpha scales the bias too. Without a scale for it, the result is float."""
    first, second = (
        _steps(operator, 1, operator[0].dtype),
        _along(operator, 4, operator[3].dtype, operator[3], int(not transB)),
    )
    second = replace(second, scale=_floats(operator, layers.Multiplication(), second.scale, operator.constant(alpha)))
    values = [_dequantized(operator, operator[0], first), _dequantized(operator, operator[3], second)]
    values += _real_bias(operator, [operator[6]] if operator.has(6) else [], first.scale, _flat(operator, second.scale))
    product = _as(operator, "Gemm", values, transA=transA, transB=transB)
    return _result(operator, product, 7) if operator.has(7) else product
