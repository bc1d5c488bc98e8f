"""The docs tell the truth."""

import re
import shlex
import shutil
import sys

import numpy as np
import onnx
from PIL import Image

from armnn_cl.cli import app
from armnn_cl.cli.demo import MODEL
from scripts import layer_docs
from tests.helpers.harness import ROOT
from tests.helpers.onnx_models import model, node


def test_the_page_of_layers_is_current():
    assert layer_docs.PAGE.read_text(encoding="utf-8") == layer_docs.page(), "run python -m scripts.layer_docs"


def test_the_example_of_building_a_network_runs():
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(encoding="utf-8"), re.DOTALL)
    names = {}
    exec(next(example for example in examples if "Network()" in example), names)
    assert list(names["network"].outputs) == ["y"]


def test_the_readmes_code_and_commands_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ARMNN_CL_TUNING_FILE", "tuning.json")
    shutil.copy(MODEL, "model.tflite")
    onnx.save(model([node("Relu", ["x"], ["y"])], {"x": np.zeros(3, np.float32)}), "model.onnx")
    Image.new("RGB", (40, 30)).save("photo.jpg")
    (tmp_path / "labels.txt").write_text("\n".join(f"class {letter}" for letter in "abcdefghij"))
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    for example in re.findall(r"```python\n(.*?)```", readme, re.DOTALL):
        exec(example, {})
    assert "GpuAcc []" in capsys.readouterr().out
    commands = [shlex.split(line, comments=True) for line in re.findall(r"^armnn-cl (.*)", readme, re.MULTILINE)]
    (tmp_path / "their_program.py").write_text("import onnxruntime as ort; ort.InferenceSession('model.onnx').executor")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    for words in commands:
        words = [sys.executable if word == "python" else word for word in words]
        assert not app([*words, *["--budget", "0.01"] * (words[0] == "tune")], standalone_mode=False)
    assert "class " in capsys.readouterr().out
    assert (tmp_path / "profile.html").is_file()


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings], (
                    page.name,
                    anchor,
                )
