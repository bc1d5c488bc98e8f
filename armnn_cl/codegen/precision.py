"""Decides what `precision="fp16"` makes half."""

from collections.abc import Sequence

import numpy as np

from armnn_cl.codegen.grouping import Step
from armnn_cl.graph import Node
from armnn_cl.layers import Pad
from armnn_cl.layers.convolution import Weighted
from armnn_cl.scheduler import Policy, Segment
from armnn_cl.tensor import Array, DataType, Tensor

_LARGEST, _SMALLEST = 65504.0, 2.0**-14  # of the normal halves


def half_steps(steps: Sequence[Step], policy: Policy) -> set[Step]:
    """The steps that may use halves: none of their layers is kept in float32 by an override or by its constants."""
    if policy.precision != "fp16":
        return set()
    return {step for step in steps if all(policy.override(node) != "fp32" and _suits(node) for node in step.nodes)}


def half_tensors(steps: Sequence[Step], halved: set[Step], segments: Sequence[Segment]) -> frozenset[Tensor]:
    """The float tensors that are stored as halves: those that only such steps touch, under any of their views."""
    full = {tensor for segment in segments for tensor in (*segment.imports, *segment.exports)}
    full.update(tensor for step in steps if step not in halved for tensor in (*step.inputs, *step.outputs))
    full.update(tensor for step in steps if _accumulates(step.nodes[0]) for tensor in step.outputs)
    full.update(tensor for step in steps for role, tensor in step.nodes[0].results if role == "next_cell_state")
    views = [(step.inputs[0], step.outputs[0]) for step in steps if step.is_view]
    for pair in [*reversed(views), *views]:  # first towards the tensor that owns the memory, then back
        if full.intersection(pair):
            full.update(pair)
    stored = (tensor for step in halved for tensor in step.outputs)
    return frozenset(tensor for tensor in stored if tensor.data_type == DataType.Float32 and tensor not in full)


def _accumulates(node: Node) -> bool:
    """Whether the result grows with the length of an axis, and so can leave the range of halves."""
    return node.type == "CumSum" or (node.type == "Reduce" and node.operation in ("Sum", "Prod"))


def _suits(node: Node) -> bool:
    """Whether halves can hold the size of the node's constants, and so of what it makes from them."""
    constants = [tensor.value for tensor in node.inputs if tensor.value is not None and tensor.dtype.kind == "f"]
    if isinstance(node.layer, Pad):
        constants.append(np.array(node.layer.value))
    magnitudes = [_largest(value) for value in constants]
    # A bias that is all but zero adds nothing; tiny weights, or an epsilon, are all that there is.
    decisive = magnitudes[:1] if isinstance(node.layer, Weighted) else magnitudes
    return max(magnitudes, default=0) <= _LARGEST and not any(0 < size < _SMALLEST for size in decisive)


def _largest(values: Array) -> float:
    return float(np.max(np.abs(values), where=np.isfinite(values), initial=0))
