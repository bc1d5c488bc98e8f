"""The named checks of the layers that only move elements."""

from armnn_cl.ir.graph import Node
from armnn_cl.layers import Pad
from armnn_cl.placement import vocabulary
from armnn_cl.placement.checks import named, tensors_of
from armnn_cl.placement.targets import Target
from armnn_cl.placement.vocabulary import Reasons

MAX_SCATTER_WORK = 2**28


@named
def values_unchanged(node: Node, target: Target) -> Reasons:
    """All tensors but the indices have one type, scale and zero point."""
    first, *others = (operand for operand in tensors_of(node) if operand[0] != "indices")
    yield from vocabulary.types_are_equal(first, *others)
    for operand in others:
        yield from vocabulary.quantization_parameters_are_equal(first, operand)


@named
def scatter_is_small(node: Node, target: Target) -> Reasons:
    """The input's elements times the tuples of indices are at most 2^28: each element looks through every tuple."""
    source, indices = node.inputs[:2]
    tuples = indices.size // indices.shape[-1]
    if source.size * tuples > MAX_SCATTER_WORK:
        yield f"it scatters {tuples} updates over {source.size} elements; their product must be at most 2^28"


@named
def fill_fits_int32(node: Node, target: Target) -> Reasons:
    """The value to pad with fits in 32 bits, like every number that a kernel takes."""
    assert isinstance(node.layer, Pad)
    if not -(2**31) <= node.layer.value < 2**31:
        yield f"it pads with {node.layer.value}; must fit in 32 bits"
