"""Resizing: by the Resize layer where it reads the same places, or else by a gather along each axis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.onnx.formulas import binary, cast, unary
from armnn_cl.importers.onnx.interpolation import interpolated, interpolated_axes
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.ir.graph import Node, require
from armnn_cl.ir.limits import MAX_RESIZED, check_shape
from armnn_cl.ir.tensor import Array, DataType, Tensor
from armnn_cl.layers.geometry import checked_axis
from armnn_cl.layers.resize import cubic_weights

TIE = 1e-6  # ONNX Runtime takes a position this near the middle of two elements for a tie


@dataclass(frozen=True)
class _Axis:
    """What happens to one axis."""

    old: int
    new: int
    scale: float
    start: float = 0.0
    end: float = 1.0

    @property
    def changes(self) -> bool:
        return self != _Axis(self.old, self.old, 1.0)


@dataclass(frozen=True)
class _Method:
    """Where the result's elements lie in the input, and how their values are found."""

    mode: str
    transformation: str = "asymmetric"
    nearest_mode: str | None = None  # before opset 11 it depends on the scale
    antialias: bool = False
    cubic_a: float = -0.75
    exclude_outside: bool = False
    outside: float = 0.0

    def positions(self, axis: _Axis, real: type[np.floating[Any]] = np.float64) -> Array:
        """Nearest neighbours are chosen in float32, as ONNX Runtime does: that decides the ties."""
        real = np.float32 if self.mode == "nearest" else real
        places: Array = np.arange(axis.new, dtype=real)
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
        if self.transformation not in forms:
            raise NotUnderstoodError(f"it has the unknown coordinate transformation {self.transformation!r}")
        return np.asarray(forms[self.transformation], real)

    def nearest(self, axis: _Axis) -> Array:
        positions = self.positions(axis).astype(np.float64)
        forms = {
            None: np.ceil(positions) if axis.scale < 1 else np.floor(positions),
            "floor": np.floor(positions),
            "ceil": np.ceil(positions),
            "round_prefer_floor": np.ceil(positions - 0.5 - TIE),
            "round_prefer_ceil": np.floor(positions + 0.5 + TIE),
        }
        if self.nearest_mode not in forms:
            raise NotUnderstoodError(f"it has the unknown nearest_mode {self.nearest_mode!r}")
        return np.asarray(np.clip(forms[self.nearest_mode], 0, axis.old - 1), np.int32)

    def narrowing(self, axis: _Axis) -> float:
        """Antialiasing stretches the filter by the inverse of this."""
        return min(axis.scale, 1.0) if self.antialias else 1.0

    def taps(self, axis: _Axis) -> tuple[Array, Array]:
        """For each new element, the old ones that it sums, and their weights."""
        positions, narrowing = self.positions(axis)[:, None], self.narrowing(axis)
        reach = math.ceil((2 if self.mode == "cubic" else 1) / narrowing)
        places = np.floor(positions) + np.arange(1 - reach, reach + 1)
        distances = np.abs(places - positions) * narrowing
        weights = cubic_weights(distances, self.cubic_a) if self.mode == "cubic" else np.maximum(1 - distances, 0)
        inside = np.clip(places, 0, axis.old - 1)
        if self.exclude_outside:
            weights *= places == inside
        totals = weights.sum(1, keepdims=True)
        return inside.astype(np.int32), weights / np.where(totals, totals, 1)


def _layer(source: Tensor, axes: Sequence[_Axis], method: _Method) -> layers.Resize | None:
    """The layer that does the same to a channels-last image, if there is one."""
    if method.mode == "cubic" or any(method.narrowing(axis) < 1 for axis in axes):
        return None
    image = Tensor(source.name, source.resized((1, axes[0].old, axes[1].old, 1)))
    for corners, centres in (False, False), (False, True), (True, False):
        layer = layers.Resize(
            operation="NearestNeighbor" if method.mode == "nearest" else "Bilinear",
            size=(axes[0].new, axes[1].new),
            align_corners=corners,
            half_pixel_centers=centres,
        )
        node = Node(source.name, layer, (image,), (image,))
        if method.mode == "nearest":
            fits = (np.array_equal(layer.nearest(node, n), method.nearest(axis)) for n, axis in enumerate(axes, 1))
        else:
            fits = (
                np.allclose(layer.positions(node, n), method.positions(axis), 1e-6, 1e-6)
                for n, axis in enumerate(axes, 1)
            )
        if all(fits):
            return layer
    return None


def _along(values: Array, index: int, tensor: Tensor) -> Array:
    """Values that broadcast along the axes from `index` on."""
    return values.reshape(values.shape + (1,) * (len(tensor.shape) - index - values.ndim))


def _by_gathers(operator: Operator, source: Tensor, axes: Sequence[_Axis], method: _Method) -> Tensor:
    widens = method.mode != "nearest" and source.data_type not in (DataType.Float32, DataType.Float64)
    result = operator.inner(layers.Cast(data_type=DataType.Float32), source) if widens else source
    # Integers are rounded after each axis, from the last to the first. Otherwise the order only decides the cost.
    rounds = widens and source.dtype.kind in "iu"
    for index, axis in sorted(enumerate(axes), key=lambda entry: -entry[0] if rounds else entry[1].scale):
        if not axis.changes:
            continue
        if method.mode == "nearest":
            result = operator.inner(layers.Gather(axis=index), result, operator.constant(method.nearest(axis)))
            continue
        places, weights = method.taps(axis)
        result = operator.inner(layers.Gather(axis=index), result, operator.constant(places))
        factors = operator.constant(_along(weights, index, result), result.dtype)
        result = operator.inner(layers.Multiplication(), result, factors)
        result = operator.inner(layers.Reduce(operation="Sum", axes=(index + 1,)), result)
        if rounds:
            nearest = unary(operator, "Floor", binary(operator, "Add", result, 0.5))
            result = cast(operator, cast(operator, nearest, source.dtype), np.float32)
    return operator.inner(layers.Cast(data_type=source.data_type), result) if widens else result


def _resized(operator: Operator, axes: Sequence[_Axis], method: _Method) -> Tensor:
    source, shape = operator[0], [axis.new for axis in axes]
    if method.mode not in ("nearest", "linear", "cubic"):
        raise NotUnderstoodError(f"it has the unknown mode {method.mode!r}")
    require(
        all(0 <= size <= MAX_RESIZED for size in shape),
        f"the new shape is {shape}; sizes must be from 0 to {MAX_RESIZED}",
    )
    check_shape(shape, operator.name)
    if not math.prod(shape):
        return operator.constant(np.empty(shape, source.dtype))
    require(source.size, f"input has the empty shape {source.shape}")
    changed = {index for index, axis in enumerate(axes) if axis.changes}
    for index in changed:  # the positions are worked out in several forms
        operator.reserve(axes[index].new, 32 + math.ceil(16 / method.narrowing(axes[index])))
    crops = method.transformation == "tf_crop_and_resize"
    if changed and len(axes) == 4 and not crops and source.data_type in (DataType.Float32, DataType.Float16):
        if changed <= {2, 3} and (layer := _layer(source, axes[2:], method)):
            return operator.channels_first(operator.add(layer, operator.channels_last(source)))
        if changed <= {1, 2} and (layer := _layer(source, axes[1:3], method)):
            return operator.add(layer, source)
    truncates = source.dtype.kind in "iu" and method.mode == "linear" and not method.antialias
    if changed and truncates and (along := interpolated_axes(len(axes), changed)):
        result = interpolated(operator, source, along, [method.positions(axes[index], np.float32) for index in along])
    else:
        result = _by_gathers(operator, source, axes, method)
    for index in changed if crops else ():
        positions = method.positions(axes[index])
        beyond = _along((positions < 0) | (positions > axes[index].old - 1), index, result)
        if beyond.any():
            fill = operator.constant(np.array(method.outside).astype(result.dtype))
            result = operator.inner(layers.Where(), operator.constant(beyond), fill, result)
    return result


def _by_scales(sizes: Sequence[int], scales: Sequence[float]) -> list[tuple[int, float]]:
    """The new size and the scale of each axis. In float32, 10 * 0.7 is 7, as the exporter meant it."""
    fits = len(scales) == len(sizes) and all(0 < scale <= MAX_RESIZED for scale in scales)
    require(fits, f"scales is {list(scales)}; must be {len(sizes)} positive numbers")
    return [(int(np.float32(size) * np.float32(scale)), scale) for size, scale in zip(sizes, scales, strict=True)]


def _by_sizes(old: Sequence[int], new: Sequence[int], policy: str) -> list[tuple[int, float]]:
    require(len(new) == len(old), f"sizes is {new}; must be {len(old)} numbers")
    scales = [wanted / size if size else 1.0 for wanted, size in zip(new, old, strict=True)]
    if policy == "stretch":
        return list(zip(new, scales, strict=True))
    if policy not in ("not_larger", "not_smaller"):
        raise NotUnderstoodError(f"it has the unknown keep_aspect_ratio_policy {policy!r}")
    scale = (min if policy == "not_larger" else max)(scales, default=1.0)
    return [(int(size * scale + 0.5), scale) for size in old]


def _scales(operator: Operator, index: int) -> list[float]:
    require(operator[index].size <= len(operator[0].shape), f"scales has the shape {operator[index].shape}")
    return list(operator.value(index).ravel().tolist())


@converts("Upsample")
def _upsample(operator: Operator, *, mode: str = "nearest", scales: Sequence[float] = ()) -> Results:
    shape = operator[0].shape
    targets = _by_scales(shape, scales or _scales(operator, 1))
    axes = [_Axis(size, *target) for size, target in zip(shape, targets, strict=True)]
    return _resized(operator, axes, _Method("linear" if mode == "bilinear" else mode))


@converts("Resize")
def _resize(
    operator: Operator,
    *,
    antialias: int = 0,
    axes: Sequence[int] = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Results:
    if operator.opset < 11:
        return _upsample(operator, mode=mode)
    source = operator[0]
    named = [checked_axis(axis, source) for axis in axes or range(len(source.shape))]
    old, count = [source.shape[axis] for axis in named], len(named)
    if operator.has(3) and operator[3].size:
        targets = _by_sizes(
            old, operator.integers(3, old if operator[3].size == count else 1), keep_aspect_ratio_policy
        )
    else:
        targets = _by_scales(old, _scales(operator, 2))
    region: list[Any] = [0.0] * count + [1.0] * count
    if coordinate_transformation_mode == "tf_crop_and_resize":
        require(operator[1].shape == (2 * count,), f"roi has the shape {operator[1].shape}; must be ({2 * count},)")
        region = operator.value(1, region).tolist()
        require(np.isfinite(region).all(), f"roi is {region}; must be finite")
    every = [_Axis(size, size, 1.0) for size in source.shape]
    for index, axis in enumerate(named):
        every[axis] = _Axis(old[index], *targets[index], *region[index::count])
    filtering = bool(antialias), cubic_coeff_a, bool(exclude_outside), extrapolation_value
    return _resized(operator, every, _Method(mode, coordinate_transformation_mode, nearest_mode, *filtering))
