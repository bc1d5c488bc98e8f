"""No command destroys a file."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from armnn_cl import Executor, InputError
from armnn_cl.cli import main
from armnn_cl.cli.demo import MODEL
from armnn_cl.writing import Writer
from tests.helpers.harness import ROOT

X = np.ones((1, 4), np.float32)


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs a command line in a folder of a user's files. The model's external weights look like text."""
    monkeypatch.chdir(tmp_path)
    text = '<ir_version: 8, opset_import: ["": 17]> g (float[1, 4] x) => (float[1, 4] y) { y = Add(x, w) }'
    model = onnx.parser.parse_model(text)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.frombuffer(b"text" * 4, np.float32), "w"))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    Path("other.onnx").write_bytes(Path("m.onnx").read_bytes())
    Path("other.tflite").write_bytes(MODEL.read_bytes())
    np.save("x.npy", X)
    np.savez("arrays.npz", x=X)
    Image.new("RGB", (4, 4)).save("photo.jpg")
    Path("drawing.svg").write_text("<svg/>")
    Path("labels.txt").write_text("a\nb\nc\nd")
    Path("before.json").write_text('{"version": 1, "wall_ms": 1, "steps": []}')
    for link, target in ("link.json", "weights"), ("labels.npz", "labels.txt"), ("photo.npy", "photo.jpg"):
        Path(link).symlink_to(target)
    Path("to_new").symlink_to("new")
    os.link("before.json", "hard.json")

    def command(line):
        monkeypatch.setattr(sys, "argv", ["armnn-cl", *line.split(), "--backends", "CpuRef"])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return command


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("profile m.onnx --save m.onnx", "one of the inputs"),
        ("profile m.onnx --trace weights", "one of the inputs"),
        ("profile m.onnx x=x.npy --html ./x.npy", "one of the inputs"),
        ("profile m.onnx --compare before.json --save hard.json", "one of the inputs"),
        ("check m.onnx --html link.json", "one of the inputs"),
        ("verify m.onnx --save weights", "one of the inputs"),
        ("tune m.onnx x.npy --tuning-file x.npy", "one of the inputs"),
        ("run m.onnx --labels labels.txt -o labels.npz", "one of the inputs"),
        ("profile m.onnx --save new --html to_new", "two outputs"),
        ("verify m.onnx --save new --html new", "two outputs"),
        ("profile m.onnx --html photo.jpg", "holds a picture"),
        ("check m.onnx --html drawing.svg", "holds a picture"),
        ("run m.onnx -o photo.npy", "holds a picture"),
        ("profile m.onnx --save other.onnx", "holds a model"),
        ("verify m.onnx --html other.tflite", "holds a model"),
        ("profile m.onnx --trace x.npy", "holds arrays"),
        ("verify m.onnx --save arrays.npz", "holds arrays"),
        ("profile m.onnx --save .", "Is a directory"),
    ],
)
def test_a_file_that_would_be_lost_is_refused_before_the_load(command, monkeypatch, line, cause):
    before = snapshot()
    monkeypatch.setattr("armnn_cl.options.Setup.__init__", lambda *_, **__: pytest.fail("the model is loaded"))
    status, output, message = command(line)
    assert (status, output, snapshot()) == (2, "", before)
    assert cause in message


def test_the_executor_keeps_its_own_files(command):
    with pytest.raises(InputError, match="one of the inputs"):
        Executor("m.onnx", ["CpuRef"]).verify(X, save="weights")


def test_a_result_does_not_replace_another_input_of_the_folder(command):
    Path("in/in").mkdir(parents=True)
    np.save("in/in/a.npy", X)
    np.savez("in/a.npy.npz", x=X)
    status, _, message = command("run m.onnx in -o .")
    assert (status, list(np.load("in/a.npy.npz"))) == (2, ["x"])
    assert "one of the inputs" in message


def test_earlier_results_are_replaced_behind_their_links_and_keep_their_modes(command):
    Path("before.json").chmod(0o600)
    Path("latest").symlink_to("before.json")
    for _ in range(2):
        assert command("profile m.onnx --runs 1 --save latest --html page.jpg --trace to_new")[0] == 0
        assert command("run m.onnx -o arrays.npz")[0] == 0
    assert Path("latest").is_symlink() and Path("before.json").stat().st_mode & 0o777 == 0o600
    assert json.loads(Path("before.json").read_text())["runs"] == 1
    assert "traceEvents" in Path("new").read_text() and list(np.load("arrays.npz")) == ["y"]


def test_a_named_pipe_is_written_and_stays(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        Writer().check(pipe, pipe)
        Writer().write(pipe, b"report")
        assert reader.read() == b"report" and pipe.is_fifo()


def write_in_a_process(name, **keywords):
    program = f"from armnn_cl.writing import Writer; print('a'); Writer().write({name!r}, b'b' * 99); print('c')"
    return subprocess.run([sys.executable, "-B", "-c", program], cwd=ROOT, stderr=subprocess.PIPE, **keywords)


def test_standard_output_keeps_its_order_in_a_file(tmp_path):
    with (tmp_path / "log").open("w") as log:
        write_in_a_process("/dev/stdout", stdout=log, check=True)
    assert (tmp_path / "log").read_text() == f"a\n{'b' * 99}c\n"


def test_a_full_disk_leaves_the_earlier_file(tmp_path):
    (file := tmp_path / "earlier.json").write_text("{}")
    done = write_in_a_process(
        str(file), stdout=subprocess.DEVNULL, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9))
    )
    assert b"InputError: cannot write" in done.stderr
    assert (file.read_text(), list(tmp_path.iterdir())) == ("{}", [file])
