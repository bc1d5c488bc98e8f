"""The named checks that a row of a rule table can list. A docstring is the check's entry in the docs."""

from collections.abc import Callable

from armnn_cl.ir.graph import Node
from armnn_cl.ir.limits import MAX_GPU_ELEMENTS
from armnn_cl.layers.convolution import largest_sum, terms
from armnn_cl.placement import vocabulary
from armnn_cl.placement.targets import Target
from armnn_cl.placement.vocabulary import Operand, Reasons

Check = Callable[[Node, Target], Reasons]
CHECKS: dict[str, Check] = {}


def named(check: Check) -> Check:
    """Let the tables list a check by its name."""
    CHECKS[check.__name__] = check
    return check


def tensors_of(node: Node) -> list[Operand]:
    """Return the node's inputs and outputs, with their roles."""
    return [*node.operands, *node.results]


@named
def same_quantization(node: Node, target: Target) -> Reasons:
    """Input and output have the same scale and zero point."""
    yield from vocabulary.quantization_parameters_are_equal(node.operands[0], ("output", node.output))


@named
def bias_matches_weights(node: Node, target: Target) -> Reasons:
    """Float weights have a bias of their type, quantized weights a Signed32 bias."""
    for bias in node.operands[2:]:
        yield from vocabulary.bias_and_weights_types_match(bias, node.operands[1])


@named
def accumulator_fits_int32(node: Node, target: Target) -> Reasons:
    """No input can overflow a 32-bit sum of products."""
    if not node.inputs[1].quantized:  # a reason of its own
        return
    if largest_sum(node, None) >= 2**31 and (largest := largest_sum(node, node.inputs[1].value)) >= 2**31:
        yield f"a sum of {terms(node)} products can reach {largest}; must stay below 2^31"


@named
def sum_fits_int32(node: Node, target: Target) -> Reasons:
    """No input can overflow a 32-bit sum of 8-bit values."""
    count = node.layer.flops(node) // max(node.output.size, 1)
    if 256 * count >= 2**31:
        yield f"a sum has {count} terms; must have fewer than 2^23"


@named
def has_elements(node: Node, target: Target) -> Reasons:
    """No tensor is empty."""
    for role, tensor in tensors_of(node):
        if not tensor.size:
            yield f"{role} has the shape {tensor.shape}; must not be empty"


@named
def fits_device(node: Node, target: Target) -> Reasons:
    """Every tensor has at most 2^30 elements and fits the device's largest buffer."""
    for role, tensor in tensors_of(node):
        if tensor.size > MAX_GPU_ELEMENTS:
            yield f"{role} has {tensor.size} elements; must have at most {MAX_GPU_ELEMENTS}"
        elif tensor.nbytes > target.limits.buffer_bytes:
            yield f"{role} takes {tensor.nbytes} bytes; the device's largest buffer has {target.limits.buffer_bytes}"
