"""Short-time Fourier transforms, and the phases that vocoders take of them."""

import numpy as np
import pytest

from armnn_cl import Executor, check
from tests.helpers.harness import assert_same
from tests.helpers.onnx_models import model, node, onnx_runtime

PHASE = [  # as PyTorch exports torch.angle
    node("STFT", ["x", "step", "window"], ["spectrum"]),
    node("Gather", ["spectrum", "first"], ["real"], axis=3),
    node("Gather", ["spectrum", "second"], ["imaginary"], axis=3),
    node("Div", ["imaginary", "real"], ["slope"]),
    node("Atan", ["slope"], ["angle"]),
    node("Greater", ["imaginary", "zero"], ["above"]),
    node("Less", ["real", "zero"], ["left"]),
    node("Add", ["angle", "pi"], ["raised"]),
    node("Sub", ["angle", "pi"], ["lowered"]),
    node("Where", ["above", "raised", "lowered"], ["turned"]),
    node("Where", ["left", "turned", "angle"], ["y"]),
]


def signal(*shape):
    return {"x": np.random.default_rng(shape).normal(size=shape).astype(np.float32)}


def constants(length, step):
    window = np.hanning(length + 1)[:length].astype(np.float32)
    return {"step": step, "window": window, "first": 0, "second": 1, "zero": np.float32(0), "pi": np.float32(np.pi)}


@pytest.mark.parametrize(
    ("length", "step", "parts", "open_axes", "target"),
    [(20, 5, 1, (1,), "mali-g610"), (32, 12, 1, (0, 1), None), (9, 4, 2, (), "mali-g610")],
)
def test_the_gpu_transforms_frames(length, step, parts, open_axes, target):
    nodes = [node("STFT", ["x", "step", "window"], ["y"], onesided=int(parts == 1))]
    feeds = [signal(1, 103, parts), signal(1, length, parts), signal(3, 61, parts)][: 1 + len(open_axes)]
    proto = model(nodes, feeds[0], constants=constants(length, step), open_axes=open_axes)
    with Executor(proto.SerializeToString(), ["GpuAcc"], target=target) as executor:
        for feed in feeds:
            assert_same(executor.run(feed), onnx_runtime(proto, feed))


def test_long_frames_get_a_fast_transform():
    proto = model([node("STFT", ["x", "step", "window"], ["y"])], signal(1, 5000, 1), constants=constants(2048, 512))
    assert [layer.backend for layer in check(proto.SerializeToString()).layers] == ["CpuRef"]


@pytest.mark.parametrize("backend", ["GpuAcc", "CpuRef"])
def test_phases_are_those_of_pytorch_and_never_nan(backend):
    feed, given = signal(1, 400, 1), constants(20, 5)
    feed["x"][:, 200:] = np.repeat([-0.029, 0], 100)[:, None]
    (phases,) = Executor(model(PHASE, feed, constants=given).SerializeToString(), [backend]).run(feed)["y"]
    frames = np.lib.stride_tricks.sliding_window_view(feed["x"].ravel().astype(np.float64), 20)[::5]
    right = np.angle(np.fft.rfft(frames * given["window"]))
    assert np.isfinite(phases).all()
    np.testing.assert_allclose(phases[:36], right[:36], atol=1e-4)


def test_an_exact_transform_keeps_the_phase_of_the_export():
    feed = {"x": signal(1, 100, 1)["x"] - 9}
    proto = model(PHASE, feed, constants=constants(16, 4))
    ours = Executor(proto.SerializeToString(), ["CpuRef"]).run(feed)["y"]
    np.testing.assert_array_equal(ours[..., 0], onnx_runtime(proto, feed)["y"][..., 0])


def test_other_quotients_of_zeros_are_nan():
    feed = {"x": np.zeros(3, np.float32)}
    proto = model([node("Div", ["x", "x"], ["q"]), node("Atan", ["q"], ["y"])], feed)
    assert np.isnan(Executor(proto.SerializeToString(), ["CpuRef"]).run(feed)["y"]).all()
