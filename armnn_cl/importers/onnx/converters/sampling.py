"""The operators that read an image at computed places, or put values back into one."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from armnn_cl import layers
from armnn_cl.importers.onnx.converters.convolution import Sliding
from armnn_cl.importers.onnx.converters.pooling import window_places
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.ir.graph import require
from armnn_cl.ir.tensor import Shape, Tensor
from armnn_cl.layers.geometry import require_rank, window_positions


def _chosen(attribute: str, value: str, meanings: Mapping[str, Any]) -> Any:
    if value not in meanings:
        raise NotUnderstoodError(f"it has the unknown {attribute} {value!r}")
    return meanings[value]


@converts("GridSample")
def _grid_sample(
    operator: Operator, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Results:
    modes = {"linear": "Linear", "bilinear": "Linear", "nearest": "Nearest", "cubic": "Cubic", "bicubic": "Cubic"}
    paddings = {"zeros": "Zeros", "border": "Border", "reflection": "Reflection"}
    layer = layers.GridSample(
        operation=_chosen("mode", mode, modes),
        padding=_chosen("padding_mode", padding_mode, paddings),
        align_corners=bool(align_corners),
    )
    return operator.channels_first(operator.add(layer, operator.channels_last(operator[0]), operator[1]))


@converts("RoiAlign")
def _roi_align(
    operator: Operator,
    *,
    coordinate_transformation_mode: str = "",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Results:
    centres = {"": operator.opset >= 16, "half_pixel": True, "output_half_pixel": False}
    layer = layers.RoiAlign(
        operation=_chosen("mode", mode, {"avg": "Average", "max": "Max"}),
        size=(output_height, output_width),
        scale=spatial_scale,
        samples=sampling_ratio,
        half_pixel_centers=_chosen("coordinate transformation", coordinate_transformation_mode, centres),
    )
    return operator.channels_first(operator.add(layer, operator.channels_last(operator[0]), operator[1], operator[2]))


def _zeros(operator: Operator, shape: Shape) -> Tensor:
    return operator.inner(layers.BroadcastTo(shape=shape), operator.constant(0, operator[0].dtype))


@converts("MaxUnpool")
def _max_unpool(
    operator: Operator, *, kernel_shape: Sequence[int] = (), pads: Sequence[int] = (), strides: Sequence[int] = ()
) -> Results:
    source, indices = operator[0], operator[1]
    require(indices.shape == source.shape, f"its indices have the shape {indices.shape}; must be {source.shape}")
    sliding = Sliding.of(source.shape[2:], kernel_shape, strides, pads=pads)
    axes = zip(source.shape[2:], sliding.stride, sliding.window, sliding.padding, strict=True)
    shape = (*source.shape[:2], *((count - 1) * step + size - sum(pair) for count, step, size, pair in axes))
    if operator.has(2):
        require(operator[2].shape == (len(shape),), f"output_shape must be {len(shape)} numbers")
        shape = operator.sizes(2, shape)
    require(all(size >= 0 for size in shape), f"its result has the shape {shape}; no size may be negative")
    places, values = operator.reshaped(indices, (source.size, 1)), operator.reshaped(source, (source.size,))
    flat = operator.add(layers.ScatterNd(bounds="NonNegative"), _zeros(operator, (math.prod(shape),)), places, values)
    return operator.reshaped(flat, shape)


@converts("Col2Im")
def _col2im(
    operator: Operator, *, dilations: Sequence[int] = (), pads: Sequence[int] = (), strides: Sequence[int] = ()
) -> Results:
    source = operator[0]
    require_rank("input", source, 3)
    (batch, depth, count), rest = source.shape, [1] * (operator[1].size - 1)
    sizes = operator.sizes(1, [count, *rest])
    sliding = Sliding.of(sizes, operator.integers(2), strides, dilations, pads)
    require(all(size > 0 for size in sizes), f"image_shape is {sizes}; must be positive")
    image, taps = Tensor(source.name, source.resized((1, *sizes, 1))), math.prod(sliding.window)
    blocks = math.prod(window_positions(image, sliding.window, sliding.stride, sliding.dilation, sliding.padding))
    fits = count == blocks and depth % taps == 0
    require(fits, f"input has the shape {source.shape}; must be (batch, n * {taps}, {blocks})")
    planes = batch * depth // taps
    updates = operator.transposed(operator.reshaped(source, (planes, taps, count)), (2, 1, 0))
    places = operator.reshaped(window_places(operator, sizes, sliding), (count, taps, 1))
    sums = operator.add(
        layers.ScatterNd(operation="Add", bounds="Padded"),
        _zeros(operator, (math.prod(sizes), planes)),
        places,
        updates,
    )
    return operator.reshaped(operator.transposed(sums, (1, 0)), (batch, depth // taps, *sizes))
