"""The one way in which the compiler finds the function that handles a class of layer."""

from collections.abc import Callable
from typing import TypeVar

from armnn_cl.errors import UnsupportedError
from armnn_cl.ir.graph import Layer, Node

Function = TypeVar("Function")


class Registry(dict[type[Layer], Function]):
    """Maps classes of layer to functions. A subclass without an entry of its own gets that of its nearest base.

    `decorator` is the name under which `register` is used, for the error that tells what to add.
    """

    def __init__(self, decorator: str) -> None:
        super().__init__()
        self._decorator = decorator

    def register(self, *layer_types: type[Layer]) -> Callable[[Function], Function]:
        """Return a decorator that enters its function for these classes."""

        def enter(function: Function) -> Function:
            if taken := [layer_type.__name__ for layer_type in layer_types if layer_type in self]:
                raise ValueError(f"@{self._decorator}({taken[0]}) is used twice")
            self.update(dict.fromkeys(layer_types, function))
            return function

        return enter

    def find(self, node: Node) -> Function | None:
        """Return the function for a node's layer, if there is one."""
        return next((self[base] for base in type(node.layer).__mro__ if base in self), None)

    def require(self, node: Node) -> Function:
        """Return the function for a node that GpuAcc's rules have accepted, which must have one."""
        if (function := self.find(node)) is None:
            raise UnsupportedError(
                f"GpuAcc's rules accept {node.type} {node.name!r}, but nothing lowers it: "
                f"add a function with @{self._decorator}({node.type}) to armnn_cl/compiler/ops/"
            )
        return function
