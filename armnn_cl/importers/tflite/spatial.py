"""Converters for the operators with weights or windows."""

from typing import Any

from armnn_cl import layers
from armnn_cl.graph import require
from armnn_cl.importers.tflite.operator import NotUnderstoodError, Operator, Results, converts, fused_clamp
from armnn_cl.layers.geometry import Padding, Pair, require_rank
from armnn_cl.tensor import Shape, Tensor

_SAME, _VALID = 0, 1


def _padding(scheme: int, source: Tensor, window: Shape, stride: Pair, dilation: Pair = (1, 1)) -> Padding:
    require_rank("input", source, 4)
    require(scheme in (_SAME, _VALID), f"it has the unknown padding scheme {scheme}")
    require(min(stride) > 0, f"stride is {stride}; must be positive")
    totals = [
        max((size - 1) // step * step + (extent - 1) * gap + 1 - size, 0) if scheme == _SAME else 0
        for size, extent, step, gap in zip(source.shape[1:3], window, stride, dilation, strict=True)
    ]
    return tuple((total // 2, total - total // 2) for total in totals)


def _weighted_inputs(operator: Operator) -> list[Tensor]:
    return [operator[0], operator[1], *operator.present[2:]]


@converts("CONV_2D", "DEPTHWISE_CONV_2D")
def _convolution(
    operator: Operator,
    *,
    padding: int = _SAME,
    stride_h: int = 0,
    stride_w: int = 0,
    dilation_h_factor: int = 1,
    dilation_w_factor: int = 1,
    fused_activation_function: int = 0,
    depth_multiplier: int = 0,  # LiteRT too takes it from the shapes
    quantized_bias_type: int = 0,  # the bias has its own type
) -> Results:
    source, weights = operator[0], operator[1]
    require_rank("weights", weights, 4)
    stride, dilation = (stride_h, stride_w), (dilation_h_factor, dilation_w_factor)
    fields: dict[str, Any] = {
        "stride": stride,
        "dilation": dilation,
        "padding": _padding(padding, source, weights.shape[1:3], stride, dilation),
        "clamp": fused_clamp(fused_activation_function),
    }
    if operator.record.name == "DEPTHWISE_CONV_2D":
        return operator.add(layers.DepthwiseConvolution2d(**fields), *_weighted_inputs(operator))
    groups = max(source.shape[3] // max(weights.shape[3], 1), 1)
    return operator.add(layers.Convolution2d(groups=groups, **fields), *_weighted_inputs(operator))


@converts("FULLY_CONNECTED")
def _fully_connected(
    operator: Operator,
    *,
    fused_activation_function: int = 0,
    keep_num_dims: bool = False,
    asymmetric_quantize_inputs: bool = False,  # matters only for float inputs with quantized weights
    quantized_bias_type: int = 0,
) -> Results:
    clamp = fused_clamp(fused_activation_function)
    layer = layers.FullyConnected(keep_dimensions=keep_num_dims, clamp=clamp, rounding="Float64")
    return operator.add(layer, *_weighted_inputs(operator))


@converts("AVERAGE_POOL_2D", "MAX_POOL_2D")
def _pooling(
    operator: Operator,
    *,
    padding: int = _SAME,
    stride_h: int = 0,
    stride_w: int = 0,
    filter_height: int = 0,
    filter_width: int = 0,
    fused_activation_function: int = 0,
) -> Results:
    window, stride = (filter_height, filter_width), (stride_h, stride_w)
    layer = layers.Pooling2d(
        operation="Max" if operator.record.name == "MAX_POOL_2D" else "Average",
        window=window,
        stride=stride,
        padding=_padding(padding, operator[0], window, stride),
        clamp=fused_clamp(fused_activation_function),
    )
    return operator.add(layer, operator[0])


@converts("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def _resize(operator: Operator, *, align_corners: bool = False, half_pixel_centers: bool = False) -> Results:
    size = operator.integers(1, "size")
    if len(size) != 2:
        raise NotUnderstoodError(f"its size {size} is not a height and a width")
    layer = layers.Resize(
        operation="Bilinear" if operator.record.name == "RESIZE_BILINEAR" else "NearestNeighbor",
        size=(size[0], size[1]),
        align_corners=align_corners,
        half_pixel_centers=half_pixel_centers,
    )
    return operator.add(layer, operator[0])
