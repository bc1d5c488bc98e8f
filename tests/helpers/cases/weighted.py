"""Convolutions and matrix products."""

import numpy as np
from ai_edge_litert.schema_py_generated import TensorType

from tests.helpers.cases.drawing import F32, I8, I16, I32, I64, ODD_SIZES, U8, USUAL, case


def weights_bias_result(draw, source, dtype, shape, axis=0, bias_type=I64):
    """Weights of a shape, a bias, and a result whose scale leaves most values unsaturated."""
    channels = shape[axis]
    terms = np.prod(shape) // channels
    if dtype == F32:
        weights = draw.constant(draw.values(shape, F32) / np.sqrt(terms), F32)
        return weights, draw.constant(draw.values(channels, F32)), draw.result(F32)
    scales = draw.rng.uniform(0.5, 2, channels if dtype != U8 and draw.pick(True, True, False) else 1) / (
        64 * np.sqrt(terms)
    )
    values = draw.values(shape, U8) if dtype == U8 else np.maximum(draw.values(shape, I8), -127)
    weights = draw.constant(values, None, (scales, draw.size(100, 160) if dtype == U8 else 0, axis))
    bias_scales = draw.scale(source) * scales.astype(np.float32)
    bias = draw.constant(
        draw.rng.integers(-5000, 5000, channels), I32 if dtype.itemsize == 1 else bias_type, (bias_scales, 0)
    )
    return weights, bias, draw.result(dtype, draw.quantization(dtype, draw.scale(source) * draw.rng.uniform(1, 3)))


def window_options(draw, window):
    """Options, and a height and width that the window fits into."""
    dilation = draw.pick((1, 1), (1, 1), (2, 1), (1, 2), (3, 2))
    options = {
        "padding": draw.pick(0, 0, 1),
        "strideH": draw.pick(1, 1, 2, 3),
        "strideW": draw.pick(1, 1, 2, 3),
        "dilationHFactor": dilation[0],
        "dilationWFactor": dilation[1],
        "fusedActivationFunction": draw.activation(),
    }
    least = [(size - 1) * gap + 1 if options["padding"] else 1 for size, gap in zip(window, dilation, strict=True)]
    return options, (least[0] + draw.size(0, 6), least[1] + draw.pick(0, 1, 4, 6, 10, 18))


def sum_type(draw, dtype, options):
    """The type of a 16-bit layer's bias, which its options must name if it has 32 bits."""
    if dtype == I16 and draw.pick(False, True):
        options["quantizedBiasType"] = TensorType.INT32
        return I32
    return I64


def convolve(draw, source, dtype, shape, **options):
    bias_type = sum_type(draw, dtype, options)
    *operands, result = weights_bias_result(draw, source, dtype, shape, bias_type=bias_type)
    return draw.operator("CONV_2D", [source, *operands], [result], "Conv2D", **{"strideH": 1, "strideW": 1} | options)


@case(I16, gpu=False)
@case(*USUAL, weight=2)
def convolution(draw, dtype):
    window, depth = draw.pick((3, 3), (1, 1), (2, 3), (5, 1), (1, 4)), draw.pick(*ODD_SIZES)
    options, sides = window_options(draw, window)
    source = draw.source((draw.size(1, 2), *sides, depth), dtype)
    return convolve(draw, source, dtype, (draw.pick(*ODD_SIZES, 70), *window, depth), **options)


@case(*USUAL)
def pointwise_convolution(draw, dtype):
    depth = draw.pick(3, 16, 30, 64, 300)
    source = draw.source((1, draw.size(1, 13), draw.size(5, 13), depth), dtype)
    return convolve(
        draw, source, dtype, (draw.pick(5, 36, 64, 101), 1, 1, depth), fusedActivationFunction=draw.activation()
    )


@case(F32, I8)
def grouped_convolution(draw, dtype):
    groups, depth, window = draw.size(2, 4), draw.pick(1, 3, 4, 8), draw.pick((1, 1), (3, 3))
    options, sides = window_options(draw, window)
    source = draw.source((1, *sides, groups * depth), dtype)
    return convolve(draw, source, dtype, (groups * draw.pick(1, 3, 4, 18), *window, depth), **options)


@case(I16, gpu=False)
@case(*USUAL, weight=2)
def depthwise_convolution(draw, dtype):
    window, multiplier = draw.pick((3, 3), (3, 3), (5, 5), (2, 1), (1, 9)), draw.pick(1, 1, 1, 2, 3, 4)
    (options, sides), depth = window_options(draw, window), draw.pick(*ODD_SIZES)
    source = draw.source((draw.size(1, 2), *sides, depth), dtype)
    *operands, result = weights_bias_result(draw, source, dtype, (1, *window, depth * multiplier), axis=3)
    options["depthMultiplier"] = multiplier
    return draw.operator("DEPTHWISE_CONV_2D", [source, *operands], [result], "DepthwiseConv2D", **options)


@case(I16, gpu=False)
@case(*USUAL)
def fully_connected(draw, dtype):
    shape, keep = draw.shape(draw.size(1, 5)), draw.pick(False, True)
    source = draw.source(shape, dtype)
    depth = shape[-1] if keep else int(np.prod(shape[draw.size(0, len(shape) - 1) :]))
    options = {"keepNumDims": keep, "fusedActivationFunction": draw.activation()}
    bias_type = sum_type(draw, dtype, options)
    weights, bias, result = weights_bias_result(draw, source, dtype, (draw.pick(*ODD_SIZES, 130), depth), 0, bias_type)
    return draw.operator(
        "FULLY_CONNECTED", [source, weights, draw.pick(bias, bias, -1)], [result], "FullyConnected", **options
    )


@case(*USUAL)
def fully_connected_with_computed_weights(draw, dtype):
    depth, channels = draw.pick(*ODD_SIZES), draw.pick(*ODD_SIZES)
    source = draw.source((draw.pick(1, 3, 9), depth), dtype)
    weights = draw.source((channels, depth), dtype, (0.01, 0) if dtype == I8 else None)
    scale = None if dtype == F32 else (draw.scale(source) * draw.scale(weights), 0)
    values = draw.values(channels, F32 if dtype == F32 else I32)
    bias = draw.source((channels,), values.dtype, scale) if draw.pick(0, 1) else draw.constant(values, None, scale)
    result = draw.result(dtype, draw.quantization(dtype, 0.2))
    options = {"fusedActivationFunction": draw.activation()}
    return draw.operator("FULLY_CONNECTED", [source, weights, bias], [result], "FullyConnected", **options)


@case(I16, gpu=False)
@case(F32, I8, weight=3)
def batch_matmul(draw, dtype):
    rows, depth, columns = (draw.pick(*ODD_SIZES) for _ in range(3))
    batches, turned = (
        [draw.size(1, 3) for _ in range(draw.size(0, 3))],
        (draw.pick(False, True), draw.pick(False, True)),
    )
    left, right = (
        (*[draw.pick(size, size, 1) for size in batches[draw.pick(0, 0, 1, 3) :]], *sides[:: -1 if turn else 1])
        for sides, turn in zip(((rows, depth), (depth, columns)), turned, strict=True)
    )
    source, constant = draw.source(left, dtype), draw.pick(False, False, True)
    other = (
        draw.constant(draw.values(right, dtype), None, draw.quantization(dtype))
        if constant
        else draw.source(right, dtype)
    )
    result = draw.result(dtype, draw.quantization(dtype, 0.001 if dtype == I16 else 0.2))
    return draw.operator("BATCH_MATMUL", [source, other], [result], "BatchMatMul", adjX=turned[0], adjY=turned[1])


def transposed_sides(draw, same, window, stride, dilation):
    """The spatial sizes of an input, and those of a result that a convolution would bring back to them."""
    sides = [draw.size(1, 3) for _ in window[1:]] + [draw.pick(1, 2, 5, 9)]
    axes = zip(sides, window, stride, dilation, strict=True)
    return sides, [
        (n - 1) * step + (1 if same else (k - 1) * gap + 1) + draw.size(0, step - 1) for n, k, step, gap in axes
    ]


@case(I16, gpu=False)
@case(*USUAL, weight=2)
def transpose_convolution(draw, dtype):
    window, stride = draw.pick((3, 3), (2, 2), (1, 1), (4, 4), (2, 5)), (draw.size(1, 3), draw.size(1, 3))
    options = {"padding": draw.pick(0, 1), "strideH": stride[0], "strideW": stride[1]}
    options["fusedActivationFunction"] = draw.activation()
    sides, size = transposed_sides(draw, not options["padding"], window, stride, (1, 1))
    batch, depth, channels = draw.size(1, 2), draw.pick(*ODD_SIZES), draw.pick(*ODD_SIZES)
    source, bias_type = draw.source((batch, *sides, depth), dtype), sum_type(draw, dtype, options)
    weights, bias, result = weights_bias_result(draw, source, dtype, (channels, *window, depth), 0, bias_type)
    inputs = [draw.integers([batch, *size, channels]), weights, source, *draw.pick([bias], [bias], [])]
    return draw.operator("TRANSPOSE_CONV", inputs, [result], "TransposeConv", **options)


def volume_options(draw):
    """Options, and the window, stride and dilation that go with them."""
    window, stride, dilation = ([draw.pick(*sizes) for _ in "DHW"] for sizes in ((1, 2, 3), (1, 1, 2, 3), (1, 1, 2)))
    options = {"padding": draw.pick(0, 1), "fusedActivationFunction": draw.activation()}
    for axis, step, gap in zip("DHW", stride, dilation, strict=True):
        options |= {f"stride{axis}": step, f"dilation{axis}Factor": gap}
    return options, (window, stride, dilation)


@case(F32, weight=2)
def convolution_3d(draw, dtype):
    (options, (window, _, dilation)), depth = volume_options(draw), draw.pick(1, 3, 8)
    sides = [
        (size - 1) * gap * options["padding"] + draw.size(1, 6) for size, gap in zip(window, dilation, strict=True)
    ]
    source = draw.source((draw.size(1, 2), *sides, depth), dtype)
    weights, bias, result = weights_bias_result(draw, source, dtype, (*window, depth, draw.pick(*ODD_SIZES)), 4)
    return draw.operator("CONV_3D", [source, weights, draw.pick(bias, -1)], [result], "Conv3D", **options)


@case(F32)
def transpose_convolution_3d(draw, dtype):
    options, geometry = volume_options(draw)
    sides, size = transposed_sides(draw, not options["padding"], *geometry)
    batch, depth, channels = draw.size(1, 2), draw.pick(1, 3, 8), draw.pick(*ODD_SIZES)
    source = draw.source((batch, *sides, depth), dtype)
    weights, bias, result = weights_bias_result(draw, source, dtype, (*geometry[0], channels, depth), 3)
    inputs = [draw.integers([batch, *size, channels]), weights, source, *draw.pick([bias], [])]
    return draw.operator("CONV_3D_TRANSPOSE", inputs, [result], "Conv3D", **options)


@case(F32)
def dynamic_range_weights(draw, dtype):
    """LiteRT quantizes the input on the fly, which loses nothing if it holds only zero and one other value."""
    depth, channels = draw.pick(4, 7, 16), draw.pick(3, 8)
    shape = (1, 4, 5, depth)
    source = draw.source(shape, dtype, values=2.0 * (draw.values(shape, F32) > 0))

    def weights(*shape, axis=None):
        scales = draw.rng.uniform(0.002, 0.01, 1 if axis is None else shape[axis])
        return draw.constant(np.maximum(draw.values(shape, I8), -127), None, (scales, 0, axis or 0))

    bias, steps = draw.constant(draw.values(channels, F32)), {"strideH": 1, "strideW": 1}
    asymmetric = {"asymmetricQuantizeInputs": draw.pick(False, True)}
    depthwise = [source, weights(1, 3, 3, depth, axis=3), draw.constant(draw.values(depth, F32))]
    operators = [
        ("CONV_2D", [source, weights(channels, 3, 3, depth, axis=0), bias], "Conv2D", steps),
        ("DEPTHWISE_CONV_2D", depthwise, "DepthwiseConv2D", steps | {"depthMultiplier": 1}),
        ("FULLY_CONNECTED", [source, weights(channels, depth), bias], "FullyConnected", asymmetric),
        ("BATCH_MATMUL", [source, weights(depth, channels)], "BatchMatMul", asymmetric),
    ]
    return [
        draw.operator(name, inputs, [draw.result(F32)], kind, **options) for name, inputs, kind, options in operators
    ]


@case(I8, U8)
def rounding_ties(draw, dtype):
    """Scales such as 1/6 and 1/4 put many sums on a tie, or within a double's last place of one."""
    channels, zero, middle = 600, 128 * (dtype == U8), np.iinfo(dtype).min + 128
    source = draw.source((1, 1, 1, 1), dtype, (1.0, middle), [[[[middle]]]])
    bias = draw.constant(np.arange(channels) - channels // 2, I32, (1.0, 0))
    quantized = (draw.pick(0.4, 1.0, 2.0, 4.0, 6.0, 10.0, 14.0), draw.pick(middle, np.iinfo(dtype).min))
    dense, filters = (
        draw.constant(np.full(shape, zero), dtype, (1.0, zero)) for shape in ((channels, 1), (channels, 1, 1, 1))
    )
    return [
        draw.operator("FULLY_CONNECTED", [source, dense, bias], [draw.result(dtype, quantized)], "FullyConnected"),
        draw.operator(
            "CONV_2D", [source, filters, bias], [draw.result(dtype, quantized)], "Conv2D", strideH=1, strideW=1
        ),
    ]


@case(I8, U8, gpu=False)
def multiplier_precision(draw, dtype):
    """Whether two scales are multiplied in float32 or float64 shows only in large sums that are close to a tie."""
    scales, lowest, channels, depth = draw.rng.uniform(0.01, 0.02, 2).astype(F32), np.iinfo(dtype).min, 256, 8192
    tie, steps = 255 * 127 * depth, {"strideH": 1, "strideW": 1}
    quantized, zero = (tie / 200.5 * scales[0] * scales[1], lowest), lowest + 128
    source = draw.source((1, 1, 1, 1), dtype, (scales[0], zero), [[[[zero]]]])
    bias = draw.constant(np.arange(channels) - channels // 2 + tie, I32, (scales[0] * scales[1], 0))
    filters, taps = (
        draw.constant(np.full(shape, zero), dtype, (scales[1], zero))
        for shape in ((channels, 1, 1, 1), (1, 1, 1, channels))
    )
    operators = [
        ("CONV_2D", [source, filters, bias], "Conv2D", steps),
        ("DEPTHWISE_CONV_2D", [source, taps, bias], "DepthwiseConv2D", steps | {"depthMultiplier": channels}),
        ("TRANSPOSE_CONV", [draw.integers([1, 1, 1, channels]), filters, source, bias], "TransposeConv", steps),
    ]
    if dtype == I8:  # a product has no bias: the last element of each row moves its sum
        rows, column = np.full((channels, depth + 1), 127), np.full((depth + 1, 1), 127)
        rows[:, -1], rows[:, 0], column[-1] = np.arange(channels) - 128, 126, 1
        sides = [draw.constant(rows, I8, (scales[0], -128)), draw.source(column.shape, I8, (scales[1], 0), column)]
        operators.append(("BATCH_MATMUL", sides, "BatchMatMul", {}))
    return [
        draw.operator(name, inputs, [draw.result(dtype, quantized)], kind, **options)
        for name, inputs, kind, options in operators
    ]


@case(*USUAL)
def residual_block(draw, dtype):
    """A convolution with elementwise layers behind it. Its own result is sometimes an output too."""
    channels = draw.pick(4, 6, 16, 20)
    source = draw.source((draw.size(1, 2), 5, 7, channels), dtype)
    convolved = convolve(draw, source, dtype, (channels, 3, 3, channels), fusedActivationFunction=draw.activation())
    other = draw.pick(source, source, convolved, draw.source(draw.pick((channels,), (5, 1, 1), (7, channels)), dtype))
    name, operands = draw.pick("Add", "Sub", "Mul"), draw.pick([convolved, other], [other, convolved])
    combined = draw.operator(name.upper(), operands, [draw.result(dtype)], name)
    return [draw.operator("RELU6", [combined], [draw.result(dtype)]), *draw.pick([], [], [convolved])]
