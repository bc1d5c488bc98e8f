"""Lowers the LSTMs, on real numbers and in integers."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Parameters, lowers
from armnn_cl.compiler.ops.recurrent import gate_parameters, input_products, packed, walk_parameters, walks
from armnn_cl.ir.packed import as_packed
from armnn_cl.ir.rounding import dequantize, fixed_point
from armnn_cl.ir.tensor import Array, Quantization, Tensor, describe
from armnn_cl.layers import QLstm
from armnn_cl.layers.fixed_point import GATE_BITS, sigmoid_table, tanh_table
from armnn_cl.layers.lstm import LstmBase
from armnn_cl.layers.lstm_cells import Scales, is_integer
from armnn_cl.passes.packing import dequantized

_MATRICES = ("input_weights", "recurrent_weights", "projection_weights")


@lowers(LstmBase)
def lower_lstm(step: Step, context: Context) -> Iterator[Candidate]:
    """Yield a candidate for each size of team. The weights are constants."""
    node = step.chain[0]
    layer, operands = node.layer, dict(node.operands)
    assert isinstance(layer, LstmBase)
    scales = layer.scales(node) if isinstance(layer, QLstm) and is_integer(node) else None
    constants = {role: x.constant if scales else _real(role, x) for role, x in node.operands[3:] if role != "lengths"}
    products = input_products(step, context, *_input_operands(node.name, constants, scales))

    parameters = Parameters(context)
    walk, matrices = walk_parameters(step, parameters), {}
    for role, values in constants.items():
        if role in ("recurrent_weights", "projection_weights"):
            narrow = operands[role].dtype == np.float16 or (context.half_arithmetic and not scales)
            halves = narrow and not as_packed(values)
            matrices[role] = packed(parameters, role, values.astype(np.float16) if halves else values)
        elif role != "input_weights" and (role != "bias" or layer.layer_norm):
            parameters.read(role, values)
    if scales:
        _integer_parameters(parameters, layer, scales)
    else:
        walk = replace(walk, functions=gate_parameters(parameters, layer))
        parameters.real("cell_clip", layer.cell_clip or math.inf)
        if layer.projection:
            parameters.real("projection_clip", layer.projection_clip or math.inf)
    yield from walks("lstm", step, parameters, products, replace(walk, matrices=matrices))


def _real(role: str, constant: Tensor) -> Array:
    """Return a constant's floats. The bytes of a product stay packed, as one matrix of all gates."""
    if role not in _MATRICES or not (constant.quantized or as_packed(constant.value)):
        return dequantize(constant.constant, constant)
    return (as_packed(constant.value) or dequantized(constant, np.dtype(np.float32))).as_matrix().array


def _input_operands(name: str, constants: dict[str, Array], scales: Scales | None) -> list[Tensor]:
    """Return the weights of the input's product, and its bias unless that follows a normalization."""
    weights, bias = constants["input_weights"], constants["bias"]
    # The result has the input's scale, so the weights' scales are the whole factor, and it is not rounded again.
    factors = Quantization(np.repeat(scales.input, bias.shape[1]), axis=0) if scales else None
    matrix = weights if as_packed(weights) else weights.reshape(bias.size, -1)
    operands: list[tuple[Array, Quantization | None]] = [(matrix, factors)]
    if "norm_weights" not in constants:
        operands.append((bias.ravel(), None))
    return [Tensor(name, describe(x.shape, x.dtype, quantization), x) for x, quantization in operands]


def _integer_parameters(parameters: Parameters, layer: LstmBase, scales: Scales) -> None:
    factors = {"recurrent": scales.recurrent, "hidden": scales.hidden}
    numbers = {"state_zero": scales.state_zero, "hidden_zero": scales.hidden_zero, "cell_bits": scales.cell_bits}
    numbers["cell_low"], numbers["cell_high"] = scales.cell_limits
    if layer.peephole:
        factors["peephole"] = scales.peephole
    if layer.projection:
        factors["projection"] = scales.projection
        numbers["output_low"], numbers["output_high"] = scales.output_limits
    if layer.layer_norm:
        parameters.read("norm_scales", scales.norms.astype(np.int32))
    for name, factor in factors.items():
        parameters.read(f"{name}_scales", np.stack(fixed_point(factor), axis=1).astype(np.int32))
    for name, number in numbers.items():
        parameters.integer(name, number)
    tables = {"sigmoid": sigmoid_table(), "gate_tanh": tanh_table(GATE_BITS), "cell_tanh": tanh_table(scales.cell_bits)}
    for name, table in tables.items():
        parameters.read(f"{name}_table", table.astype(np.int16))
