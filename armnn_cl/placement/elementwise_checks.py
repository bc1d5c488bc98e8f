"""The named checks of the elementwise layers."""

from armnn_cl.ir.graph import Node
from armnn_cl.placement import vocabulary
from armnn_cl.placement.checks import named
from armnn_cl.placement.targets import Target
from armnn_cl.placement.vocabulary import Reasons


@named
def choices_match_output(node: Node, target: Target) -> Reasons:
    """Both tensors to choose from have the output's type and quantization."""
    for choice in node.operands[1:]:
        yield from vocabulary.types_are_equal(*node.results, choice)
        yield from vocabulary.quantization_parameters_are_equal(node.results[0], choice)
