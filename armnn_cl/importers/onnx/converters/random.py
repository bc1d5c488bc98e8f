"""The operators that draw random numbers. They draw in float32, whatever type they give."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto

from armnn_cl import layers
from armnn_cl.importers.drawing import Drawing
from armnn_cl.importers.onnx.arrays import numpy_type
from armnn_cl.importers.onnx.formulas import binary, cast
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.ir.graph import require
from armnn_cl.ir.tensor import Shape, Tensor


def _drawing(operator: Operator, seed: float | None) -> Drawing:
    """ONNX's seeds are floats, whose bits serve as the key."""
    return Drawing(operator.network, operator.name, None if seed is None else int(np.float32(seed).view(np.uint32)))


def _result(operator: Operator, shape: Sequence[int] | None, dtype: int | None) -> tuple[Shape, np.dtype[Any]]:
    """Return the shape and type that the attributes give, or else those of the input."""
    if operator.has(0):
        sizes, kind = operator[0].shape, operator[0].dtype if dtype is None else numpy_type(dtype)
    else:
        require(shape is not None, "it has no shape")
        sizes, kind = tuple(shape or ()), numpy_type(TensorProto.FLOAT if dtype is None else dtype)
    require(kind.kind == "f" or kind.name == "bfloat16", f"its result is {kind}; must be floats")
    return sizes, kind


def _stretched(operator: Operator, numbers: Tensor, factor: float, offset: float, dtype: np.dtype[Any]) -> Tensor:
    numbers = cast(operator, numbers, dtype) if dtype.itemsize > 4 else numbers
    numbers = numbers if factor == 1 else binary(operator, "Mul", numbers, factor)
    return numbers if offset == 0 else binary(operator, "Add", numbers, offset)


@converts("RandomNormal", "RandomNormalLike")
def _normal(
    operator: Operator,
    *,
    shape: Sequence[int] | None = None,
    dtype: int | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Results:
    sizes, kind = _result(operator, shape, dtype)
    numbers = _drawing(operator, seed).numbers("Normal", sizes)
    return cast(operator, _stretched(operator, numbers, scale, mean, kind), kind)


@converts("RandomUniform", "RandomUniformLike")
def _uniform(
    operator: Operator,
    *,
    shape: Sequence[int] | None = None,
    dtype: int | None = None,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Results:
    sizes, kind = _result(operator, shape, dtype)
    numbers = _stretched(operator, _drawing(operator, seed).numbers("Uniform", sizes), high - low, low, kind)
    is_standard = (low, high) == (0, 1) and kind == np.dtype(np.float32)
    if low < high and not is_standard:  # a rounding must not reach the upper bound
        numbers = binary(operator, "Minimum", numbers, float(np.nextafter(kind.type(high), kind.type(low))))
    return cast(operator, numbers, kind)


@converts("Bernoulli")
def _bernoulli(operator: Operator, *, dtype: int | None = None, seed: float | None = None) -> Results:
    chances = operator[0]
    numbers = _drawing(operator, seed).numbers("Uniform", chances.shape)
    hits = operator.inner(layers.Comparison(operation="Less"), numbers, cast(operator, chances, np.float32))
    return cast(operator, hits, chances.dtype if dtype is None else numpy_type(dtype))


@converts("Multinomial")
def _multinomial(
    operator: Operator, *, dtype: int = TensorProto.INT32, sample_size: int = 1, seed: float | None = None
) -> Results:
    kind = numpy_type(dtype)
    require(kind in (np.int32, np.int64), f"its result is {kind}; must be int32 or int64")
    scores = _drawing(operator, seed).class_scores(operator[0], sample_size)
    return operator.inner(layers.ArgMinMax(operation="Max"), scores, kind=kind)
