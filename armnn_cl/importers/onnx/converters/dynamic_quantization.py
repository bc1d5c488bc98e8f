"""Converts the operators that choose their input's scale at run time, as `quantize_dynamic` writes them."""

from armnn_cl import layers
from armnn_cl.importers.onnx.operator import Operator, Results, converts


@converts("DynamicQuantizeLinear")
def _dynamic_quantize_linear(operator: Operator) -> Results:
    stored, scale, zero = operator.add_all(layers.DynamicQuantizeLinear(), [operator[0]])
    return [stored, operator.reshaped(scale, ()), operator.reshaped(zero, ())]
