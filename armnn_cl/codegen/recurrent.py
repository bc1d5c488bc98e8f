"""Lowers the LSTMs: one matrix product for the inputs of all steps, then a team for each row walks through time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armnn_cl.codegen.grouping import Step
from armnn_cl.codegen.kernel import LOWERINGS, Candidate, Context, Parameters, ceiling, generate, lowers
from armnn_cl.codegen.scratch import needs_scratch, scratch
from armnn_cl.graph import Node
from armnn_cl.layers import FullyConnected, Lstm, QLstm
from armnn_cl.layers.fixed_point import GATE_BITS, sigmoid_table, tanh_table
from armnn_cl.layers.lstm_cells import CLAMPS, NORM_EPSILON, Scales, is_integer
from armnn_cl.layers.recurrent import Recurrent
from armnn_cl.rounding import dequantize, fixed_point
from armnn_cl.support.targets import Target
from armnn_cl.tensor import Array, DataType, Quantization, Tensor, TensorInfo, describe

ALIGNMENT = 16  # elements: the widest vector


@dataclass(frozen=True)
class Sizes:
    """An LSTM's extents, and those of a row's working memory: sums, output state, cell state, hidden values."""

    batch: int
    steps: int
    gates: int
    units: int
    outputs: int

    @classmethod
    def of(cls, node: Node) -> "Sizes":
        """The sizes of a node."""
        batch, outputs = node.inputs[1].shape
        gates, units, _ = node.inputs[3].shape
        return cls(batch, node.output.size // (batch * outputs), gates, units, outputs)

    @property
    def sums(self) -> int:
        """Room for the longer product. Its last block passes the end, but by less than the product's length."""
        return 2 * max(self.gates * self.units, self.outputs)

    @property
    def pitch(self) -> int:
        """The length of a row's working memory."""
        return ceiling(self.sums + self.outputs + 2 * self.units, ALIGNMENT) * ALIGNMENT


@dataclass(frozen=True)
class Matrix:
    """Weights as (depth, block, vector, lane): neighbouring work-items read neighbouring blocks."""

    depth: int
    blocks: int
    vectors: int
    width: int


@needs_scratch(Recurrent)
def _describe_scratch(node: Node, context: Context) -> list[TensorInfo]:
    sizes, integer = Sizes.of(node), is_integer(node)
    shape = (sizes.batch * sizes.steps, sizes.gates * sizes.units)
    scale = Quantization(node.inputs[0].quantization.scale)
    return [
        TensorInfo(shape, DataType.QSymmS16, scale) if integer else TensorInfo(shape, DataType.Float32),
        TensorInfo((sizes.batch, sizes.pitch), DataType.Signed32 if integer else DataType.Float32),
    ]


@lowers(Recurrent)
def lower_lstm(step: Step, context: Context) -> Iterator[Candidate]:
    """The largest team first. A sequence that is too long for the watchdog is cut into launches of the same kernel."""
    node, target, sizes = step.chain[0], context.target, Sizes.of(step.chain[0])
    layer, (input_sums, working) = node.layer, scratch(step, context)
    assert isinstance(layer, Recurrent)
    scales = layer.scales(node) if isinstance(layer, QLstm) and is_integer(node) else None
    constants = {role: x.constant if scales else dequantize(x.constant, x) for role, x in node.operands[3:]}
    products = _input_products(node, constants, scales, input_sums, context)

    parameters = Parameters(context)
    fields: dict[str, Any] = {role: parameters.read(role, tensor) for role, tensor in node.operands[1:3]}
    fields |= {role: parameters.write(role, tensor) for role, tensor in node.results}
    fields |= {"input_sums": parameters.read("input_sums", input_sums), "working": parameters.write("working", working)}
    for role, values in constants.items():
        if role in ("recurrent_weights", "projection_weights"):
            narrow = dict(node.operands)[role].dtype == np.float16 or (context.half_arithmetic and not scales)
            matrix, packed = _packed(values.astype(np.float16) if narrow else values, context)
            fields[role] = matrix, parameters.read(role, packed)
        elif role != "input_weights" and (role != "bias" or layer.layer_norm):
            parameters.read(role, values)
    if scales:
        _integer_parameters(parameters, layer, scales)
    else:
        _real_parameters(parameters, layer)
    parameters.integer("first_step", 0)
    parameters.integer("end_step", sizes.steps)
    fields |= {"layer": layer, "sizes": sizes, "clamps": CLAMPS, "epsilon": NORM_EPSILON}

    step_work = 2 * sizes.units * sizes.outputs * (sizes.gates + layer.projection)
    span = min(max(target.launch_work // (target.compute_units * step_work), 1), sizes.steps)  # a row has one unit
    for team in _teams(target, fields["recurrent_weights"][0].blocks):
        items, group = (team, sizes.batch), (team, 1) if team > 1 else None
        whole = generate("lstm", parameters, items, span * sizes.batch * step_work, group, team=team, **fields)
        *shared, first, end = whole.parameters
        launches = []
        for start in range(0, sizes.steps, span):
            limits = replace(first, value=np.int32(start)), replace(end, value=np.int32(min(start + span, sizes.steps)))
            launches.append(replace(whole, parameters=(*shared, *limits)))
        yield Candidate(f"team of {team}", (*products.launches, *launches))


def _teams(target: Target, blocks: int) -> list[int]:
    """A member for each block of the product, if a work-group can be so large. Working alone needs no barriers."""
    most = min(target.limits.group_size, target.limits.group_sides[0], 2 * blocks - 1) if target.team > 1 else 1
    largest = 1 << most.bit_length() - 1
    return list(dict.fromkeys([largest, min(largest, target.team), 1]))


def _input_products(
    node: Node, constants: dict[str, Array], scales: Scales | None, result: Tensor, context: Context
) -> Candidate:
    """A fully-connected layer with float32 or 16-bit results. The bias is in it, unless it follows a normalization."""
    weights, bias = constants["input_weights"], constants["bias"]
    # The result has the input's scale, so the weights' scales are the whole factor, and it is not rounded again.
    factors = Quantization(np.repeat(scales.input, bias.shape[1]), axis=0) if scales else None
    operands: list[tuple[Array, Quantization | None]] = [(weights.reshape(bias.size, -1), factors)]
    if "norm_weights" not in constants:
        operands.append((bias.ravel(), None))
    inputs = [Tensor(node.name, describe(x.shape, x.dtype, quantization), x) for x, quantization in operands]
    product = Step.of(Node(node.name, FullyConnected(), (node.inputs[0], *inputs), (result,)))
    candidates = LOWERINGS[FullyConnected](product, replace(context, half_arithmetic=False))
    return next(candidate for candidate in candidates if not any(launch.fixed for launch in candidate.launches))


def _packed(weights: Array, context: Context) -> tuple[Matrix, Array]:
    """The layout of the target's tile for a single row, and the weights in it."""
    rows = weights.reshape(-1, weights.shape[-1])
    width, tile = context.width(len(rows)), min(context.target.tiles["float"], key=lambda tile: tile.rows)
    vectors = min(tile.vectors, len(rows) // width)
    matrix = Matrix(rows.shape[1], ceiling(len(rows), vectors * width), vectors, width)
    return matrix, np.pad(rows.T, [(0, 0), (0, -len(rows) % (vectors * width))])


def _real_parameters(parameters: Parameters, layer: Recurrent) -> None:
    assert isinstance(layer, Lstm)
    parameters.real("cell_clip", layer.cell_clip or math.inf)
    if layer.projection:
        parameters.real("projection_clip", layer.projection_clip or math.inf)
    for name, limit in zip(("activation_low", "activation_high"), CLAMPS.get(layer.activation, ()), strict=False):
        parameters.real(name, limit)


def _integer_parameters(parameters: Parameters, layer: Recurrent, scales: Scales) -> None:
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
