"""Reductions and softmax."""

import numpy as np

from tests.cases.drawing import F32, USUAL, case


@case(*USUAL, weight=2)
def mean(draw, dtype):
    shape = draw.pick(draw.shape(draw.size(1, 5)), (1, 9, 9, 12), (3, 200))
    axes = draw.rng.integers(-len(shape), len(shape), draw.size(1, len(shape)))
    inputs = [draw.source(shape, dtype), draw.integers(axes)]
    return draw.operator("MEAN", inputs, [draw.result(dtype)], "Reducer", keepDims=draw.pick(False, True))


@case(*USUAL, steps=1)
def softmax(draw, dtype):
    source = draw.source(draw.pick(draw.shape(draw.size(1, 4)), (2, 301)), dtype)
    result = draw.result(dtype, None if dtype == F32 else (1 / 256, np.iinfo(dtype).min))
    return draw.operator("SOFTMAX", [source], [result], "Softmax", beta=draw.pick(1.0, 0.3, 2.0))
