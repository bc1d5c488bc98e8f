"""Arm NN's names for special cases of a more general layer. Each is a function that constructs that layer."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from armnn_cl.ir.graph import ALIASES, Alias, Layer
from armnn_cl.ir.tensor import DataType

Constructor = TypeVar("Constructor", bound=Callable[..., Layer])


def alias(
    layer_type: type[Layer], operation: str | None = None, dtypes: Sequence[DataType] = ()
) -> Callable[[Constructor], Constructor]:
    """Register a constructor under its own name."""

    def register(constructor: Constructor) -> Constructor:
        ALIASES[constructor.__name__] = Alias(layer_type, operation, tuple(dtypes))
        return constructor

    return register
