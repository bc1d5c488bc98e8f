"""Converters whose results follow from shapes. They are constants, unless a size is open."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armnn_cl import layers
from armnn_cl.importers.tflite.operator import Operator, Results, converts
from armnn_cl.importers.tflite.views import move
from armnn_cl.ir.graph import require
from armnn_cl.ir.reals import Real, float32
from armnn_cl.ir.sizes import ceiling, is_open
from armnn_cl.ir.tensor import Shape, Tensor
from armnn_cl.layers.elementwise import broadcast_shapes


def _constant(operator: Operator, value: ArrayLike) -> Results:
    require(len(operator.declared) == 1, f"it has {len(operator.declared)} outputs; must have 1")
    info = operator.declared[0].info
    array = np.asarray(value).astype(info.dtype, copy=False)
    return [Tensor(operator.name, replace(info, shape=array.shape), array)]


def _vector(operator: Operator, sizes: Shape) -> Results:
    if not is_open(*sizes):
        return _constant(operator, sizes)
    dtype = operator.declared[0].info.dtype
    require(dtype.kind in "iu", f"its result is {dtype}; must be integers")
    return [operator.of_numbers(sizes, dtype)]


@converts("SHAPE")
def _shape(operator: Operator, *, out_type: int = 0) -> Results:
    return _vector(operator, operator[0].shape)  # the output's own type repeats `out_type`


@converts("RANK")
def _rank(operator: Operator) -> Results:
    return _constant(operator, len(operator[0].shape))


@converts("ZEROS_LIKE")
def _zeros_like(operator: Operator) -> Results:
    source = operator[0]
    if is_open(*source.shape):
        zero = Tensor("zero", source.resized(()), np.array(source.quantization.zero_point, source.dtype))
        return move(operator, layers.Fill(shape=source.shape), zero)
    operator.reserve(source.size)
    return _constant(operator, np.full(source.shape, source.quantization.zero_point, source.dtype))


@converts("BROADCAST_ARGS")
def _broadcast_args(operator: Operator) -> Results:
    shapes = operator.sizes(0, "first shape"), operator.sizes(1, "second shape")
    require(all(size >= 0 for size in shapes[0] + shapes[1]), f"one of the shapes {shapes} has a negative size")
    return _vector(operator, broadcast_shapes(*shapes))


@converts("RANGE")
def _range(operator: Operator) -> Results:
    parts = [operator[index] for index in range(3)]
    require(all(part.size == 1 for part in parts), "its start, limit and step must each be one number")
    alike = all(part.dtype == parts[0].dtype for part in parts) and parts[0].dtype.kind in "if"
    require(
        alike, f"its start, limit and step are {', '.join(str(part.dtype) for part in parts)}; must be like numbers"
    )
    numbers = [operator.numbers(*part)[0] for part in ((0, "start", 0), (1, "limit", 1), (2, "step", 1))]
    if is_open(*numbers) or any(isinstance(number, Real) for number in numbers):
        return _open_range(operator, *numbers)
    start, limit, step = np.array(numbers, parts[0].dtype)
    problem = f"steps of {step} do not lead from {start} to {limit}, in fewer than 2^31"
    require(step and 0 <= (float(limit) - float(start)) / float(step) < 2**31, problem)
    whole = start.dtype.kind != "f"
    count = len(range(start, limit, step)) if whole else np.ceil((limit - start) / step)
    require(np.isfinite(count), problem)
    operator.reserve(int(count))
    steps = np.full(int(count), step)
    steps[:1] = start
    return _constant(operator, np.cumsum(steps, dtype=steps.dtype))  # LiteRT adds the steps up, rounding each sum


def _open_range(operator: Operator, start: Any, limit: Any, step: Any) -> Results:
    """Return a range that changes from run to run, as the running sum of its start and its steps."""
    problem = f"steps of {step} do not lead from {start} to {limit}, in fewer than 2^31"
    require(limit >= start if step > 0 else step < 0 and limit <= start, problem)
    if operator[0].dtype.kind == "f":
        length = float32(float32(limit - start) / step)
        require(length < 2**31, problem)
        count = math.ceil(length)
    else:
        count = ceiling(limit - start, step) if step > 0 else ceiling(start - limit, -step)
    first, other = (operator.add_inner(layers.Reshape(shape=()), operator[index])[0] for index in (0, 2))
    places, zero = operator.indices(count, np.int32), operator.made(np.zeros((), np.int32))
    is_first = operator.add_inner(layers.Comparison(operation="Equal"), places, zero)
    return operator.add(layers.CumSum(axis=0), *operator.add_inner(layers.Where(), *is_first, first, other))
