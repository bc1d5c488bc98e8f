"""Other people's programs give the same answers under `exec --strict` as without it, and give them on the GPU.

PROGRAMS_PYTHON names a Python with `tests/helpers/programs/requirements.txt`, and WHEEL_PYTHON one with only our wheel.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from armnn_cl.cli.demo import MODEL
from tests.helpers import program_folders
from tests.helpers.executing import execute, run
from tests.helpers.harness import FLOAT_ERROR, HALF_ERROR, ROOT, difference, unavailable

pytestmark = pytest.mark.drivers
PROGRAMS = ROOT / "tests/helpers/programs"
VOICE = Path.home() / ".cache/armnn-cl-models/piper.onnx"


def python(variable="PROGRAMS_PYTHON"):
    return os.environ.get(variable) or unavailable(f"the Python that {variable} names")


def has(folder, interpreter, package):
    source = f"import importlib.util; print(bool(importlib.util.find_spec({package!r})))"
    return run(folder, [interpreter, "-c", source]).stdout == "True\n"


def assert_alike(ours, right, error=FLOAT_ERROR):
    ours, right = (json.loads(done.stdout.splitlines()[-1]) for done in (ours, right))
    assert list(ours) == list(right) and all(right.values())
    for name, values in right.items():
        if np.array(values).dtype.kind == "f":
            assert not difference(np.array(ours[name]), np.array(values), error=error), name
        else:
            assert ours[name] == values


def compare(folder, package, *arguments, error=FLOAT_ERROR):
    """Return what the summary says of each model."""
    command = [python(), str(PROGRAMS / f"use_{package}.py"), str(folder), *arguments]
    ours = execute(folder, command, "--strict")
    assert_alike(ours, run(folder, command), error)
    assert ours.models and all(usage["gpu_share"] >= 0.9 for usage in ours.models.values()), ours.stderr
    return ours.models


@pytest.mark.parametrize(("package", "models"), {"insightface": 2, "rapidocr": 3, "onnx_asr": 3}.items())
def test_a_library(tmp_path, package, models):
    getattr(program_folders, package)(tmp_path)
    assert len(compare(tmp_path, package)) == models


def test_fastembed_and_its_pool_of_workers(tmp_path):
    program_folders.fastembed(tmp_path)
    usage = compare(tmp_path, "fastembed")["model.onnx"]
    assert usage["runs"] == 3 and usage["processes"] > 1


def test_a_server_whose_workers_are_forked(tmp_path):
    program_folders.insightface(tmp_path)
    assert compare(tmp_path, "gunicorn")["recognizer.onnx"]["runs"] == 3


def test_piper(tmp_path):
    if not (VOICE.is_file() and has(tmp_path, python(), "piper")):
        pytest.skip(f"needs piper-tts, and a voice as {VOICE}")
    for name in ("piper.onnx", "piper.onnx.json"):
        (tmp_path / name).symlink_to(VOICE.with_name(name))
    compare(tmp_path, "piper", error=1e-4)  # as for other whole trained models; FLOAT_ERROR is for a few layers


@pytest.fixture(scope="module")
def yolo_folder(tmp_path_factory):
    if not has(folder := tmp_path_factory.mktemp("yolo"), python(), "ultralytics"):
        pytest.skip("needs ultralytics, which brings PyTorch and is too large for CI")
    program_folders.picture(folder)
    run(folder, [python(), str(PROGRAMS / "export_yolo.py"), str(folder)])
    return folder


@pytest.mark.parametrize(("export", "sizes"), {"dynamic": ["160", "224"], "half": ["160"], "nms": ["160"]}.items())
def test_ultralytics(yolo_folder, export, sizes):
    compare(yolo_folder, "ultralytics", f"{export}.onnx", *sizes, error=HALF_ERROR if export == "half" else FLOAT_ERROR)


def test_the_wheel_needs_neither_the_checkout_nor_the_real_packages(tmp_path):
    wheel = Path(python("WHEEL_PYTHON"))
    assert not any(has(tmp_path, wheel, package) for package in ("onnxruntime", "ai_edge_litert", "tflite_runtime"))
    where = run(tmp_path, [wheel, "-c", "import armnn_cl; print(armnn_cl.__file__)"], PYTHONPATH="").stdout
    assert Path(where).is_relative_to(wheel.parents[1])
    program_folders.insightface(tmp_path)
    shutil.copy(MODEL, tmp_path / "digits.tflite")
    program = [shutil.copy(PROGRAMS / "use_both.py", tmp_path), "."]
    command = [wheel.with_name("armnn-cl"), "exec", "--strict", "--summary", "summary.json", "--", wheel, *program]
    assert_alike(run(tmp_path, command, PYTHONPATH=""), run(tmp_path, [sys.executable, *program]))
    models = json.loads((tmp_path / "summary.json").read_text())["models"]
    assert [(usage["runs"], usage["gpu_share"]) for usage in models] == [(1, 1)] * 2
