"""Arm NN's names for special cases of a more general layer. Each is a function that constructs that layer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from armnn_cl.graph import Layer, Node
from armnn_cl.tensor import DataType

Constructor = TypeVar("Constructor", bound=Callable[..., Layer])


@dataclass(frozen=True)
class Alias:
    """The nodes that a name stands for. No `operation` or `dtypes` means any."""

    layer_type: type[Layer]
    operation: str | None
    dtypes: tuple[DataType, ...]

    def covers(self, node: Node) -> bool:
        """Whether the node is one of them."""
        fits = type(node.layer) is self.layer_type and self.operation in (None, node.operation)
        return fits and (not self.dtypes or node.inputs[0].data_type in self.dtypes)


ALIASES: dict[str, Alias] = {}


def alias(
    layer_type: type[Layer], operation: str | None = None, dtypes: Sequence[DataType] = ()
) -> Callable[[Constructor], Constructor]:
    """Register a constructor under its own name."""

    def register(constructor: Constructor) -> Constructor:
        ALIASES[constructor.__name__] = Alias(layer_type, operation, tuple(dtypes))
        return constructor

    return register
