"""Lowers the layers that take indices from a tensor."""

import math
from collections.abc import Iterator

import numpy as np

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Parameter, Parameters, divides, generate, lowers
from armnn_cl.ir.graph import Node
from armnn_cl.ir.sizes import (
    ceiling,
)
from armnn_cl.layers.indexing import Indexed, OneHot, ScatterNd


def _buffers(node: Node, parameters: Parameters) -> dict[str, Parameter]:
    """Each operand under the name of its role, and the output."""
    operands = {role: parameters.read(role, tensor) for role, tensor in node.operands}
    return operands | {"output": parameters.write("output", node.output)}


@lowers(Indexed)
def lower_indexed(step: Step, context: Context) -> Iterator[Candidate]:
    """A work-item makes one vector of the result. In a scatter it looks through all the updates, so none can race."""
    node, parameters = step.chain[0], Parameters(context)
    layer, result = node.layer, node.output
    assert isinstance(layer, Indexed)
    addressing = layer.addressing(*node.inputs[:2])
    outer, tuples, columns = (math.prod(part) for part in (addressing.outer, addressing.tuples, addressing.inner))
    width = context.width(columns)
    fields = {"sizes": addressing.indexed, "tuples": tuples, "columns": columns, "width": width}
    fields |= _buffers(node, parameters)
    fields |= {"from_end": layer.bounds != "NonNegative", "flag": parameters.flag("flags", node)}
    parameters.integer("zero", result.quantization.zero_point)
    items, work = (ceiling(columns, width), result.size // columns), 4 * result.size
    if isinstance(layer, ScatterNd):
        limits = np.iinfo(result.dtype) if result.quantized else None
        fields |= {"operation": layer.operation, "limits": limits}
        yield Candidate("plain", (generate("scatter", parameters, items, work * tuples, None, **fields),))
    else:
        fields |= {"outer": outer, "aligned": divides(width, columns)}
        yield Candidate("plain", (generate("gather", parameters, items, work, None, **fields),))


@lowers(OneHot)
def lower_one_hot(step: Step, context: Context) -> Iterator[Candidate]:
    """A work-item makes one element."""
    node, parameters = step.chain[0], Parameters(context)
    layer, result = node.layer, node.output
    assert isinstance(layer, OneHot)
    inner = math.prod(result.shape[layer.axis :][1:])
    fields = {"depth": layer.depth, "inner": inner, **_buffers(node, parameters)}
    items = (layer.depth * inner, node.inputs[0].size // inner)
    yield Candidate("plain", (generate("one_hot", parameters, items, 4 * result.size, None, **fields),))
