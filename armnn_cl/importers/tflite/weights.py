"""The 8-bit weights of layers that compute in floats, which TFLite calls dynamic-range or hybrid."""

import numpy as np

from armnn_cl.importers.tflite.operator import Operator
from armnn_cl.ir.rounding import dequantize
from armnn_cl.ir.tensor import Quantization, Tensor


def as_signed(operator: Operator, index: int) -> Tensor:
    """The weights as int8. The first converter stored signed bytes under the type uint8, and LiteRT reads them so."""
    weights = operator[index]
    if not (weights.quantized and weights.dtype == np.uint8):
        return weights
    symmetric = Quantization(weights.quantization.scales, axis=weights.quantization.axis)
    return operator.made(operator.constant(index, "uint8 weights").view(np.int8), symmetric, weights.name)


def as_floats(operator: Operator, index: int) -> Tensor:
    """The weights as floats. LiteRT quantizes each input instead, and so is a little less exact."""
    if not (operator[index].quantized and operator[index].dtype.itemsize == 1):
        return operator[index]
    stored, weights = operator.constant(index, f"{operator[index].dtype} weights"), as_signed(operator, index)
    operator.reserve(stored.size)
    return operator.made(dequantize(weights.constant, weights), name=weights.name)
