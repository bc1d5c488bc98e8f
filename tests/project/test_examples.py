"""The examples run, and other processes give the serial results."""

import json
import multiprocessing
import re
import runpy
import shutil
import sys
import wave
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import onnx
import pytest
from PIL import Image

from armnn_cl import Executor
from armnn_cl.cli.demo import MODEL, draw_digit
from tests.helpers.harness import ROOT, python, shared, unavailable

ON_WORKER = {}


@pytest.fixture
def example(monkeypatch, capsys):
    """Runs an example in this process, and gives its lines."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run


@pytest.fixture(scope="module")
def digits():
    """An executor without fallback, ten batches, and their serial results."""
    generator = np.random.default_rng(2)
    batches = np.stack([draw_digit(number, generator)[None] for number in range(10)])
    with Executor(MODEL, ["GpuAcc"]) as executor:
        yield executor, batches, np.stack([executor.run(batch)["probabilities"] for batch in batches])


def test_classify(example, tmp_path):
    digit = draw_digit(3, np.random.default_rng(2))
    Image.fromarray((127.5 + 127.5 * digit[..., 0]).astype(np.uint8)).save(tmp_path / "three.png")
    (tmp_path / "labels.txt").write_text("\n".join("abcdefghij"))
    assert example("classify.py", MODEL, tmp_path / "three.png", tmp_path / "labels.txt")[0].endswith("  d")


@pytest.mark.slow
def test_detect(example, tmp_path):
    files = "models/ssd_mobilenet_v1_u8.tflite", "inputs/chelsea.png", "inputs/coco_labels.txt"
    best = example("detect.py", *map(shared, files), "--draw", tmp_path / "boxes.png")[0]
    left, top, right, bottom = map(int, re.search(r"cat from \((\d+), (\d+)\) to \((\d+), (\d+)\)", best).groups())
    assert left < 170 < 320 < right <= 451  # both eyes
    assert top < 110 < 240 < bottom <= 300  # and the nose
    assert Image.open(tmp_path / "boxes.png").getpixel((left, 150)) == (255, 0, 0)


def test_speak(example, tmp_path):
    """The voice here makes one sample of each sign's number, and adds noise."""
    if not shutil.which("espeak-ng"):
        unavailable("espeak-ng")
    voice = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 17]>
        voice (int64[1, n] input, int64[1] input_lengths, float[3] scales) => (float[1, n] output)
        <int64 first = {0}, float full = {32767}> {
            plain = Cast<to = 1>(input)  noise = RandomUniformLike(plain)  amount = Gather(scales, first)
            little = Mul(noise, amount)  noisy = Add(plain, little)  output = Div(noisy, full)
        }""")
    onnx.save(voice, tmp_path / "voice.onnx")
    settings = {
        "audio": {"sample_rate": 8000},
        "espeak": {"voice": "en-us"},
        "inference": {"noise_scale": 0.4, "length_scale": 1, "noise_w": 1},
        "phoneme_id_map": {sign: [ord(sign)] for sign in "^_$ ,?bimst"},
    }
    (tmp_path / "voice.onnx.json").write_text(json.dumps(settings))
    example("speak.py", tmp_path / "voice.onnx", "-Me, see tea?", tmp_path / "out.wav", "--seed", 0)
    with wave.open(str(tmp_path / "out.wav")) as file:
        assert (file.getframerate(), file.getnchannels()) == (8000, 1)
        assert "".join(map(chr, np.frombuffer(file.readframes(99), np.int16))) == "_".join("^mi, si ti?$")


def test_build_network(example):
    lines = example("build_network.py")
    assert [line.split()[-1] for line in lines[:3]] == ["GpuAcc"] * 3
    assert re.findall(r"\d+", lines[5]) == ["8", "8", "0", "0", "8", "8"]  # Sobel's slope at a step of one is 4


def test_stand_in(example):
    missing, result, backends = example("stand_in.py")
    assert missing == "needs a stand-in: com.example.Sort"
    assert re.findall(r"-?\d+", result) == ["-1", "-4", "-9", "-16", "-25"]
    assert backends == "GpuAcc CpuRef GpuAcc"


@pytest.mark.slow
def test_two_dask_workers_give_the_serial_results_and_load_once_each(digits):
    from distributed import Client

    from examples.dask_batches import local_cluster, spread

    def count_loads():
        load, Executor.loads = Executor.__setstate__, []
        Executor.__setstate__ = lambda self, state: Executor.loads.append(load(self, state))

    executor, batches, serial = digits
    with local_cluster() as cluster, Client(cluster) as client:
        client.run(count_loads)
        assert np.array_equal(spread(client, executor, batches), serial)
        workers = client.run(lambda dask_worker: (len(Executor.loads), dask_worker.state.executed_count > 0))
    assert list(workers.values()) == [(1, True)] * 2
    assert all(address.startswith("tcp://127.0.0.1:") for address in workers)


@pytest.mark.slow
def test_dask_batches(digits, tmp_path):
    _, batches, serial = digits
    np.save(tmp_path / "batches.npy", batches)
    done = python("examples/dask_batches.py", MODEL, tmp_path / "batches.npy", tmp_path / "results.npy")
    assert done.returncode == 0, done.stderr
    assert np.array_equal(np.load(tmp_path / "results.npy"), serial)


def keep(executor):
    ON_WORKER["executor"] = executor


def classify(batch):
    return ON_WORKER["executor"].run(batch)["probabilities"]


def test_a_pool_of_spawned_processes_gives_the_serial_results(digits):
    executor, batches, serial = digits
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), keep, (executor,)) as pool:
        assert np.array_equal(list(pool.map(classify, batches, timeout=300)), serial)
