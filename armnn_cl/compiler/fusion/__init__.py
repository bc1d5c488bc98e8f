"""Lets one node, which only lowerings see, do the work of several. Each rule looks back from a pattern's end."""

from collections import Counter
from collections.abc import Sequence

from armnn_cl.compiler.fusion.attention import Attention, attention, narrowed_attention, transposed_attention
from armnn_cl.compiler.fusion.concatenations import (
    Interleaved,
    concatenated_slices,
    transposed_concatenation,
    transposed_slices,
)
from armnn_cl.compiler.fusion.factors import scaled_operand
from armnn_cl.compiler.fusion.matcher import Matcher
from armnn_cl.compiler.fusion.moves import Strided, moves, padding
from armnn_cl.compiler.fusion.rotary import Rotary, rotary
from armnn_cl.ir.graph import Node
from armnn_cl.ir.tensor import Tensor

__all__ = ["Attention", "Interleaved", "Rotary", "Strided", "fuse_patterns"]

_RULES = (
    padding,
    rotary,
    attention,
    narrowed_attention,
    transposed_attention,
    moves,
    transposed_concatenation,
    scaled_operand,
)
_GPU_RULES = (*_RULES, concatenated_slices, transposed_slices)  # a CPU does better with several copies of long vectors


def fuse_patterns(nodes: Sequence[Node], uses: Counter[Tensor], serial: bool) -> dict[Node, tuple[Node, ...]]:
    """Return the nodes to lower, in order, each with those that it stands for."""
    matcher, rules = Matcher(uses), _RULES if serial else _GPU_RULES
    for node in nodes:
        matcher.add(node, *next(filter(None, (rule(matcher, node) for rule in rules)), (node, [])))
    return matcher.origins
