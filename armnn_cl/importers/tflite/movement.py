"""Converters for the operators that only move elements."""

from collections.abc import Sequence

from armnn_cl import layers
from armnn_cl.graph import require
from armnn_cl.importers.tflite.operator import Operator, Results, converts
from armnn_cl.layers.geometry import checked_axis
from armnn_cl.rounding import dequantize


@converts("RESHAPE")
def _reshape(operator: Operator, *, new_shape: Sequence[int] = ()) -> Results:
    if operator.has(1) and len(operator[1].shape) == 1:
        new_shape = operator.integers(1, "shape")
    elif new_shape == [0]:  # how old converters wrote a scalar
        new_shape = ()
    return operator.add(layers.Reshape(shape=tuple(new_shape)), operator[0])


@converts("SQUEEZE")
def _squeeze(operator: Operator, *, squeeze_dims: Sequence[int] = ()) -> Results:
    source = operator[0]
    ones = {axis for axis, size in enumerate(source.shape) if size == 1}
    axes = {checked_axis(axis, source) for axis in squeeze_dims} or ones
    require(axes <= ones, f"axes {sorted(axes)} of the shape {source.shape} must have size 1")
    shape = tuple(size for axis, size in enumerate(source.shape) if axis not in axes)
    return operator.add(layers.Reshape(shape=shape), source)


@converts("PAD", "PADV2")
def _pad(operator: Operator) -> Results:
    counts, value = operator.integers(1, "padding"), 0.0
    if operator.has(2):
        require(operator[2].size == 1, f"its value has the shape {operator[2].shape}; must be one number")
        stored = operator.constant(2, "value")
        value = (dequantize(stored, operator[2]) if operator[2].quantized else stored).item()
    layer = layers.Pad(padding=tuple(zip(counts[::2], counts[1::2], strict=False)), value=value)
    return operator.add(layer, operator[0])


@converts("CONCATENATION")
def _concatenation(operator: Operator, *, axis: int = 0) -> Results:
    return operator.add(layers.Concat(axis=axis), *operator.present)
