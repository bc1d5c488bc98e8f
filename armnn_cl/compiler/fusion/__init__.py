"""Lets one node, which only lowerings see, do the work of several. Each rule looks back from a pattern's end."""

from collections import Counter
from collections.abc import Sequence

from armnn_cl.compiler.fusion.attention import Attention, attention, turned_attention
from armnn_cl.compiler.fusion.matcher import Merger
from armnn_cl.compiler.fusion.moves import Strided, moves, padding
from armnn_cl.ir.graph import Node
from armnn_cl.ir.tensor import Tensor

__all__ = ["Attention", "Strided", "merge"]

_RULES = (padding, attention, turned_attention, moves)


def merge(nodes: Sequence[Node], uses: Counter[Tensor]) -> dict[Node, tuple[Node, ...]]:
    """The nodes to lower, in order, each with those that it stands for."""
    merger = Merger(uses)
    for node in nodes:
        merger.add(node, *next(filter(None, (rule(merger, node) for rule in _RULES)), (node, [])))
    return merger.origins
