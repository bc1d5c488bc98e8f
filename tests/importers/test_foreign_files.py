"""A file of another kind gets a message that names it, and says what to use instead."""

import io
import pickle
import zipfile

import onnxruntime
import pytest

import armnn_cl
from armnn_cl.compat.litert import Interpreter
from perf.scaling import as_onnx, as_tflite


def archive(*members):
    with zipfile.ZipFile(contents := io.BytesIO(), "w") as file:
        for member in members:
            file.writestr(member, b"\1" * 100)
    return contents.getvalue()


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:12\nsize 3\n", "Git LFS pointer.*git lfs pull"),
        (b"\x10\0\0\0ARMN" + bytes(40), r"Arm NN network.*\.tflite or \.onnx"),
        (b"RKNN" + bytes(40), r"Rockchip.*\.tflite or \.onnx"),
        (archive("hand_detector.tflite", "hand_landmarks_detector.tflite"), "MediaPipe.*unzip"),
        (b"\0\0" + archive("face_detector.tflite"), "MediaPipe.*unzip"),
        (archive("best/data.pkl", "best/data/0"), "PyTorch.*torch.onnx.export"),
        (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "PyTorch.*torch.onnx.export"),
        (pickle.dumps(0x1950A86A20F9469CFC6C, 4), "PyTorch.*torch.onnx.export"),
        (archive("notes.txt"), "not a TFLite model"),
    ],
    ids=range(9),
)
def test_the_content_tells(contents, words, tmp_path):
    (path := tmp_path / "misnamed.onnx").write_bytes(contents)
    for load in (lambda: armnn_cl.Executor(path), lambda: armnn_cl.check(contents), lambda: Interpreter(path)):
        with pytest.raises(armnn_cl.ModelError, match=words):
            load()


def test_what_onnx_runtime_saves(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(path := tmp_path / "model.ort"), 3
    onnxruntime.InferenceSession(as_onnx(3), options, ["CPUExecutionProvider"])
    with pytest.raises(armnn_cl.ModelError, match=r"ONNX Runtime's own \.ort format.*\.onnx file"):
        armnn_cl.check(path.read_bytes())


@pytest.mark.parametrize(("name", "words"), [("a.rknn", "Rockchip"), ("a.PT", "PyTorch"), ("a.armnn", "Arm NN")])
def test_the_name_tells_only_if_the_content_does_not(name, words, tmp_path):
    (path := tmp_path / name).write_bytes(b"\xff" * 64)
    with pytest.raises(armnn_cl.ModelError, match=f"By its name.*{words}"):
        armnn_cl.check(path)
    for contents in (as_onnx(3), as_tflite(3) + archive("labels.tflite")):
        path.write_bytes(contents)
        assert armnn_cl.check(path).layers
