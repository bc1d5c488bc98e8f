"""What the lowerings of the recurrent layers share.

One matrix product gives the input's share of the gates for all steps. Then a team for each row walks through time.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Launch, Parameter, Parameters, generate, lowering_of
from armnn_cl.compiler.scratch import needs_scratch, scratch
from armnn_cl.compiler.template_functions import scaled
from armnn_cl.ir.graph import Node
from armnn_cl.ir.limits import MAX_GPU_ELEMENTS
from armnn_cl.ir.packed import as_packed
from armnn_cl.ir.sizes import (
    ceiling,
    minimum,
)
from armnn_cl.ir.tensor import Array, DataType, Quantization, Tensor, TensorInfo
from armnn_cl.layers import FullyConnected
from armnn_cl.layers.gate_functions import GateFunction
from armnn_cl.layers.lstm_cells import NORM_EPSILON, is_integer
from armnn_cl.layers.recurrent import Recurrent
from armnn_cl.placement.targets import Target

ALIGNMENT = 16  # elements: the widest vector


@dataclass(frozen=True)
class Sizes:
    """A layer's extents, and those of a row's working memory: sums, the output state, and two arrays of units."""

    batch: int
    steps: int
    gates: int
    units: int
    outputs: int

    @classmethod
    def of(cls, node: Node) -> "Sizes":
        """Return the sizes of a node."""
        layer, operands, source = node.layer, dict(node.operands), node.inputs[0]
        assert isinstance(layer, Recurrent)
        state = operands["output_state"]
        units = operands.get("cell_state", state).shape[1]
        return cls(layer.batch(source), layer.steps(source), operands["bias"].size // units, units, state.shape[1])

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
    """Weights whose rows are cut into blocks of `vectors` times `width`. A work-item sums one block at a time.

    The block's weights for one element of the state lie side by side, at
    `start + block * block_stride + element * depth_stride`.
    """

    weights: Parameter
    depth: int
    blocks: int
    vectors: int
    width: int
    block_stride: int
    depth_stride: int
    start: int = 0
    scales: Parameter | None = None  # for each row, if the weights are bytes that stand for floats
    zeros: Parameter | None = None


@dataclass(frozen=True)
class State:
    """An array of the working memory that starts as the operand `first`, and ends as the result `last`."""

    array: str
    count: int
    first: Parameter
    last: Parameter


@dataclass(frozen=True)
class Walk:
    """What `recurrent.mako` and the templates that inherit it take."""

    layer: Recurrent
    sizes: Sizes
    states: Sequence[State]
    output: Parameter
    lengths: Parameter | None
    flag: str | None
    input_sums: Parameter
    working: Parameter
    matrices: Mapping[str, Matrix] = field(default_factory=dict)  # by role
    functions: Sequence[GateFunction] = ()
    recurrent_bias: Parameter | None = None
    epsilon: float = NORM_EPSILON
    span: int = 1  # the steps of one launch
    team: int = 1
    lanes: int = 1  # the units that a work-item takes at a time

    @property
    def row(self) -> str:
        """The row of the input's sums and of the output, for `time` and the batch's `item`."""
        return "time * batch + item" if getattr(self.layer, "time_major", False) else "item * steps + time"

    @property
    def time(self) -> str:
        """The time that a step of the walk works on."""
        return "length - 1 - step" if getattr(self.layer, "reverse", False) else "step"

    def unit_of(self, gate: int) -> str:
        """Return the index of `unit` in an array that has all units of one gate, then those of the next."""
        return scaled("unit", 1, gate * self.sizes.units)


def packed(parameters: Parameters, name: str, weights: Array) -> Matrix:
    """Add constant weights as a parameter, in the layout of the target's tile for a single row.

    If they are packed, they must be a matrix with a scale for each row.
    """
    context, codes = parameters.context, as_packed(weights)
    rows = codes.integers() if codes else weights.reshape(-1, weights.shape[-1])
    width, tile = context.width(len(rows)), min(context.target.tiles["float"], key=lambda tile: tile.rows)
    vectors, depth = min(tile.vectors, len(rows) // width), rows.shape[1]
    length = vectors * width
    blocks = np.pad(rows, [(0, -len(rows) % length), (0, 0)]).reshape(-1, length, depth)
    if context.target.team > 1:  # neighbouring work-items read neighbouring blocks
        axes, strides = (2, 0, 1), (length, len(blocks) * length)
    else:  # a lone work-item reads all the weights from first to last
        axes, strides = (0, 2, 1), (depth * length, length)
    matrix = Matrix(parameters.read(name, blocks.transpose(axes)), depth, len(blocks), vectors, width, *strides)
    if not codes:
        return matrix

    def by_row(role: str, values: Array) -> Parameter:
        return parameters.read(f"{name}_{role}", np.resize(values, len(blocks) * length).astype(np.float32))

    zeros = by_row("zeros", codes.zeros) if codes.zeros.any() else None
    return replace(matrix, scales=by_row("scales", codes.scales), zeros=zeros)


def unpacked(weights: Parameter, rows: range, depth: int) -> Matrix:
    """Describe some rows of weights that are read where they lie, since they are no constants."""
    return Matrix(weights, depth, len(rows), 1, 1, depth, 1, rows.start * depth)


@needs_scratch(Recurrent)
def _describe_scratch(node: Node, context: Context) -> list[TensorInfo]:
    sizes, integer = Sizes.of(node), is_integer(node)
    shape = (sizes.batch * sizes.steps, sizes.gates * sizes.units)
    scale = Quantization(node.inputs[0].quantization.scale)
    return [
        TensorInfo(shape, DataType.QSymmS16, scale) if integer else TensorInfo(shape, DataType.Float32),
        TensorInfo((sizes.batch, sizes.pitch), DataType.Signed32 if integer else DataType.Float32),
    ]


def input_products(step: Step, context: Context, *operands: Tensor) -> tuple[Launch, ...]:
    """Return the launches of a fully-connected layer with these weights and bias, into float32 or 16-bit sums."""
    node, (input_sums, _) = step.chain[0], scratch(step, context)
    product = Step.of(Node(node.name, FullyConnected(), (node.inputs[0], *operands), (input_sums,)))
    candidates = lowering_of(product.chain[0])(product, replace(context, half_arithmetic=False))
    return next(x.launches for x in candidates if not any(launch.fixed for launch in x.launches))


def walk_parameters(step: Step, parameters: Parameters) -> Walk:
    """Add the buffers that `recurrent.mako` reads and writes, and describe the walk."""
    node, (input_sums, working) = step.chain[0], scratch(step, parameters.context)
    operands, sizes = dict(node.operands), Sizes.of(node)
    results = {role: parameters.write(role, tensor) for role, tensor in node.results}
    states = [
        State(array, count, parameters.read(role, operands[role]), results[f"next_{role}"])
        for role, array, count in (("output_state", "state", sizes.outputs), ("cell_state", "cell", sizes.units))
        if role in operands
    ]
    assert isinstance(node.layer, Recurrent)
    return Walk(
        layer=node.layer,
        sizes=sizes,
        states=states,
        output=results["output"],
        lengths=parameters.read("lengths", operands["lengths"]) if "lengths" in operands else None,
        flag=parameters.flag("flags", node),
        input_sums=parameters.read("input_sums", input_sums),
        working=parameters.write("working", working),
    )


def gate_parameters(parameters: Parameters, layer: Recurrent) -> tuple[GateFunction, ...]:
    """Add the numbers that `gate_functions.mako` reads, and return the layer's functions."""
    functions = layer.functions()
    for index, function in enumerate(functions):
        for name, value in zip(("alpha", "beta"), function.parameters, strict=False):
            parameters.real(f"{name}{index}", value)
        if function.clip is not None:
            parameters.real(f"clip{index}", function.clip)
    return functions


def walks(
    template: str,
    step: Step,
    parameters: Parameters,
    products: tuple[Launch, ...],
    walk: Walk,
    lanes: int = 1,
) -> Iterator[Candidate]:
    """Yield a candidate for each size of team, the largest first. A team of one works on `lanes` units at a time."""
    node, target, sizes = step.chain[0], parameters.context.target, walk.sizes
    parameters.turn()
    step_work = 2 * sum(x.size for role, x in node.operands if role in ("recurrent_weights", "projection_weights"))
    # A long walk is cut into launches that each stay under the watchdog. A row has one compute unit.
    span = min(max(target.launch_work // (target.compute_units * step_work), 1), MAX_GPU_ELEMENTS // 2)
    for team in _teams(target, walk.matrices["recurrent_weights"].blocks):
        items, group = (team, sizes.batch), (team, 1) if team > 1 else None
        work, width = minimum(span, sizes.steps) * sizes.batch * step_work, lanes if team == 1 else 1
        kernel = replace(walk, span=span, team=team, lanes=width)
        whole = generate(template, parameters, items, work, group, kernel=kernel)
        yield Candidate(f"team of {team}", (*products, replace(whole, turns=ceiling(sizes.steps, span))))


def _teams(target: Target, blocks: int) -> list[int]:
    """A member for each block of the product, if a work-group can be so large. Working alone needs no barriers."""
    most = min(target.limits.group_size, target.limits.group_sides[0], 2 * blocks - 1) if target.team > 1 else 1
    largest = 1 << most.bit_length() - 1
    return list(dict.fromkeys([largest, min(largest, target.team), 1]))
