"""Spells attention out in the layers that the compiler fuses again. Heads have the axes (batch, head, token, depth)."""

import math
from dataclasses import dataclass

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.onnx.formulas import binary, cast, compared, joined, part, widened
from armnn_cl.importers.onnx.operator import Operator
from armnn_cl.ir.graph import require
from armnn_cl.ir.tensor import Tensor
from armnn_cl.layers.geometry import require_rank

_SWAPPED = (0, 2, 1, 3)


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """What happens to the products of queries and keys before the softmax, in this order."""

    scale: float = 0.0  # 0 stands for 1 / sqrt(depth)
    cap: float = 0.0  # if positive, a score becomes cap * tanh(score / cap)
    biases: tuple[Tensor, ...] = ()
    visible: Tensor | None = None  # booleans
    sink: Tensor | None = None  # for each head, the score of one more key whose value is zero


def split_heads(operator: Operator, name: str, tokens: Tensor, count: int) -> Tensor:
    """Return the heads that lie side by side in the rows of (batch, token, column)."""
    require_rank(name, tokens, 3)
    batch, length, columns = tokens.shape
    require(count > 0 and columns and columns % count == 0, f"the {columns} columns of {name} are not {count} heads")
    return operator.transposed(operator.reshaped(tokens, (batch, length, count, columns // count)), _SWAPPED)


def causal_mask(operator: Operator, first: Tensor | int, queries: int, keys: int, window: int = -1) -> Tensor:
    """Return which keys each query sees: the `window` that ends at its own position, or all up to there.

    `first` is the position of the first query, or a tensor with one for each batch.
    """
    if isinstance(first, Tensor):
        first = cast(operator, operator.reshaped(first, (first.size, 1, 1, 1)), np.int32)
    own = binary(operator, "Add", operator.reshaped(operator.indices(queries, np.int32), (queries, 1)), first)
    places = operator.indices(keys, np.int32)
    earlier = compared(operator, "LessOrEqual", places, own)
    if window < 0:
        return earlier
    near = compared(operator, "Greater", places, binary(operator, "Sub", own, min(window, 2**31 - 1)))
    return operator.inner(layers.LogicalBinary(operation="LogicalAnd"), earlier, near)


def _repeated(operator: Operator, heads: Tensor, count: int) -> Tensor:
    """Return `count` heads, of which neighbours share one of the given ones."""
    batch, groups, *matrix = heads.shape
    if groups == count:
        return heads
    single = operator.reshaped(heads, (batch, groups, 1, *matrix))
    copies = operator.inner(layers.BroadcastTo(shape=(batch, groups, count // groups, *matrix)), single)
    return operator.reshaped(copies, (batch, count, *matrix))


def _weights(operator: Operator, scores: Tensor, scoring: Scoring) -> Tensor:
    shape = scores.shape
    if scoring.cap > 0:
        bounded = operator.inner(layers.Activation(operation="TanH"), binary(operator, "Div", scores, scoring.cap))
        scores = binary(operator, "Mul", bounded, scoring.cap)
    for bias in scoring.biases:
        scores = binary(operator, "Add", scores, cast(operator, bias, scores.dtype))
        require(scores.shape == shape, f"a mask or bias has the shape {bias.shape}; must broadcast to {shape}")
    if scoring.visible:
        lowest = operator.constant(np.finfo(np.float32).min, scores.dtype)
        scores = operator.inner(layers.Where(), scoring.visible, scores, lowest)
    if not scoring.sink:
        return operator.inner(layers.Softmax(), scores)
    sink = operator.reshaped(cast(operator, scoring.sink, scores.dtype), (scoring.sink.size, 1, 1))
    extended = joined(operator, -1, scores, operator.inner(layers.BroadcastTo(shape=(*shape[:-1], 1)), sink))
    return part(operator, operator.inner(layers.Softmax(), extended), -1, 0, shape[-1])


def attended(operator: Operator, queries: Tensor, keys: Tensor, values: Tensor, scoring: Scoring) -> Tensor:
    """Return the result as (batch, token, column). Halves are widened, so that scores neither round nor overflow."""
    (batch, count, length, depth), dtype = queries.shape, values.dtype
    fits = keys.shape[0] == batch and keys.shape[3] == depth and keys.shape[:3] == values.shape[:3]
    fits = fits and keys.shape[1] > 0 and count % keys.shape[1] == 0
    require(fits, f"the queries {queries.shape}, keys {keys.shape} and values {values.shape} do not fit each other")
    queries, keys, values = (_repeated(operator, widened(operator, x), count) for x in (queries, keys, values))
    products = operator.inner(layers.BatchMatMul(transpose_weights=True), queries, keys)
    scores = binary(operator, "Mul", products, scoring.scale or 1 / math.sqrt(depth))
    heads = cast(operator, operator.add(layers.BatchMatMul(), _weights(operator, scores, scoring), values), dtype)
    return operator.reshaped(operator.transposed(heads, _SWAPPED), (batch, length, count * values.shape[3]))
