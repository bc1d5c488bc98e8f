"""Expands TFLite's sparse constants."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cl.ir.graph import require
from armnn_cl.ir.tensor import Array, Shape

_EMPTY_ROWS = 2**22  # a dense dimension may lead to no value


@dataclass(frozen=True)
class Level:
    """One dimension, in the order of storage: all `size` indices, or those that `segments` picks from `indices`."""

    size: int
    segments: Array | None
    indices: Array | None


def densify(
    stored: Array, shape: Shape, order: Sequence[int], blocked: Sequence[int], levels: Sequence[Level]
) -> Array:
    """The whole tensor. `blocked` lists the axes that are cut into blocks, each of which adds a dimension."""
    rank = len(shape)
    dimensions = list(range(rank + len(blocked)))
    consistent = rank and sorted(order) == dimensions and len(levels) == len(order) and set(blocked) <= set(range(rank))
    require(consistent, f"its sparse dimensions {list(order)} do not fit the shape {shape}")

    coordinates: list[Array] = []
    count = 1
    for level in levels:
        if level.segments is None or level.indices is None:
            most = min(math.prod(shape), _EMPTY_ROWS + stored.size)
            require(level.size > 0 and max(count, 1) * level.size <= most, f"a dimension has the size {level.size}")
            repeats, own = np.full(count, level.size), np.tile(np.arange(level.size), count)
        else:
            repeats, own = np.diff(level.segments[: count + 1].astype(np.int64)), level.indices.astype(np.int64)
            whole = len(repeats) == count and np.all(repeats >= 0) and repeats.sum() == len(own)
            require(whole, "its sparse segments do not fit its indices")
        coordinates, count = [*(np.repeat(axis, repeats) for axis in coordinates), own], len(own)

    places = [coordinates[order.index(axis)] for axis in range(rank)]
    for block, axis in enumerate(blocked):
        inner = order.index(rank + block)
        places[axis] = places[axis] * levels[inner].size + coordinates[inner]
    inside = all(np.all((place >= 0) & (place < size)) for place, size in zip(places, shape, strict=True))
    require(
        inside and count <= stored.size, f"its {count} sparse indices do not fit its {stored.size} values and shape"
    )
    dense = np.zeros(shape, stored.dtype)
    dense[tuple(places)] = stored[:count]
    return dense
