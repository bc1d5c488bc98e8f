"""Convolutions and fully-connected layers."""

import numpy as np

from tests.cases.drawing import F32, I8, I32, ODD_SIZES, U8, USUAL, case


def weights_bias_result(draw, source, dtype, shape, axis=0):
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
        draw.rng.integers(-5000, 5000, channels), I32 if dtype.itemsize == 1 else np.int64, (bias_scales, 0)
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


def convolve(draw, source, dtype, shape, **options):
    *operands, result = weights_bias_result(draw, source, dtype, shape)
    return draw.operator("CONV_2D", [source, *operands], [result], "Conv2D", **{"strideH": 1, "strideW": 1} | options)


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


@case(*USUAL, weight=2)
def depthwise_convolution(draw, dtype):
    window, multiplier = draw.pick((3, 3), (3, 3), (5, 5), (2, 1), (1, 9)), draw.pick(1, 1, 1, 2, 3, 4)
    (options, sides), depth = window_options(draw, window), draw.pick(*ODD_SIZES)
    source = draw.source((draw.size(1, 2), *sides, depth), dtype)
    *operands, result = weights_bias_result(draw, source, dtype, (1, *window, depth * multiplier), axis=3)
    options["depthMultiplier"] = multiplier
    return draw.operator("DEPTHWISE_CONV_2D", [source, *operands], [result], "DepthwiseConv2D", **options)


@case(*USUAL)
def fully_connected(draw, dtype):
    shape, keep = draw.shape(draw.size(1, 5)), draw.pick(False, True)
    source = draw.source(shape, dtype)
    depth = shape[-1] if keep else int(np.prod(shape[draw.size(0, len(shape) - 1) :]))
    weights, bias, result = weights_bias_result(draw, source, dtype, (draw.pick(*ODD_SIZES, 130), depth))
    options = {"keepNumDims": keep, "fusedActivationFunction": draw.activation()}
    return draw.operator(
        "FULLY_CONNECTED", [source, weights, draw.pick(bias, bias, -1)], [result], "FullyConnected", **options
    )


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
