"""Converters for the operators that take indices from a tensor."""

from dataclasses import replace

import numpy as np

from armnn_cl import layers
from armnn_cl.graph import require
from armnn_cl.importers.tflite.moving import move, single_integer
from armnn_cl.importers.tflite.operator import NotUnderstoodError, Operator, Results, converts
from armnn_cl.layers.geometry import require_rank
from armnn_cl.tensor import DataType, Quantization, Shape, Tensor


def _filled(like: Tensor, shape: Shape, value: float) -> Tensor:
    info = like.resized(shape)
    return Tensor("initial", info, np.broadcast_to(np.array(value, like.dtype), shape))


@converts("GATHER")
def _gather(operator: Operator, *, axis: int = 0, batch_dims: int = 0) -> Results:
    batch_dims += len(operator[1].shape) * (batch_dims < 0)
    return move(operator, layers.Gather(axis=axis, batch_dims=batch_dims), operator[0], operator[1])


@converts("GATHER_ND")
def _gather_nd(operator: Operator) -> Results:
    return move(operator, layers.GatherNd(), operator[0], operator[1])


@converts("EMBEDDING_LOOKUP")
def _embedding_lookup(operator: Operator) -> Results:
    indices, table, gather = operator[0], operator[1], layers.Gather()
    require_rank("indices", indices, 1)
    if not table.quantized or operator.declared[0].info.dtype.kind != "f":
        return move(operator, gather, table, indices)
    if table.dtype != np.int8 or table.quantization.axis not in (None, 0):
        raise NotUnderstoodError(f"it makes floats from a {table.data_type} table with {table.quantization}")
    if table.quantization.axis is None:
        return operator.add(layers.Dequantize(), *operator.add_inner(gather, table, indices))
    # The table stays in bytes; only the rows that are picked are scaled.
    require(not any(table.quantization.zero_points), "a table with a scale for each row must have no zero points")
    network, scales = operator.network, np.array(table.quantization.scales, np.float32)
    rows = operator.add_inner(gather, network.constant(operator.constant(1, "table"), Quantization(1)), indices)
    factors = operator.add_inner(gather, network.constant(scales.reshape(-1, *[1] * (len(table.shape) - 1))), indices)
    return operator.add(
        layers.ElementwiseBinary(operation="Mul"), *operator.add_inner(layers.Dequantize(), *rows), *factors
    )


@converts("SCATTER_ND")
def _scatter_nd(operator: Operator) -> Results:
    indices, updates = operator[0], operator[1]
    if updates.quantization.zero_point:  # LiteRT adds stored values to stored zeros
        raw = replace(updates.info, quantization=Quantization(updates.quantization.scale))
        (updates,) = operator.add_inner(layers.Reshape(shape=updates.shape), updates, like=[raw])
    layer = layers.ScatterNd(operation="Max" if updates.data_type == DataType.Boolean else "Add")
    return move(operator, layer, _filled(updates, operator.integers(2, "shape"), 0), indices, updates)


@converts("ONE_HOT")
def _one_hot(operator: Operator, *, axis: int = 0) -> Results:
    layer = layers.OneHot(depth=single_integer(operator, 1, "depth"), axis=axis)
    return move(operator, layer, operator[0], operator[2], operator[3])
