"""Each step is judged by the peak of its own arithmetic."""

import numpy as np
import pytest

from armnn_cl import DataType, Executor, Network, Quantization, TensorInfo, layers
from armnn_cl.cli.profile_advice import of_peak
from armnn_cl.folders import cache_folder
from armnn_cl.runtime.opencl.devices import list_devices
from tests.helpers.onnx_models import model, node
from tests.helpers.profiles import made, step


def profile_of(source, **options):
    executor = Executor(source, ["GpuAcc"], **options)
    return executor.profile({name: np.ones(info.shape, info.dtype) for name, info in executor.inputs.items()}, runs=1)


def convolution(channels, side):
    weights = np.random.default_rng(0).normal(size=(channels, channels, side, side)).astype(np.float32)
    nodes = [node("Conv", ["x", "w"], ["y"], pads=[side // 2] * 4)]
    return model(nodes, {"x": np.ones((1, channels, 16, 16), np.float32)}, ["y"], {"w": weights}).SerializeToString()


def test_products_of_bytes_have_a_peak_of_their_own():
    network, quantization = Network(), Quantization(0.5)
    source = network.input("x", TensorInfo((8, 32), DataType.QAsymmS8, quantization))
    weights = network.constant(np.ones((16, 32), np.int8), quantization=quantization)
    network.output("y", network.add(layers.FullyConnected(), source, weights, output=quantization))
    profile = profile_of(network)
    assert [(x.arithmetic, x.executed_flops) for x in profile.steps] == [("int8", 2 * 8 * 32 * 16)]
    assert list(profile.peaks) == ["float32", "int8"] and min(profile.peaks.values()) > 0


def test_halves_count_only_where_the_device_multiplies_them():
    right = "float16" if list_devices(cache_folder())[0].has_half else "float32"
    profile = profile_of(convolution(32, 1), precision="fp16", target="mali-g610")
    assert max(profile.steps, key=lambda x: x.flops).arithmetic == right
    assert set(profile.peaks) == {"float32", right}


def test_the_products_that_winograd_saves_do_not_count():
    heaviest = max(profile_of(convolution(64, 3), target="generic").steps, key=lambda x: x.flops)
    assert "winograd" in heaviest.kernel
    # A tile of 2x2 results takes 16 products in place of 36, and one of 4x4 takes 36 in place of 144.
    # The transforms add to that.
    assert 1.8 < heaviest.flops / heaviest.executed_flops < 144 / 36


def test_steps_of_several_types_share_their_time():
    steps = [step(["a"], 1, gflops=50), step(["b"], 3, gflops=400, arithmetic="int8")]
    assert of_peak(made(steps), steps) == (pytest.approx((1 * 0.5 + 3 * 1.0) / 4), "compute")
