"""Lowers the GRU and the plain RNN."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Parameters, lowers
from armnn_cl.compiler.ops.recurrent import (
    Matrix,
    gate_parameters,
    input_products,
    packed,
    unpacked,
    walk_parameters,
    walks,
)
from armnn_cl.ir.packed import as_packed
from armnn_cl.ir.tensor import Tensor
from armnn_cl.layers import Gru, Rnn


@lowers(Gru, Rnn)
def lower_gru(step: Step, context: Context) -> Iterator[Candidate]:
    """Yield a candidate for each size of team."""
    node, parameters = step.chain[0], Parameters(context)
    layer, operands = node.layer, dict(node.operands)
    assert isinstance(layer, Gru | Rnn)
    products = input_products(step, context, operands["input_weights"], operands["bias"])
    walk = replace(walk_parameters(step, parameters), functions=gate_parameters(parameters, layer))

    weights = operands["recurrent_weights"]
    rows, units = weights.shape
    parts = {"recurrent_weights": range(rows)}
    if "recurrent_bias" in operands:
        walk = replace(walk, recurrent_bias=parameters.read("recurrent_bias", operands["recurrent_bias"]))
    elif isinstance(layer, Gru):  # the candidate's product must wait for the reset gate
        parts = {"recurrent_weights": range(2 * units), "candidate_weights": range(2 * units, rows)}
    walk = replace(walk, matrices=_matrices(parameters, weights, parts))
    lanes = math.gcd(units, context.target.vector_width)
    yield from walks("gru" if isinstance(layer, Gru) else "rnn", step, parameters, products, walk, lanes)


def _matrices(parameters: Parameters, weights: Tensor, parts: dict[str, range]) -> dict[str, Matrix]:
    """Add the weights as parameters, and describe each named range of their rows."""
    if weights.value is None:
        whole = parameters.read("recurrent_weights", weights)
        return {name: unpacked(whole, rows, weights.shape[1]) for name, rows in parts.items()}
    if codes := as_packed(weights.value):  # only an Rnn takes them, which has one part
        return {name: packed(parameters, name, codes.as_matrix().array) for name in parts}
    values = weights.value.astype(np.float16) if parameters.context.half_arithmetic else weights.value
    return {name: packed(parameters, name, values[rows.start : rows.stop]) for name, rows in parts.items()}
