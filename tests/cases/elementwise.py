"""Elementwise operators."""

import numpy as np

from tests.cases.drawing import F32, I8, U8, USUAL, case


def broadcast_shapes(draw):
    """Two shapes, either of which may be broadcast along any axes or have a lower rank."""
    whole = draw.shape(draw.size(1, 5))
    shapes = [tuple(draw.pick(size, size, 1) for size in whole) for _ in range(2)]
    shapes[1] = shapes[1][draw.pick(0, 0, draw.size(0, len(whole))) :]
    return shapes[:: draw.pick(1, -1)]


@case(*USUAL, weight=3)
def binary(draw, dtype):
    first, second = broadcast_shapes(draw)
    operands = [draw.source(first, dtype)]
    constant = draw.constant(draw.values(second, dtype), dtype, draw.quantization(dtype))
    operands.append(draw.pick(draw.source(second, dtype), constant, constant, operands[0]))
    name = draw.pick("Add", "Sub", "Mul")
    options = {"fusedActivationFunction": draw.activation()}
    return draw.operator(name.upper(), operands[:: draw.pick(1, -1)], [draw.result(dtype)], name, **options)


@case(*USUAL)
def rectifier(draw, dtype):
    name = draw.pick("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1")
    return draw.operator(name, [draw.source(draw.shape(draw.size(0, 5)), dtype)], [draw.result(dtype)])


@case(*USUAL)
def sigmoid_and_tanh(draw, dtype):
    source = draw.source((3, draw.size(80, 100)), dtype)
    low = 0 if dtype == F32 else np.iinfo(dtype).min
    sigmoid, tanh = (
        draw.result(dtype, None if dtype == F32 else ends) for ends in ((1 / 256, low), (1 / 128, low + 128))
    )
    return [draw.operator("LOGISTIC", [source], [sigmoid]), draw.operator("TANH", [source], [tanh])]


@case(F32, steps=1)
def quantize(draw, dtype):
    return draw.operator("QUANTIZE", [draw.source(draw.shape(3), dtype)], [draw.result(draw.pick(I8, U8))])


@case(I8, U8)
def requantize(draw, dtype):
    source, other = draw.source((draw.size(250, 300),), dtype), draw.pick(I8, U8)
    result = draw.result(other, draw.quantization(other, draw.pick(None, draw.scale(source))))
    return draw.operator("QUANTIZE", [source], [result])


@case(I8, U8)
def dequantize(draw, dtype):
    return draw.operator("DEQUANTIZE", [draw.source(draw.shape(2), dtype)], [draw.result(F32)])
