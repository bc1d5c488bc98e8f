"""Converters that draw random numbers."""

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.drawing import Drawing
from armnn_cl.importers.tflite.operator import NotUnderstoodError, Operator, Results, converts
from armnn_cl.importers.tflite.views import single_size


def _drawing(operator: Operator, seed: int, seed2: int) -> Drawing:
    """Two zeros stand for no seed."""
    return Drawing(operator.network, operator.name, seed % 2**64 if seed or seed2 else None, seed2 % 2**64)


@converts("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL")
def _random(operator: Operator, *, seed: int = 0, seed2: int = 0) -> Results:
    if (dtype := operator.declared[0].info.dtype) != np.float32:
        raise NotUnderstoodError(f"its result is {dtype}; must be float32")
    shape, is_uniform = operator.result_shape(0, "shape"), operator.record.name == "RANDOM_UNIFORM"
    return [_drawing(operator, seed, seed2).numbers("Uniform" if is_uniform else "Normal", shape)]


@converts("MULTINOMIAL")
def _multinomial(operator: Operator, *, seed: int = 0, seed2: int = 0) -> Results:
    count = single_size(operator, 1, "number of samples")
    scores = _drawing(operator, seed, seed2).class_scores(operator[0], count)
    return operator.add(layers.ArgMinMax(operation="Max"), scores)
