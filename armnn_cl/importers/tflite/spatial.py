"""Converters for the operators with weights or windows."""

from typing import Any

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.tflite.operator import NotUnderstoodError, Operator, Results, converts, fused_clamp
from armnn_cl.importers.tflite.weights import as_floats
from armnn_cl.ir.graph import require
from armnn_cl.ir.packed import as_packed
from armnn_cl.ir.sizes import known_at_least, known_equal, maximum
from armnn_cl.ir.tensor import DataType, Shape, Tensor
from armnn_cl.layers.convolution import Transposed
from armnn_cl.layers.geometry import Padding, require_rank, require_steps, spans, window_positions

SAME, VALID = 0, 1
_POOLINGS: dict[str, Any] = {"AVERAGE_POOL_2D": "Average", "MAX_POOL_2D": "Max", "L2_POOL_2D": "L2"}
_WITH_OLD_WEIGHTS = ("CONV_2D", "FULLY_CONNECTED")  # LiteRT refuses uint8 weights beside floats in the others
_INT32 = 2  # in the schema's tensor types


def _same_padding(size: int, span: int, step: int) -> int:
    """Return what the last window overhangs. Only a step past the window can make that negative."""
    overhang = (size - 1) // step * step + span - size
    return 0 if known_equal(span, 1) else overhang if known_at_least(span, step) else maximum(overhang, 0)


def explicit_padding(scheme: int, shape: Shape, window: Shape, stride: Shape, dilation: Shape = ()) -> Padding:
    """What a padding scheme means for a channels-last tensor of this shape."""
    require(len(shape) == len(window) + 2, f"a tensor has the shape {shape}; must have rank {len(window) + 2}")
    require(scheme in (SAME, VALID), f"it has the unknown padding scheme {scheme}")
    require_steps(len(window), stride=stride)
    totals = [
        _same_padding(size, span, step) if scheme == SAME else 0
        for size, span, step in zip(shape[1:-1], spans(window, dilation or (1,) * len(window)), stride, strict=True)
    ]
    return tuple((total // 2, total - total // 2) for total in totals)


def _weighted_inputs(operator: Operator, source: int = 0, bias: int = 2) -> list[Tensor]:
    """Input, weights and bias. Dynamic-range weights become floats."""
    weights = operator[1]
    known = weights.dtype == np.int8 or as_packed(weights.value) or operator.record.name in _WITH_OLD_WEIGHTS
    if operator[source].data_type == DataType.Float32 and known:
        weights = as_floats(operator, 1)
    return [operator[source], weights, *([operator[bias]] if operator.has(bias) else [])]


def _with_bias_type(operator: Operator, inputs: list[Tensor], bias_type: int) -> list[Tensor]:
    """A 16-bit convolution's sums are as wide as its bias, so one that asks for 32 bits needs a bias."""
    if bias_type == _INT32 and len(inputs) == 2 and inputs[0].data_type == DataType.QSymmS16:
        operator.reserve(inputs[1].shape[0])
        return [*inputs, operator.made(np.zeros(inputs[1].shape[0], np.int32))]
    return inputs


def _add_transposed(operator: Operator, layer: Transposed, inputs: list[Tensor]) -> Results:
    """Add the layer, if the convolution that it transposes would turn the output shape into the input's."""
    source, weights, shape = inputs[0], inputs[1], operator.result_shape(0, "output shape")
    result = Tensor("output", source.resized(shape))
    sides = window_positions(result, layer.window(weights), layer.stride, layer.dilation, layer.padding)
    fits = (shape[0], *sides) == source.shape[:-1] and shape[-1] == weights.shape[layer.channel_axis]
    require(fits, f"the output shape {shape} does not go with the input {source.shape} and weights {weights.shape}")
    return operator.add(layer, *inputs)


@converts("CONV_2D", "DEPTHWISE_CONV_2D")
def _convolution(
    operator: Operator,
    *,
    padding: int = SAME,
    stride_h: int = 0,
    stride_w: int = 0,
    dilation_h_factor: int = 1,
    dilation_w_factor: int = 1,
    fused_activation_function: int = 0,
    depth_multiplier: int = 0,  # LiteRT too takes it from the shapes
    quantized_bias_type: int = 0,
) -> Results:
    source, weights = operator[0], operator[1]
    require_rank("weights", weights, 4)
    stride, dilation = (stride_h, stride_w), (dilation_h_factor, dilation_w_factor)
    fields: dict[str, Any] = {
        "stride": stride,
        "dilation": dilation,
        "padding": explicit_padding(padding, source.shape, weights.shape[1:3], stride, dilation),
        "clamp": fused_clamp(fused_activation_function),
    }
    if operator.record.name == "DEPTHWISE_CONV_2D":
        return operator.add(layers.DepthwiseConvolution2d(**fields), *_weighted_inputs(operator))
    groups = max(int(source.shape[3]) // max(int(weights.shape[3]), 1), 1)
    inputs = _with_bias_type(operator, _weighted_inputs(operator), quantized_bias_type)
    return operator.add(layers.Convolution2d(groups=groups, **fields), *inputs)


@converts("TRANSPOSE_CONV")
def _transpose_convolution(
    operator: Operator,
    *,
    padding: int = SAME,
    stride_h: int = 0,
    stride_w: int = 0,
    fused_activation_function: int = 0,
    quantized_bias_type: int = 0,
) -> Results:
    shape, stride = operator.result_shape(0, "output shape"), (stride_h, stride_w)
    require_rank("weights", operator[1], 4)
    layer = layers.TransposeConvolution2d(
        stride=stride,
        padding=explicit_padding(padding, shape, operator[1].shape[1:3], stride),
        size=shape[1:-1],
        clamp=fused_clamp(fused_activation_function),
    )
    inputs = _with_bias_type(operator, _weighted_inputs(operator, 2, 3), quantized_bias_type)
    return _add_transposed(operator, layer, inputs)


@converts("CONV_3D", "CONV_3D_TRANSPOSE")
def _convolution_3d(
    operator: Operator,
    *,
    padding: int = SAME,
    stride_d: int = 0,
    stride_h: int = 0,
    stride_w: int = 0,
    dilation_d_factor: int = 1,
    dilation_h_factor: int = 1,
    dilation_w_factor: int = 1,
    fused_activation_function: int = 0,
) -> Results:
    transposed = operator.record.name == "CONV_3D_TRANSPOSE"
    shape = operator.result_shape(0, "output shape") if transposed else operator[0].shape
    require_rank("weights", operator[1], 5)
    stride, dilation = (stride_d, stride_h, stride_w), (dilation_d_factor, dilation_h_factor, dilation_w_factor)
    fields: dict[str, Any] = {
        "stride": stride,
        "dilation": dilation,
        "padding": explicit_padding(padding, shape, operator[1].shape[:3], stride, dilation),
        "clamp": fused_clamp(fused_activation_function),
    }
    if transposed:
        layer = layers.TransposeConvolution3d(size=shape[1:-1], **fields)
        return _add_transposed(operator, layer, _weighted_inputs(operator, 2, 3))
    return operator.add(layers.Convolution3d(**fields), *_weighted_inputs(operator))


@converts("BATCH_MATMUL")
def _batch_matmul(
    operator: Operator, *, adj_x: bool = False, adj_y: bool = False, asymmetric_quantize_inputs: bool = False
) -> Results:
    source, weights, *bias = _weighted_inputs(operator)
    if as_packed(weights.value) and not weights.quantized and len(weights.shape) == 2 and not adj_x:
        require(len(source.shape) >= 2, f"input has the shape {source.shape}; must have rank 2 or more")
        (weights,) = [weights] if adj_y else operator.add_inner(layers.Transpose(permutation=(1, 0)), weights)
        return operator.add(layers.FullyConnected(keep_dimensions=True), source, weights, *bias)
    return operator.add(layers.BatchMatMul(transpose_input=adj_x, transpose_weights=adj_y), source, weights, *bias)


@converts("FULLY_CONNECTED")
def _fully_connected(
    operator: Operator,
    *,
    fused_activation_function: int = 0,
    keep_num_dims: bool = False,
    asymmetric_quantize_inputs: bool = False,  # inputs are never quantized on the fly here
    quantized_bias_type: int = 0,
) -> Results:
    clamp = fused_clamp(fused_activation_function)
    layer = layers.FullyConnected(keep_dimensions=keep_num_dims, clamp=clamp, rounding="Float64")
    return operator.add(layer, *_weighted_inputs(operator))


@converts(*_POOLINGS)
def _pooling(
    operator: Operator,
    *,
    padding: int = SAME,
    stride_h: int = 0,
    stride_w: int = 0,
    filter_height: int = 0,
    filter_width: int = 0,
    fused_activation_function: int = 0,
) -> Results:
    window, stride = (filter_height, filter_width), (stride_h, stride_w)
    layer = layers.Pooling2d(
        operation=_POOLINGS[operator.record.name],
        window=window,
        stride=stride,
        padding=explicit_padding(padding, operator[0].shape, window, stride),
        clamp=fused_clamp(fused_activation_function),
    )
    return operator.add(layer, operator[0])


@converts("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def _resize(operator: Operator, *, align_corners: bool = False, half_pixel_centers: bool = False) -> Results:
    size = operator.result_shape(1, "size", slice(1, 3))
    if len(size) != 2:
        raise NotUnderstoodError(f"its size {size} is not a height and a width")
    layer = layers.Resize(
        operation="Bilinear" if operator.record.name == "RESIZE_BILINEAR" else "NearestNeighbor",
        size=(size[0], size[1]),
        align_corners=align_corners,
        half_pixel_centers=half_pixel_centers,
    )
    return operator.add(layer, operator[0])
