"""Holds the nodes that the rules of fusion look back at."""

from collections import Counter
from collections.abc import Collection, Sequence
from types import UnionType

from armnn_cl.ir.graph import Layer, Node
from armnn_cl.ir.tensor import Tensor

Match = tuple[Node, list[Node]]  # a new node, and the earlier ones whose work it takes over


class Matcher:
    """A segment's nodes so far."""

    def __init__(self, uses: Counter[Tensor]) -> None:
        self._uses = uses
        self._producers: dict[Tensor, Node] = {}
        self._positions: dict[Node, int] = {}
        self.origins: dict[Node, tuple[Node, ...]] = {}

    def producer(self, tensor: Tensor, kind: type[Layer] | UnionType) -> Node | None:
        """Return the node that makes a tensor, if it is of this kind."""
        node = self._producers.get(tensor)
        return node if node and isinstance(node.layer, kind) else None

    def serve_only(self, nodes: Collection[Node], last: Node) -> bool:
        """Return whether nothing but these nodes and `last` needs their results."""
        reads = Counter(tensor for node in (*nodes, last) for tensor in node.inputs)
        return all(self._uses[node.output] == reads[node.output] for node in nodes)

    def sole_producer(self, tensor: Tensor, kind: type[Layer] | UnionType, uses: int = 1) -> Node | None:
        """Return the node that makes a tensor, if it is of this kind and nothing else needs the tensor."""
        return self.producer(tensor, kind) if self._uses[tensor] == uses else None

    def add(self, original: Node, fused: Node, absorbed: Sequence[Node]) -> None:
        """Go on with the network's next node, in whose place `fused` runs."""
        self._positions[original] = len(self._positions)
        earlier = [origin for node in absorbed for origin in self.origins.pop(node)]
        self.origins[fused] = (*sorted(earlier, key=self._positions.__getitem__), original)
        self._producers[fused.output] = fused
