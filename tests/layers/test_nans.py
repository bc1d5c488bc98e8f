"""What pools, reductions and the functions behind them make of NaNs. Both backends give the same."""

import numpy as np
import pytest

from armnn_cl import layers
from tests.helpers.expectations import Expectations

NAN, INF = np.nan, np.inf
ROWS = np.float32([[NAN, NAN, NAN], [NAN, 1, 2], [1, NAN, -2], [2, 1, NAN], [NAN, -INF, NAN], [INF, NAN, INF]])
EXTREMES = {"Max": [NAN, 2, 1, 2, -INF, INF], "Min": [NAN, 1, -2, 1, -INF, INF]}
PLACES = {"Max": [0, 2, 0, 0, 1, 0], "Min": [0, 1, 2, 1, 1, 0]}
everywhere = pytest.mark.parametrize(
    ("backend", "options"), [("CpuRef", {}), ("GpuAcc", {}), ("GpuAcc", {"target": "mali-g610"})]
)


@everywhere
def test_extremes_skip_nans_unless_there_is_nothing_else(backend, options):
    cases = Expectations()
    long_rows = np.pad(ROWS, ((0, 0), (0, 1021)), constant_values=NAN)  # a work-group shares each of these
    for operation, right in EXTREMES.items():
        for values, axis in (ROWS, 1), (ROWS.T, 0), (long_rows, 1):
            source = cases.input(values)
            cases.add(right, layers.Reduce(operation=operation, axes=(axis,)), source)
            cases.add(PLACES[operation], layers.ArgMinMax(operation=operation, axis=axis), source)
    image = cases.input(ROWS.T[None, None])
    cases.add([[[EXTREMES["Max"]]]], layers.Pooling2d(window=(3, 3), padding=((1, 1), (0, 0))), image)
    cases.add([[[[NAN] * 6]]], layers.Pooling2d(operation="Average", window=(1, 3)), image)
    cases.check(backend, **options)


@everywhere
def test_functions_keep_a_nan(backend, options):
    cases = Expectations()
    image = cases.input(np.full((1, 2, 2, 4), NAN, np.float32))
    activations = ("ReLu", "BoundedReLu", "LeakyReLu", "Sigmoid", "HardSigmoid", "HardSwish", "SoftReLu", "Elu", "Gelu")
    for operation in activations:
        pooled = cases.network.add(layers.Pooling2d(window=(2, 2), clamp=(0, 6)), image)
        cases.add([[[[NAN] * 4]]], layers.Activation(operation=operation), pooled)
    sign = layers.ElementwiseUnary(operation="Sign")
    cases.add([NAN, 1, -1, 0, 1], sign, cases.input(np.float32([NAN, 3, -INF, 0, INF])))
    cases.add([1, -1, 0], sign, cases.input(np.int32([3, -9, 0])))
    cases.check(backend, **options)


def test_the_extreme_of_no_elements_is_infinite():
    cases = Expectations()
    nothing = cases.input(np.zeros((2, 0), np.float32))
    cases.add([-INF] * 2, layers.Reduce(operation="Max", axes=(1,)), nothing)
    cases.add([INF] * 2, layers.Reduce(operation="Min", axes=(1,)), nothing)
    cases.check("CpuRef")
