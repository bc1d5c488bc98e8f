"""Converters that give constants at once, so that arithmetic on shapes folds for each input size."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from armnn_cl.importers.tflite.operator import Operator, Results, converts
from armnn_cl.ir.graph import require
from armnn_cl.ir.tensor import Tensor
from armnn_cl.layers.elementwise import broadcast_shapes


def _constant(operator: Operator, value: ArrayLike) -> Results:
    require(len(operator.declared) == 1, f"it has {len(operator.declared)} outputs; must have 1")
    info = operator.declared[0].info
    array = np.asarray(value).astype(info.dtype, copy=False)
    return [Tensor(operator.name, replace(info, shape=array.shape), array)]


@converts("SHAPE")
def _shape(operator: Operator, *, out_type: int = 0) -> Results:
    return _constant(operator, operator[0].shape)  # the output's own type repeats `out_type`


@converts("RANK")
def _rank(operator: Operator) -> Results:
    return _constant(operator, len(operator[0].shape))


@converts("ZEROS_LIKE")
def _zeros_like(operator: Operator) -> Results:
    source = operator[0]
    operator.reserve(source.size)
    return _constant(operator, np.full(source.shape, source.quantization.zero_point, source.dtype))


@converts("BROADCAST_ARGS")
def _broadcast_args(operator: Operator) -> Results:
    shapes = operator.integers(0, "first shape"), operator.integers(1, "second shape")
    require(min(shapes[0] + shapes[1], default=0) >= 0, f"one of the shapes {shapes} has a negative size")
    return _constant(operator, broadcast_shapes(*shapes))


@converts("RANGE")
def _range(operator: Operator) -> Results:
    parts = [operator.constant(*part) for part in enumerate(("start", "limit", "step"))]
    require(all(part.size == 1 for part in parts), "its start, limit and step must each be one number")
    alike = all(part.dtype == parts[0].dtype for part in parts) and parts[0].dtype.kind in "if"
    require(
        alike, f"its start, limit and step are {', '.join(str(part.dtype) for part in parts)}; must be like numbers"
    )
    start, limit, step = (part.ravel()[0] for part in parts)
    problem = f"steps of {step} do not lead from {start} to {limit}, in fewer than 2^31"
    require(step and 0 <= (float(limit) - float(start)) / float(step) < 2**31, problem)
    whole = start.dtype.kind != "f"
    count = len(range(start, limit, step)) if whole else np.ceil((limit - start) / step)
    require(np.isfinite(count), problem)
    operator.reserve(int(count))
    steps = np.full(int(count), step)
    steps[:1] = start
    return _constant(operator, np.cumsum(steps, dtype=steps.dtype))  # LiteRT adds the steps up, rounding each sum
