"""Deformable convolutions, batch statistics and floats of 8 bits, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

from tests.helpers.fused_models import Noise, check_feeds, fused, runs
from tests.helpers.onnx_models import check_model, corrected_since, model, node


@corrected_since("has no DeformConv")
@runs(8)
def test_deformable_convolution(seed, backend):
    noise = Noise(seed)
    groups, group, stride, dilation = (noise.pick(1, 2) for _ in range(4))
    masked, constants = noise.pick(False, True), {"w": noise(6, 4 // group, 3, 2)} | noise.pick({}, {"b": noise(6)})
    feeds = []
    for batch, height, width in (2, 7, 6), (3, 5, 9):
        positions = (height - 2 * dilation) // stride + 1, (width + 1 - dilation) // stride + 1
        feed = {"x": noise(batch, 4, height, width), "offset": 2 * noise(batch, 12 * groups, *positions)}
        feeds.append(feed | ({"mask": noise(batch, 6 * groups, *positions)} if masked else {}))
    options = {"group": group, "offset_group": groups, "strides": [stride] * 2, "dilations": [dilation] * 2}
    axes = {"x": "b.hw", "offset": "b.yx", "mask": "b.yx"}
    proto = fused("DeformConv", "x w offset b mask", feeds[0], ["y"], constants, axes, "", pads=[1, 2, 0, 0], **options)
    proto.opset_import[0].version = 19
    check_feeds(proto, feeds[: 1 if backend == "GpuAcc" else None], backend)


def test_batch_normalization_with_its_own_statistics():
    noise, names = Noise(0), ["scale", "bias", "mean", "variance"]
    feed, outputs = {"x": noise(3, 4, 5, 2) + 3}, ["y", "new_mean", "new_variance"]
    normalization = node("BatchNormalization", ["x", *names], outputs, training_mode=1, momentum=0.7)
    check_model(model([normalization], feed, outputs, {name: abs(noise(4)) for name in names}), feed)


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("form", ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz"])
def test_casts_to_floats_of_eight_bits(form, saturate):
    noise = Noise(0)
    feed = {"x": np.append(noise(200) * 4 ** noise.random.uniform(-9, 9, 200), [np.nan, 0]).astype(np.float32)}
    feed["x"][abs(abs(feed["x"]) - 488) <= 8] = 470  # ONNX Runtime makes 448 of these, against the standard
    narrow = node("Cast", ["x"], ["narrow"], to=getattr(TensorProto, f"FLOAT8{form.upper()}"), saturate=saturate)
    proto = model([narrow, node("Cast", ["narrow"], ["y"], to=TensorProto.FLOAT)], feed, opset=19)
    check_model(proto, feed, error=0)


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_a_product_of_floats_of_eight_bits(dtype):
    noise = Noise(0)
    constants = {"w": (40 * noise(8, 6)).astype(dtype), "scales": abs(noise(6)), "zeros": np.zeros(6, dtype)}
    constants |= {"scale": np.float32(2**-8), "zero": np.zeros((), dtype)}
    nodes = [
        node("QuantizeLinear", ["x", "scale", "zero"], ["stored"]),
        node("DequantizeLinear", ["stored", "scale", "zero"], ["rounded"]),
        node("DequantizeLinear", ["w", "scales", "zeros"], ["weights"], axis=1),
        node("MatMul", ["rounded", "weights"], ["y"]),
    ]
    feed = {"x": noise(5, 8)}
    check_model(model(nodes, feed, constants=constants, opset=19), feed, ["GpuAcc", "CpuRef"])
