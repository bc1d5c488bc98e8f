"""Computes at load time what depends on constants alone, and drops what no output needs."""

from collections.abc import Sequence

import numpy as np

from armnn_cl.graph import Layer, Network, Node
from armnn_cl.support.rules import REFERENCE, refusals
from armnn_cl.tensor import Tensor, TensorInfo


def add_or_fold(
    network: Network, layer: Layer, inputs: Sequence[Tensor], outputs: Sequence[TensorInfo], name: str
) -> Sequence[Tensor]:
    """Add a node, or return its results as constants if its inputs all are."""
    if all(tensor.value is not None for tensor in inputs):
        node = Node(name, layer, tuple(inputs), tuple(Tensor(name, info) for info in outputs))
        if not refusals(REFERENCE, node):
            with np.errstate(all="ignore"):
                values = layer.compute(node, [tensor.constant for tensor in inputs])
            return [Tensor(name, info, np.asarray(value)) for info, value in zip(outputs, values, strict=True)]
    results = network.add(layer, *inputs, name=name, output=outputs)
    return results if isinstance(results, tuple) else [results]


def simplified(network: Network) -> Network:
    """A copy that holds only the nodes that do work at run time."""
    needed = set(network.outputs.values())
    live = []
    for node in reversed(network.nodes):
        if needed.intersection(node.outputs):
            needed.update(node.inputs)
            live.append(node)

    copy = Network()
    copy.metadata = dict(network.metadata)
    copies = {tensor: copy.input(name, tensor.info) for name, tensor in network.inputs.items()}
    for node in reversed(live):
        inputs = [copies.get(tensor, tensor) for tensor in node.inputs]
        results = add_or_fold(copy, node.layer, inputs, [tensor.info for tensor in node.outputs], node.name)
        copies.update(zip(node.outputs, results, strict=True))
    for name, tensor in network.outputs.items():
        copy.output(name, copies.get(tensor, tensor))
    return copy
