"""Axes and sliding windows, for the layers that have them."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from armnn_cl.graph import require
from armnn_cl.tensor import Array, Shape, Tensor

Pair = tuple[int, int]
Padding = tuple[Pair, ...]  # (before, after) for each axis


def require_rank(role: str, tensor: Tensor, rank: int) -> None:
    """Reject a tensor of another rank."""
    require(len(tensor.shape) == rank, f"{role} has the shape {tensor.shape}; must have rank {rank}")


def checked_axis(axis: int, tensor: Tensor) -> int:
    """The axis, counted from the front."""
    rank = len(tensor.shape)
    require(-rank <= axis < rank, f"axis {axis} is outside the shape {tensor.shape}")
    return axis % rank


def checked_padding(padding: Padding, rank: int) -> Padding:
    """Reject anything but two counts for each axis."""
    pairs = len(padding) == rank and all(np.shape(pair) == (2,) and min(pair) >= 0 for pair in padding)
    require(pairs, f"padding is {padding}; must be {rank} pairs (before, after), none negative")
    return padding


def window_positions(source: Tensor, window: Shape, stride: Shape, dilation: Shape, padding: Padding) -> Shape:
    """How many windows fit along each spatial axis of a channels-last tensor."""
    require_rank("input", source, 4)
    for name, steps in (("window", window), ("stride", stride), ("dilation", dilation)):
        require(np.shape(steps) == (2,) and min(steps) > 0, f"{name} is {steps}; must be two positive numbers")
    padded = [size + sum(pair) for size, pair in zip(source.shape[1:-1], checked_padding(padding, 2), strict=True)]
    spans = _spans(window, dilation)
    room = [size - span for size, span in zip(padded, spans, strict=True)]
    require(min(room) >= 0, f"a window that spans {spans} does not fit the padded input, {padded}")
    return tuple(free // step + 1 for free, step in zip(room, stride, strict=True))


def windows(values: Array, window: Shape, stride: Shape, dilation: Shape, padding: Padding, fill: float = 0) -> Array:
    """A view with the axes (batch, y, x, window y, window x, channel)."""
    if window == (1, 1) and not any(map(any, padding)):
        return values[:, :: stride[0], :: stride[1], None, None]
    if any(map(any, padding)):
        (top, bottom), (left, right), (batch, height, width, channels) = padding[0], padding[1], values.shape
        padded = np.full((batch, top + height + bottom, left + width + right, channels), fill, values.dtype)
        padded[:, top : top + height, left : left + width] = values
        values = padded
    view = sliding_window_view(values, _spans(window, dilation), axis=(1, 2))
    return np.asarray(
        view[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]].transpose(0, 1, 2, 4, 5, 3)
    )


def _spans(window: Sequence[int], dilation: Sequence[int]) -> list[int]:
    return [(size - 1) * step + 1 for size, step in zip(window, dilation, strict=True)]
