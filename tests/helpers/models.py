"""Whole public models against LiteRT and ONNX Runtime, by the shared comparison tool."""

import functools
import runpy

from perf.float_model import float_model
from tests.helpers.harness import shared

FLOAT = ["mobilenet_v1_025_224_f32", "resnet8_cifar_f32", "deeplabv3_257_f32", "blazeface_f16", "mobilenet_v2_f32"]
INTEGER = ["mobilenet_v2_224_u8", "mobilenet_v2_224_i8", "resnet8_cifar_i8", "kws_dscnn_i8"]


def model_path(name, folder):
    if name != "mobilenet_v2_f32":
        return shared(f"models/{name}" if name.endswith(".onnx") else f"models/{name}.tflite")
    (folder / f"{name}.tflite").write_bytes(float_model(shared("models/mobilenet_v2_224_u8.tflite").read_bytes()))
    return folder / f"{name}.tflite"


@functools.cache
def _tool():
    return runpy.run_path(str(shared("tools/agree.py")))


def assert_agrees(name, folder, **options):
    passed, line = _tool()["check"](model_path(name, folder), **options)
    assert passed, line
