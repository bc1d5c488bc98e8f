"""Converts the operators that choose their input's scale at run time, as `quantize_dynamic` writes them."""

from typing import Any

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.importers.onnx.quantized import (
    Steps,
    quantized,
    rounded,
)
from armnn_cl.ir.tensor import Tensor


@converts("DynamicQuantizeLinear")
def _dynamic_quantize_linear(operator: Operator) -> Results:
    source = operator[0]
    zero, one, last = (operator.constant(value, np.float32) for value in (0, 1, 255))
    low, high = (_extreme(operator, source, operation) for operation in ("Min", "Max"))
    depth = operator.inner(layers.Subtraction(clamp=(0, np.inf)), zero, low)
    span = operator.inner(layers.Addition(), operator.inner(layers.Maximum(), high, zero), depth)
    flat = operator.inner(layers.Comparison(operation="Equal"), span, zero)
    scale = operator.inner(layers.Where(), flat, one, operator.inner(layers.Division(), span, last))
    origin = rounded(operator, operator.inner(layers.Division(), depth, scale), operator.constant(0, np.uint8))
    return [quantized(operator, source, Steps(scale, origin), main=True), scale, origin]


def _extreme(operator: Operator, tensor: Tensor, operation: Any) -> Tensor:
    if not tensor.size:
        return operator.constant(0, np.float32)
    # A reduction that keeps its axes takes them in any order, so that a picture need not be transposed for it.
    # Other tensors are better off without the reshape, which keeps the next layers out of the reduction's kernel.
    rank = len(tensor.shape)
    layer = layers.Reduce(operation=operation, axes=tuple(range(rank)), keep_dimensions=rank > 3)
    return operator.reshaped(operator.inner(layer, tensor), ())
