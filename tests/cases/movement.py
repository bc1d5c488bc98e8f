"""Operators that only move elements."""

import numpy as np

from tests.cases.drawing import I32, U8, USUAL, case


@case(*USUAL, I32)
def pad(draw, dtype):
    rank = draw.size(1, 5)
    source = draw.source(draw.shape(rank), dtype)
    inputs = [source, draw.integers([[draw.pick(0, 0, 1, 4) for _ in range(2)] for _ in range(rank)])]
    if draw.pick(False, True):
        return draw.operator("PAD", inputs, [draw.like(source)], "Pad")
    value = draw.constant(draw.values((1,), dtype))
    draw.graph.tensors[value].quantization = draw.graph.tensors[source].quantization
    return draw.operator("PADV2", [*inputs, value], [draw.like(source)], "PadV2")


@case(*USUAL, I32)
def concatenation(draw, dtype):
    shape, quantized = np.array(draw.shape(draw.size(1, 5))), draw.quantization(dtype)
    axis, inputs = draw.size(-len(shape), len(shape) - 1), []
    for _ in range(draw.size(1, 3)):
        shape[axis] = draw.pick(1, 3, 4, 16)
        inputs.append(draw.source(tuple(shape), dtype, None if dtype == U8 else quantized))  # only uint8 may rescale
    inputs += draw.pick([], inputs[:1], [draw.constant(draw.values(tuple(shape), dtype), dtype, quantized)])
    return draw.operator("CONCATENATION", inputs, [draw.result(dtype, quantized)], "Concatenation", axis=axis)


@case(*USUAL, I32)
def reshape_and_squeeze(draw, dtype):
    source = draw.source((2, 1, 3, 1, draw.size(1, 5)), dtype)
    squeezed = draw.operator(
        "SQUEEZE", [source], [draw.like(source)], "Squeeze", squeezeDims=draw.pick([], [1], [-2, 1])
    )
    by_input = draw.operator("RESHAPE", [squeezed, draw.integers([3, -1])], [draw.like(source)])
    return [squeezed, draw.operator("RESHAPE", [by_input], [draw.like(source)], "Reshape", newShape=[-1, 1, 2])]
