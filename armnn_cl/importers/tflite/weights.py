"""The quantized weights of layers that compute in floats, which TFLite calls dynamic-range or hybrid."""

import numpy as np
from numpy.typing import DTypeLike

from armnn_cl.importers.tflite.operator import NotUnderstoodError, Operator
from armnn_cl.ir.packed import as_packed
from armnn_cl.ir.rounding import dequantize
from armnn_cl.ir.tensor import Quantization, Tensor
from armnn_cl.passes.packing import dequantized


def as_signed(operator: Operator, index: int) -> Tensor:
    """The weights as int8. The first converter stored signed bytes under the type uint8, and LiteRT reads them so."""
    weights = operator[index]
    if not (weights.quantized and weights.dtype == np.uint8) or as_packed(weights.value):
        return weights
    symmetric = Quantization(weights.quantization.scales, axis=weights.quantization.axis)
    return operator.made(operator.constant(index, "uint8 weights").view(np.int8), symmetric, weights.name)


def as_floats(operator: Operator, index: int, dtype: DTypeLike = np.float32) -> Tensor:
    """The weights as floats that stay packed. LiteRT quantizes each input instead, and so is a little less exact."""
    if not (operator[index].quantized and operator[index].dtype.itemsize == 1):
        return operator[index]
    if operator[index].value is None:
        raise NotUnderstoodError(f"its {operator[index].dtype} weights is computed at run time")
    weights = as_signed(operator, index)
    if not (weights.size and weights.shape):
        return Tensor.of(weights.name, dequantize(weights.constant, weights).astype(dtype))
    return Tensor.of(weights.name, dequantized(weights, np.dtype(dtype)).array)
