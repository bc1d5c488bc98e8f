"""Whole public models."""

import numpy as np
import pytest

import armnn_cl
from tests.helpers.harness import command, shared
from tests.helpers.models import FLOAT, INTEGER, assert_agrees

ALL_ON_GPU = [
    "basic_pitch_f32",
    "face_sparse_f16",
    "magenta_style_transfer",
    "mnist_lstm_f32",
    "movenet_lightning_i8",
    "selfie_seg_f16",
    "yolox_nano.onnx",
    "yolox_nano_f16",
]
OTHERS = ["dtln_1_hybrid", "kws_dscnn_hybrid", "kws_dscnn_i16x8", "mnist_lstm_i8", "okay_nabu_i8", "recommendation_rnn"]
OTHERS += ["mnist.onnx", "shufflenet_v2_qop.onnx", "silero_vad.onnx", "squeezenet_f16.onnx", "ultraface_rfb320.onnx"]
EXACT = [*FLOAT, *INTEGER, "ssd_mobilenet_v1_u8"]
QUICK = ["mobilenet_v2_224_u8", "ssd_mobilenet_v1_u8", "yolox_nano.onnx", "mnist_lstm_f32", "silero_vad.onnx"]
NAMES = [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in (*EXACT, *ALL_ON_GPU, *OTHERS)]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("backends", [["GpuAcc", "CpuRef"], ["CpuRef"]], ids="+".join)
def test_a_model_agrees_with_its_runtime(name, backends, tmp_path):
    no_fallback = "GpuAcc" in backends and name in (*FLOAT, *INTEGER, *ALL_ON_GPU)
    assert_agrees(name, tmp_path, exact=name in EXACT, no_fallback=no_fallback, backends=backends)


def test_only_the_post_processing_of_ssd_falls_back():
    report = armnn_cl.check(shared("models/ssd_mobilenet_v1_u8.tflite"))
    (layer,) = [layer for layer in report.layers if layer.backend != "GpuAcc"]
    assert (layer.type, layer.backend) == ("DetectionPostProcess", "CpuRef")
    assert "sorts and suppresses boxes" in layer.reasons[0]


def test_the_transposes_of_yolox_cancel():
    assert sum(node.type == "Transpose" for node in armnn_cl.load(shared("models/yolox_nano_f16.tflite")).nodes) <= 6


def test_posenet_runs_only_with_a_stand_in():
    model = shared("models/posenet_decoder_i8.tflite")
    done = command("check", model)
    assert done.returncode == 1
    assert "PosenetDecoderOp is not supported" in done.stdout

    def decode(heatmaps, *_):
        return [np.float32(heatmaps.shape)] * 4

    executor = armnn_cl.Executor(model, ["CpuRef"], stand_ins={"PosenetDecoderOp": decode})
    assert executor.run(np.zeros((1, 353, 481, 3), np.uint8))["poses"].tolist() == [1, 23, 31, 17]


def test_a_photo_gets_its_class():
    files = [shared("models/mobilenet_v2_224_u8.tflite"), shared("inputs/coffee.png")]
    done = command("run", *files, "--labels", shared("inputs/imagenet_labels.txt"), "--backends", "GpuAcc")
    assert "espresso" in done.stdout.splitlines()[1]


def test_check_sees_the_whole_of_a_model_with_a_branch_and_open_sizes():
    report = armnn_cl.check(shared("models/silero_vad.onnx"))
    assert "UnidirectionalSequenceLstm" in [layer.type for layer in report.layers]
