"""What the rules of merging look back at."""

from collections import Counter
from collections.abc import Sequence
from types import UnionType

from armnn_cl.ir.graph import Layer, Node
from armnn_cl.ir.tensor import Tensor

Merged = tuple[Node, list[Node]]  # a new node, and the earlier ones whose work it takes over


class Merger:
    """A segment's nodes so far."""

    def __init__(self, uses: Counter[Tensor]) -> None:
        self._uses = uses
        self._producers: dict[Tensor, Node] = {}
        self._positions: dict[Node, int] = {}
        self.origins: dict[Node, tuple[Node, ...]] = {}

    def sole(self, tensor: Tensor, kind: type[Layer] | UnionType, uses: int = 1) -> Node | None:
        """The node that makes a tensor, if it is of this kind and nothing else needs the tensor."""
        node = self._producers.get(tensor)
        return node if node and isinstance(node.layer, kind) and self._uses[tensor] == uses else None

    def add(self, real: Node, merged: Node, absorbed: Sequence[Node]) -> None:
        """Go on with the network's next node, in whose place `merged` runs."""
        self._positions[real] = len(self._positions)
        earlier = [origin for node in absorbed for origin in self.origins.pop(node)]
        self.origins[merged] = (*sorted(earlier, key=self._positions.__getitem__), real)
        self._producers[merged.output] = merged
