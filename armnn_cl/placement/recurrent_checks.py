"""The named checks of the recurrent layers."""

import math

from armnn_cl.ir.graph import Node
from armnn_cl.ir.tensor import Quantization
from armnn_cl.placement.checks import named, tensors_of
from armnn_cl.placement.targets import Target
from armnn_cl.placement.vocabulary import Reasons, quantization_parameters_are_equal

_CELL_BITS = range(9, 16)


@named
def integer_lstm(node: Node, target: Target) -> Reasons:
    """TanH, symmetric weights, states that keep their quantization, and a cell scale of 2^-15, 2^-14, ... or 2^-9."""
    tensors = dict(tensors_of(node))
    if (activation := getattr(node.layer, "activation", "TanH")) != "TanH":
        yield f"activation is {activation}; must be TanH in integers"
    for name in ("lengths", "activations", "gate_clip", "input_forget"):
        if (value := getattr(node.layer, name, None)) != getattr(type(node.layer), name, None):
            yield f"{name} is {value}; only an LSTM on real numbers may set it"
    for role, tensor in node.operands[2:]:
        if any(tensor.quantization.zero_points):
            yield f"{role} has {tensor.quantization}; must have the zero point 0"
    for role in ("output_state", "cell_state"):
        yield from quantization_parameters_are_equal((role, tensors[role]), (f"next_{role}", tensors[f"next_{role}"]))
    scale = tensors["cell_state"].quantization.scale
    if not any(math.isclose(scale, 2.0**-bits, rel_tol=5e-4) for bits in _CELL_BITS):
        yield f"cell_state has the scale {scale:.9g}; must have a power of two from 2^-15 to 2^-9"


@named
def fixed_lstm_scales(node: Node, target: Target) -> Reasons:
    """Input, output and output state have the scale 2^-7 and the zero point 128; the cell state has the scale 2^-11."""
    for role, tensor in (*node.operands[:3], *node.results):
        wanted = Quantization(2.0**-11) if role.endswith("cell_state") else Quantization(2.0**-7, 128)
        if tensor.quantization != wanted:
            yield f"{role} has {tensor.quantization}; must have {wanted}"


@named
def gate_sums_fit_device(node: Node, target: Target) -> Reasons:
    """The gates' sums for all steps, at four bytes each, fit the device's largest buffer."""
    size = 4 * math.prod(node.output.shape[:-1]) * dict(node.operands)["bias"].size
    if size > (most := min(target.limits.buffer_bytes, 2**32)):
        yield f"the gates' sums take {size} bytes; must take at most {most}"
