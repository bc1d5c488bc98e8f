"""The operators whose results are constants, or follow from shapes."""

from collections.abc import Sequence

import numpy as np

from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.ir.graph import require
from armnn_cl.ir.tensor import Array


@converts("Constant")
def _constant(
    operator: Operator,
    *,
    value: Array | None = None,
    sparse_value: Array | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
) -> Results:
    forms = [(value, None), (sparse_value, None), (value_float, np.float32), (value_floats, np.float32)]
    given = [form for form in [*forms, (value_int, np.int64), (value_ints, np.int64)] if form[0] is not None]
    require(len(given) == 1, f"it has {len(given)} values; must have one")
    return operator.constant(*given[0])  # type: ignore[arg-type]


@converts("Identity", "OptionalGetElement")
def _identity(operator: Operator) -> Results:
    return operator[0]


@converts("OptionalHasElement")
def _has_element(operator: Operator) -> Results:
    """No value is optional, so only an input that is left out is empty."""
    return operator.constant(operator.has(0))


@converts("Shape")
def _shape(operator: Operator, *, start: int = 0, end: int | None = None) -> Results:
    return operator.of_numbers(operator[0].shape[start:end], np.int64)


@converts("Size")
def _size(operator: Operator) -> Results:
    return operator.of_numbers([operator[0].size], np.int64, ())
