"""Lowers reductions and softmax. A team of work-items shares a long one."""

import math
from collections.abc import Iterator
from typing import Any

from armnn_cl.codegen.epilogue import Epilogue
from armnn_cl.codegen.grouping import Step
from armnn_cl.codegen.kernel import Candidate, Context, Parameters, ceiling, generate, lowers, offset_terms, row_major
from armnn_cl.layers import Reduce, Softmax
from armnn_cl.rounding import mean_fixed_point
from armnn_cl.support.targets import Target

MIN_SHARE = 4  # loads for each member, below which a team costs more in barriers than it gains


def _teams(target: Target, results: int, loads: int) -> list[int]:
    """Team sizes, the best first. Working alone needs no local memory, and is always among them."""
    idle = 4 * target.busy_items * target.compute_units // results
    most = min(target.team, target.limits.group_size, target.limits.group_sides[0], loads // MIN_SHARE, idle)
    return [1 << most.bit_length() - 1, 1] if most > 1 else [1]


def _candidate(
    template: str, step: Step, parameters: Parameters, results: int, team: int, **fields: object
) -> Candidate:
    node = step.nodes[0]
    group = (team, 1) if team > 1 else None
    launch = generate(template, parameters, (team, results), node.layer.flops(node), group, team=team, **fields)
    return Candidate(f"team of {team}", (launch,))


@lowers(Reduce)
def lower_reduce(step: Step, context: Context) -> Iterator[Candidate]:
    """Vectors lie along the last axis, whether that is kept or reduced."""
    node = step.nodes[0]
    layer, source, result = node.layer, node.inputs[0], node.output
    assert isinstance(layer, Reduce)
    axes, strides, count = layer.reduced_axes(source), row_major(source.shape), source.size // result.size
    kept = [axis for axis in range(len(source.shape)) if axis not in axes]
    columns_kept = bool(kept) and kept[-1] == len(source.shape) - 1
    width = context.width(source.shape[-1]) if columns_kept else 1
    lanes = math.gcd(source.shape[-1], context.target.vector_width) if axes and not columns_kept else 1

    parameters = Parameters(context)
    buffer = parameters.read("input", source)
    epilogue = Epilogue(step, context, len(result.shape) - columns_kept, width, buffer.working_type)
    zero_point = None
    if source.quantized:
        zero_point = parameters.integer("zero_point", source.quantization.zero_point)
        epilogue.rescale(*mean_fixed_point(source.quantization.scale / result.quantization.scale, count))
        epilogue.saturate(result)
    epilogue.complete()

    row_axes = kept[:-1] if columns_kept else kept
    fields: dict[str, Any] = {
        "row_terms": offset_terms([source.shape[axis] for axis in row_axes], [strides[axis] for axis in row_axes]),
        "reduced_terms": offset_terms([source.shape[axis] for axis in axes], [strides[axis] for axis in axes]),
        "input": buffer,
        "zero_point": zero_point,
        "count": count,
        "lanes": lanes,
        "epilogue": epilogue,
    }
    results = result.size // epilogue.columns * ceiling(epilogue.columns, width)
    for team in _teams(context.target, results, count // lanes):
        yield _candidate("reduce", step, parameters, results, team, **fields)


@lowers(Softmax)
def lower_softmax(step: Step, context: Context) -> Iterator[Candidate]:
    """Three passes over the axis: for the maximum, for the sum, and to store."""
    node = step.nodes[0]
    layer, source = node.layer, node.inputs[0]
    assert isinstance(layer, Softmax)
    rank = len(source.shape)
    axis = layer.axis % rank
    length, last = source.shape[axis], axis == rank - 1
    epilogue = Epilogue(step, context, rank - last, context.width(length) if last else 1, "float")
    epilogue.quantize(node.output)
    parameters = Parameters(context)
    fields: dict[str, Any] = {
        "input": parameters.read("input", source),
        "beta": parameters.real("beta", layer.beta * (source.quantization.scale if source.quantized else 1)),
        "length": length,
        "stride": row_major(source.shape)[axis],
        "last": last,
        "epilogue": epilogue.complete(),
    }
    for team in _teams(context.target, source.size // length, length // epilogue.width):
        yield _candidate("softmax", step, parameters, source.size // length, team, **fields)
