"""Elementwise steps, for the converters that spell an operator out in several layers."""

import numpy as np
from numpy.typing import DTypeLike

from armnn_cl import layers
from armnn_cl.importers.onnx.operator import Operator
from armnn_cl.ir.sizes import known_alike
from armnn_cl.ir.tensor import Tensor


def binary(operator: Operator, operation: str, left: Tensor | float, right: Tensor | float) -> Tensor:
    """An ElementwiseBinary. A number, which may be open, takes the other operand's type."""
    dtype = next(side.dtype for side in (left, right) if isinstance(side, Tensor))
    sides = (side if isinstance(side, Tensor) else operator.scalar(side, dtype) for side in (left, right))
    return operator.inner(layers.ElementwiseBinary(operation=operation), *sides)  # type: ignore[arg-type]


def unary(operator: Operator, operation: str, tensor: Tensor) -> Tensor:
    """An ElementwiseUnary."""
    return operator.inner(layers.ElementwiseUnary(operation=operation), tensor)  # type: ignore[arg-type]


def cast(operator: Operator, tensor: Tensor, dtype: DTypeLike) -> Tensor:
    """A tensor in another type."""
    return tensor if tensor.dtype == dtype else operator.inner(layers.Cast(), tensor, kind=np.dtype(dtype))


def working_type(tensor: Tensor) -> np.dtype[np.generic]:
    """Floats of 16 bits are worked on as float32, so that a formula's steps neither round nor overflow."""
    return np.dtype(np.float32) if tensor.dtype.name in ("float16", "bfloat16") else tensor.dtype


def widened(operator: Operator, tensor: Tensor) -> Tensor:
    """A tensor in its working type."""
    return cast(operator, tensor, working_type(tensor))


def compared(operator: Operator, operation: str, left: Tensor, right: Tensor) -> Tensor:
    """A Comparison."""
    return operator.inner(layers.Comparison(operation=operation), left, right)  # type: ignore[arg-type]


def part(operator: Operator, tensor: Tensor, axis: int, start: int, length: int) -> Tensor:
    """A range of a tensor along one axis."""
    begin, size = [0] * len(tensor.shape), list(tensor.shape)
    begin[axis], size[axis] = start, length
    if known_alike(size, tensor.shape):
        return tensor
    return operator.inner(layers.Slice(begin=tuple(begin), size=tuple(size)), tensor)


def joined(operator: Operator, axis: int, *parts: Tensor) -> Tensor:
    """A concatenation, without its empty parts."""
    filled = [tensor for tensor in parts if tensor.shape[axis]] or parts[:1]
    return filled[0] if len(filled) == 1 else operator.inner(layers.Concat(axis=axis), *filled)
