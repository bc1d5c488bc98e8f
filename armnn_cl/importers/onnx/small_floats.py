"""Floats of 8 bits. Tensors only store them: they are widened before any arithmetic."""

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from armnn_cl import layers
from armnn_cl.importers.onnx.formulas import cast
from armnn_cl.importers.onnx.operator import Operator
from armnn_cl.ir.tensor import Tensor


def is_small_float(dtype: DTypeLike) -> bool:
    """Return whether a type is one of the floats of 8 bits."""
    return np.dtype(dtype).name.startswith("float8")


def to_small_floats(operator: Operator, values: Tensor, dtype: DTypeLike, saturate: int) -> Tensor:
    """Round to the nearest. What is too large becomes the largest number if it saturates, and else infinity or NaN."""
    values = cast(operator, values, np.float64 if values.dtype == np.float64 else np.float32)
    if saturate:
        largest = float(ml_dtypes.finfo(dtype).max)  # type: ignore[no-untyped-call]
        values = operator.inner(layers.Activation(operation="BoundedReLu", a=largest, b=-largest), values)
    return operator.add(layers.Cast(), values, kind=np.dtype(dtype))
