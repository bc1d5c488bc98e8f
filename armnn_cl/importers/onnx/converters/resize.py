"""Resizing: by the Resize layer where it reads the same places, or else by a gather along each axis."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.onnx.formulas import binary, cast, unary
from armnn_cl.importers.onnx.interpolation import interpolated, interpolated_axes
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.ir import reals
from armnn_cl.ir.graph import Node, require
from armnn_cl.ir.limits import MAX_RESIZED, check_shape
from armnn_cl.ir.reals import Real, as_real, float32, has_open
from armnn_cl.ir.sizes import is_open, known_equal, known_multiple
from armnn_cl.ir.tensor import DataType, Tensor, TensorInfo
from armnn_cl.layers.geometry import checked_axis
from armnn_cl.layers.resize_tables import NEAREST_MODES, TRANSFORMATIONS, Axis, Method, ResizeTable

_SAMPLED_FACTOR = 2**10
_EXACT_SIDE = 2**20  # up to here, float32 coordinates are off by much less than half an element


def _is_stretched(axis: Axis) -> bool:
    """Return whether the scale is certain to be the ratio of the two sizes, which is all that the layer knows."""
    if isinstance(axis.scale, Real):
        ratio = as_real(axis.new) / as_real(axis.old)
        return isinstance(ratio, Real) and ratio.atom is axis.scale.atom
    numerator, denominator = axis.scale.as_integer_ratio()
    return known_equal(axis.new * denominator, axis.old * numerator)


def _reads_alike(axis: Axis, method: Method, layer: layers.Resize) -> bool:
    """Return whether a layer with these options reads the same places as the method, whatever the open sizes are."""
    if not has_open(axis):
        image = Tensor("", TensorInfo((1, axis.old, 1, 1), DataType.Float32))
        layer = replace(layer, size=(axis.new, 1))
        node = Node("", layer, (image,), (image,))
        if method.mode == "nearest":
            return np.array_equal(layer.nearest(node, 1), method.nearest(axis))
        return np.allclose(layer.positions(node, 1), method.positions(axis), 1e-6, 1e-6)
    if not axis.changes:
        return True
    if method.transformation == "align_corners" or layer.align_corners:
        return method.mode == "linear" and method.transformation == "align_corners" and layer.align_corners
    if not _is_stretched(axis):
        return False
    if method.mode == "linear":
        if not layer.half_pixel_centers:
            return method.transformation == "asymmetric"
        centred = method.transformation in ("half_pixel", "half_pixel_symmetric")
        return centred or (method.transformation == "pytorch_half_pixel" and axis.new > 1)
    if isinstance(axis.scale, Real) or not axis.scale.is_integer() or axis.scale > _SAMPLED_FACTOR:
        return False
    # With a whole factor the places repeat, so a short axis shows them all. A product that should be a whole number
    # is certain to be one only if the step is a power of two, and pixel centres give no such product.
    is_robust = layer.half_pixel_centers or int(axis.scale).bit_count() == 1
    sample = Axis(3, 3 * int(axis.scale), axis.scale)
    repeats = np.array_equal(method.nearest(sample), np.arange(sample.new) // int(axis.scale))
    return is_robust and repeats and axis.new <= _EXACT_SIDE


def _layer(axes: Sequence[Axis], method: Method) -> layers.Resize | None:
    """Return the layer that does the same to a channels-last image, if there is one."""
    if method.mode == "cubic" or not all(known_equal(method.reach(axis), 1) for axis in axes):
        return None
    for corners, centres in (False, False), (False, True), (True, False):
        layer = layers.Resize(
            operation="NearestNeighbor" if method.mode == "nearest" else "Bilinear",
            size=(axes[0].new, axes[1].new),
            align_corners=corners,
            half_pixel_centers=centres,
        )
        if all(_reads_alike(axis, method, layer) for axis in axes):
            return layer
    return None


def _along(operator: Operator, table: Tensor, index: int, tensor: Tensor) -> Tensor:
    """Return a table in a shape that broadcasts along a tensor's axes from `index` on."""
    return operator.reshaped(table, table.shape + (1,) * (len(tensor.shape) - index - len(table.shape)))


def _by_gathers(operator: Operator, source: Tensor, axes: Sequence[Axis], method: Method) -> Tensor:
    widens = method.mode != "nearest" and source.data_type not in (DataType.Float32, DataType.Float64)
    result = operator.inner(layers.Cast(data_type=DataType.Float32), source) if widens else source
    # Integers are rounded after each axis, from the last to the first. Otherwise the order only decides the cost.
    rounds = widens and source.dtype.kind in "iu"
    scales = [1.0 if isinstance(axis.scale, Real) else axis.scale for axis in axes]
    for index, axis in sorted(enumerate(axes), key=lambda entry: -entry[0] if rounds else scales[entry[0]]):
        if not axis.changes:
            continue
        tabulate = functools.partial(ResizeTable, method=method, axis=axis)
        places = tabulate(content="Nearest" if method.mode == "nearest" else "Places", data_type=DataType.Signed32)
        result = operator.inner(layers.Gather(axis=index), result, operator.inner(places))
        if method.mode == "nearest":
            continue
        weights = operator.inner(tabulate(content="Weights", data_type=result.data_type))
        factors = _along(operator, weights, index, result)
        result = operator.inner(layers.Multiplication(), result, factors)
        result = operator.inner(layers.Reduce(operation="Sum", axes=(index + 1,)), result)
        if rounds:
            nearest = unary(operator, "Floor", binary(operator, "Add", result, 0.5))
            result = cast(operator, cast(operator, nearest, source.dtype), np.float32)
    return operator.inner(layers.Cast(data_type=source.data_type), result) if widens else result


def _resized(operator: Operator, axes: Sequence[Axis], method: Method) -> Tensor:
    # A model hardly ever resizes the batch or the channels, so it is worth a guard to find that this one does not.
    axes = [
        Axis(axis.old, axis.old, 1.0) if index < min(len(axes) - 2, 2) and axis[1:] == (axis.old, 1, 0, 1) else axis
        for index, axis in enumerate(axes)
    ]
    source, shape = operator[0], [axis.new for axis in axes]
    if method.mode not in ("nearest", "linear", "cubic"):
        raise NotUnderstoodError(f"it has the unknown mode {method.mode!r}")
    if method.transformation not in TRANSFORMATIONS:
        raise NotUnderstoodError(f"it has the unknown coordinate transformation {method.transformation!r}")
    if method.mode == "nearest" and method.nearest_mode not in NEAREST_MODES:
        raise NotUnderstoodError(f"it has the unknown nearest_mode {method.nearest_mode!r}")
    require(
        all(0 <= size <= MAX_RESIZED for size in shape),
        f"the new shape is {shape}; sizes must be from 0 to {MAX_RESIZED}",
    )
    check_shape(shape, operator.name)
    if not math.prod(shape):
        return operator.filled(shape, 0, source.dtype)
    require(source.size, f"input has the empty shape {source.shape}")
    changed = {index for index, axis in enumerate(axes) if axis.changes}
    for index in changed:  # the positions are worked out in several forms
        operator.reserve(axes[index].new, 32 + 16 * method.reach(axes[index]))
    crops = method.transformation == "tf_crop_and_resize"
    if changed and len(axes) == 4 and not crops and source.data_type in (DataType.Float32, DataType.Float16):
        if changed <= {2, 3} and (layer := _layer(axes[2:], method)):
            return operator.channels_first(operator.add(layer, operator.channels_last(source)))
        if changed <= {1, 2} and (layer := _layer(axes[1:3], method)):
            return operator.add(layer, source)
    truncates = source.dtype.kind in "iu" and method.mode == "linear" and not method.antialias
    if changed and truncates and (along := interpolated_axes(len(axes), changed)):
        result = interpolated(operator, source, along, [axes[index] for index in along], method)
    else:
        result = _by_gathers(operator, source, axes, method)
    for index in changed if crops else ():
        table = ResizeTable(content="Outside", method=method, axis=axes[index], data_type=DataType.Boolean)
        beyond = _along(operator, operator.inner(table), index, result)
        if beyond.value is None or beyond.constant.any():
            fill = operator.constant(np.array(method.outside).astype(result.dtype))
            result = operator.inner(layers.Where(), beyond, fill, result)
    return result


def _by_scales(sizes: Sequence[int], scales: Sequence[float]) -> list[tuple[int, float]]:
    """The new size and the scale of each axis. In float32, 10 * 0.7 is 7, as the exporter meant it."""
    fits = len(scales) == len(sizes) and all(0 < scale <= MAX_RESIZED for scale in scales)
    require(fits, f"scales is {list(scales)}; must be {len(sizes)} positive numbers")
    return [(math.floor(float32(float32(size) * scale)), scale) for size, scale in zip(sizes, scales, strict=True)]


def _ratio(new: int, old: int) -> float:
    """Return the scale from one size to another, as a plain number if open sizes do not change it."""
    if not old:
        return 1.0
    if known_multiple(new, old) and not is_open(factor := new // old):
        return float(factor)
    return as_real(new) / as_real(old)


def _by_sizes(old: Sequence[int], new: Sequence[int], policy: str) -> list[tuple[int, float]]:
    require(len(new) == len(old), f"sizes is {new}; must be {len(old)} numbers")
    scales = [_ratio(wanted, size) for wanted, size in zip(new, old, strict=True)]
    if policy == "stretch":
        return list(zip(new, scales, strict=True))
    if policy not in ("not_larger", "not_smaller"):
        raise NotUnderstoodError(f"it has the unknown keep_aspect_ratio_policy {policy!r}")
    scale = functools.reduce(reals.minimum if policy == "not_larger" else reals.maximum, scales or [1.0])
    return [(math.floor(as_real(size) * scale + 0.5), scale) for size in old]


def _scales(operator: Operator, index: int) -> list[float]:
    require(operator[index].size <= len(operator[0].shape), f"scales has the shape {operator[index].shape}")
    return [as_real(scale) for scale in operator.numbers(index)]


@converts("Upsample")
def _upsample(operator: Operator, *, mode: str = "nearest", scales: Sequence[float] = ()) -> Results:
    shape = operator[0].shape
    targets = _by_scales(shape, scales or _scales(operator, 1))
    axes = [Axis(size, *target) for size, target in zip(shape, targets, strict=True)]
    return _resized(operator, axes, Method("linear" if mode == "bilinear" else mode))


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
        targets = _by_sizes(old, operator.sizes(3, old if operator[3].size == count else 1), keep_aspect_ratio_policy)
    else:
        targets = _by_scales(old, _scales(operator, 2))
    region: list[Any] = [0.0] * count + [1.0] * count
    if coordinate_transformation_mode == "tf_crop_and_resize":
        require(operator[1].shape == (2 * count,), f"roi has the shape {operator[1].shape}; must be ({2 * count},)")
        region = list(operator.numbers(1, region))
        require(all(-math.inf < end < math.inf for end in region), f"roi is {region}; must be finite")
    every = [Axis(size, size, 1.0) for size in source.shape]
    for index, axis in enumerate(named):
        every[axis] = Axis(old[index], *targets[index], *region[index::count])
    filtering = bool(antialias), cubic_coeff_a, bool(exclude_outside), extrapolation_value
    return _resized(operator, every, Method(mode, coordinate_transformation_mode, nearest_mode, *filtering))
