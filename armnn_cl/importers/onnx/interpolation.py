"""Linear interpolation of integers, as ONNX Runtime does it.

It drops each result's fraction, so a sum that falls a hair short of a whole number is a whole step less. The weights
and the order of the additions are therefore ONNX Runtime's, to the bit.
"""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.onnx.formulas import binary, cast
from armnn_cl.importers.onnx.operator import Operator
from armnn_cl.ir.tensor import Array, Tensor

_FIXED_ONE = 1024  # channels-last pictures of bytes have weights in fixed point


def interpolated_axes(rank: int, changed: set[int]) -> range | None:
    """Return the axes along which ONNX Runtime interpolates when these change, or None where it refuses to."""
    forms = {2: [range(2)], 3: [range(3)], 4: [range(2, 4), range(1, 3)], 5: [range(2, 5)]}
    return next((axes for axes in forms.get(rank, ()) if changed.issubset(axes)), None)


def _neighbours(positions: Array, size: int, fixed: bool) -> list[tuple[Array, Array]]:
    """Return the lower and the upper neighbour of each position along an axis, each with its weight."""
    positions = np.clip(positions, 0, size - 1).astype(np.float32)
    lower = np.minimum(positions.astype(np.int64), size - 1)
    upper = np.minimum(lower + 1, size - 1)
    one = _FIXED_ONE if fixed else 1
    scaled = np.trunc(positions * one) if fixed else positions
    weights = (np.where(lower == upper, one / 2, np.abs(scaled - other * one)) for other in (upper, lower))
    kind = np.int32 if fixed else np.float32
    return [(places, weight.astype(kind)) for places, weight in zip((lower, upper), weights, strict=True)]


def interpolated(operator: Operator, source: Tensor, axes: range, positions: Sequence[Array]) -> Tensor:
    """Return the values of `source` at the given positions along each of some neighbouring axes."""
    before, old, after = source.shape[: axes.start], source.shape[axes.start : axes.stop], source.shape[axes.stop :]
    new, fixed = tuple(map(len, positions)), bool(after) and source.dtype.itemsize == 1
    operator.reserve(2 ** len(axes), *new)
    places, weights = [], []
    for corner in itertools.product(*(_neighbours(*axis, fixed) for axis in zip(positions, old, strict=True))):
        places.append(np.ravel_multi_index(np.ix_(*(indices for indices, _ in corner)), old).ravel())
        weights.append(functools.reduce(np.multiply, reversed(np.ix_(*(weight for _, weight in corner)))).ravel())
    table = operator.constant(places, np.int32 if source.size < 2**31 else np.int64)
    factors = operator.constant(np.stack(weights)[..., None])
    flat = operator.reshaped(source, (math.prod(before), math.prod(old), math.prod(after)))
    corners = cast(operator, operator.add(layers.Gather(axis=1), flat, table), factors.dtype)
    # The products are stored before they are added, so that no device fuses the two and rounds only once.
    products = binary(operator, "Mul", corners, factors)
    terms = operator.add_all(
        layers.Splitter(sizes=(1,) * len(places), axis=1), [products], name=f"{operator.name}/Split"
    )
    total = functools.reduce(functools.partial(binary, operator, "Add"), terms)
    if fixed:
        total = binary(operator, "Div", total, _FIXED_ONE**2)
    return operator.reshaped(cast(operator, total, source.dtype), (*before, *new, *after))
