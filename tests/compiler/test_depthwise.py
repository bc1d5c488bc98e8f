"""A GPU's depthwise convolution in each shape of patch, against ONNX Runtime and LiteRT's integer arithmetic."""

import numpy as np
import pytest

from armnn_cl import DataType, Executor, Network, Quantization, TensorInfo, layers
from tests.helpers.algorithm_models import Builder, check
from tests.helpers.harness import HALF_ERROR, assert_same, choose_candidates
from tests.helpers.onnx_models import onnx_runtime

# The window, strides, dilations, padding (top, left, bottom, right), channels and their multiplier.
CASES = [
    ((3, 3), (1, 1), (1, 1), (1, 1, 1, 1), 8, 1),
    ((3, 3), (2, 2), (1, 1), (0, 0, 1, 1), 7, 1),
    ((2, 3), (1, 2), (3, 2), (4, 3, 0, 2), 3, 4),
    ((2, 9), (1, 1), (1, 1), (1, 4, 0, 3), 6, 1),
]
PATCHES = ["8x", pytest.param("2x3x", marks=pytest.mark.slow)]


def choose_patch(monkeypatch, start):
    """Take the first candidate of one line that is as long as it gets ("8x"), or the first of two lines."""
    word = ("8x", "7x", "6x", "5x") if start == "8x" else start
    return choose_candidates(monkeypatch, lambda all: next((x for x in all if x.label.startswith(word)), all[0]))


def floats(height=7, length=19):
    build = Builder(0)
    for size, strides, dilations, pads, channels, multiplier in CASES:
        x = build("MaxPool", build.picture(2, height, length, channels), kernel_shape=[1, 2], pads=[0, 0, 0, 1])
        weights, bias = build.normal(channels * multiplier, 1, *size, scale=0.3), build.normal(channels * multiplier)
        build.output_picture(
            build("Conv", x, weights, bias, group=channels, strides=strides, dilations=dilations, pads=pads)
        )
    return build.finish()


@pytest.mark.parametrize("patch", PATCHES)
def test_pictures_of_any_size(monkeypatch, patch):
    proto = floats()[0]
    for value in proto.graph.input:
        for axis, name in enumerate(("height", "length"), 1):
            value.type.tensor_type.shape.dim[axis].dim_param = name
    chosen = choose_patch(monkeypatch, patch)
    with Executor(proto.SerializeToString(), ["GpuAcc"], target="mali-g610") as executor:
        for size in (7, 19), (2, 2), (3, 9):
            feed = floats(*size)[1]
            assert_same(executor.run(feed), onnx_runtime(proto, feed))
    assert any(x.label.count("x") == 2 for x in chosen) == (patch != "8x")


def test_halves_are_multiplied_as_floats(monkeypatch):
    chosen = choose_patch(monkeypatch, "8x")
    check(*floats(), HALF_ERROR, target="mali-g610", precision="fp16")
    launches = [launch for x in chosen for launch in x.launches if launch.name.startswith("depthwise")]
    assert any("half *" in launch.source for launch in launches)
    assert all(launch.arithmetic != "float16" for launch in launches)


@pytest.mark.parametrize("patch", PATCHES)
def test_bytes_are_exact(monkeypatch, patch):
    """The padding counts as the zero point. One bias is too large to be added as a float."""
    random, network, feed = np.random.default_rng(0), Network(), {}
    for number, (size, stride, dilation, pads, channels, multiplier) in enumerate(CASES):
        data_type, zero_point = [(DataType.QAsymmU8, 201), (DataType.QAsymmS8, -128)][number % 2]
        x = network.input(f"x{number}", TensorInfo((2, 7, 19, channels), data_type, Quantization(0.1, zero_point)))
        feed[x.name] = random.integers(0, 256, x.shape).astype(x.dtype)
        values = random.integers(0, 256, (1, *size, channels * multiplier)).astype(x.dtype)
        weights = network.constant(values, Quantization(0.01, 0 if number % 2 else 120))
        biases = random.integers(-9000, 9000, channels * multiplier, np.int32)
        biases[0] += 2**25 * (number == 1)
        layer = layers.DepthwiseConvolution2d(stride=stride, dilation=dilation, padding=(pads[::2], pads[1::2]))
        bias = network.constant(biases, Quantization(0.001))
        network.output(f"y{number}", network.add(layer, x, weights, bias, output=Quantization(0.7, 60)))
    choose_patch(monkeypatch, patch)
    assert_same(Executor(network, ["GpuAcc"], target="mali-g610").run(feed), Executor(network, ["CpuRef"]).run(feed))
