"""Gives an RMS normalization of a few rows to the first product that reads it, as that one's prologue."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from armnn_cl import layers
from armnn_cl.compiler.fusion.steps import Step, readers_of
from armnn_cl.ir.graph import Node
from armnn_cl.ir.rounding import UNCLAMPED
from armnn_cl.ir.sizes import is_open, known_alike
from armnn_cl.ir.tensor import Tensor

FEW_ROWS = 4  # of a product, which then has a matrix-vector kernel
MAX_STEPS = 3  # of a prologue: in a model of halves, the cast before it and the scale behind it are steps of their own


class Norm(NamedTuple):
    """What a prologue computes: source / sqrt(mean of its squares + epsilon) * gains."""

    source: Tensor
    epsilon: float
    gains: Tensor | None


def with_prologues(steps: Sequence[Step], uses: Counter[Tensor]) -> dict[Step, Step]:
    """Return what becomes of each step that does not become a prologue."""
    readers, producers = readers_of(steps), {step.outputs[0]: step for step in steps}
    fused = dict(zip(steps, steps, strict=True))
    for result, last in producers.items():
        products = readers[result]
        if not products or uses[result] != sum(_multiplies(step, result) for step in products):
            continue
        run = [last]
        while len(run) < MAX_STEPS and (source := _variable(run[0].chain[0])) and source in producers:
            if uses[source] != 1:
                break
            run.insert(0, producers[source])
        if prologue := next((run[start:] for start in range(len(run)) if norm_of(run[start:])), None):
            nodes = (*(node for step in prologue for node in step.nodes), *products[0].nodes)
            fused[products[0]] = replace(products[0], nodes=nodes, prologue=tuple(prologue))
            for step in prologue:
                del fused[step]
    return fused


def norm_of(steps: Sequence[Step]) -> Norm | None:
    """Return what consecutive steps compute, if that is a normalization and a scale, with casts among them."""
    nodes = [node for step in steps for node in step.chain]
    if not all(map(_belongs, nodes)) or any(step.parts or step.moves for step in steps):
        return None
    first, *scaling = [node for node in nodes if not isinstance(node.layer, layers.Cast)] or nodes
    if not isinstance(first.layer, layers.RMSNormalization) or [x.operation for x in scaling] not in ([], ["Mul"]):
        return None
    gains = next((x for node in scaling for x in node.inputs if x.value is not None), None)
    return Norm(nodes[0].inputs[0], first.layer.epsilon, gains)


def _variable(node: Node) -> Tensor | None:
    return next((tensor for tensor in node.inputs if tensor.value is None), None)


def _belongs(node: Node) -> bool:
    layer, shape = node.layer, node.output.shape
    if not shape or any(x.dtype.kind != "f" for x in (*node.inputs, node.output)):
        return False
    if isinstance(layer, layers.RMSNormalization):
        return layer.spanned_axes(node.output) == (len(shape) - 1,)
    if isinstance(layer, layers.ElementwiseBinary) and layer.operation == "Mul" and layer.clamp == UNCLAMPED:
        other, gains = sorted(node.inputs, key=lambda x: x.value is not None)
        by_column = gains.value is not None and known_alike((gains.size, *gains.shape[-1:]), shape[-1:] * 2)
        return by_column and other.value is None and known_alike(other.shape, shape)
    return isinstance(layer, layers.Cast)


def _multiplies(step: Step, source: Tensor) -> int:
    """Return how many of the network's layers in a step multiply a tensor's few rows by constant weights."""
    node = step.chain[0]
    if not isinstance(node.layer, layers.FullyConnected) or node.inputs[0] is not source or is_open(source.size):
        return 0
    depth, constant = node.inputs[1].shape[-1], all(x.value is not None for x in node.inputs[1:])
    fits = constant and source.shape[-1:] == (depth,) and source.size <= FEW_ROWS * depth
    return sum(source in x.inputs for x in step.nodes if isinstance(x.layer, layers.FullyConnected)) * fits
