"""Converters for the operators that take indices from a tensor."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.tflite.operator import NotUnderstoodError, Operator, Results, converts
from armnn_cl.importers.tflite.views import move, single_size
from armnn_cl.importers.tflite.weights import as_floats, as_signed
from armnn_cl.ir.expressions import symbols_of
from armnn_cl.ir.graph import require
from armnn_cl.ir.sizes import is_open, known_equal, terms_of
from armnn_cl.ir.tensor import DataType, Quantization, Shape, Tensor
from armnn_cl.layers.geometry import require_rank


def _grid(operator: Operator, size: Shape, dtype: np.dtype[Any]) -> Tensor:
    """Return a tensor that holds, along a further axis, the indices of each place in a shape."""
    if not is_open(*size):
        operator.reserve(len(size) * math.prod(size))
        return operator.made(np.asarray(np.moveaxis(np.indices(size), 0, -1), dtype))
    columns: list[Tensor] = []
    for axis, length in enumerate(size):
        upright = layers.Reshape(shape=(length, *[1] * (len(size) - 1 - axis)))
        column = operator.add_inner(upright, operator.indices(length, dtype))
        columns += operator.add_inner(layers.BroadcastTo(shape=size), *column)
    return operator.add_inner(layers.Stack(axis=-1), *columns)[0]


def _box(operator: Operator, start: Tensor, size: Shape, source: Tensor, clamped: bool = False) -> Tensor:
    """The tuples of indices that pick a box. They leave out the last axes, as far as the box spans them."""
    fits = start.shape == (len(size),) == (len(source.shape),) and start.dtype.kind == "i"
    require(
        fits, f"its start is {start.info} and its size {size}; each must have an integer for each of {source.shape}"
    )
    rooms = [extent - length for extent, length in zip(source.shape, size, strict=True)]
    require(size and all(x >= 0 for x in (*size, *rooms)), f"a box of {size} does not fit the shape {source.shape}")
    depth = 1 + max((axis for axis, room in enumerate(rooms) if not known_equal(room, 0)), default=0)
    steps: dict[Any, Tensor] = {}
    if clamped:
        steps["Maximum"] = operator.made(np.zeros((), start.dtype))
        steps["Minimum"] = operator.of_numbers(rooms[:depth], start.dtype)
    steps["Add"] = _grid(operator, size[:depth], start.dtype)
    (tuples,) = operator.add_inner(layers.Slice(begin=(0,), size=(depth,)), start)
    for operation, other in steps.items():
        (tuples,) = operator.add_inner(layers.ElementwiseBinary(operation=operation), tuples, other)
    if not clamped and depth < len(size):
        # The box must start at 0 on the axes that it spans. Only that start finds the zero in this table.
        (rest,) = operator.add_inner(layers.Slice(begin=(depth,), size=(len(size) - depth,)), start)
        table = operator.made(np.zeros((1,) * rest.size, start.dtype))
        zero = operator.add_inner(layers.GatherNd(bounds="NonNegative"), table, rest)
        (tuples,) = operator.add_inner(layers.Addition(), tuples, *zero)
    return tuples


@converts("SLICE")
def _slice(operator: Operator) -> Results:
    """A box of a known size is gathered from where data puts it, so that the stage need not end."""
    source = operator[0]
    if operator.is_known(2) and not operator.is_known(1) and -1 not in (size := operator.sizes(2, "size")):
        return move(operator, layers.GatherNd(bounds="NonNegative"), source, _box(operator, operator[1], size, source))
    begin, size = operator.sizes(1, "begin", 0), operator.result_shape(2, "size")
    results = move(operator, layers.Slice(begin=begin, size=size), source)
    declared, shape = operator.declared[0].info.shape, results[0].shape
    from_data = any(symbol.kind == "value" for length in size for symbol in symbols_of(terms_of(length)))
    if from_data and len(declared) == len(shape) and None not in declared:  # LiteRT too holds data to the file's word
        require(shape == declared, f"it gives the shape {shape}, but the file fixes {declared}")
    return results


@converts("DYNAMIC_UPDATE_SLICE")
def _dynamic_update_slice(operator: Operator) -> Results:
    source, update = operator[0], operator[1]
    tuples = _box(operator, operator[2], update.shape, source, clamped=True)
    return move(operator, layers.ScatterNd(), source, tuples, update)


@converts("SPARSE_TO_DENSE")
def _sparse_to_dense(operator: Operator, *, validate_indices: bool = False) -> Results:
    shape = operator.result_shape(1, "shape")  # LiteRT does not validate the order of the indices either
    (tuples,) = operator.add_inner(layers.Reshape(shape=(-1, len(shape))), operator[0])
    (values,) = operator.add_inner(layers.BroadcastTo(shape=tuples.shape[:1]), operator[2])
    (background,) = operator.add_inner(layers.BroadcastTo(shape=shape), operator[3])
    return move(operator, layers.ScatterNd(bounds="NonNegative"), background, tuples, values)


@converts("GATHER")
def _gather(operator: Operator, *, axis: int = 0, batch_dims: int = 0) -> Results:
    batch_dims += len(operator[1].shape) * (batch_dims < 0)
    layer = layers.Gather(axis=axis, batch_dims=batch_dims, bounds="NonNegative")
    return move(operator, layer, operator[0], operator[1])


@converts("GATHER_ND")
def _gather_nd(operator: Operator) -> Results:
    return move(operator, layers.GatherNd(bounds="NonNegative"), operator[0], operator[1])


@converts("EMBEDDING_LOOKUP")
def _embedding_lookup(operator: Operator) -> Results:
    indices, table, gather = operator[0], operator[1], layers.Gather(bounds="NonNegative")
    require_rank("indices", indices, 1)
    if not table.quantized or operator.declared[0].info.dtype.kind != "f":
        return move(operator, gather, table, indices)
    table = as_signed(operator, 1)
    if table.dtype.itemsize > 1 or table.quantization.axis not in (None, 0):
        raise NotUnderstoodError(f"it makes floats from a {table.data_type} table with {table.quantization}")
    if table.value is None and table.quantization.axis is None:
        return operator.add(layers.Dequantize(), *operator.add_inner(gather, table, indices))
    has_zeros = table.quantization.axis is not None and any(table.quantization.zero_points)
    require(not has_zeros, "a table with a scale for each row must have no zero points")
    return operator.add(gather, as_floats(operator, 1, operator.declared[0].info.dtype), indices)


@converts("SCATTER_ND")
def _scatter_nd(operator: Operator) -> Results:
    indices, updates = operator[0], operator[1]
    if updates.quantization.zero_point:  # LiteRT adds stored values to stored zeros
        raw = replace(updates.info, quantization=Quantization(updates.quantization.scale))
        (updates,) = operator.add_inner(layers.Reshape(shape=updates.shape), updates, like=[raw])
    layer = layers.ScatterNd(operation="Max" if updates.data_type == DataType.Boolean else "Add", bounds="NonNegative")
    zero = Tensor("zero", updates.resized(()), np.zeros((), updates.dtype))
    (zeros,) = operator.add_inner(layers.Fill(shape=operator.result_shape(2, "shape")), zero)
    return move(operator, layer, zeros, indices, updates)


@converts("ONE_HOT")
def _one_hot(operator: Operator, *, axis: int = 0) -> Results:
    layer = layers.OneHot(depth=single_size(operator, 1, "depth"), axis=axis)
    return move(operator, layer, operator[0], operator[2], operator[3])
