"""The operators that compute each element on its own."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from armnn_cl import layers
from armnn_cl.importers.onnx.arrays import numpy_type
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.importers.onnx.small_floats import is_small_float, to_small_floats
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.ir.graph import Layer, require
from armnn_cl.ir.tensor import DataType, Tensor
from armnn_cl.layers.elementwise import is_integer

_UNARY: tuple[Any, ...] = (
    "Abs", "Neg", "Sign", "Sqrt", "Exp", "Log", "Erf", "Round", "Floor", "Ceil", "Sin", "Cos", "Tan", "Asin", "Acos",
    "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "Expm1", "Log1p",
)  # fmt: skip
_BINARY: tuple[Any, ...] = ("Add", "Sub", "Mul", "Div", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
_COMPARISONS: tuple[Any, ...] = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
_PLAIN: dict[str, Layer] = {
    **{name: layers.ElementwiseUnary(operation=name) for name in _UNARY},
    **{name: layers.ElementwiseBinary(operation=name) for name in _BINARY},
    **{name: layers.Comparison(operation=name) for name in _COMPARISONS},
    "Not": layers.ElementwiseUnary(operation="LogicalNot"),
    "And": layers.LogicalBinary(operation="LogicalAnd"),
    "Or": layers.LogicalBinary(operation="LogicalOr"),
    "Xor": layers.LogicalBinary(operation="LogicalXor"),
    "Where": layers.Where(),
    "Sigmoid": layers.Activation(operation="Sigmoid"),
    "Tanh": layers.Activation(operation="TanH"),
    "Softplus": layers.Activation(operation="SoftReLu"),
    "HardSwish": layers.Activation(operation="HardSwish"),
}
_VARIADIC = {"Max": layers.Maximum(), "Min": layers.Minimum(), "Sum": layers.Addition(), "Mean": layers.Addition()}


def _like(operator: Operator, value: float) -> Tensor:
    """A constant of the first input's type."""
    return operator.constant(np.array(value).astype(operator[0].dtype))


def _data_type(operator: Operator, dtype: DTypeLike) -> DataType:
    """Refuses a type that no tensor can have."""
    return operator.constant(np.empty(0, dtype)).data_type


def _as_type(operator: Operator, tensor: Tensor, dtype: DTypeLike, main: bool = False) -> Tensor:
    if tensor.dtype == dtype:
        return tensor
    return (operator.add if main else operator.inner)(layers.Cast(data_type=_data_type(operator, dtype)), tensor)


@converts(*_PLAIN)
def _plain(operator: Operator) -> Results:
    return operator.add(_PLAIN[operator.record.operator], *operator.present)


@converts(*_VARIADIC)
def _variadic(operator: Operator) -> Results:
    kind, count = operator.record.operator, len(operator.present)
    result = functools.reduce(functools.partial(operator.add, _VARIADIC[kind]), operator.present[1:], operator[0])
    return operator.inner(layers.Division(), result, _like(operator, count)) if kind == "Mean" else result


@converts("Reciprocal")
def _reciprocal(operator: Operator) -> Results:
    return operator.add(layers.Division(), _like(operator, 1), operator[0])


def _holds(like: Tensor, tensor: Tensor) -> bool:
    """Whether a tensor is a constant that stays the same in another's type."""
    with np.errstate(all="ignore"):
        return tensor.value is not None and np.array_equal(tensor.value.astype(like.dtype), tensor.value)


@converts("Pow")
def _pow(operator: Operator) -> Results:
    base, exponent = operator[0], operator[1]
    common: DTypeLike = base.dtype
    if exponent.dtype != common and not _holds(base, exponent):
        if is_integer(base):
            common = np.int64 if is_integer(exponent) else np.float64
        else:
            common = np.float64 if np.float64 in (base.dtype, exponent.dtype) else np.float32
    operands = (_as_type(operator, tensor, common) for tensor in (base, exponent))
    return _as_type(operator, operator.add(layers.ElementwiseBinary(operation="Power"), *operands), base.dtype)


@converts("Mod")
def _mod(operator: Operator, *, fmod: int = 0) -> Results:
    return operator.add(layers.ElementwiseBinary(operation="TruncMod" if fmod else "FloorMod"), *operator.present)


@converts("BitwiseNot")
def _bitwise_not(operator: Operator) -> Results:
    return operator.add(layers.ElementwiseBinary(operation="BitwiseXor"), operator[0], _like(operator, -1))


@converts("BitShift")
def _bit_shift(operator: Operator, *, direction: str = "") -> Results:
    """A count that is negative, or is the type's width or more, shifts all the bits out."""
    require(direction in ("LEFT", "RIGHT"), f"direction is {direction!r}; must be LEFT or RIGHT")
    values, count = operator[0], operator[1]
    if direction == "LEFT":
        return operator.add(layers.ElementwiseBinary(operation="LeftShift"), values, count)
    # The layer clamps its count. That leaves an unsigned number's top bit, and ignores a negative count.
    shift, last = layers.ElementwiseBinary(operation="RightShift"), _like(operator, 8 * values.dtype.itemsize - 1)
    if values.dtype.kind == "u":
        beyond = operator.inner(layers.Comparison(operation="Greater"), count, last)
        return operator.inner(layers.Where(), beyond, _like(operator, 0), operator.add(shift, values, count))
    negative = operator.inner(layers.Comparison(operation="Less"), count, _like(operator, 0))
    return operator.add(shift, values, operator.inner(layers.Where(), negative, last, count))


@converts("IsNaN")
def _is_nan(operator: Operator) -> Results:
    return operator.add(layers.Comparison(operation="NotEqual"), operator[0], operator[0])


@converts("IsInf")
def _is_inf(operator: Operator, *, detect_negative: int = 1, detect_positive: int = 1) -> Results:
    values = operator[0]
    if detect_negative and detect_positive:
        values = operator.inner(layers.ElementwiseUnary(operation="Abs"), values)
    sought = math.inf if detect_positive else -math.inf if detect_negative else math.nan
    return operator.add(layers.Comparison(operation="Equal"), values, _like(operator, sought))


@converts("Clip")
def _clip(operator: Operator, *, min: float = -math.inf, max: float = math.inf) -> Results:
    result, bounds = operator[0], {index: operator[index] for index in (1, 2) if operator.has(index)}
    require(all(bound.size == 1 for bound in bounds.values()), "a bound has several values; must have one")
    if not is_integer(result) and all(bound.value is not None for bound in bounds.values()):
        limits = {1: min, 2: max} | {index: float(bound.constant.item()) for index, bound in bounds.items()}
        return operator.add(layers.Activation(operation="BoundedReLu", a=limits[2], b=limits[1]), result)
    for index, bound in bounds.items():
        result = operator.add(
            layers.Maximum() if index == 1 else layers.Minimum(), result, operator.reshaped(bound, ())
        )
    return result


def _converted(operator: Operator, dtype: DTypeLike, saturate: int) -> Tensor:
    if is_small_float(dtype):
        return to_small_floats(operator, operator[0], dtype, saturate)
    return _as_type(operator, operator[0], dtype, main=True)


@converts("Cast")
def _cast(operator: Operator, *, to: int = 0, saturate: int = 1, round_mode: str = "up") -> Results:
    """`round_mode` concerns only the floats that are bare exponents, which no tensor has."""
    return _converted(operator, numpy_type(to), saturate)


@converts("CastLike")
def _cast_like(operator: Operator, *, saturate: int = 1, round_mode: str = "up") -> Results:
    return _converted(operator, operator[1].dtype, saturate)


@converts("Dropout")
def _dropout(operator: Operator, *, ratio: float = 0.5, seed: int = 0) -> Results:
    training = operator.has(2) and operator.value(2, guess=False).any()
    if training and (not operator.has(1) or operator.value(1, guess=0).any()):
        raise NotUnderstoodError("in training mode it drops elements at random")
    if not operator.gives(1):
        return operator[0]
    operator.reserve(operator[0].size)
    return [operator[0], operator.filled(operator[0].shape, 1, bool if operator.opset >= 10 else operator[0].dtype)]


@converts("Relu")
def _relu(operator: Operator) -> Results:
    if is_integer(operator[0]):
        return operator.add(layers.Maximum(), operator[0], _like(operator, 0))
    return operator.add(layers.Activation(operation="ReLu"), operator[0])


@converts("PRelu")
def _prelu(operator: Operator) -> Results:
    if not is_integer(operator[0]):
        return operator.add(layers.Prelu(), *operator.present)
    below = operator.inner(layers.Comparison(operation="Less"), operator[0], _like(operator, 0))
    return operator.add(layers.Where(), below, operator.inner(layers.Multiplication(), *operator.present), operator[0])


@converts("LeakyRelu")
def _leaky_relu(operator: Operator, *, alpha: float = 0.01) -> Results:
    return operator.add(layers.Activation(operation="LeakyReLu", a=alpha), operator[0])


@converts("Elu")
def _elu(operator: Operator, *, alpha: float = 1.0) -> Results:
    return operator.add(layers.Activation(operation="Elu", a=alpha), operator[0])


@converts("Selu")
def _selu(operator: Operator, *, alpha: float = 1.67326319, gamma: float = 1.05070102) -> Results:
    unscaled = operator.add(layers.Activation(operation="Elu", a=alpha), operator[0])
    return operator.inner(layers.Activation(operation="Linear", a=gamma), unscaled)


@converts("HardSigmoid")
def _hard_sigmoid(operator: Operator, *, alpha: float = 0.2, beta: float = 0.5) -> Results:
    return operator.add(layers.Activation(operation="HardSigmoid", a=alpha, b=beta), operator[0])


@converts("Swish")
def _swish(operator: Operator, *, alpha: float = 1.0) -> Results:
    return operator.add(layers.Activation(operation="Swish", a=alpha), operator[0])


@converts("Gelu")
def _gelu(operator: Operator, *, approximate: str = "none") -> Results:
    require(approximate in ("none", "tanh"), f"approximate is {approximate!r}; must be none or tanh")
    return operator.add(
        layers.Activation(operation="Gelu" if approximate == "none" else "ApproximateGelu"), operator[0]
    )
