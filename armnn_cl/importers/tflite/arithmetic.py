"""Converters for elementwise operators."""

import math
from dataclasses import replace
from typing import Any

from armnn_cl import layers
from armnn_cl.importers.tflite.operator import Operator, Results, converts, fused_clamp
from armnn_cl.importers.tflite.schema import TensorRecord
from armnn_cl.ir.graph import Layer, require
from armnn_cl.ir.packed import as_packed
from armnn_cl.ir.tensor import DataType, Tensor, TensorInfo, describe

_FUNCTIONS: list[Any] = ["Abs", "Ceil", "Cos", "Exp", "Floor", "Log", "Round", "Rsqrt", "Sign", "Sin", "Sqrt"]
_UNARY: dict[str, Layer] = {
    **{name.upper(): layers.ElementwiseUnary(operation=name) for name in _FUNCTIONS},
    "LOGICAL_NOT": layers.ElementwiseUnary(operation="LogicalNot"),
    "RELU": layers.Activation(operation="ReLu"),
    "RELU6": layers.Activation(operation="BoundedReLu", a=6, b=0),
    "RELU_N1_TO_1": layers.Activation(operation="BoundedReLu", a=1, b=-1),
    "RELU_0_TO_1": layers.Activation(operation="BoundedReLu", a=1, b=0),
    "LOGISTIC": layers.Activation(operation="Sigmoid"),
    "TANH": layers.Activation(operation="TanH"),
    "ELU": layers.Activation(operation="Elu"),
    "HARD_SWISH": layers.Activation(operation="HardSwish"),
    "SQUARE": layers.Activation(operation="Square"),
    "DEQUANTIZE": layers.Dequantize(),
}
_BINARY: dict[str, Layer] = {
    "SQUARED_DIFFERENCE": layers.ElementwiseBinary(operation="SqDiff"),
    "POW": layers.ElementwiseBinary(operation="Power"),
    "ATAN2": layers.ElementwiseBinary(operation="Atan2"),
    "BITWISE_XOR": layers.ElementwiseBinary(operation="BitwiseXor"),
    "RIGHT_SHIFT": layers.ElementwiseBinary(operation="RightShift"),
    "EQUAL": layers.Comparison(operation="Equal"),
    "NOT_EQUAL": layers.Comparison(operation="NotEqual"),
    "GREATER": layers.Comparison(operation="Greater"),
    "GREATER_EQUAL": layers.Comparison(operation="GreaterOrEqual"),
    "LESS": layers.Comparison(operation="Less"),
    "LESS_EQUAL": layers.Comparison(operation="LessOrEqual"),
    "LOGICAL_AND": layers.LogicalBinary(operation="LogicalAnd"),
    "LOGICAL_OR": layers.LogicalBinary(operation="LogicalOr"),
    "PRELU": layers.Prelu(),
}
_ON_STORED_VALUES: dict[str, Layer] = {
    "NEG": layers.ElementwiseUnary(operation="Neg"),
    "FLOOR_DIV": layers.ElementwiseBinary(operation="FloorDiv"),
    "FLOOR_MOD": layers.ElementwiseBinary(operation="FloorMod"),
}
_INTEGERS = TensorInfo((), DataType.Signed32)


@converts(*_UNARY)
def _unary(operator: Operator) -> Results:
    if operator.record.name == "DEQUANTIZE" and as_packed(operator[0].value) and not operator[0].quantized:
        return operator.add(layers.Cast(), operator[0])  # a blockwise tensor is read as floats
    return operator.add(_UNARY[operator.record.name], operator[0])


@converts(*_BINARY)
def _binary(operator: Operator) -> Results:
    return operator.add(_BINARY[operator.record.name], operator[0], operator[1])


@converts("LEAKY_RELU")
def _leaky_relu(operator: Operator, *, alpha: float = 0.0) -> Results:
    return operator.add(layers.Activation(operation="LeakyReLu", a=alpha), operator[0])


@converts("GELU")
def _gelu(operator: Operator, *, approximate: bool = False) -> Results:
    return operator.add(layers.Activation(operation="ApproximateGelu" if approximate else "Gelu"), operator[0])


@converts("CAST")
def _cast(operator: Operator, *, in_data_type: int = 0, out_data_type: int = 0) -> Results:
    """The options only repeat the tensors' types."""
    return operator.add(layers.Cast(), operator[0])


@converts("BITCAST")
def _bitcast(operator: Operator) -> Results:
    plain = describe((), operator.declared[0].info.dtype)
    return operator.add(layers.BitCast(data_type=plain.data_type), operator[0])


@converts("QUANTIZE")
def _quantize(operator: Operator) -> Results:
    """An int32 tensor has its scale only next to this layer, since other operators take its values as they are."""
    source, result = operator[0], operator.declared[0]
    if source.data_type == DataType.Signed32:
        (source,) = operator.add_inner(
            layers.Cast(), source, like=[_scaled(operator.records[operator.record.inputs[0]])]
        )
    if result.info.data_type != DataType.Signed32:
        return operator.add(layers.Quantize(), source)
    return operator.add(layers.Cast(), *operator.add_inner(layers.Quantize(), source, like=[_scaled(result)]))


def _scaled(record: TensorRecord) -> TensorInfo:
    require(record.wide_quantization, f"{record.name!r} must have one positive scale")
    return replace(_INTEGERS, quantization=record.wide_quantization)


@converts("FAKE_QUANT")
def _fake_quant(operator: Operator, *, min: float = 0.0, max: float = 0.0, num_bits: int = 0) -> Results:
    return operator.add(layers.FakeQuantization(minimum=min, maximum=max, bits=num_bits), operator[0])


@converts("MUL", "DIV")
def _product(operator: Operator, *, fused_activation_function: int = 0) -> Results:
    constructor = layers.Multiplication if operator.record.name == "MUL" else layers.Division
    return operator.add(constructor(clamp=fused_clamp(fused_activation_function)), operator[0], operator[1])


@converts("ADD", "SUB")
def _sum(operator: Operator, *, fused_activation_function: int = 0, pot_scale_int16: bool = True) -> Results:
    """Where all 16-bit scales are powers of two, each addend is rounded to the result's scale on its own."""
    constructor = layers.Addition if operator.record.name == "ADD" else layers.Subtraction
    addends, result = [operator[0], operator[1]], operator.declared[0].info
    if pot_scale_int16 and all(map(_has_binary_scale, (result, *(addend.info for addend in addends)))):
        for index, addend in enumerate(addends):
            if result.quantization and addend.quantization.scale < result.quantization.scale:
                (widened,) = operator.add_inner(layers.Dequantize(), addend)
                (addends[index],) = operator.add_inner(layers.Quantize(), widened, like=[result])
    return operator.add(constructor(clamp=fused_clamp(fused_activation_function)), *addends)


def _has_binary_scale(info: TensorInfo) -> bool:
    if info.data_type != DataType.QSymmS16 or info.quantization is None:
        return False
    return math.frexp(info.quantization.scale)[0] == 0.5


@converts("ADD_N")
def _add_n(operator: Operator) -> Results:
    require(len(operator.inputs) > 1, f"it has {len(operator.inputs)} inputs; must have at least 2")
    total, *others, last = (operator[index] for index in range(len(operator.inputs)))
    for other in others:
        (total,) = operator.add_inner(layers.Addition(), total, other)
    return operator.add(layers.Addition(), total, last)


@converts(*_ON_STORED_VALUES)
def _on_stored_values(operator: Operator) -> Results:
    """These operators ignore quantization."""
    layer = _ON_STORED_VALUES[operator.record.name]
    if not operator[0].quantized:
        return operator.add(layer, *operator.present)
    inputs = [operator.add_inner(layers.Cast(), tensor, like=[_INTEGERS])[0] for tensor in operator.present]
    return operator.add(layers.Cast(), *operator.add_inner(layer, *inputs))


@converts("MAXIMUM", "MINIMUM")
def _extreme(operator: Operator) -> Results:
    layer = layers.Maximum() if operator.record.name == "MAXIMUM" else layers.Minimum()
    return operator.add(layer, _relabelled(operator, 0), _relabelled(operator, 1))


@converts("SELECT", "SELECT_V2")
def _select(operator: Operator) -> Results:
    condition, rank = operator[0], len(operator[1].shape)
    if operator.record.name == "SELECT" and len(condition.shape) == 1 < rank:  # it chooses along the first axis
        (condition,) = operator.add_inner(layers.Reshape(shape=condition.shape + (1,) * (rank - 1)), condition)
    return operator.add(layers.Where(), condition, _relabelled(operator, 1), _relabelled(operator, 2))


def _relabelled(operator: Operator, index: int) -> Tensor:
    """An input whose stored values reach the result as they are, under the result's quantization."""
    tensor, result = operator[index], operator.declared[0].info
    if tensor.info.quantization == result.quantization or tensor.dtype != result.dtype:
        return tensor
    return operator.add_inner(layers.Cast(), tensor, like=[result])[0]
