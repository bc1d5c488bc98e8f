"""The places that ONNX's Resize reads, and their weights, as tables that the host makes once for each size."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from armnn_cl.ir.graph import Node
from armnn_cl.ir.reals import Real
from armnn_cl.ir.sizes import known_equal, maximum
from armnn_cl.ir.tensor import Array, DataType, Tensor, TensorInfo
from armnn_cl.layers.resize import cubic_weights
from armnn_cl.layers.sizes import Source

TIE = 1e-6  # ONNX Runtime takes a position this near the middle of two elements for a tie
FIXED_ONE = 1024  # channels-last pictures of bytes have weights in fixed point
TRANSFORMATIONS = (
    "asymmetric", "half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "tf_half_pixel_for_nn", "align_corners",
    "tf_crop_and_resize",
)  # fmt: skip
NEAREST_MODES = (None, "floor", "ceil", "round_prefer_floor", "round_prefer_ceil")


class Axis(NamedTuple):
    """What happens to one axis. Any of the numbers may be open."""

    old: int
    new: int
    scale: float
    start: float = 0.0
    end: float = 1.0

    @property
    def changes(self) -> bool:
        """Whether the result may differ from the input along this axis."""
        reals = self.scale, self.start, self.end
        return not known_equal(self.old, self.new) or any(isinstance(x, Real) for x in reals) or reals != (1, 0, 1)


class Method(NamedTuple):
    """Where the result's elements lie in the input, and how their values are found."""

    mode: str
    transformation: str = "asymmetric"
    nearest_mode: str | None = None  # before opset 11 it depends on the scale
    antialias: bool = False
    cubic_a: float = -0.75
    exclude_outside: bool = False
    outside: float = 0.0

    def positions(self, axis: Axis, real: type[np.floating[Any]] = np.float64) -> Array:
        """Nearest neighbours are chosen in float32, as ONNX Runtime does: that decides the ties."""
        real = np.float32 if self.mode == "nearest" else real
        places: Array = np.arange(axis.new, dtype=real)
        if not axis.changes:
            return places
        scale, last = real(axis.scale), axis.old - 1
        centres = (places + 0.5) / scale - 0.5
        spread = places * last / (axis.new - 1) if axis.new > 1 else places + last / 2
        shift = real(axis.old / 2) * (real(1) - real(axis.new) / (scale * real(axis.old)))
        forms = {
            "asymmetric": places / scale,
            "half_pixel": centres,
            "pytorch_half_pixel": centres * (axis.new > 1),
            "half_pixel_symmetric": shift + (places.astype(np.float64) + 0.5) / scale - 0.5,
            "tf_half_pixel_for_nn": (places + 0.5) / scale,
            "align_corners": spread * (axis.new > 1),
            "tf_crop_and_resize": axis.start * last + spread * (axis.end - axis.start),
        }
        return np.asarray(forms[self.transformation], real)

    def nearest(self, axis: Axis) -> Array:
        """Return the old index for each new one."""
        positions = self.positions(axis).astype(np.float64)
        forms = {
            None: np.ceil(positions) if axis.scale < 1 else np.floor(positions),
            "floor": np.floor(positions),
            "ceil": np.ceil(positions),
            "round_prefer_floor": np.ceil(positions - 0.5 - TIE),
            "round_prefer_ceil": np.floor(positions + 0.5 + TIE),
        }
        return np.asarray(np.clip(forms[self.nearest_mode], 0, axis.old - 1), np.int32)

    def reach(self, axis: Axis) -> int:
        """Return how many elements the filter covers to each side. Antialiasing stretches it where an axis shrinks."""
        plain = 2 if self.mode == "cubic" else 1
        return maximum(math.ceil(plain / axis.scale), plain) if self.antialias else plain

    def taps(self, axis: Axis) -> tuple[Array, Array]:
        """For each new element, the old ones that it sums, and their weights."""
        positions, narrowing = self.positions(axis)[:, None], min(axis.scale, 1.0) if self.antialias else 1.0
        reach = self.reach(axis)
        places = np.floor(positions) + np.arange(1 - reach, reach + 1)
        distances = np.abs(places - positions) * narrowing
        weights = cubic_weights(distances, self.cubic_a) if self.mode == "cubic" else np.maximum(1 - distances, 0)
        inside = np.clip(places, 0, axis.old - 1)
        if self.exclude_outside:
            weights *= places == inside
        totals = weights.sum(1, keepdims=True)
        return inside.astype(np.int32), weights / np.where(totals, totals, 1)


def _neighbours(positions: Array, size: int, fixed: bool) -> list[tuple[Array, Array]]:
    """Return the lower and the upper neighbour of each position along an axis, each with its weight."""
    positions = np.clip(positions, 0, size - 1).astype(np.float32)
    lower = np.minimum(positions.astype(np.int64), size - 1)
    upper = np.minimum(lower + 1, size - 1)
    one = FIXED_ONE if fixed else 1
    scaled = np.trunc(positions * one) if fixed else positions
    weights = (np.where(lower == upper, one / 2, np.abs(scaled - other * one)) for other in (upper, lower))
    kind = np.int32 if fixed else np.float32
    return [(places, weight.astype(kind)) for places, weight in zip((lower, upper), weights, strict=True)]


@dataclass(frozen=True, kw_only=True)
class ResizeTable(Source):
    """A table for one axis: the nearest elements, the taps of a filter, or which positions lie outside the input."""

    content: Literal["Nearest", "Places", "Weights", "Outside"]
    method: tuple[Any, ...]  # the fields of a `Method`
    axis: tuple[Any, ...]  # the fields of an `Axis`

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        method, axis = Method(*self.method), Axis(*self.axis)
        taps = (2 * method.reach(axis),) if self.content in ("Places", "Weights") else ()
        return [TensorInfo((axis.new, *taps), self.data_type)]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        method, axis = Method(*self.method), Axis(*self.axis)
        if self.content == "Nearest":
            return [method.nearest(axis)]
        if self.content == "Outside":
            positions = method.positions(axis)
            return [(positions < 0) | (positions > axis.old - 1)]
        return [method.taps(axis)[self.content == "Weights"].astype(node.output.dtype)]


@dataclass(frozen=True, kw_only=True)
class CornerTable(Source):
    """For each corner of the cell around each new element, its place among the flattened axes, or its weight.

    Weights of an integer type are in fixed point.
    """

    content: Literal["Places", "Weights"]
    method: tuple[Any, ...]
    axes: tuple[tuple[Any, ...], ...]

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        return [TensorInfo((2 ** len(self.axes), math.prod(Axis(*x).new for x in self.axes)), self.data_type)]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        method, axes = Method(*self.method), [Axis(*axis) for axis in self.axes]
        fixed, rows = self.data_type != DataType.Float32, []
        for corner in itertools.product(*(_neighbours(method.positions(x, np.float32), x.old, fixed) for x in axes)):
            places, weights = zip(*corner, strict=True)
            if self.content == "Places":
                rows.append(np.ravel_multi_index(np.ix_(*places), [axis.old for axis in axes]).ravel())
            else:
                rows.append(functools.reduce(np.multiply, reversed(np.ix_(*weights))).ravel())
        return [np.array(rows, node.output.dtype)]
