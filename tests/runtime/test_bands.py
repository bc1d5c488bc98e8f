"""CpuRef computes a large convolution in bands, with the same results and little memory."""

import tracemalloc

import numpy as np
import pytest

import armnn_cl
from armnn_cl import DataType, Network, Quantization, TensorInfo, layers
from armnn_cl.layers import convolution
from tests.helpers.cases.drawing import CASES
from tests.helpers.harness import assert_same, check_cases, draw_model
from tests.helpers.samples.sampling import draw_sample, merged

KINDS = ["Convolution2d", "DepthwiseConvolution2d", "TransposeConvolution2d", "Convolution3d", "TransposeConvolution3d"]


def test_the_smallest_bands_give_litert_s_results(monkeypatch):
    monkeypatch.setattr(convolution, "BAND_ELEMENTS", 1)
    cases = [case for case in CASES if "conv" in str(case).lower()]
    assert len(cases) > 5
    check_cases(draw_model(cases, seed=1), "CpuRef")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("data_type", [DataType.Float32, DataType.QAsymmS8])
def test_bands_of_any_size_give_the_same_results(kind, data_type, monkeypatch):
    network, feed = merged([draw_sample(kind, data_type, None, seed) for seed in range(12)])
    whole = armnn_cl.Executor(network, ["CpuRef"]).run(feed)
    for elements in (1, 700, 5000):
        monkeypatch.setattr(convolution, "BAND_ELEMENTS", elements)
        assert_same(armnn_cl.Executor(network, ["CpuRef"]).run(feed), whole)


@pytest.mark.parametrize("quantization", [None, Quantization(0.5)])
@pytest.mark.parametrize(
    ("layer", "shape", "weights"),
    [
        (layers.Convolution2d(), (1, 256, 256, 8), (8, 3, 3, 8)),
        (layers.Convolution2d(), (1, 1, 65536, 8), (8, 1, 9, 8)),
        (layers.DepthwiseConvolution2d(padding=((1, 1), (1, 1))), (1, 256, 256, 8), (1, 3, 3, 8)),
        (layers.TransposeConvolution2d(), (1, 256, 256, 8), (8, 3, 3, 8)),
        (layers.Convolution3d(), (1, 4, 192, 192, 8), (3, 3, 3, 8, 8)),
        (layers.TransposeConvolution3d(), (1, 4, 128, 128, 8), (1, 3, 3, 8, 8)),
    ],
)
def test_a_run_takes_little_more_than_its_result(layer, shape, weights, quantization, monkeypatch):
    monkeypatch.setattr(convolution, "BAND_ELEMENTS", 2**15)
    network, data_type = Network(), DataType.QAsymmS8 if quantization else DataType.Float32
    source = network.input("x", TensorInfo(shape, data_type, quantization))
    network.output("y", network.add(layer, source, network.constant(np.ones(weights, source.dtype), quantization)))
    executor, values = armnn_cl.Executor(network, ["CpuRef"]), np.ones(shape, source.dtype)
    tracemalloc.start()
    try:
        result = executor.run(values)["y"]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < result.nbytes + 1_500_000
