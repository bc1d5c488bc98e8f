"""Converters for elementwise operators."""

from typing import Any

from armnn_cl import layers
from armnn_cl.graph import Layer
from armnn_cl.importers.tflite.operator import Operator, Results, converts, fused_clamp

_UNARY: dict[str, Layer] = {
    "RELU": layers.Activation(operation="ReLu"),
    "RELU6": layers.Activation(operation="BoundedReLu", a=6, b=0),
    "RELU_N1_TO_1": layers.Activation(operation="BoundedReLu", a=1, b=-1),
    "RELU_0_TO_1": layers.Activation(operation="BoundedReLu", a=1, b=0),
    "LOGISTIC": layers.Activation(operation="Sigmoid"),
    "TANH": layers.Activation(operation="TanH"),
    "QUANTIZE": layers.Quantize(),
    "DEQUANTIZE": layers.Dequantize(),
}
_BINARY: dict[str, Any] = {"ADD": "Add", "SUB": "Sub", "MUL": "Mul"}


@converts(*_UNARY)
def _unary(operator: Operator) -> Results:
    return operator.add(_UNARY[operator.record.name], operator[0])


@converts(*_BINARY)
def _binary(
    operator: Operator,
    *,
    fused_activation_function: int = 0,
    pot_scale_int16: bool = True,  # matters only for 16-bit tensors
) -> Results:
    clamp = fused_clamp(fused_activation_function)
    layer = layers.ElementwiseBinary(operation=_BINARY[operator.record.name], clamp=clamp)
    return operator.add(layer, operator[0], operator[1])
