"""Softmax and the normalizations. RMSNormalization and MeanVarianceNormalization are expanded as functions."""

import math

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.onnx.formulas import binary, cast, unary, widened, working_type
from armnn_cl.importers.onnx.functions import as_function
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.ir.graph import require
from armnn_cl.ir.tensor import Tensor
from armnn_cl.layers.geometry import checked_axis


def _joined_from(operator: Operator, axis: int) -> Tensor:
    """The input, with this axis and all later ones as one."""
    shape, axis = operator[0].shape, checked_axis(axis, operator[0])
    return operator.reshaped(operator[0], (*shape[:axis], math.prod(shape[axis:])))


@converts("Softmax", "LogSoftmax", "Hardmax")
def _softmax(operator: Operator, *, axis: int | None = None) -> Results:
    source, name = operator[0], operator.record.operator
    if operator.opset < 13:
        source, axis = _joined_from(operator, 1 if axis is None else axis), -1
    axis = checked_axis(-1 if axis is None else axis, source)
    if not source.size:
        return operator[0]
    if name == "Hardmax":
        places = operator.add(layers.ArgMinMax(operation="Max", axis=axis), source)
        on, off = (operator.constant(value, source.dtype) for value in (1, 0))
        result = operator.inner(layers.OneHot(depth=source.shape[axis], axis=axis), places, on, off)
    else:
        result = operator.add((layers.Softmax if name == "Softmax" else layers.LogSoftmax)(axis=axis), source)
    return operator.reshaped(result, operator[0].shape)


def _affine(operator: Operator, values: Tensor, *factors: Tensor) -> Tensor:
    """values * scale + bias, in the input's type."""
    for operation, factor in zip(("Mul", "Add"), factors, strict=False):
        shape, values = values.shape, binary(operator, operation, values, widened(operator, factor))
        require(values.shape == shape, f"a scale or bias has the shape {factor.shape}; must broadcast to {shape}")
    return cast(operator, values, operator[0].dtype)


@converts("LayerNormalization")
def _layer_normalization(operator: Operator, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1) -> Results:
    """The statistics have at least the precision of any `stash_type`."""
    if operator.gives(1) or operator.gives(2):
        return as_function(operator)
    source = _joined_from(operator, axis)
    normal = operator.add(layers.LayerNormalization(epsilon=epsilon), source, kind=working_type(source))
    return _affine(operator, operator.reshaped(normal, operator[0].shape), *operator.present[1:])


def _with_channels(operator: Operator, least_rank: int) -> Tensor:
    source = operator[0]
    require(len(source.shape) >= least_rank, f"input has the shape {source.shape}; must have {least_rank} axes or more")
    return source


@converts("InstanceNormalization")
def _instance_normalization(operator: Operator, *, epsilon: float = 1e-5) -> Results:
    source = operator.channels_last(_with_channels(operator, 3))
    normal = operator.add(layers.InstanceNormalization(epsilon=epsilon), source, kind=working_type(source))
    return operator.channels_first(_affine(operator, normal, operator[1], operator[2]))


@converts("GroupNormalization")
def _group_normalization(
    operator: Operator, *, num_groups: int = 0, epsilon: float = 1e-5, stash_type: int = 1
) -> Results:
    """Before opset 21, the scale and the bias have a value for each group, not for each channel."""
    source = _with_channels(operator, 2)
    batch, channels, positions = *source.shape[:2], math.prod(source.shape[2:])
    require(num_groups > 0 and channels % num_groups == 0, f"num_groups is {num_groups}; must divide {channels}")
    groups = operator.reshaped(source, (batch, num_groups, channels // num_groups * positions))
    normal = operator.add(layers.LayerNormalization(epsilon=epsilon), groups, kind=working_type(source))
    if operator.opset >= 21:
        normal = operator.reshaped(normal, (batch, channels, positions))
    factors = (operator.reshaped(operator[index], (normal.shape[1], 1)) for index in (1, 2))
    return operator.reshaped(_affine(operator, normal, *factors), source.shape)


@converts("LpNormalization")
def _lp_normalization(operator: Operator, *, axis: int = -1, p: int = 2) -> Results:
    """The smallest normal number stands in for a norm of zero, whose result is zero."""
    require(p in (1, 2), f"p is {p}; must be 1 or 2")
    require(working_type(operator[0]).kind == "f", f"input is {operator[0].dtype}; must be floats")
    least = float(np.finfo(working_type(operator[0]).name).tiny)
    if p == 2:
        return operator.add(layers.L2Normalization(axis=axis, epsilon=least), operator[0])
    values, total = widened(operator, operator[0]), layers.Reduce(operation="Sum", axes=(axis,), keep_dimensions=True)
    norm = binary(operator, "Maximum", operator.add(total, unary(operator, "Abs", values)), least)
    return cast(operator, binary(operator, "Div", values, norm), operator[0].dtype)


@converts("LRN")
def _local_response(
    operator: Operator, *, size: int = 0, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Results:
    layer = layers.Normalization(size=size, alpha=alpha / max(size, 1), beta=beta, bias=bias)
    return operator.channels_first(operator.add(layer, operator.channels_last(_with_channels(operator, 2))))
