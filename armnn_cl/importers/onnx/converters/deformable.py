"""Deformable convolution: GridSample reads each window's taps at their shifted places, and a product weighs them."""

import math
from collections.abc import Sequence

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.onnx.contrib import require_shape
from armnn_cl.importers.onnx.converters.convolution import Sliding
from armnn_cl.importers.onnx.formulas import binary, widened
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.ir.graph import require
from armnn_cl.ir.tensor import Shape, Tensor
from armnn_cl.layers.geometry import require_rank, window_positions


def _grid(operator: Operator, sliding: Sliding, positions: Shape, groups: int) -> Tensor:
    """Return (batch and group, position..., tap, coordinate), in pixels and with x first."""
    batch, rank, taps = operator[0].shape[0], len(positions), math.prod(sliding.window)
    offsets = widened(operator, require_shape("offset", operator[2], (batch, groups * taps * rank, *positions)))
    offsets = operator.reshaped(offsets, (batch * groups, taps, rank, *positions))
    offsets = operator.transposed(offsets, (0, *range(3, 3 + rank), 1, 2))
    operator.reserve(rank, taps)
    within, regular = np.indices(sliding.window).reshape(rank, taps), []
    for axis, count in enumerate(positions):
        steps = operator.reshaped(operator.indices(count, offsets.dtype), (count, *[1] * (rank - axis)))
        shifts = operator.constant(within[axis] * sliding.dilation[axis] - sliding.padding[axis][0], offsets.dtype)
        places = binary(operator, "Add", binary(operator, "Mul", steps, sliding.stride[axis]), shifts)
        regular.append(operator.inner(layers.BroadcastTo(shape=(*positions, taps)), places))
    grid = binary(operator, "Add", offsets, operator.inner(layers.Stack(axis=-1), *regular))
    return operator.inner(layers.ReverseV2(axes=(-1,)), grid)


@converts("DeformConv")
def _deform_conv(
    operator: Operator,
    *,
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    offset_group: int = 1,
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Results:
    source, weights, groups = operator[0], operator[1], offset_group
    require(len(source.shape) >= 3, f"X has the shape {source.shape}; must have 3 axes or more")
    require_rank("W", weights, len(source.shape))
    (batch, channels, *sizes), window = source.shape, weights.shape[2:]
    require(tuple(kernel_shape) in ((), window), f"kernel_shape is {kernel_shape}; the weights have {window}")
    require(groups > 0 and channels % groups == 0, f"offset_group is {groups}; must divide the {channels} channels")
    sliding = Sliding.of(tuple(sizes), window, strides, dilations, pads)
    taps, depth = math.prod(window), channels // groups
    images = operator.channels_last(operator.reshaped(source, (batch * groups, depth, *sizes)))
    positions = window_positions(images, sliding.window, sliding.stride, sliding.dilation, sliding.padding)
    points = math.prod(positions)

    samples = operator.inner(layers.GridSample(in_pixels=True), images, _grid(operator, sliding, positions, groups))
    if operator.has(4):
        mask = require_shape("mask", operator[4], (batch, groups * taps, *positions))
        mask = operator.channels_last(operator.reshaped(mask, (batch * groups, taps, *positions)))
        samples = binary(operator, "Mul", samples, operator.reshaped(mask, (*mask.shape, 1)))
    # Each point's taps are a row of an image, which a convolution as wide as that row sums up.
    rows = operator.reshaped(samples, (batch, groups, points * taps, depth))
    rows = operator.transposed(rows, (0, 2, 1, 3)) if groups > 1 else rows
    filters = operator.channels_last(operator.reshaped(weights, (*weights.shape[:2], 1, taps)))
    image, bias = operator.reshaped(rows, (batch, points, taps, channels)), [operator[3]] if operator.has(3) else []
    result = operator.add(layers.Convolution2d(groups=group), image, filters, *bias)
    return operator.channels_first(operator.reshaped(result, (batch, *positions, weights.shape[0])))
