"""Finds PyTorch's `y[mask] = f(x[mask])`, whose NonZero would end a stage, so that it can become a selection."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from armnn_cl import layers
from armnn_cl.errors import ModelError, UnsupportedError
from armnn_cl.importers.onnx.file import GraphRecord, NodeRecord
from armnn_cl.importers.onnx.operator import Operator
from armnn_cl.importers.onnx.ordering import needed_in_order
from armnn_cl.importers.onnx.sequence import TensorSequence
from armnn_cl.ir.graph import Network, budget_of, with_budget
from armnn_cl.ir.tensor import DataType, Tensor, TensorInfo
from armnn_cl.passes.selections import PICKED, Selection, on_trial

MASKED = "#Masked"
Convert = Callable[[Network, GraphRecord, Mapping[str, Tensor]], Network]


def with_maskings_grouped(graph: GraphRecord) -> list[NodeRecord]:
    """Return a graph's nodes, with one in place of each group that leads from NonZeros to scatters by them."""
    nodes, outputs = graph.nodes, graph.outputs
    groups = _groups(nodes)
    if not groups or graph.is_masking:
        return nodes
    grouped = {node: group for group in groups for node in group}
    leaving = set(outputs)
    replaced: list[NodeRecord] = []
    for node in nodes:
        if (group := grouped.get(node)) is None:
            replaced.append(node)
        elif node is group[-1]:
            replaced += _as_one(group, leaving)
    try:
        order = needed_in_order([node.read for node in replaced], [node.outputs for node in replaced], outputs)
    except ModelError:  # a group reads what is made from its own result
        return nodes
    return [replaced[index] for index in order]


def masked_results(operator: Operator, body: GraphRecord, convert: Convert) -> list[Tensor] | None:
    """Return a group's results as selections, or None if it has several masks or does more than that."""
    given, tuples = dict(zip(body.inputs, operator.present, strict=True)), _tuples_of(body.nodes)
    mask, *others = {given.get(name) for name in tuples.values()}
    if others or not mask or not mask.shape or any(isinstance(x, TensorSequence) for x in given.values()):
        return None
    network, rank = with_budget(budget_of(operator.network)), len(mask.shape)
    computed = {name: tensor for name, tensor in given.items() if tensor.value is None}
    nodes = [node for node in body.nodes if node.operator != "NonZero" and tuples.keys().isdisjoint(node.outputs)]
    truth = mask if mask.dtype == bool else operator.inner(layers.Cast(), mask, kind=np.dtype(bool))
    with on_trial() as trial:
        try:
            for name, tensor in computed.items():
                network.input(name, tensor.info).numbers = tensor.numbers
            for name in tuples:
                network.input(name, TensorInfo((PICKED, rank), DataType.Signed64))
            work = convert(network, replace(body, nodes=nodes), given | network.inputs)
        except (ModelError, UnsupportedError):  # if that is the model's fault, it will show again
            return None
    selection = Selection(work, {work.inputs[name] for name in tuples}, truth, trial)
    return selection.add_to(operator.network, computed) if selection.is_possible() else None


def _tuples_of(nodes: Sequence[NodeRecord]) -> dict[str, str]:
    """Return the name of each list of places, as GatherND and ScatterND take it, with the name of its mask."""
    masks = {x.outputs[0]: x.inputs[0] for x in nodes if x.operator == "NonZero"}
    turning = (x for x in nodes if x.operator == "Transpose" and x.attributes.get("perm", (1, 0)) == (1, 0))
    return {x.outputs[0]: masks[x.inputs[0]] for x in turning if x.inputs[0] in masks}


def _ends_masking(node: NodeRecord, tuples: dict[str, str]) -> bool:
    return node.operator == "ScatterND" and node.inputs[1] in tuples


def _groups(nodes: list[NodeRecord]) -> list[list[NodeRecord]]:
    """Return the connected nodes that follow from a NonZero, up to the scatters whose shapes no longer do."""
    tuples = _tuples_of(nodes)
    leaders: dict[NodeRecord, NodeRecord] = {}
    makers: dict[str, NodeRecord] = {}

    def leader(node: NodeRecord) -> NodeRecord:
        while leaders[node] is not node:
            leaders[node] = leaders[leaders[node]]
            node = leaders[node]
        return node

    for node in nodes if tuples else ():
        if (earlier := [makers[name] for name in node.read if name in makers]) or node.operator == "NonZero":
            leaders[node] = node
            leaders.update(dict.fromkeys([leader(x) for x in earlier], node))
            makers.update(dict.fromkeys(() if _ends_masking(node, tuples) else filter(None, node.outputs), node))
    members: dict[NodeRecord, list[NodeRecord]] = defaultdict(list)
    for node in leaders:
        members[leader(node)].append(node)
    return list(members.values())


def _as_one(group: list[NodeRecord], outputs: set[str]) -> list[NodeRecord]:
    """Return a node that holds the group, or the group as it is if more than its scatters' results leave it."""
    tuples = _tuples_of(group)
    ends = [node.outputs[0] for node in group if _ends_masking(node, tuples)]
    made = {name for node in group for name in node.outputs}
    if not ends or any(node.graphs for node in group) or not outputs.isdisjoint(made.difference(ends)):
        return group
    inputs = list(dict.fromkeys(name for node in group for name in node.read if name not in made))
    body = GraphRecord(group, inputs, ends, {}, own=frozenset([*inputs, *made]), is_masking=True)
    return [NodeRecord(MASKED, group[-1].name, tuple(inputs), tuple(ends), {"body": body}, 0)]
