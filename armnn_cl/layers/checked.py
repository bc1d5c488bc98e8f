"""The base of the layers that refuse some data, such as an index outside its axis."""

from dataclasses import dataclass

from armnn_cl.errors import InputError
from armnn_cl.ir.graph import Layer, Node
from armnn_cl.ir.tensor import Array


@dataclass(frozen=True, kw_only=True)
class Checked(Layer):
    """A layer with an operand that may hold values for which it has no result. Both backends then raise InputError."""

    def _problem(self, node: Node) -> str | None:
        """Say what can be wrong with the operand, or return None if this node takes any values."""
        raise NotImplementedError

    def _known(self, node: Node) -> Array | None:
        """Return the operand's values if they can be judged at load time. By default it is the second operand."""
        return node.inputs[1].value

    def _accepts(self, node: Node, values: Array) -> bool:
        """Tell whether the node has a result for these values of the operand."""
        raise NotImplementedError

    def _check(self, node: Node, values: Array) -> None:
        """Raise the error that a kernel's flag would stand for."""
        if (message := _message(self, node)) and not self._accepts(node, values):
            raise InputError(message)


def possible_error(node: Node) -> str | None:
    """Return the message with which a node may fail at run time, or None if it cannot fail."""
    layer = node.layer
    if not isinstance(layer, Checked) or not (message := _message(layer, node)):
        return None
    constant = layer._known(node)
    return None if constant is not None and layer._accepts(node, constant) else message


def _message(layer: Checked, node: Node) -> str | None:
    problem = layer._problem(node)
    return problem and f"{node.type} {node.name!r}: {problem}"
