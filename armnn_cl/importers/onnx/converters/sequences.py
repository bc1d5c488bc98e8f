"""The sequence operators. They only rearrange lists of tensors, so that lengths and positions must be known."""

from collections.abc import Iterable

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.onnx.arrays import numpy_type
from armnn_cl.importers.onnx.converters.movement import split_into
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.importers.onnx.sequence import TensorSequence
from armnn_cl.ir.graph import budget_of, require
from armnn_cl.ir.sizes import example
from armnn_cl.ir.tensor import Tensor
from armnn_cl.layers.geometry import checked_axis

_ITEM_COST = 8  # in elements of a table: a loop that appends to a sequence copies the list at each turn


def _sequence(operator: Operator, like: Tensor, items: Iterable[Tensor]) -> TensorSequence:
    sequence = TensorSequence(operator.name, like.data_type, items)
    operator.reserve(len(sequence.items), _ITEM_COST)
    return sequence


def _items(operator: Operator) -> tuple[Tensor, ...]:
    sequence = operator[0]
    require(isinstance(sequence, TensorSequence), "input 0 is a tensor; must be a sequence")
    assert isinstance(sequence, TensorSequence)
    return sequence.items


def _position(operator: Operator, index: int, last: int) -> int:
    """Return a position from the front, which may be at most `last`. One that is left out means `last`."""
    length, position = len(_items(operator)), last
    if operator.has(index):
        require(operator[index].size == 1, f"position has the shape {operator[index].shape}; must be one number")
        (position,) = operator.integers(index, guess=0)
    require(-length <= position <= last, f"position {position} is outside a sequence of {length} tensors")
    return position + length * (position < 0)


@converts("SequenceEmpty")
def _empty(operator: Operator, *, dtype: int = 1) -> Results:
    return _sequence(operator, operator.constant(0, numpy_type(dtype)), ())


@converts("SequenceConstruct")
def _construct(operator: Operator) -> Results:
    return _sequence(operator, operator[0], operator.present)


@converts("SequenceLength")
def _length(operator: Operator) -> Results:
    return operator.constant(len(_items(operator)), np.int64)


@converts("SequenceAt")
def _at(operator: Operator) -> Results:
    items = _items(operator)
    return items[_position(operator, 1, len(items) - 1)]


@converts("SequenceInsert")
def _insert(operator: Operator) -> Results:
    items, new = _items(operator), operator[1]
    # PyTorch starts every list as an empty one of floats, whatever it then holds.
    fits = not items or new.dtype == operator[0].dtype
    require(fits, f"tensor is {new.dtype}; must be {operator[0].dtype}, like those in the sequence")
    position = _position(operator, 2, len(items))
    return _sequence(operator, new, (*items[:position], new, *items[position:]))


@converts("SequenceErase")
def _erase(operator: Operator) -> Results:
    items = _items(operator)
    position = _position(operator, 1, len(items) - 1)
    return _sequence(operator, operator[0], items[:position] + items[position + 1 :])


@converts("SplitToSequence")
def _split(operator: Operator, *, axis: int = 0, keepdims: int = 1) -> Results:
    source = operator[0]
    axis = checked_axis(axis, source)
    whole = source.shape[axis]
    if operator.has(1) and operator[1].shape:
        count = operator[1].size
        likely = example(whole)
        sizes = operator.sizes(1, [(likely + index) // count for index in range(min(count, likely + 1))])
    else:
        (each,) = operator.integers(1) if operator.has(1) else (1,)
        require(each > 0, f"split is {each}; must be positive")
        budget_of(operator.network).convert(whole // each)
        sizes = tuple(min(each, whole - start) for start in range(0, whole, each))
    parts = split_into(operator, sizes, axis)
    if not (keepdims or operator.has(1)):
        parts = [operator.reshaped(part, source.shape[:axis] + source.shape[axis + 1 :]) for part in parts]
    return _sequence(operator, source, parts)


@converts("ConcatFromSequence")
def _concat(operator: Operator, *, axis: int = 0, new_axis: int = 0) -> Results:
    items = _items(operator)
    require(items, "the sequence is empty")
    budget_of(operator.network).convert(0, len(items))
    if new_axis:
        return operator.add(layers.Stack(axis=axis), *items)
    return operator.add(layers.Concat(axis=axis), *([item for item in items if item.size] or items))
