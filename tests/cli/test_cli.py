"""The command line, as a user sees it."""

import contextlib
import fcntl
import json
import os
import pty
import re
import shutil
import struct
import subprocess
import sys
import termios
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest
from PIL import Image

from armnn_cl import Executor
from armnn_cl.cli.demo import MODEL, draw_digit
from armnn_cl.cli.labels import read_labels
from tests.helpers.cases.drawing import F32, Draw
from tests.helpers.harness import ROOT, command, python
from tests.helpers.onnx_models import model, node

NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


@pytest.fixture
def no_driver(tmp_path):
    """Variables that hide every driver. PyPI's PoCL lies inside pyopencl, so a copy of that goes without it."""
    (tmp_path / "vendors").mkdir()
    package = Path(cl.__file__).parent
    shutil.copytree(package, tmp_path / "pyopencl", ignore=shutil.ignore_patterns("*.icd", "libpocl*"))
    return {"OCL_ICD_VENDORS": tmp_path / "vendors", "OCL_ICD_FILENAMES": "", "PYTHONPATH": tmp_path}


def test_the_demo_reads_its_digit():
    done = command("demo")
    assert done.returncode == 0, done.stderr
    for part in ("Device: ", "4 of 4 layers run on GpuAcc", "Drew a 7; the network reads 7", "convolution_"):
        assert part in done.stdout
    assert MODEL.stat().st_size < 100_000


def test_the_demo_model_reads_new_drawings():
    generator, executor = np.random.default_rng(1), Executor(MODEL, ["CpuRef"])
    read = [executor.run(draw_digit(number % 10, generator)[None])["probabilities"].argmax() for number in range(100)]
    assert np.mean(read == np.arange(100) % 10) >= 0.95


def test_without_a_driver_cpuref_runs_after_one_warning(no_driver):
    done = command("demo", **no_driver)
    assert done.returncode == 0
    assert "the network reads 7" in done.stdout
    assert "GpuAcc: there is no OpenCL device" in done.stdout
    (warning,) = done.stderr.splitlines()
    assert warning.startswith("warning: there is no OpenCL device, so CpuRef runs every layer")


def test_without_a_driver_gpuacc_alone_is_an_error(no_driver):
    done = command("run", MODEL, "--backends", "GpuAcc", **no_driver)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert done.stderr.startswith("error: there is no OpenCL device")
    listed = command("devices", "--json", **no_driver)
    assert json.loads(listed.stdout)["devices"] == []
    assert json.loads(listed.stdout)["problems"]


def test_check_and_kernels_need_no_opencl(tmp_path):
    script = "import sys; sys.modules['pyopencl'] = None; from armnn_cl.cli import main; main()"
    assert python("-c", script, "check", MODEL, "--html", tmp_path / "page.html").returncode == 0
    assert "kernel void convolution_" in (tmp_path / "page.html").read_text(encoding="utf-8")
    (tmp_path / "page.html").unlink()
    done = python("-c", script, "kernels", MODEL, "-o", tmp_path, "--target", "mali-g610", "--json")
    launches = json.loads(done.stdout)["launches"]
    assert [launch["layers"] for launch in launches] == [["edges"], ["strokes"], ["classes"], ["probabilities"]]
    assert {f"{launch['kernel']}.cl" for launch in launches} == {file.name for file in tmp_path.glob("*.cl")}
    assert all(
        whole % part == 0 for x in launches for whole, part in zip(x["global_size"], x["local_size"], strict=True)
    )


@pytest.mark.parametrize("form", ["picture", "array"])
def test_run_names_the_top_class(cli, tmp_path, form):
    digit, labels = draw_digit(3, np.random.default_rng(2)), tmp_path / "labels.txt"
    labels.write_text("\n".join(NAMES))
    if form == "picture":
        file = tmp_path / "three.png"
        Image.fromarray((127.5 + 127.5 * digit[..., 0]).astype(np.uint8)).resize((56, 56)).save(file)
    else:
        np.save(file := tmp_path / "three.npy", digit[None])
    status, output, _ = cli("run", MODEL, file, "--labels", labels, "--backends", "CpuRef")
    assert status == 0
    assert output.splitlines()[1].endswith("three (3)")


@pytest.mark.parametrize("text", ["a b\nc\n", "\ufeffa b\r\nc\r\n\r\n", "0  a b\n1  c", "0:a b\n\n1:c\n"])
def test_label_files_as_people_save_them(tmp_path, text):
    (tmp_path / "labels.txt").write_bytes(text.encode())
    assert read_labels(tmp_path / "labels.txt") == {0: "a b", 1: "c"}


def test_json_has_the_promised_keys(cli):
    profile = json.loads(cli("profile", MODEL, "--json", "--runs", "2", "--override", "classes=CpuRef")[1])
    assert profile["wall_ms"] > 0
    assert [step["backend"] for step in profile["steps"]] == ["GpuAcc", "GpuAcc", "CpuRef", "GpuAcc"]
    assert {"kernel", "layers", "backend", "ms", "flops", "bytes"} <= profile["steps"][0].keys()
    layer = json.loads(cli("check", MODEL, "--json")[1])["layers"][0]
    assert layer.items() >= {"name": "edges", "type": "Convolution2d", "backend": "GpuAcc", "reasons": []}.items()
    assert "QAsymmU8" in json.loads(cli("ops", "--json")[1])["Convolution2d"]["GpuAcc"]
    assert json.loads(cli("devices", "--json")[1])["devices"][0]["target"]


def test_check_exits_1_and_keeps_names_as_text(cli, tmp_path):
    draw, name = Draw(), "[red]\x1b[2J\n*/"
    result = draw.operator("Odd\x07", [draw.source((2,), F32)], [draw.tensor((2,), F32, name=name)])
    (tmp_path / "odd.tflite").write_bytes(draw.finish(result))
    status, output, _ = cli("check", tmp_path / "odd.tflite")
    assert status == 1
    assert r"[red]\x1b[2J\n*/ (StandIn) has no backend" in output
    assert r"Odd\x07 is not supported: it is a custom operator" in output
    assert output.replace("\n", "").isprintable()
    status, _, messages = cli("run", tmp_path / "odd.tflite")
    assert status == 2
    assert messages.replace("\n", "").isprintable()


def test_require_exits_1_on_any_fallback(cli):
    assert cli("check", MODEL, "--require", "GpuAcc")[::2] == (0, "")
    assert cli("check", MODEL, "--override", "classes=CpuRef")[::2] == (0, "")
    status, output, messages = cli("check", MODEL, "--override", "classes=CpuRef", "--require", "GpuAcc", "--json")
    assert (status, messages) == (1, "GpuAcc is required, but does not run 1 layer\n")
    assert json.loads(output)["causes"][0]["layers"] == ["classes"]


def test_targets_come_side_by_side(cli, tmp_path):
    large = np.broadcast_to(F32.type(0), (200, 2**20))  # more than an Adreno's largest buffer
    (file := tmp_path / "large.onnx").write_bytes(model([node("Abs", ["x"], ["y"])], {"x": large}).SerializeToString())
    status, output, messages = cli("check", file, "--target", "generic", "--target", "adreno", "--require", "GpuAcc")
    assert (status, messages) == (1, "GpuAcc is required, but does not run 1 layer for adreno\n")
    rows = [line.split() for line in output.splitlines()]
    assert ["generic", "adreno"] in rows
    assert ["Layers", "on", "GpuAcc", "1", "0"] in rows
    assert output.index("For adreno") < output.index("A tensor is too large for the device")
    both = json.loads(cli("check", file, "--target", "generic,adreno", "--json")[1])["targets"]
    assert both == [json.loads(cli("check", file, "--target", name, "--json")[1]) for name in ("generic", "adreno")]


def test_check_fits_a_terminal_and_keeps_names_as_text(tmp_path):
    names = ["<script>alert(1)</script>", "\x1b]0;title\x07\x1b[2J\x9b1m", "block/" * 40 + "last", "a/first;" * 50]
    nodes = [node("Neg" if n % 2 else "Abs", [f"t{n}"], [f"t{n + 1}"], name=name) for n, name in enumerate(names)]
    (file := tmp_path / "odd.onnx").write_bytes(model(nodes, {"t0": np.ones(2, F32)}, ["t4"]).SerializeToString())
    overrides = [word for name in names for word in ("--override", f"{name}=CpuRef")][2:]
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    words = [sys.executable, "-m", "armnn_cl", "check", file, *overrides]
    settings = {name: value for name, value in os.environ.items() if name != "COLUMNS"} | {"TERM": "xterm"}
    with subprocess.Popen(words, stdin=theirs, stdout=theirs, env=settings, cwd=ROOT) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError), os.fdopen(ours, "rb", 0) as terminal:  # Linux ends it with an error
            while chunk := terminal.read(4096):
                shown += chunk
    assert process.returncode == 0
    lines = re.sub(r"\x1b\[[01]m", "", shown.decode()).split("\r\n")  # a table's headings are bold
    assert all(line.isprintable() and len(line) <= 80 for line in lines)
    for part in (names[0], r"\x1b]0;title\x07\x1b[2J\x9b1m (", "block/last (", "a/first;… ("):
        assert any(part in line for line in lines)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "missing.tflite"], "No such file"),
        (["check", "half.tflite"], "truncated"),
        (["check", "text.txt"], "not a TFLite model"),
        (["run", MODEL, "missing.png"], "No such file"),
        (["run", MODEL, "text.txt"], "cannot identify image"),
        (["run", MODEL, "doubles.npy"], "is float64; must be float32"),
        (["run", MODEL, "text.txt", "text.txt"], "2 files are given"),
        (["run", MODEL, "--labels", "missing.txt"], "No such file"),
        (["run", MODEL, "--device", "Voodoo"], "no OpenCL device 'Voodoo'"),
        (["run", MODEL, "--backends", "Gpu"], "no backend 'Gpu'"),
        (["check", MODEL, "--shape", "picture=1,2"], "must have (1, 28, 28, 1)"),
        (["check", MODEL, "--shape", "picture=a"], "must be numbers"),
        (["check", MODEL, "--override", "edges"], "must be NAME=VALUE"),
        (["check", MODEL, "--require", "Gpu"], "no backend 'Gpu'"),
        (["check", MODEL, "--target", "cpu", "--target", "voodoo"], "'voodoo'"),
        (["check", MODEL, "--target", "cpu,generic", "--backends", "CpuRef"], "no targets to compare"),
        (["check", MODEL, "--html", "missing/page.html"], "cannot write"),
        (["check", "copy.tflite", "--html", "copy.tflite"], "it is one of the inputs"),
        (["kernels", MODEL, "--target", "cpu", "-o", "text.txt"], "cannot write"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    Path("half.tflite").write_bytes(MODEL.read_bytes()[:20_000])
    shutil.copy(MODEL, "copy.tflite")
    Path("text.txt").write_text("some words in a file")
    np.save("doubles.npy", np.zeros((1, 28, 28, 1)))
    status, output, messages = cli(*arguments)
    assert (status, output, messages.count("\n")) == (2, "", 1)
    assert messages.startswith("error: ")
    assert cause in messages


def test_run_fits_pictures_and_random_data_to_open_channels_first_inputs(cli, tmp_path):
    feed, weights = {"x": np.ones((1, 3, 9, 9), F32)}, np.eye(3, dtype=F32)[..., None, None] * np.ones((3, 3), F32) / 9
    nodes = [node("Conv", ["x", "w"], ["mean"]), node("ReduceMean", ["mean"], ["y"], axes=[2, 3], keepdims=0)]
    proto = model(nodes, feed, constants={"w": weights}, open_axes=[2, 3])
    (tmp_path / "colour.onnx").write_bytes(proto.SerializeToString())
    Image.new("RGB", (7, 5), (255, 0, 255)).save(tmp_path / "magenta.png")
    arguments = ["run", tmp_path / "colour.onnx", "--backends", "CpuRef"]
    assert cli(*arguments, tmp_path / "magenta.png")[1].split()[-3:] == ["1", "-1", "1"]
    assert cli(*arguments)[0] == 0
