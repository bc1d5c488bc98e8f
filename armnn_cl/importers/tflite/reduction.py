"""Converters for the operators that combine elements along axes."""

from armnn_cl import layers
from armnn_cl.importers.tflite.operator import Operator, Results, converts


@converts("MEAN")
def _reduce(operator: Operator, *, keep_dims: bool = False) -> Results:
    layer = layers.Reduce(operation="Mean", axes=operator.integers(1, "axis"), keep_dimensions=keep_dims)
    return operator.add(layer, operator[0])


@converts("SOFTMAX")
def _softmax(operator: Operator, *, beta: float = 0.0) -> Results:
    return operator.add(layers.Softmax(beta=beta), operator[0])
