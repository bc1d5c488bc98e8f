"""The operators that combine or rank the elements along axes."""

from collections.abc import Sequence

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.onnx.formulas import binary, cast, unary, widened
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.ir.graph import require
from armnn_cl.ir.tensor import Shape, Tensor
from armnn_cl.layers.geometry import checked_axis


def _axes(operator: Operator, attribute: Sequence[int], noop_with_empty_axes: int) -> Shape | None:
    """None stands for all."""
    axes = operator.integers(1, guess=0) if operator.has(1) and operator[1].size else tuple(attribute)
    return axes if axes or noop_with_empty_axes else None


@converts("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd")
def _reduce(
    operator: Operator, *, axes: Sequence[int] = (), keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Results:
    layer = layers.Reduce(
        operation=operator.record.operator.removeprefix("Reduce"),  # type: ignore[arg-type]
        axes=_axes(operator, axes, noop_with_empty_axes),
        keep_dimensions=bool(keepdims),
    )
    return operator[0] if layer.axes == () else operator.add(layer, operator[0])


@converts("ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp")
def _sum_of_terms(
    operator: Operator, *, axes: Sequence[int] = (), keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Results:
    name, values = operator.record.operator.removeprefix("Reduce"), widened(operator, operator[0])
    total = layers.Reduce(
        operation="Sum", axes=_axes(operator, axes, noop_with_empty_axes), keep_dimensions=bool(keepdims)
    )
    if values.dtype.kind != "f" and name not in ("L1", "SumSquare"):
        values = cast(operator, values, np.float64)
    if name == "L1":
        result = operator.add(total, unary(operator, "Abs", values))
    elif name == "LogSum":
        result = unary(operator, "Log", operator.add(total, values))
    elif name == "LogSumExp":
        result = _log_sum_exp(operator, total, values)
    else:
        squares = operator.add(total, binary(operator, "Mul", values, values))
        result = unary(operator, "Sqrt", squares) if name == "L2" else squares
    return cast(operator, result, operator[0].dtype)


def _log_sum_exp(operator: Operator, total: layers.Reduce, values: Tensor) -> Tensor:
    """The maximum is taken out, so that no power overflows. It is kept finite, since inf - inf is no number."""
    limit = float(np.finfo(values.dtype).max)
    maximum = operator.inner(layers.Reduce(operation="Max", axes=total.axes, keep_dimensions=True), values)
    shift = binary(operator, "Minimum", binary(operator, "Maximum", maximum, -limit), limit)
    powers = operator.add(total, unary(operator, "Exp", binary(operator, "Sub", values, shift)))
    return binary(operator, "Add", unary(operator, "Log", powers), operator.reshaped(shift, powers.shape))


@converts("ArgMax", "ArgMin")
def _arg_extreme(operator: Operator, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Results:
    source, largest = operator[0], operator.record.operator == "ArgMax"
    layer = layers.ArgMinMax(operation="Max" if largest else "Min", axis=axis, keep_dimensions=bool(keepdims))
    if not select_last_index:
        return operator.add(layer, source, kind=np.int64)
    from_end = operator.add(layer, operator.inner(layers.ReverseV2(axes=(axis,)), source))
    return cast(operator, binary(operator, "Sub", source.shape[axis] - 1, from_end), np.int64)


@converts("TopK")
def _top_k(operator: Operator, *, axis: int = -1, k: int | None = None, largest: int = 1, sorted: int = 1) -> Results:
    """The results are always sorted, which is one of the orders that `sorted=0` allows."""
    layer = layers.TopK(k=single_size(operator, 1) if k is None else k, axis=axis, largest=bool(largest))
    return operator.add_all(layer, [operator[0]], [None, np.int64])


@converts("CumSum", "CumProd")
def _cumulative(operator: Operator, *, exclusive: int = 0, reverse: int = 0) -> Results:
    layer_type = layers.CumSum if operator.record.operator == "CumSum" else layers.CumProd
    axis = checked_axis(single_integer(operator, 1, guess=0), operator[0])
    return operator.add(layer_type(axis=axis, exclusive=bool(exclusive), reverse=bool(reverse)), operator[0])


def single_size(operator: Operator, index: int, guess: int = 1) -> int:
    """Return the value of an input that holds one size, which may be open."""
    require(operator[index].size == 1, f"input {index} has the shape {operator[index].shape}; must be one value")
    return operator.sizes(index, guess)[0]


def single_integer(operator: Operator, index: int, guess: int = 1) -> int:
    """Like `single_size`, for an axis or the like, which must be a plain int."""
    return int(single_size(operator, index, guess))
