"""Index algebra on shapes, which decides nothing about an open size that the model has not decided already."""

import math
from collections.abc import Sequence

from armnn_cl.ir.sizes import known_equal
from armnn_cl.ir.tensor import Shape

Terms = list[tuple[int, int | None, int]]


def offset_terms(shape: Sequence[int], strides: Sequence[int]) -> Terms:
    """Return the (divisor, modulus, stride) terms that turn a flat index into `shape` into an offset by `strides`."""
    runs: list[list[int]] = []
    for size, stride in zip(shape, strides, strict=True):
        if known_equal(size, 1):
            continue
        if runs and known_equal(runs[-1][1], size * stride):
            runs[-1] = [runs[-1][0] * size, stride]
        else:
            runs.append([size, stride])
    sizes = [size for size, _ in runs]
    return [
        (math.prod(sizes[index + 1 :]), size if index else None, stride)
        for index, (size, stride) in enumerate(runs)
        if not known_equal(stride, 0)
    ]


def row_major(shape: Sequence[int]) -> list[int]:
    """Return the strides of a dense tensor, in elements."""
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def aligned_shape(shape: Shape, like: Shape) -> Shape:
    """Return a shape that broadcasts to `like` in its rank, with each size either 1 or that very size of `like`."""
    sizes = zip((1,) * (len(like) - len(shape)) + shape, like, strict=True)
    return tuple(1 if known_equal(size, 1) or size != whole else whole for size, whole in sizes)


def broadcast_strides(shape: Shape, like: Shape, strides: Sequence[int] | None = None) -> Shape:
    """Return the strides by which a tensor is read as one of the shape `like`. It is dense unless it has `strides`."""
    aligned = aligned_shape(shape, like)
    own = row_major(aligned) if strides is None else [0] * (len(like) - len(shape)) + list(strides)
    return tuple(0 if known_equal(size, 1) else stride for size, stride in zip(aligned, own, strict=True))
