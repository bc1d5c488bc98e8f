"""The public layers of one family."""

from armnn_cl.layers.activation import Activation, ElementwiseUnary, Floor
from armnn_cl.layers.binary import (
    Addition,
    BatchNormalization,
    Comparison,
    Division,
    ElementwiseBinary,
    LogicalBinary,
    Maximum,
    Minimum,
    Multiplication,
    Prelu,
    Subtraction,
    Where,
)
from armnn_cl.layers.quantization import (
    Cast,
    ConvertFp16ToFp32,
    ConvertFp32ToFp16,
    Dequantize,
    FakeQuantization,
    Quantize,
)

__all__: list[str] = [
    "Activation", "Addition", "BatchNormalization", "Cast", "Comparison", "ConvertFp16ToFp32", "ConvertFp32ToFp16",
    "Dequantize", "Division", "ElementwiseBinary", "ElementwiseUnary", "FakeQuantization", "Floor", "LogicalBinary",
    "Maximum", "Minimum", "Multiplication", "Prelu", "Quantize", "Subtraction", "Where",
]  # fmt: skip
