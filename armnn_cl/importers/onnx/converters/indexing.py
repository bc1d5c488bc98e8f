"""The operators that take indices from a tensor."""

import math
from typing import Literal

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.onnx.formulas import binary, cast, working_type
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.ir.graph import require
from armnn_cl.ir.limits import check_shape
from armnn_cl.ir.sizes import is_open, known_alike, known_equal
from armnn_cl.ir.tensor import Tensor
from armnn_cl.layers.geometry import checked_axis
from armnn_cl.layers.movement import inverse

_REDUCTIONS: dict[str, Literal["Update", "Add", "Mul", "Max", "Min"]] = {
    "none": "Update", "add": "Add", "mul": "Mul", "max": "Max", "min": "Min",
}  # fmt: skip
_ON_BOOLEANS = {"add": "max", "mul": "min"}


def _indices(operator: Operator, size: int) -> Tensor:
    """Input 1. A constant index outside its axis is the model's fault, and is refused at load."""
    indices = operator[1]
    if indices.value is not None and indices.size:
        lowest, highest = indices.value.min().item(), indices.value.max().item()
        require(-size <= lowest and highest < size, f"indices from {lowest} to {highest} do not fit {size} places")
    return indices


@converts("Gather")
def _gather(operator: Operator, *, axis: int = 0) -> Results:
    source, axis = operator[0], checked_axis(axis, operator[0])
    indices, shape = _indices(operator, source.shape[axis]), source.shape
    if indices.value is not None and source.value is not None and indices.dtype.kind == "i":
        picked = (*shape[:axis], *indices.shape, *shape[axis + 1 :])
        check_shape(picked, operator.name)
        operator.reserve(*picked)
        return operator.constant(source.constant.take(indices.value, axis))
    if indices.value is None or indices.size != 1:
        return operator.add(layers.Gather(axis=axis), source, indices)
    # A slice, unlike a gather, lets transposes pass.
    (index,) = operator.integers(1)
    begin = tuple(index + size * (index < 0) if place == axis else 0 for place, size in enumerate(shape))
    if not known_equal(shape[axis], 1):
        source = operator.add(layers.Slice(begin=begin, size=(*shape[:axis], 1, *shape[axis + 1 :])), source)
    return operator.reshaped(source, (*shape[:axis], *indices.shape, *shape[axis + 1 :]))


def _elements_axis(operator: Operator, axis: int) -> int:
    """The axis of indices that each stand for their own place along the other axes."""
    source, axis = operator[0], checked_axis(axis, operator[0])
    shape = _indices(operator, source.shape[axis]).shape
    fits = len(shape) == len(source.shape)
    fits = fits and all(size <= source.shape[place] for place, size in enumerate(shape) if place != axis)
    require(fits, f"indices of the shape {shape} do not fit the shape {source.shape}")
    return axis


@converts("GatherElements")
def _gather_elements(operator: Operator, *, axis: int = 0) -> Results:
    source, indices, axis = operator[0], operator[1], _elements_axis(operator, axis)
    used = (*indices.shape[:axis], source.shape[axis], *indices.shape[axis + 1 :])
    if not known_alike(used, source.shape):
        source = operator.inner(layers.Slice(begin=(0,) * len(used), size=used), source)
    order = (*range(axis), *range(axis + 1, len(used)), axis)
    layer = layers.Gather(axis=-1, batch_dims=len(used) - 1)
    picked = operator.add(layer, operator.transposed(source, order), operator.transposed(indices, order))
    return operator.transposed(picked, inverse(order))


@converts("GatherND")
def _gather_nd(operator: Operator, *, batch_dims: int = 0) -> Results:
    return operator.add(layers.GatherNd(batch_dims=batch_dims), operator[0], operator[1])


def _scattered_mean(operator: Operator, indices: Tensor, updates: Tensor) -> Tensor:
    """The original element counts as one of the terms. Integers are rounded down."""
    require(updates.dtype != bool, "booleans have no mean")
    source, adding = operator[0], layers.ScatterNd(operation="Add")
    wide = np.dtype(np.int64) if source.dtype.kind in "iu" and source.dtype != np.uint64 else working_type(source)
    sums = operator.add(adding, cast(operator, source, wide), indices, cast(operator, updates, wide))
    ones = [operator.filled(tensor.shape, 1, wide) for tensor in (source, updates)]
    counts = operator.inner(adding, ones[0], indices, ones[1])
    return cast(operator, binary(operator, "Div" if wide.kind == "f" else "FloorDiv", sums, counts), source.dtype)


def _scattered(operator: Operator, indices: Tensor, updates: Tensor, reduction: str) -> Tensor:
    if reduction == "mean":
        return _scattered_mean(operator, indices, updates)
    if reduction not in _REDUCTIONS:
        raise NotUnderstoodError(f"it has the unknown reduction {reduction}")
    operation = _REDUCTIONS[_ON_BOOLEANS.get(reduction, reduction) if updates.dtype == bool else reduction]
    return operator.add(layers.ScatterNd(operation=operation), operator[0], indices, updates)


def _tuples(operator: Operator, indices: Tensor, axis: int) -> Tensor:
    """Each element's own place, with the index in place of its entry for the axis."""
    operator.reserve(len(indices.shape), indices.size)
    places = (
        indices if x == axis else operator.places(indices.shape, x, indices.dtype) for x in range(len(indices.shape))
    )
    return operator.inner(layers.Stack(axis=-1), *places)


@converts("ScatterND")
def _scatter_nd(operator: Operator, *, reduction: str = "none") -> Results:
    return _scattered(operator, operator[1], operator[2], reduction)


@converts("ScatterElements", "Scatter")
def _scatter_elements(operator: Operator, *, axis: int = 0, reduction: str = "none") -> Results:
    return _scattered(operator, _tuples(operator, operator[1], _elements_axis(operator, axis)), operator[2], reduction)


@converts("TensorScatter")
def _tensor_scatter(operator: Operator, *, axis: int = -2, mode: str = "linear") -> Results:
    if mode not in ("linear", "circular"):
        raise NotUnderstoodError(f"it has the unknown mode {mode}")
    cache, update, axis = operator[0], operator[1], checked_axis(axis, operator[0])
    require(axis and len(update.shape) == len(cache.shape), "axis must not be the batch's, and the ranks must be equal")
    shape = update.shape[: axis + 1]
    places = operator.places(shape, axis)
    if operator.has(2):
        places = operator.inner(layers.Addition(), places, operator.reshaped(operator[2], (shape[0], *[1] * axis)))
    if mode == "circular":
        length = operator.scalar(cache.shape[axis], np.int64)
        places = operator.inner(layers.ElementwiseBinary(operation="FloorMod"), places, length)
    return operator.add(layers.ScatterNd(bounds="NonNegative"), cache, _tuples(operator, places, axis), update)


@converts("OneHot")
def _one_hot(operator: Operator, *, axis: int = -1) -> Results:
    require(operator[1].size == 1, f"depth has the shape {operator[1].shape}; must be one number")
    indices, (depth,) = operator[0], operator.numbers(1)
    require(0 <= depth < 2**31, f"depth is {depth}; must be from 0 to 2^31 - 1")
    if indices.dtype not in (np.int32, np.int64):
        indices = operator.inner(layers.Cast(), indices, kind=np.int64)
    layer = layers.OneHot(depth=depth if is_open(depth) else math.floor(depth), axis=axis)
    negative = operator.inner(layers.Comparison(operation="Less"), indices, operator.constant(0, indices.dtype))
    wrapped = operator.inner(layers.Addition(), indices, operator.scalar(layer.depth, indices.dtype))
    off, on = operator.add_all(layers.Splitter(sizes=(1, 1)), [operator[2]], name=f"{operator.name}/values")
    return operator.add(layer, operator.inner(layers.Where(), negative, wrapped, indices), on, off)


@converts("ReverseSequence")
def _reverse_sequence(operator: Operator, *, batch_axis: int = 1, time_axis: int = 0) -> Results:
    rank = len(operator[0].shape)
    require(rank >= 2 and {batch_axis, time_axis} == {0, 1}, "its batch and time must be the input's first two axes")
    order = (batch_axis, time_axis, *range(2, rank))
    source = operator.transposed(operator[0], order)
    lengths, times = operator.reshaped(operator[1], (source.shape[0], 1)), operator.indices(source.shape[1])
    inside = operator.inner(layers.Comparison(operation="Less"), times, lengths)
    mirrored = operator.inner(layers.Subtraction(), lengths, binary(operator, "Add", times, 1))
    # A negative length makes the first place negative, so that the gather refuses it like one that is too long.
    shortfall = operator.inner(layers.Minimum(), lengths, operator.constant(0, np.int64))
    kept = operator.inner(layers.Addition(), shortfall, times)
    places = operator.inner(layers.Where(), inside, mirrored, kept)
    layer = layers.Gather(axis=1, batch_dims=1, bounds="NonNegative")
    return operator.transposed(operator.add(layer, source, places), order)
