"""Lets one node, which only lowerings see, do the work of several. Each rule looks back from a pattern's end."""

from collections import Counter
from collections.abc import Sequence

from armnn_cl.compiler.fusion.attention import Attention, attention, transposed_attention
from armnn_cl.compiler.fusion.matcher import Matcher
from armnn_cl.compiler.fusion.moves import Strided, moves, padding
from armnn_cl.ir.graph import Node
from armnn_cl.ir.tensor import Tensor

__all__ = ["Attention", "Strided", "fuse_patterns"]

_RULES = (padding, attention, transposed_attention, moves)


def fuse_patterns(nodes: Sequence[Node], uses: Counter[Tensor]) -> dict[Node, tuple[Node, ...]]:
    """Return the nodes to lower, in order, each with those that it stands for."""
    matcher = Matcher(uses)
    for node in nodes:
        matcher.add(node, *next(filter(None, (rule(matcher, node) for rule in _RULES)), (node, [])))
    return matcher.origins
