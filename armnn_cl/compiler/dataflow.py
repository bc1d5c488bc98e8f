"""Follows floats through a graph, forwards and backwards, across the nodes that a predicate lets them pass."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence

from armnn_cl.ir.graph import Node, Trait
from armnn_cl.ir.tensor import Tensor

Passes = Callable[[Node], bool]


def variable_floats(tensors: Iterable[Tensor]) -> list[Tensor]:
    """Return the tensors that hold floats and are no constants."""
    return [tensor for tensor in tensors if tensor.value is None and tensor.dtype.kind == "f"]


class Dataflow:
    """Nodes with their traits, and the links between them. Each search takes time only for what it reaches."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = nodes
        self._traits = {node: node.layer.traits(node) for node in nodes}
        self._makers = {tensor: [node] for node in nodes for tensor in node.outputs}
        self._readers: dict[Tensor, list[Node]] = defaultdict(list)
        for node in nodes:
            for tensor in node.inputs:
                self._readers[tensor].append(node)

    def having(self, traits: Trait) -> Passes:
        """Return the predicate that holds for a node with any of these traits."""
        return lambda node: bool(self._traits[node] & traits)

    def inputs(self, chosen: Passes) -> list[Tensor]:
        """Return the floats that the chosen nodes read."""
        return variable_floats(tensor for node in filter(chosen, self.nodes) for tensor in node.inputs)

    def outputs(self, chosen: Passes) -> list[Tensor]:
        """Return the floats that the chosen nodes write."""
        return variable_floats(tensor for node in filter(chosen, self.nodes) for tensor in node.outputs)

    def after(self, sources: Iterable[Tensor], passes: Passes, until: Container[Tensor] = ()) -> set[Tensor]:
        """Return the sources and the floats made from them, up to but without those of `until`."""
        return _search(sources, self._readers, passes, lambda node: node.outputs, until)

    def before(self, results: Iterable[Tensor], passes: Passes, until: Container[Tensor] = ()) -> set[Tensor]:
        """Return the results and the floats that they are made from, back to but without those of `until`."""
        return _search(results, self._makers, passes, lambda node: node.inputs, until)


def _search(
    starts: Iterable[Tensor],
    links: dict[Tensor, list[Node]],
    passes: Passes,
    beyond: Callable[[Node], Iterable[Tensor]],
    until: Container[Tensor],
) -> set[Tensor]:
    reached: set[Tensor] = set()
    pending = list(starts)
    while pending:
        if (tensor := pending.pop()) not in reached and tensor not in until:
            reached.add(tensor)
            for node in filter(passes, links.get(tensor, ())):
                pending += variable_floats(beyond(node))
    return reached
