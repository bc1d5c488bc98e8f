"""Computes at load time what depends on constants alone, and drops what no output needs."""

from collections.abc import Mapping, Sequence

import numpy as np

from armnn_cl.graph import Layer, Network, Node, append
from armnn_cl.sharing import SHARED_BYTES, digest, identity, shared
from armnn_cl.support.rules import REFERENCE, refusals
from armnn_cl.tensor import Array, Tensor, TensorInfo


def add_or_fold(
    network: Network, layer: Layer, inputs: Sequence[Tensor], outputs: Sequence[TensorInfo], name: str
) -> Sequence[Tensor]:
    """Add a node whose `outputs` are inferred, or return its results as constants if its inputs all are."""
    if layer.foldable and all(tensor.value is not None for tensor in inputs):
        node = Node(name, layer, tuple(inputs), tuple(Tensor(name, info) for info in outputs))
        if not refusals(REFERENCE, node):
            origin = next((tensor.info if tensor.quantized else tensor.origin for tensor in inputs), None)
            return [Tensor(name, info, value, origin) for info, value in zip(outputs, _folded(node), strict=True)]
    return append(network, layer, inputs, outputs, name)


def _folded(node: Node) -> list[Array]:
    """A node's results. What it makes from weights is made once for all the networks that hold it."""
    arrays = [tensor.constant for tensor in node.inputs]

    def compute() -> list[Array]:
        with np.errstate(all="ignore"):
            return [np.asarray(value) for value in node.layer.compute(node, arrays)]

    if len(node.outputs) > 1 or not any(array.nbytes >= SHARED_BYTES for array in arrays):
        return compute()
    # Small operands, such as scales, are often made anew for each network.
    sources = (identity(array) if array.nbytes >= SHARED_BYTES else digest(array) for array in arrays)
    key = (node.layer, *sources, *(tensor.info for tensor in (*node.inputs, node.output)))
    try:
        hash(key)
    except TypeError:  # a user gave an array for one of the layer's fields
        return compute()
    return [shared(key, lambda: compute()[0])]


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
        copy.add(Node(names[node.output], node.layer, node.inputs, node.outputs) if names else node)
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
