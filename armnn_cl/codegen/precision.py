"""Decides what `precision="fp16"` makes half."""

from collections.abc import Iterable, Sequence

import numpy as np

from armnn_cl.codegen.grouping import Step
from armnn_cl.codegen.merging.moves import Selecting
from armnn_cl.graph import Node
from armnn_cl.layers import Concat, LogSoftmax, Pad, Reduce, Softmax
from armnn_cl.layers.convolution import Weighted
from armnn_cl.layers.elementwise import Elementwise
from armnn_cl.layers.movement import Movement, View
from armnn_cl.scheduler import Policy, Segment
from armnn_cl.sharing import measured
from armnn_cl.tensor import Array, DataType, Tensor

_LARGEST, _SMALLEST = 65504.0, 2.0**-14  # of the normal halves
_GROWING = ("Square", "SqDiff", "Power", "Exp")
_MOVING = Selecting | Concat
_SHRINKING = ("Sqrt", "Rsqrt", "Log", "Sigmoid", "HardSigmoid", "TanH", "Erf", "Sin", "Cos", "Sign")


def half_steps(steps: Sequence[Step], policy: Policy) -> set[Step]:
    """The steps that may use halves: none of their layers is kept in float32 by an override or by its constants."""
    if policy.precision != "fp16":
        return set()
    return {step for step in steps if all(policy.override(node) != "fp32" and _suits(node) for node in step.nodes)}


def half_tensors(steps: Sequence[Step], halved: set[Step], segments: Sequence[Segment]) -> frozenset[Tensor]:
    """The float tensors that are stored as halves: those that only such steps touch, under any of their views."""
    full = {tensor for segment in segments for tensor in (*segment.imports, *segment.exports)}
    full.update(tensor for step in steps if step not in halved for tensor in (*step.inputs, *step.outputs))
    full.update(tensor for step in steps if _accumulates(step.chain[0]) for tensor in step.outputs)
    nodes = [node for segment in segments for node in segment.nodes] if halved else []
    full |= _oversized(nodes) | _masked(nodes, (tensor for segment in segments for tensor in segment.imports))
    full.update(tensor for step in steps for role, tensor in step.chain[0].results if role == "next_cell_state")
    return _stored_by(halved, DataType.Float32) - _with_views(full, steps)


def widened_tensors(steps: Sequence[Step], segments: Sequence[Segment]) -> frozenset[Tensor]:
    """The halves that a CPU stores as floats, rounded all the same: it converts a lone half too slowly."""
    able = {step for step in steps if step.stores_anywhere or step.is_view or isinstance(step.chain[0].layer, _MOVING)}
    kept = {tensor for segment in segments for tensor in (*segment.imports, *segment.exports)}
    kept.update(tensor for step in steps if step not in able for tensor in step.outputs)
    return _stored_by(able, DataType.Float16) - _with_views(kept, steps)


def _stored_by(steps: Iterable[Step], data_type: DataType) -> frozenset[Tensor]:
    return frozenset(tensor for step in steps for tensor in step.outputs if tensor.data_type == data_type)


def _with_views(tensors: set[Tensor], steps: Sequence[Step]) -> set[Tensor]:
    views = [(step.inputs[0], step.outputs[0]) for step in steps if step.is_view]
    tensors.update(
        x for pair in views if pair[0].dtype != pair[1].dtype for x in pair
    )  # a bit cast reads the very bits
    for pair in [*reversed(views), *views]:  # first towards the tensor that owns the memory, then back
        if tensors.intersection(pair):
            tensors.update(pair)
    return tensors


def _carries(node: Node) -> bool:
    """Whether a huge element of an input can come out as a huge one."""
    return isinstance(node.layer, Elementwise | Movement | View | Reduce) and node.operation not in _SHRINKING


def _carried(nodes: Sequence[Node], sources: Iterable[Tensor]) -> set[Tensor]:
    """The sources, and the floats that their elements are carried into."""
    reached = set(sources)
    for node in nodes:
        if _carries(node) and not reached.isdisjoint(node.inputs):
            reached.update(tensor for tensor in node.outputs if tensor.dtype.kind == "f")
    return reached


def _oversized(nodes: Sequence[Node]) -> set[Tensor]:
    """What is made from a huge constant, as a mask is; or from a square, as a spelled-out normalization's variance."""

    def grows(node: Node) -> bool:
        squares = node.operation == "Mul" and node.inputs[0] is node.inputs[1]
        return squares or node.operation in _GROWING or max(_magnitudes(node), default=0) > _LARGEST

    return _carried(nodes, (tensor for node in nodes if _carries(node) and grows(node) for tensor in node.outputs))


def _masked(nodes: Sequence[Node], imports: Iterable[Tensor]) -> set[Tensor]:
    """What leads to a softmax from the host, or from integers. It may hold a mask, whose size no constant shows."""
    feeding: set[Tensor] = set()
    for node in reversed(nodes):
        if isinstance(node.layer, Softmax | LogSoftmax) or (_carries(node) and not feeding.isdisjoint(node.outputs)):
            feeding.update(node.inputs)
    whole_numbers = (tensor for node in nodes for tensor in node.outputs if tensor.dtype.kind != "f")
    return feeding & _carried(nodes, (*imports, *whole_numbers))


def _accumulates(node: Node) -> bool:
    """Whether the result grows with the length of an axis, and so can leave the range of halves."""
    return node.type == "CumSum" or (node.type == "Reduce" and node.operation in ("Sum", "Prod"))


def _suits(node: Node) -> bool:
    """Whether halves can hold the size of the node's constants, and so of what it makes from them."""
    magnitudes = _magnitudes(node)
    # A bias that is all but zero adds nothing; tiny weights, or an epsilon, are all that there is.
    decisive = magnitudes[:1] if isinstance(node.layer, Weighted) else magnitudes
    return max(magnitudes, default=0) <= _LARGEST and not any(0 < size < _SMALLEST for size in decisive)


def _magnitudes(node: Node) -> list[float]:
    constants = [tensor.value for tensor in node.inputs if tensor.value is not None and tensor.dtype.kind == "f"]
    if isinstance(node.layer, Pad):
        constants.append(np.array(node.layer.value))
    return [measured(_largest, value) for value in constants]


def _largest(values: Array) -> float:
    return float(np.max(np.abs(values), where=np.isfinite(values), initial=0))
