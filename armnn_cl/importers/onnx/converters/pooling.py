"""Pooling. What the pooling layers lack is a gather of each window's elements, and a reduction."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.onnx.converters.convolution import Sliding, slide
from armnn_cl.importers.onnx.formulas import binary, cast
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.ir.graph import require
from armnn_cl.ir.limits import check_shape
from armnn_cl.ir.sizes import indicator
from armnn_cl.ir.tensor import DataType, Shape, Tensor
from armnn_cl.layers.window_tables import WindowPlaces


def _reaching(sliding: Sliding, sizes: Shape, ceil_mode: int) -> Sliding:
    """With the padding that the last windows need. One that would start beyond the input is left out."""
    padding = []
    for size, span, step, (before, after) in zip(sizes, sliding.spans, sliding.stride, sliding.padding, strict=True):
        extra = (span - size - before - after) % step
        padding.append((before, after + extra * indicator(span - 1, after + extra) if ceil_mode else after))
        require(size + sum(padding[-1]) >= span, f"a window that spans {sliding.spans} does not fit the input, {sizes}")
    return replace(sliding, padding=tuple(padding))


def _fitted(sliding: Sliding, sizes: Shape, counts_overhang: bool = False) -> Sliding:
    """Cut a window that overhangs the padded input by less than a stride down to it, or pad the input up to it."""
    window, stride, padding = list(sliding.window), list(sliding.stride), list(sliding.padding)
    for axis, (size, span, (before, after)) in enumerate(zip(sizes, sliding.spans, sliding.padding, strict=True)):
        padded = before + size + after
        if not (size and 0 < span - padded < stride[axis]):
            continue
        if counts_overhang:
            padding[axis] = before, after + span - padded
        else:
            window[axis], stride[axis] = (padded - 1) // sliding.dilation[axis] + 1, padded
    return replace(sliding, window=tuple(window), stride=tuple(stride), padding=tuple(padding))


def _empty_result(operator: Operator, sliding: Sliding, ceil_mode: int) -> Tensor | None:
    """ONNX Runtime rounds a negative count of strides towards zero, so an overhang below two strides gives nothing."""
    source, counts = operator[0], []
    for size, span, step, pair in zip(source.shape[2:], sliding.spans, sliding.stride, sliding.padding, strict=True):
        room = size + sum(pair) - span
        rounds_up = 1 if room < 0 else indicator(span - 1, pair[1] + -room % step) if ceil_mode else 0
        counts.append(1 + (room + rounds_up * (step - 1)) // step)
    if all(counts):
        return None
    check_shape(shape := (*source.shape[:2], *counts), operator.name)
    return operator.filled(shape, 0, source.dtype)


def _reserve(operator: Operator, sizes: Shape, sliding: Sliding) -> None:
    """Account for a padded image of these sizes, and for all its windows."""
    padded = [size + sum(pair) for size, pair in zip(sizes, sliding.padding, strict=True)]
    counts = [(size - span) // step + 1 for size, span, step in zip(padded, sliding.spans, sliding.stride, strict=True)]
    require(
        all(size > 0 for size in (*counts, *sizes)),
        f"a window that spans {sliding.spans} does not fit the input, {sizes}",
    )
    operator.reserve(*padded)
    operator.reserve(*counts, *sliding.window)


def window_places(operator: Operator, sizes: Shape, sliding: Sliding, **options: Any) -> Tensor:
    """Return each window's flat places in an image. The options are those of `WindowPlaces`."""
    _reserve(operator, sizes, sliding)
    return operator.inner(WindowPlaces(sizes=sizes, data_type=DataType.Signed32, **vars(sliding), **options))


def _gathered(operator: Operator, source: Tensor, places: Tensor) -> Tensor:
    flat = operator.reshaped(source, (*source.shape[:2], math.prod(source.shape[2:])))
    return operator.inner(layers.Gather(axis=2, bounds="Padded"), flat, places)


def _has_layer(source: Tensor, sliding: Sliding) -> bool:
    overlaps = all(x < size for pair, size in zip(sliding.padding, sliding.window, strict=True) for x in pair)
    return overlaps and len(source.shape) <= 5 and max(sliding.dilation) == 1 and source.dtype.itemsize <= 4


def _pooled(
    operator: Operator, source: Tensor, sliding: Sliding, operation: Literal["Max", "Average"], **options: bool
) -> Tensor:
    layer_type = layers.Pooling3d if len(source.shape) == 5 else layers.Pooling2d
    layer = layer_type(operation=operation, **sliding.fields("window", "stride", "padding"), **options)  # type: ignore[arg-type]
    return slide(operator, layer, source)


def _sums(operator: Operator, source: Tensor, sliding: Sliding) -> Tensor:
    elements = _gathered(operator, source, window_places(operator, source.shape[2:], sliding))
    return operator.add(layers.Reduce(operation="Sum", axes=(-1,)), elements)


@converts("MaxPool")
def _max_pool(
    operator: Operator,
    *,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sequence[int] = (),
    kernel_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    storage_order: int = 0,
    strides: Sequence[int] = (),
) -> Results:
    source, sizes = operator[0], operator[0].shape[2:]
    sliding = _fitted(Sliding.of(sizes, kernel_shape, strides, dilations, pads, auto_pad), sizes)
    if empty := _empty_result(operator, sliding, ceil_mode):
        return [empty, operator.filled(empty.shape, 0, np.int64)] if operator.gives(1) else empty
    sliding = _reaching(sliding, sizes, ceil_mode)
    if _has_layer(source, sliding) and not operator.gives(1):
        return _pooled(operator, source, sliding, "Max")
    places = window_places(operator, sizes, sliding, outside="First")  # an element twice changes no maximum
    elements = _gathered(operator, source, places)
    largest = operator.add(layers.Reduce(operation="Max", axes=(-1,)), elements)
    if not operator.gives(1):
        return largest
    if storage_order:
        places = window_places(operator, sizes, sliding, outside="First", column_major=True)
    chosen = operator.inner(layers.ArgMinMax(operation="Max", axis=-1), elements, kind=np.int64)
    chosen = binary(operator, "Add", chosen, _starts(operator, places.shape[:-1], places.shape[-1]))
    flat = cast(operator, operator.reshaped(places, (places.size,)), np.int64)
    images = _starts(operator, source.shape[:2] + (1,) * len(sizes), math.prod(sizes))
    return [largest, binary(operator, "Add", operator.inner(layers.Gather(axis=0), flat, chosen), images)]


def _starts(operator: Operator, shape: Shape, length: int) -> Tensor:
    """Return where each run of this length starts, if the runs lie one behind the other in this shape."""
    return operator.reshaped(binary(operator, "Mul", operator.indices(math.prod(shape)), length), shape)


@converts("AveragePool")
def _average_pool(
    operator: Operator,
    *,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sequence[int] = (),
    kernel_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Results:
    source, sizes = operator[0], operator[0].shape[2:]
    sliding = Sliding.of(sizes, kernel_shape, strides, dilations, pads, auto_pad)
    # Before opset 19, ONNX Runtime counts what overhangs as padding, unless ceil_mode lets it overhang.
    sliding = _fitted(sliding, sizes, bool(count_include_pad and not ceil_mode and operator.opset < 19))
    if empty := _empty_result(operator, sliding, ceil_mode):
        return empty
    if _has_layer(source, sliding):
        return _pooled(
            operator, source, sliding, "Average", count_padding=bool(count_include_pad), ceil_mode=bool(ceil_mode)
        )
    reaching = _reaching(sliding, sizes, ceil_mode)
    if count_include_pad and max(sliding.dilation) > 1 and reaching != sliding:
        raise NotUnderstoodError("the standard and ONNX Runtime count a dilated window beyond the padding differently")
    counted, over = sizes, reaching
    if count_include_pad:
        counted = tuple(size + sum(pair) for size, pair in zip(sizes, sliding.padding, strict=True))
        beyond = tuple((0, far[1] - near[1]) for far, near in zip(reaching.padding, sliding.padding, strict=True))
        over = replace(sliding, padding=beyond)
    end = operator.scalar(math.prod(counted), np.int32)
    inside = operator.inner(layers.Comparison(operation="Less"), window_places(operator, counted, over), end)
    counts = operator.inner(layers.Reduce(operation="Sum", axes=(-1,)), cast(operator, inside, np.int32))
    divisors = cast(operator, binary(operator, "Maximum", counts, 1), source.dtype)
    return operator.inner(layers.Division(), _sums(operator, source, reaching), divisors)


def _raised(operator: Operator, tensor: Tensor, exponent: float) -> Tensor:
    """The magnitudes, to a power."""
    magnitudes = operator.inner(layers.ElementwiseUnary(operation="Abs"), tensor)
    power = layers.ElementwiseBinary(operation="Power")
    return operator.inner(power, magnitudes, operator.constant(exponent, tensor.dtype))


@converts("LpPool")
def _lp_pool(
    operator: Operator,
    *,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sequence[int] = (),
    kernel_shape: Sequence[int] = (),
    p: int = 2,
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Results:
    require(p > 0, f"p is {p}; must be positive")
    sizes = operator[0].shape[2:]
    sliding = _fitted(Sliding.of(sizes, kernel_shape, strides, dilations, pads, auto_pad), sizes)
    if empty := _empty_result(operator, sliding, ceil_mode):
        return empty
    sliding = _reaching(sliding, sizes, ceil_mode)
    return _raised(operator, _sums(operator, _raised(operator, operator[0], p), sliding), 1 / p)


def _whole(operator: Operator, source: Tensor, operation: Literal["Max", "Mean", "Sum"]) -> Tensor:
    axes = tuple(range(2, len(source.shape)))
    return operator.add(layers.Reduce(operation=operation, axes=axes, keep_dimensions=True), source)


@converts("GlobalAveragePool")
def _global_average_pool(operator: Operator) -> Results:
    return _whole(operator, operator[0], "Mean")


@converts("GlobalMaxPool")
def _global_max_pool(operator: Operator) -> Results:
    return _whole(operator, operator[0], "Max")


@converts("GlobalLpPool")
def _global_lp_pool(operator: Operator, *, p: int = 2) -> Results:
    require(p > 0, f"p is {p}; must be positive")
    return _raised(operator, _whole(operator, _raised(operator, operator[0], p), "Sum"), 1 / p)
