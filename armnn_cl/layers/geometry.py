"""Axes and sliding windows, for the layers that have them."""

import itertools
from collections.abc import Iterator, Sequence
from numbers import Real as Number
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from armnn_cl.ir.graph import Node, require
from armnn_cl.ir.limits import check_shape
from armnn_cl.ir.sizes import Size, maximum
from armnn_cl.ir.tensor import Array, Shape, Tensor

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
    pairs = len(padding) == rank and all(_is_numbers(pair, 2, 0) for pair in padding)
    require(pairs, f"padding is {padding}; must be {rank} pairs (before, after), none negative")
    return padding


def require_steps(rank: int, **steps: Shape) -> None:
    """Reject anything but a positive number for each spatial axis."""
    for name, values in steps.items():
        require(_is_numbers(values, rank, 1), f"{name} is {values}; must be {rank} positive numbers")


def _is_numbers(values: Any, count: int, least: int) -> bool:
    """Look at each number by itself, since numpy or `min` would restrict open sizes more than is needed."""
    numbers = isinstance(values, tuple | list | np.ndarray) and all(isinstance(x, Size | Number) for x in values)
    return numbers and len(values) == count and all(value >= least for value in values)


def spans(window: Sequence[int], dilation: Sequence[int]) -> list[int]:
    """How far a dilated window reaches along each axis."""
    return [(size - 1) * step + 1 for size, step in zip(window, dilation, strict=True)]


def window_positions(source: Tensor, window: Shape, stride: Shape, dilation: Shape, padding: Padding) -> Shape:
    """How many windows fit along each spatial axis of a channels-last tensor."""
    rank = len(source.shape) - 2
    require_steps(rank, window=window, stride=stride, dilation=dilation)
    padded = [size + sum(pair) for size, pair in zip(source.shape[1:-1], checked_padding(padding, rank), strict=True)]
    check_shape((source.shape[0], *padded, source.shape[-1]), "the padded input")
    reach = spans(window, dilation)
    room = [size - span for size, span in zip(padded, reach, strict=True)]
    require(all(free >= 0 for free in room), f"a window that spans {reach} does not fit the padded input, {padded}")
    return tuple(free // step + 1 for free, step in zip(room, stride, strict=True))


def covered_shape(node: Node) -> Shape:
    """A shape that holds all that the windows of a convolution or a pooling reach, and one more step."""
    layer: Any = node.layer
    source, result = node.inputs[0].shape, node.output.shape
    steps = map(max, layer.stride, getattr(layer, "dilation", layer.stride))
    axes = zip(source[1:-1], result[1:-1], layer.padding, steps, strict=True)
    return source[0], *(maximum(old, new) + sum(pair) + step - 1 for old, new, pair, step in axes), source[-1]


def bands(shape: Shape, most: int) -> Iterator[tuple[slice, ...]]:
    """Cut a shape into boxes of at most so many elements, keeping the later axes whole where they fit."""
    cuts: list[list[slice]] = []
    for size in reversed(shape):
        length = min(size, most)
        cuts.insert(0, [slice(start, min(start + length, size)) for start in range(0, size, length)])
        most //= length
    return itertools.product(*cuts)


def windows(values: Array, window: Shape, stride: Shape, dilation: Shape, padding: Padding, fill: float = 0) -> Array:
    """A view with the axes (batch, *position, *place in the window, channel)."""
    rank, positions = len(window), [slice(None, None, step) for step in stride]
    if any(map(any, padding)):
        sides = list(zip(values.shape, ((0, 0), *padding, (0, 0)), strict=True))
        padded = np.full([size + sum(pair) for size, pair in sides], fill, values.dtype)
        padded[tuple(slice(pair[0], pair[0] + size) for size, pair in sides)] = values
        values = padded
    if max(window) == 1:
        return values[(slice(None), *positions, *[None] * rank)]
    view = sliding_window_view(values, spans(window, dilation), axis=tuple(range(1, rank + 1)))
    view = view[(slice(None), *positions, slice(None), *(slice(None, None, step) for step in dilation))]
    return view.transpose(*range(rank + 1), *range(rank + 2, view.ndim), rank + 1)
