"""Computes at load time what depends on constants alone, and drops what no output needs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from armnn_cl.graph import Layer, Network, Node
from armnn_cl.support.rules import REFERENCE, refusals
from armnn_cl.tensor import Tensor, TensorInfo


def add_or_fold(
    network: Network, layer: Layer, inputs: Sequence[Tensor], outputs: Sequence[TensorInfo], name: str
) -> Sequence[Tensor]:
    """Add a node, or return its results as constants if its inputs all are."""
    if layer.foldable and all(tensor.value is not None for tensor in inputs):
        node = Node(name, layer, tuple(inputs), tuple(Tensor(name, info) for info in outputs))
        if not refusals(REFERENCE, node):
            with np.errstate(all="ignore"):
                values = layer.compute(node, [tensor.constant for tensor in inputs])
            origin = next((tensor.info if tensor.quantized else tensor.origin for tensor in inputs), None)
            return [Tensor(name, info, np.asarray(value), origin) for info, value in zip(outputs, values, strict=True)]
    results = network.add(layer, *inputs, name=name, output=outputs)
    return results if isinstance(results, tuple) else [results]


def simplified(network: Network, names: Mapping[Tensor, str] | None = None) -> Network:
    """A copy that holds only the nodes that do work at run time. `names` renames nodes, by their first result."""
    needed = set(network.results)
    live = []
    for node in reversed(network.nodes):
        if needed.intersection(node.outputs):
            needed.update(node.inputs)
            live.append(node)
    copy = Copy(network)
    for node in reversed(live):
        copy.add(replace(node, name=names[node.output]) if names else node)
    return copy.finish()


class Copy:
    """A new network that is built from an old one, node by node. `tensors` gives what each old tensor has become."""

    def __init__(self, old: Network) -> None:
        self._old, self.network = old, Network()
        self.network.metadata = dict(old.metadata)
        self.tensors = {tensor: self.network.input(name, tensor.info) for name, tensor in old.inputs.items()}
        for name, state in old.states.items():
            self.tensors[state.current] = self.network.state(name, state.current.info, state.initial).current

    def __getitem__(self, old: Tensor) -> Tensor:
        return self.tensors.get(old, old)

    def add(self, node: Node) -> None:
        """Take a node over as it is."""
        inputs, outputs = [self[tensor] for tensor in node.inputs], [tensor.info for tensor in node.outputs]
        results = add_or_fold(self.network, node.layer, inputs, outputs, node.name)
        self.tensors.update(zip(node.outputs, results, strict=True))

    def finish(self) -> Network:
        """The new network, with the old one's outputs and states."""
        for name, tensor in self._old.outputs.items():
            self.network.output(name, self[tensor])
        for name, state in self._old.states.items():
            self.network.states[name].next = self[state.next]
        return self.network
