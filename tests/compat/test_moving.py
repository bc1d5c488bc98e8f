"""Programs for LiteRT and ONNX Runtime print the same with only their import changed."""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from tests.helpers.executing import run, script
from tests.helpers.harness import FLOAT_ERROR, ROOT, shared

BUILT = Path.home() / ".cache/armnn-cl-models"


@pytest.fixture
def run_both(monkeypatch, capsys):
    """Gives what a program prints, what it prints after the change, and its variables then."""

    def both(name, old, new, *arguments):
        source = (ROOT / "tests/helpers/programs" / name).read_text(encoding="utf-8")
        assert source.count(f"import {old} as") == 1
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        printed = []
        for module in (old, new):
            exec(source.replace(f"import {old} as", f"import {module} as"), variables := {})
            printed.append(json.loads(capsys.readouterr().out))
        return *printed, variables

    return both


def on_host(front):
    return [layer.type for layer in front.executor.report.layers if layer.backend != "GpuAcc"]


@pytest.mark.slow
def test_an_ssd_program_for_litert(run_both):
    files = shared("models/ssd_mobilenet_v1_u8.tflite"), shared("inputs/chelsea.png")
    right, ours, variables = run_both(
        "detect_objects.py", "ai_edge_litert.interpreter", "armnn_cl.compat.litert", *files
    )
    assert ours["classes"] == right["classes"] and ours["classes"][0] == 16  # a cat
    assert ours["scores"] == right["scores"]
    np.testing.assert_allclose(ours["boxes"], right["boxes"], rtol=0, atol=FLOAT_ERROR)
    assert on_host(variables["interpreter"]) == ["DetectionPostProcess"]


@pytest.mark.slow
def test_a_ppocr_program_for_onnx_runtime(run_both, tmp_path):
    models = [BUILT / "ppocr_det.onnx", BUILT / "ppocr_rec.onnx"]
    if not all(path.is_file() for path in models):
        pytest.skip(f"the PP-OCR models are not in {BUILT}; ../shared/tools/build_models.py builds them")
    lines, page = ["Hello Mali 610", "One changed import"], Image.new("RGB", (320, 128), "white")
    for number, line in enumerate(lines):
        ImageDraw.Draw(page).text((24, 20 + 52 * number), line, "black", ImageFont.load_default(28))
    page.save(picture := tmp_path / "page.png")
    right, ours, variables = run_both("read_text.py", "onnxruntime", "armnn_cl.compat.onnxruntime", *models, picture)
    assert ours["lines"] == right["lines"] == lines and ours["boxes"] == right["boxes"]
    np.testing.assert_allclose(ours["scores"], right["scores"], rtol=0, atol=FLOAT_ERROR)
    assert on_host(variables["detector"]) == on_host(variables["reader"]) == []


def test_the_examples_of_the_manual_run(tmp_path):
    shutil.copy(ROOT / "armnn_cl/cli/digits.tflite", tmp_path / "model.tflite")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/moving.md").read_text(encoding="utf-8"), re.DOTALL)
    last = "from onnxruntime import InferenceSession; print(report.precision, InferenceSession.__module__)"
    done = run(tmp_path, script(tmp_path, "\n".join([*examples, last])))  # since install() cannot be undone
    assert done.stdout == "fp16 armnn_cl.compat.onnxruntime\n"
