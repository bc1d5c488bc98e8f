"""ONNX's sequences. They exist only during conversion: a network holds just the tensors in them."""

from collections.abc import Callable, Iterable

from armnn_cl.ir.tensor import DataType, Tensor, TensorInfo


class TensorSequence(Tensor):
    """A list of tensors of one type.

    It is a Tensor so that branches and loops hand it on as they do any value. No layer ever reads it.
    """

    def __init__(self, name: str, data_type: DataType, items: Iterable[Tensor]) -> None:
        super().__init__(name, TensorInfo((), data_type))
        self.items = tuple(items)


def unpacked(values: Iterable[object]) -> list[Tensor]:
    """Return the tensors among some values, with each sequence's items in its place."""
    tensors = (value for value in values if isinstance(value, Tensor))
    return [item for value in tensors for item in (value.items if isinstance(value, TensorSequence) else [value])]


def replaced(value: Tensor | str, new: Callable[[Tensor], Tensor]) -> Tensor | str:
    """Return a value in which each tensor has become what `new` makes of it."""
    if isinstance(value, TensorSequence):
        return TensorSequence(value.name, value.data_type, map(new, value.items))
    return value if isinstance(value, str) else new(value)
