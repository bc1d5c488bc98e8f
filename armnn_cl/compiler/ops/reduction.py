"""Lowers the layers that walk along axes: reductions, and normalizations of lines."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from armnn_cl import layers
from armnn_cl.compiler.epilogue import Epilogue
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Parameter, Parameters, lowers
from armnn_cl.compiler.ops.lines import Lines
from armnn_cl.compiler.ops.walks import HELD, Sharing, shared_walks, sharings
from armnn_cl.compiler.strides import Terms, offset_terms, row_major
from armnn_cl.ir.graph import Node
from armnn_cl.ir.sizes import ceiling, is_open, known_divisor
from armnn_cl.layers.fixed_normalization import powers_of_bytes
from armnn_cl.layers.normalization import Normalizing
from armnn_cl.layers.reduction import factor_scale

_WithEpsilon = (
    layers.L2Normalization | layers.InstanceNormalization | layers.LayerNormalization | layers.RMSNormalization
)
_COMBINED_AS = {"Mean": "Sum", "Any": "Max", "All": "Min"}
# The formulas whose members keep their vectors. The others need the registers.
_HOLDING = ("Softmax", "L2Normalization", "InstanceNormalization", "LayerNormalization", "RMSNormalization")


@dataclass(frozen=True)
class Reduction:
    """What `reduce.mako` takes. Of the `count` elements of a result, `lanes` neighbours come in one load."""

    sharing: Sharing
    input: Parameter
    zero: Parameter | None
    row_terms: Terms
    reduced_terms: Terms
    count: int
    lanes: int
    operation: str
    averaged: bool
    in_order: bool  # whether it is a product of integers, which is rounded after each factor


@dataclass(frozen=True)
class Normalization:
    """What `normalize.mako` takes. A line has `steps` vectors. The results have so many `bits`, and may be `signed`."""

    sharing: Sharing
    input: Parameter
    formula: str
    lines: Lines
    along: bool
    steps: int
    bits: int
    signed: bool

    @property
    def scaled(self) -> bool:
        """Whether the inputs are multiplied by `beta`."""
        return self.formula in ("Softmax", "LogSoftmax")

    @property
    def held(self) -> int:
        """The vectors that each member loads once and keeps, or zero if every pass loads them again."""
        if self.sharing.members == 1 or self.formula not in _HOLDING or is_open(self.steps):
            return 0
        share = ceiling(self.steps, self.sharing.members)
        return share if share <= HELD else 0


@lowers(layers.Reduce)
def lower_reduce(step: Step, context: Context) -> Iterator[Candidate]:
    """Vectors lie along the last axis, whether that is kept or reduced."""
    node = step.chain[0]
    layer, source, result = node.layer, node.inputs[0], node.output
    assert isinstance(layer, layers.Reduce)
    axes, strides, count = layer.reduced_axes(source), row_major(source.shape), layer.count(source)
    kept = [axis for axis in range(len(source.shape)) if axis not in axes]
    columns_kept = bool(kept) and kept[-1] == len(source.shape) - 1
    width = context.width(source.shape[-1]) if columns_kept else 1
    in_order = source.quantized and layer.operation == "Prod"  # it rounds after each factor
    whole_vectors = axes and not (columns_kept or in_order)
    lanes = known_divisor(source.shape[-1], context.target.vector_width) if whole_vectors else 1

    parameters = Parameters(context)
    buffer = parameters.read("input", source)
    epilogue = Epilogue(step, context, len(result.shape) - columns_kept, width, buffer.working_type)
    zero = None
    if source.quantized:
        zero = parameters.integer("zero", layer.zero(source))
        if in_order:
            for name, value in zip(("multiplier", "shift"), factor_scale(count, source, result), strict=True):
                parameters.integer(name, value)
        else:
            epilogue.rescale_by_sizes(*layer.scale(node))
        epilogue.saturate(result)

    row_axes = kept[:-1] if columns_kept else kept
    row_terms = offset_terms([source.shape[axis] for axis in row_axes], [strides[axis] for axis in row_axes])
    reduced_terms = offset_terms([source.shape[axis] for axis in axes], [strides[axis] for axis in axes])
    operation = _COMBINED_AS.get(layer.operation, layer.operation)
    averaged = layer.operation == "Mean" and not source.quantized  # integers are divided as they are rescaled

    def kernel(sharing: Sharing) -> Reduction:
        return Reduction(sharing, buffer, zero, row_terms, reduced_terms, count, lanes, operation, averaged, in_order)

    walks = result.size // epilogue.columns * ceiling(epilogue.columns, width)
    ways = sharings(context, walks, 0 if in_order else count // lanes, along=not columns_kept)
    yield from shared_walks("reduce", parameters, ways, layer.flops(node), kernel, epilogue.complete())


def _real_operands(node: Node, parameters: Parameters) -> Parameter:
    """Add the parameters of a formula in floats, and return its input."""
    layer, buffer = node.layer, parameters.read_real("input", node.inputs[0])
    if isinstance(layer, layers.Softmax | layers.LogSoftmax):
        parameters.real("beta", layer.beta)
        return buffer
    assert isinstance(layer, _WithEpsilon)
    parameters.real("epsilon", layer.epsilon)
    if isinstance(layer, layers.InstanceNormalization):
        parameters.real("gamma", layer.gamma)
        parameters.real("beta", layer.beta)
    return buffer


def _fixed_operands(node: Node, parameters: Parameters) -> Parameter:
    """Add the parameters of a formula in fixed point, and return its input."""
    layer, source = node.layer, node.inputs[0]
    buffer = parameters.read("input", source)
    if isinstance(layer, layers.Softmax):
        parameters.read("powers", powers_of_bytes(layer.step(source)).astype(np.int32))
    else:
        parameters.integer("zero", source.quantization.zero_point)
    return buffer


@lowers(Normalizing)
def lower_normalizing(step: Step, context: Context) -> Iterator[Candidate]:
    """Vectors lie along the last axis, whether or not the statistics do."""
    node = step.chain[0]
    layer, source, shape, dtype = node.layer, node.inputs[0], node.output.shape, node.output.dtype
    assert isinstance(layer, Normalizing)
    last_axis, length, width = layer.spanned_axes(source)[-1], layer.length(source), context.width(shape[-1])
    along, fixed = last_axis == len(shape) - 1, layer.in_fixed_point(node)
    parameters = Parameters(context)
    buffer = (_fixed_operands if fixed else _real_operands)(node, parameters)
    epilogue = Epilogue(step, context, len(shape) - 1, width, buffer.working_type)
    (epilogue.saturate if fixed else epilogue.quantize)(node.output)
    formula, lines = "Fixed" * fixed + node.type, Lines(length, math.prod(shape[last_axis + 1 : -1]))
    steps = ceiling(length, width) if along else length

    def kernel(sharing: Sharing) -> Normalization:
        return Normalization(sharing, buffer, formula, lines, along, steps, 8 * dtype.itemsize, dtype.kind == "i")

    walks = source.size // length if along else source.size // length // shape[-1] * ceiling(shape[-1], width)
    ways = sharings(context, walks, steps, along)
    yield from shared_walks("normalize", parameters, ways, layer.flops(node), kernel, epilogue.complete())
