"""Describes sliding windows, and finishes the sums of weighted layers."""

from dataclasses import dataclass

import numpy as np

from armnn_cl.compiler.epilogue import Epilogue
from armnn_cl.compiler.thresholds import Bounds
from armnn_cl.ir.graph import Node
from armnn_cl.ir.rounding import UNCLAMPED, accumulator_scales, float32_scales
from armnn_cl.ir.sizes import (
    as_size,
    is_open,
    known_alike,
)
from armnn_cl.ir.tensor import Array, Shape
from armnn_cl.layers.convolution import Weighted, largest_sum
from armnn_cl.layers.geometry import Padding


@dataclass(frozen=True)
class Window:
    """A sliding window. Each field but `channels` has a number for each spatial axis; the last axis is x."""

    channels: int
    source: Shape
    result: Shape
    size: Shape
    stride: Shape
    dilation: Shape
    before: Shape

    @classmethod
    def of(cls, node: Node, size: Shape, stride: Shape, dilation: Shape, padding: Padding) -> "Window":
        """The window of a node."""
        source, before = node.inputs[0].shape, tuple(as_size(pair[0]) for pair in padding)
        pairs = [source[1:-1], node.output.shape[1:-1], size, stride, dilation, before]
        if len(size) == 2 and known_alike((source[2], node.output.shape[2], size[1], before[1]), (1, 1, 1, 0)):
            pairs = [pair[::-1] for pair in pairs]  # a column lies in memory like a row, along which kernels tile
        return cls(source[-1], *pairs)

    @property
    def is_open(self) -> bool:
        """Whether the picture's size may change."""
        return is_open(*self.source, *self.result, *self.before)

    def overhangs(self, axis: int) -> bool:
        """Whether any window may leave the input along an axis."""
        if is_open(self.source[axis], self.result[axis], self.before[axis]):
            return True
        last = (self.result[axis] - 1) * self.stride[axis] + (self.size[axis] - 1) * self.dilation[axis]
        return self.before[axis] > 0 or last - self.before[axis] >= self.source[axis]

    def may_leave(self, pixels: int, first: int, last: int) -> bool:
        """Whether a run of pixels in a row can find itself outside the input, from `first` to `last` into its span."""
        if is_open(self.source[-1], self.result[-1], self.before[-1]):
            return True
        furthest = (self.result[-1] - pixels) * self.stride[-1] + last - self.before[-1]
        return first < self.before[-1] or furthest >= self.source[-1]

    @property
    def padded(self) -> bool:
        """Whether any window leaves the input."""
        return any(map(self.overhangs, range(len(self.size))))


def finish_weighted(epilogue: Epilogue, node: Node, correction: Array | None = None, biased: bool = False) -> None:
    """The stages that take a weighted layer's sums to its result. `correction` joins an integer bias.

    A bias that is computed at run time must be in the sums already. With `biased`, a constant one is too.
    """
    layer = node.layer
    assert isinstance(layer, Weighted)
    biases = [tensor.value for tensor in node.inputs[2:]]
    excess = _excess(node)
    addends = [values for values in (*biases, correction, None if excess is None else -excess) if values is not None]
    if addends and not biased:
        epilogue.add_bias(np.sum(addends, 0).astype(np.int32 if node.inputs[0].quantized else np.float32))
    if not node.output.quantized:
        epilogue.clamp(UNCLAMPED if node.inputs[0].quantized else layer.clamp)
        return
    scales = accumulator_scales(node.inputs[0], node.inputs[1], node.output)
    if layer.rounding == "Float64":
        epilogue.requantize_as_float64(scales, _sum_bounds(node), node.output, layer.clamp)
    elif layer.rounding == "Float32":
        epilogue.rescale_as_float32(float32_scales(node.inputs[0], node.inputs[1], node.output), excess)
        epilogue.saturate(node.output, layer.clamp)
    else:
        epilogue.requantize(scales, _sum_bounds(node), node.output, layer.clamp)


def integer_bias(node: Node) -> Array:
    """Return what a quantized layer's sums start at for `finish_weighted` with `biased`, for each channel."""
    bias = node.inputs[2].constant.astype(np.int64) if node.inputs[2:] else 0
    excess = _excess(node)
    return np.broadcast_to(bias if excess is None else bias - excess, node.output.shape[-1:])


def _sum_bounds(node: Node) -> Bounds:
    """Return bounds on each channel's sums with their bias, which hold for any weights."""
    bias, reach = np.zeros(1, np.int64), largest_sum(node, None)
    if node.inputs[2:] and node.inputs[2].value is None:
        reach += 2**31
    elif node.inputs[2:]:
        bias = node.inputs[2].constant.astype(np.int64).ravel()
    return bias - reach, bias + reach


def _excess(node: Node) -> Array | None:
    """The part of a bias that is added as a float, since the sums could overflow with it. Floats hold it exactly.

    Quantizers give a channel whose weights are all but zero a bias at the very end of the 32-bit range.
    """
    assert isinstance(node.layer, Weighted)
    in_floats = node.layer.rounding == "Float32" and node.output.quantized
    if not in_floats or not node.inputs[2:] or node.inputs[2].value is None:
        return None
    bias = node.inputs[2].constant.astype(np.int64)
    overflows = np.abs(bias) + largest_sum(node, node.inputs[1].value) >= 2**31
    return np.where(overflows, np.trunc(bias / 256) * 256, 0).astype(np.int64) if overflows.any() else None
