"""The named checks of the layers that walk along axes."""

from armnn_cl.ir.graph import Node
from armnn_cl.layers import TopK
from armnn_cl.placement.checks import named
from armnn_cl.placement.targets import Target
from armnn_cl.placement.vocabulary import Reasons


@named
def ranking_is_short(node: Node, target: Target) -> Reasons:
    """k times the axis's length is at most 2^23, since the kernel passes over the axis once for each result."""
    assert isinstance(node.layer, TopK)
    k, length = node.layer.k, node.inputs[0].shape[node.layer.axis]
    if k * length > 2**23:
        yield f"k is {k}, of {length} elements; their product must be at most 2^23"
