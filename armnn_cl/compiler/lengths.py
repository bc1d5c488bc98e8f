"""Finds the floats that decide a length, as the durations of its sounds decide that of synthesized speech."""

from collections.abc import Iterable

from armnn_cl.compiler.dataflow import variable_floats
from armnn_cl.ir.graph import Network, Trait
from armnn_cl.ir.tensor import Tensor


def floats_behind_lengths(stage: Network) -> set[Tensor]:
    """Return all that leads to a sum of rounded numbers which ends the stage.

    Of so many roundings, halves would soon turn one the other way, and the results would have another shape.
    """
    if not stage.continuation:
        return set()
    deciding = {stage.outputs[name] for name in stage.continuation.deciding}
    summed: set[Tensor] = set()
    rounded: set[Tensor] = set()
    for node in reversed(stage.nodes):
        traits, numbers = node.layer.traits(node), _numbers(node.inputs)
        is_light = Trait.MULTIPLIES not in traits and bool(_numbers(node.outputs))
        if is_light and not deciding.isdisjoint(node.outputs):
            (summed if Trait.ACCUMULATES in traits else deciding).update(numbers)
        if is_light and not summed.isdisjoint(node.outputs):
            (rounded if Trait.ABSOLUTE in traits and node.inputs[0].dtype.kind == "f" else summed).update(numbers)
        if not rounded.isdisjoint(node.outputs):
            rounded.update(node.inputs)
    return set(variable_floats(rounded))


def _numbers(tensors: Iterable[Tensor]) -> list[Tensor]:
    """A count of truth values, as of the scores above a threshold, is no sum of lengths."""
    return [tensor for tensor in tensors if tensor.dtype != bool]
