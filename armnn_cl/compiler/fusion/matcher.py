"""Holds the nodes that the rules of fusion look back at."""

from collections import Counter
from collections.abc import Sequence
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

    def sole_producer(self, tensor: Tensor, kind: type[Layer] | UnionType, uses: int = 1) -> Node | None:
        """Return the node that makes a tensor, if it is of this kind and nothing else needs the tensor."""
        node = self._producers.get(tensor)
        return node if node and isinstance(node.layer, kind) and self._uses[tensor] == uses else None

    def add(self, original: Node, fused: Node, absorbed: Sequence[Node]) -> None:
        """Go on with the network's next node, in whose place `fused` runs."""
        self._positions[original] = len(self._positions)
        earlier = [origin for node in absorbed for origin in self.origins.pop(node)]
        self.origins[fused] = (*sorted(earlier, key=self._positions.__getitem__), original)
        self._producers[fused.output] = fused
