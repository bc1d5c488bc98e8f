"""Decides what `precision="fp16"` makes half."""

from collections.abc import Collection, Iterable, Sequence

from armnn_cl.compiler.caches import Appending
from armnn_cl.compiler.fragile import Fragile
from armnn_cl.compiler.fusion.moves import Selecting
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.ir.graph import Node, Trait
from armnn_cl.ir.tensor import DataType, Tensor
from armnn_cl.layers import Concat
from armnn_cl.placement.policy import Policy
from armnn_cl.placement.scheduler import Segment

_MOVING = Selecting | Concat


def choose_halves(
    steps: Sequence[Step], segments: Sequence[Segment], policy: Policy, exact: Collection[Tensor]
) -> tuple[set[Step], frozenset[Tensor]]:
    """Return the steps that may compute in halves, and the float32 tensors that are stored as halves."""
    if policy.precision != "fp16":
        return set(), frozenset()
    multiplied = {step.chain[0].inputs[0] for step in steps if _has_weights(step.chain[0])}
    fragile = Fragile(segments, _with_views(multiplied, steps))
    kept = {
        step for step in steps if any(x in fragile.out_of_range or policy.override(x) == "fp32" for x in step.nodes)
    }
    full = fragile.tensors | {tensor for segment in segments for tensor in (*segment.imports, *segment.exports)}
    full.update(exact)
    for step in steps:
        first = step.chain[0]
        if step in kept or isinstance(first.layer, Appending):  # so that its parts can be stored in their places
            full.update(step.inputs, step.outputs)
        if Trait.ACCUMULATES in first.layer.traits(first):
            full.update(step.outputs)
        full.update(tensor for role, tensor in first.results if role == "next_cell_state")
    halved = {step for step in steps if step not in kept and fragile.exact.isdisjoint(step.nodes)}
    return halved, _stored_by(steps, DataType.Float32) - _with_views(full, steps)


def widened_tensors(steps: Sequence[Step], segments: Sequence[Segment]) -> frozenset[Tensor]:
    """The halves that a CPU stores as floats, rounded all the same: it converts a lone half too slowly."""
    able = {step for step in steps if step.stores_anywhere or step.is_view or isinstance(step.chain[0].layer, _MOVING)}
    kept = {tensor for segment in segments for tensor in (*segment.imports, *segment.exports)}
    kept.update(tensor for step in steps if step not in able for tensor in step.outputs)
    return _stored_by(able, DataType.Float16) - _with_views(kept, steps)


def _has_weights(node: Node) -> bool:
    """Whether it is a product with a constant. One of two computed tensors never computes in halves."""
    return Trait.MULTIPLIES in node.layer.traits(node) and any(tensor.value is not None for tensor in node.inputs)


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
