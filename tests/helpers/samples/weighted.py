"""Layers with weights or windows."""

import math

import numpy as np

from armnn_cl import DataType, Quantization, layers
from tests.helpers.cases.drawing import ODD_SIZES
from tests.helpers.samples.sampling import samples

CLAMPS = [(-np.inf, np.inf), (-np.inf, np.inf), (0.0, np.inf), (-1.0, 1.0)]


def apply_weighted(sample, layer, source, shape, constant=True):
    """Add the layer, with weights of this shape and often a bias."""
    data_type, axis = source.data_type, layer.channel_axis % len(shape)
    channels, operand = shape[axis], sample.constant if constant else sample.source
    spread = math.sqrt(math.prod(shape) // channels)
    if not source.quantized:
        weights = operand(shape, data_type, values=sample.values(shape, source.dtype) / spread)
        if constant and source.dtype.kind == "f" and axis == 0 and sample.pick(False, False, True):
            weights = sample.packed(shape, data_type)
        bias_type, result = data_type, None
    else:
        wide = data_type == DataType.QSymmS16
        weight_type = sample.pick(DataType.QSymmS8, DataType.QAsymmS8, data_type if wide else DataType.QAsymmU8)
        count, stored = sample.pick(1, channels), sample.info((), weight_type).dtype
        middle = 128 * (stored == np.uint8)
        zeros = middle + sample.rng.integers(-20, 20, count) * weight_type.name.startswith("QAsymm")
        scales = sample.rng.uniform(2, 8, count) / (256**stored.itemsize * spread)
        weights = operand(shape, weight_type, Quantization(scales, zeros, axis))
        bias_type, result = sample.pick(DataType.Signed32, DataType.Signed64) if wide else DataType.Signed32, data_type
    bias = sample.pick(operand, sample.constant, None)
    sample.apply(layer, source, weights, *([bias((channels,), bias_type)] if bias else []), result=result)


def weighted_fields(sample):
    return {"clamp": sample.pick(*CLAMPS), "rounding": sample.pick("FixedPoint", "Float64", "Float32")}


@samples("Convolution2d", "Convolution3d", "DepthwiseConvolution2d", "TransposeConvolution2d", "TransposeConvolution3d")
def convolution(sample, data_type, operation):
    name = sample.layer_type
    axes = range(int(name[-2]))
    window, stride, dilation = ([sample.pick(*sizes) for _ in axes] for sizes in ((1, 2, 3), (1, 1, 2, 3), (1, 1, 2)))
    padding = [(sample.size(0, 2), sample.size(0, 2)) for _ in axes]
    fields = weighted_fields(sample) | {"stride": stride, "dilation": dilation, "padding": padding}
    groups, depth, channels = sample.pick(1, 1, 2, 3), sample.pick(1, 3, 4, 8), sample.pick(1, 3, 4, 8, 11)
    if name.startswith("Depthwise"):
        shape = (1, *window, groups * depth * sample.size(1, 2))
    else:
        fields["groups"], channels = groups, groups * channels
        shapes = {"Convolution3d": (*window, depth, channels), "TransposeConvolution3d": (*window, channels, depth)}
        shape = shapes.get(name, (channels, *window, depth))
    if name.startswith("Transpose"):
        fields["size"] = sample.pick(None, [sample.size(1, 12) for _ in axes])
    source = sample.source((sample.size(1, 2), *(sample.size(5, 7) for _ in axes), groups * depth), data_type)
    apply_weighted(sample, getattr(layers, name)(**fields), source, shape)


@samples("FullyConnected")
def fully_connected(sample, data_type, operation):
    source = sample.source(sample.shape(sample.size(1, 5)), data_type)
    layer = layers.FullyConnected(keep_dimensions=sample.pick(False, True), **weighted_fields(sample))
    apply_weighted(sample, layer, source, (sample.pick(*ODD_SIZES), source.shape[-1]), sample.pick(False, True))


@samples("BatchMatMul")
def batch_matmul(sample, data_type, operation):
    rows, depth, columns = (sample.pick(*ODD_SIZES) for _ in range(3))
    turned = {name: sample.pick(False, True) for name in ("transpose_input", "transpose_weights")}
    left, right = (
        (*sample.pick((), (3,), (2, 1), (2, 3)), *sides[:: -1 if turn else 1])
        for sides, turn in zip(((rows, depth), (depth, columns)), turned.values(), strict=True)
    )
    layer = layers.BatchMatMul(**turned, **weighted_fields(sample))
    apply_weighted(sample, layer, sample.source(left, data_type), right, sample.pick(False, True))


@samples("Pooling2d", "Pooling3d", steps=1)
def pooling(sample, data_type, operation):
    window = [sample.size(1, 4) for _ in range(int(sample.layer_type[-2]))]
    layer = getattr(layers, sample.layer_type)(
        operation=operation,
        window=window,
        stride=[sample.size(1, 3) for _ in window],
        padding=[(sample.size(0, size - 1), sample.size(0, size - 1)) for size in window],
        count_padding=sample.pick(False, True),
        ceil_mode=sample.pick(False, True),
        clamp=sample.pick(*CLAMPS),
    )
    shape = (sample.size(1, 2), *(size + sample.size(0, 4) for size in window), sample.pick(*ODD_SIZES))
    sample.apply(layer, sample.source(shape, data_type), result=sample.pick(None, data_type))


@samples("Resize", steps=1)
def resize(sample, data_type, operation):
    corners, centres = sample.pick((False, False), (True, False), (False, True))
    size = (sample.size(1, 13), sample.size(1, 13))
    layer = layers.Resize(operation=operation, size=size, align_corners=corners, half_pixel_centers=centres)
    sample.apply(layer, sample.source(sample.shape(4), data_type), result=sample.pick(None, data_type))


@samples("FitPicture")
def fit_picture(sample, data_type, operation):
    form, fit = sample.pick("rgb", "bgr", "grey", "nv12"), sample.pick("stretch", "letterbox", "crop")
    rows, width = (3 * sample.size(1, 5), 2 * sample.size(1, 7)) if form == "nv12" else sample.shape(2)
    frames = sample.source((sample.size(1, 2), rows, width, 3 if form in ("rgb", "bgr") else 1), data_type)
    stored = sample.pick("Float32", "Float16", "QAsymmS8", "Unsigned8", "QSymmS16", "Signed32")
    table = sample.constant((sample.pick(1, 3, 4), 256), DataType[stored])
    sample.apply(layers.FitPicture(size=(sample.size(1, 13), sample.size(1, 13)), format=form, fit=fit), frames, table)


@samples("GridSample")
def grid_sample(sample, data_type, operation):
    source, padding = (
        sample.source(sample.shape(sample.size(3, 5)), data_type),
        sample.pick("Zeros", "Border", "Reflection"),
    )
    grid = sample.source((source.shape[0], 2, 3, len(source.shape) - 2), DataType.Float32)
    flags = {name: sample.pick(False, True) for name in ("align_corners", "in_pixels")}
    layer = layers.GridSample(operation=operation, padding=padding, **flags)
    sample.apply(layer, source, grid)


@samples("RoiAlign")
def roi_align(sample, data_type, operation):
    layer = layers.RoiAlign(operation=operation, size=(2, 3), samples=sample.size(0, 2))
    images = sample.source(sample.shape(4), data_type)
    batches = sample.source((3,), DataType.Signed64, values=sample.rng.integers(0, images.shape[0], 3))
    sample.apply(layer, images, sample.source((3, 4), data_type), batches)
