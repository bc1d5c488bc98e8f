"""Lowers the layers that walk along axes. A team of work-items shares a long walk."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from armnn_cl import layers
from armnn_cl.compiler.epilogue import Epilogue
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Parameters, lowers
from armnn_cl.compiler.ops.teams import by_teams
from armnn_cl.compiler.strides import offset_terms, row_major
from armnn_cl.ir.graph import Node
from armnn_cl.ir.sizes import (
    ceiling,
    known_divisor,
    maximum,
)
from armnn_cl.layers.fixed_normalization import powers_of_bytes
from armnn_cl.layers.normalization import Normalizing
from armnn_cl.layers.reduction import factor_scale

_COMBINED_AS = {"Mean": "Sum", "Any": "Max", "All": "Min"}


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
            epilogue.rescale(*layer.scale(node))
        epilogue.saturate(result)

    row_axes = kept[:-1] if columns_kept else kept
    fields: dict[str, Any] = {
        "row_terms": offset_terms([source.shape[axis] for axis in row_axes], [strides[axis] for axis in row_axes]),
        "reduced_terms": offset_terms([source.shape[axis] for axis in axes], [strides[axis] for axis in axes]),
        "operation": _COMBINED_AS.get(layer.operation, layer.operation),
        "averaged": layer.operation == "Mean",
        "in_order": in_order,
        "input": buffer,
        "zero": zero,
        "count": count,
        "lanes": lanes,
        "epilogue": epilogue.complete(),
    }
    walks = result.size // epilogue.columns * ceiling(epilogue.columns, width)
    yield from by_teams("reduce", parameters, walks, 0 if in_order else count // lanes, layer.flops(node), **fields)


def _real_formula(node: Node, parameters: Parameters) -> dict[str, Any]:
    layer = node.layer
    fields: dict[str, Any] = {"formula": node.type, "input": parameters.read_real("input", node.inputs[0])}
    if isinstance(layer, layers.Softmax | layers.LogSoftmax):
        return fields | {"scaled_by": parameters.real("beta", layer.beta)}
    assert isinstance(layer, layers.L2Normalization | layers.InstanceNormalization | layers.LayerNormalization)
    parameters.real("epsilon", layer.epsilon)
    if isinstance(layer, layers.InstanceNormalization):
        parameters.real("gamma", layer.gamma)
        parameters.real("beta", layer.beta)
    return fields


def _fixed_formula(node: Node, parameters: Parameters) -> dict[str, Any]:
    layer, source, result = node.layer, node.inputs[0], node.output
    fields = {"formula": f"Fixed{node.type}", "input": parameters.read("input", source)}
    if isinstance(layer, layers.Softmax):
        parameters.read("powers", powers_of_bytes(layer.step(source)).astype(np.int32))
        return fields | {"bits": 8 * result.dtype.itemsize}
    parameters.integer("zero", source.quantization.zero_point)
    return fields | {"signed": result.dtype.kind == "i"}


@lowers(Normalizing)
def lower_normalizing(step: Step, context: Context) -> Iterator[Candidate]:
    """Vectors lie along the last axis, whether or not the statistics do."""
    node = step.chain[0]
    layer, source, shape = node.layer, node.inputs[0], node.output.shape
    assert isinstance(layer, Normalizing)
    last_axis, length, width = layer.spanned_axes(source)[-1], layer.length(source), context.width(shape[-1])
    along, fixed = last_axis == len(shape) - 1, layer.in_fixed_point(node)
    parameters = Parameters(context)
    fields: dict[str, Any] = {"scaled_by": None} | (_fixed_formula if fixed else _real_formula)(node, parameters)
    epilogue = Epilogue(step, context, len(shape) - 1, width, fields["input"].working_type)
    (epilogue.saturate if fixed else epilogue.quantize)(node.output)
    stride = math.prod(shape[last_axis + 1 : -1])  # in rows
    fields |= {"along": along, "length": length, "stride": stride, "epilogue": epilogue.complete()}
    walks = source.size // length if along else source.size // length // shape[-1] * ceiling(shape[-1], width)
    loads = maximum(length // width, 1) if along else length
    yield from by_teams("normalize", parameters, walks, loads, layer.flops(node), **fields)
