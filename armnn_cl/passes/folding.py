"""Computes at load time what depends on constants alone, and drops what no output needs."""

import math
import sys
from collections.abc import Mapping, Sequence

import numpy as np

from armnn_cl import layers
from armnn_cl.errors import InputError, ModelError
from armnn_cl.ir.graph import Layer, Network, Node, append, budget_of, infer, with_budget
from armnn_cl.ir.limits import Budget, check_shape
from armnn_cl.ir.packed import as_packed
from armnn_cl.ir.tensor import Array, Tensor, TensorInfo
from armnn_cl.layers.convolution import Windowed
from armnn_cl.layers.geometry import covered_shape
from armnn_cl.layers.pooling import Pooling
from armnn_cl.layers.sizes import Numbers, Source
from armnn_cl.passes.packing import packed_result, readable_inputs
from armnn_cl.passes.size_folding import fold_sizes, has_open_fields
from armnn_cl.placement.policy import REFERENCE
from armnn_cl.placement.rules import refusals

_SHAPE_WORK = 1 << 12  # so little is always done, since the layers behind it may need a shape from it
_STEPWISE_COST = 256  # of a layer that loops in Python


def add_or_fold(
    network: Network, layer: Layer, inputs: Sequence[Tensor], outputs: Sequence[TensorInfo], name: str
) -> Sequence[Tensor]:
    """Add a node whose `outputs` are inferred, or return its results as constants if its inputs all are.

    Arithmetic on open sizes is followed symbolically. What the network's budget does not cover is left for run time.
    """
    if isinstance(layer, layers.Dequantize) or any(as_packed(tensor.value) for tensor in inputs):
        node = Node(name, layer, tuple(inputs), tuple(Tensor(name, info) for info in outputs))
        if packed := packed_result(node, budget_of(network)):
            return [Tensor(name, outputs[0], packed.array, _origin(inputs))]
        inputs = readable_inputs(node, budget_of(network))
    if isinstance(layer, Numbers) or any(tensor.numbers is not None for tensor in inputs):
        node = Node(name, layer, tuple(inputs), tuple(Tensor(name, info) for info in outputs))
        if results := fold_sizes(network, node):
            return results
    elif layer.foldable and all(tensor.value is not None for tensor in inputs) and not has_open_fields(layer):
        for info in outputs:
            check_shape(info.shape, name)
        node = Node(name, layer, tuple(inputs), tuple(Tensor(name, info) for info in outputs))
        budget = budget_of(network)
        if _work(node) <= max(budget.folding, _SHAPE_WORK) and (
            isinstance(layer, Source) or _arranges_weights(node) or not refusals(REFERENCE, node)
        ):
            try:
                values = _folded(node, budget)
            except InputError as error:  # such as a bad index, which here is no input's fault
                raise ModelError(str(error)) from None
            return [Tensor(name, info, value, _origin(inputs)) for info, value in zip(outputs, values, strict=True)]
    return append(network, layer, inputs, outputs, name)


def _arranges_weights(node: Node) -> bool:
    """Whether it only moves a constant along with its scales for each channel, which no backend does at run time."""
    if not isinstance(node.layer, layers.Transpose | layers.Reshape) or node.inputs[0].quantization.axis is None:
        return False
    return infer(node.layer, node.inputs, node.name) == [node.output.info]


def _origin(inputs: Sequence[Tensor]) -> TensorInfo | None:
    return next((tensor.info if tensor.quantized else tensor.origin for tensor in inputs), None)


def _work(node: Node) -> int:
    """Roughly how many elements numpy goes over for a node."""
    layer = node.layer
    work = sum(tensor.size for tensor in (*node.outputs, *(() if layer.computes_view else node.inputs)))
    if node.output.size:
        work += layer.flops(node) + (math.prod(covered_shape(node)) if isinstance(layer, Windowed | Pooling) else 0)
    return work * (_STEPWISE_COST if layer.computes_stepwise else 1)


def _folded(node: Node, budget: Budget) -> list[Array]:
    """Return the results of a node whose inputs are constants."""
    arrays = [tensor.constant for tensor in node.inputs]
    if isinstance(node.layer, layers.Transpose):  # whoever reads weights packs them anyway
        return [arrays[0].transpose(node.layer.permutation)]
    if not any(tensor.size for tensor in node.outputs):
        return [np.empty(tensor.shape, tensor.dtype) for tensor in node.outputs]

    budget.folding -= _work(node)
    with np.errstate(all="ignore"):
        return [np.asarray(value) for value in node.layer.compute(node, arrays)]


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
        # The old network's states were accounted for already.
        self._old, self.network = old, with_budget(Budget(folding=budget_of(old).folding, tables=sys.maxsize))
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
