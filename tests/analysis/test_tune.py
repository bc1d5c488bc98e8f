"""The tuner, on a clock that the tests set, and its file."""

import json
import multiprocessing
import os
import signal
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

from armnn_cl import DataType, Error, Executor, InputError, Network, TensorInfo, layers
from armnn_cl.analysis import tune
from armnn_cl.analysis.trial import Trial
from armnn_cl.analysis.tuning_file import TuningFile
from armnn_cl.compiler.tuning_keys import tuning_keys
from tests.helpers.harness import ROOT, assert_same, command, lowered
from tests.helpers.planting import broken, chain, idle, plant, renamed, skewed

SECONDS = {"default": 1.0, "slow": 2.0, "barely": 0.99, "fast": 0.5, "faster": 0.4}  # any other takes 0.1
DEVICE = {"backends": ["GpuAcc"], "target": "generic"}  # separate kernels, so that all rounds share one program


@pytest.fixture
def file(tmp_path):
    return tmp_path / "folder" / "tuning.json"


@pytest.fixture
def clock(monkeypatch):
    """The kernels run and are checked, but their labels say how long they take."""
    step_seconds = Trial.step_seconds

    def by_label(self, feed):
        return {key: SECONDS.get(self.taken[key], 0.1) for key in step_seconds(self, feed)}

    monkeypatch.setattr(Trial, "step_seconds", by_label)
    monkeypatch.setattr(Trial, "run_seconds", lambda self, feed: sum(by_label(self, feed).values()))
    monkeypatch.setattr(tune, "LEAST_PAIRS", 1)
    monkeypatch.setattr(tune, "MOST_PAIRS", 1)


def offering(monkeypatch, *labels):
    plant(monkeypatch, lambda _, right: [renamed(right, label) for label in ("default", *labels)])


def labels_of(executor, x):
    timings = []
    executor._plans.run({"x": x}, {}, timings)
    return [timing.label for timing in timings if timing.nodes]


def labels_at_load(network, x, file, **options):
    return labels_of(Executor(network, **DEVICE | options, tuning_file=file), x)


def test_the_fastest_right_candidate_wins_and_later_loads_take_it(monkeypatch, clock, file):
    def offer(name, right):
        wrong = [skewed(right, "skewed"), idle("idle")]
        others = {
            "a": [*wrong, renamed(right, "fast"), renamed(right, "slow")],
            "b": [renamed(right, "fast"), renamed(right, "faster"), *wrong],  # behind the idle one in its round
            "c": [renamed(right, "barely"), renamed(right, "slow")],
        }
        return [renamed(right, "default"), *others[name]]

    plant(monkeypatch, offer)
    network, x = chain()
    executor = Executor(network, **DEVICE, tuning_file=file)
    result = executor.tune()
    rejected = {"skewed": "wrong", "idle": "wrong"}
    assert [step.rejected for step in result.steps] == [rejected, rejected, {}]
    assert (result.complete, result.untuned_ms, result.tuned_ms) == (True, 3000, pytest.approx(1900))
    assert [step.chosen for step in result.steps] == labels_of(executor, x) == ["fast", "faster", "default"]
    assert_same(executor.run(x), Executor(network, ["CpuRef"]).run(x))
    assert labels_at_load(network, x, file) == ["fast", "faster", "default"]
    monkeypatch.setenv("ARMNN_CL_TUNING_FILE", str(file))
    assert labels_at_load(network, x, None) == ["fast", "faster", "default"]
    offering(monkeypatch, "faster")  # a later release, which has no "fast"
    assert labels_at_load(network, x, file) == ["default", "faster", "default"]
    assert Executor(network, **DEVICE, precision="fp16")._plans.tuned == {}


def test_a_candidate_that_does_not_build_costs_the_others_nothing(monkeypatch, clock, file):
    def offer(name, right):
        return [renamed(right, "default"), broken(right, "broken") if name == "b" else renamed(right, "fast")]

    plant(monkeypatch, offer)
    steps = Executor(chain()[0], **DEVICE, tuning_file=file).tune().steps
    assert [(x.chosen, x.rejected) for x in steps] == [("fast", {}), ("default", {"broken": "failed"}), ("fast", {})]


def test_a_wrong_default_gives_way_to_a_slower_candidate(monkeypatch, clock, file):
    plant(monkeypatch, lambda name, right: [skewed(right, "default", 1 + (name == "b")), renamed(right, "slow")])
    network, x = chain()
    Executor(network, **DEVICE, tuning_file=file).tune()
    assert labels_at_load(network, x, file) == ["default", "slow", "default"]


def test_dead_results_prove_nothing(monkeypatch, clock, file):
    plant(monkeypatch, lambda _, right: [renamed(right, "default"), skewed(right, "skewed", 2)])
    (step,) = Executor(chain([1], -1e6, (0, 6))[0], **DEVICE, tuning_file=file).tune().steps
    assert (step.chosen, step.rejected) == ("default", {"skewed": "unchecked"})


def test_a_choice_that_slows_whole_runs_is_dropped(monkeypatch, clock, file):
    offering(monkeypatch, "fast")
    monkeypatch.setattr(Trial, "run_seconds", lambda self, feed: 1.0 + bool(self._wanted))
    network, x = chain()
    result = Executor(network, **DEVICE, tuning_file=file).tune()
    assert result.tuned_ms == result.untuned_ms
    assert labels_at_load(network, x, file) == ["default"] * 3


def test_an_interrupted_run_keeps_what_it_found_and_the_next_goes_on(monkeypatch, clock, file):
    offering(monkeypatch, "slow", "fast", "faster")
    (network, x), start, rounds = chain(), Trial.start, []

    def interrupted(self, feed):
        rounds.append(set(self._wanted.values()))
        if len(rounds) == 4:
            raise KeyboardInterrupt
        start(self, feed)

    monkeypatch.setattr(Trial, "start", interrupted)
    executor = Executor(network, **DEVICE, tuning_file=file)
    with pytest.raises(KeyboardInterrupt):
        executor.tune()
    assert labels_of(executor, x) == labels_at_load(network, x, file) == ["fast"] * 3
    result = executor.tune(budget=1e-9)
    assert (result.complete, result.steps[0].chosen) == (False, "fast")
    rounds[:] = [None] * 4
    executor.tune()
    assert rounds[4:] == [set(), {"fast"}, {"faster"}, {"slow"}, {"faster"}]


def test_tuning_leaves_the_state_alone(monkeypatch, clock, file):
    offering(monkeypatch, "fast")
    network, info = Network(), TensorInfo((8, 16), DataType.Float32)
    total, x = network.state("total", info), chain()[1]
    total.next = network.add(layers.Addition(), total.current, network.input("x", info))
    network.output("y", network.add(layers.FullyConnected(), total.next, network.constant(np.eye(16, dtype="f"))))
    executor = Executor(network, **DEVICE, tuning_file=file)
    executor.run(x)
    assert executor.tune(x).steps[0].chosen == "fast"
    assert_same(executor.run(x), {"y": 2 * x})


def test_bad_use_is_refused(file):
    network = chain()[0]
    with pytest.raises(InputError, match="GpuAcc is not among"):
        Executor(network, ["CpuRef"]).tune()
    with Executor(network, **DEVICE, tuning_file=file) as executor:
        for budget in (0, np.nan, "1"):
            with pytest.raises(InputError, match="budget"):
                executor.tune(budget=budget)
    with pytest.raises(Error, match="closed"):
        executor.tune()


def test_a_key_is_as_stored_files_hold_it():
    lowering = lowered(chain(clamp=(0, np.float32(6)))[0], "mali-g610", "fp16")
    assert tuning_keys(lowering.steps[1], lowering.context)[0] == (
        "FullyConnected(clamp=[0,6]) Float32[8, 16] halved, constant Float32[32, 16], constant Float32[32]"
        " -> Float32[8, 32] halved"
    )


@pytest.mark.parametrize(
    ("contents", "problem"),
    [
        (b'{"version": 1, "devices": [{"st', "damaged"),
        (b"\xff\x00\xfe", "damaged"),
        (b"[" * 100_000, "damaged"),
        (b'{"name": "something else"}', "damaged"),
        (b'{"version": 1, "devices": {}}', "damaged"),
        (b'{"version": 1, "devices": [{"steps": {"a": {"candidate": [1]}}}]}', "damaged"),
        (b'{"version": 2}', "version 2"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_reported_and_never_overwritten(tmp_path, contents, problem):
    (path := tmp_path / "tuning.json").write_bytes(contents)
    with pytest.warns(UserWarning, match=problem):
        executor = Executor(chain()[0], **DEVICE, tuning_file=path)
    with pytest.raises(InputError, match=problem):
        executor.tune()
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (contents, [path])
    assert executor.run(chain()[1])["y"].shape == (8, 48)


def stored(path, driver="1"):
    handle = SimpleNamespace(driver_version=driver, version="OpenCL 1.2")
    gpu, policy = SimpleNamespace(device=SimpleNamespace(handle=handle)), SimpleNamespace(precision="fp32")
    return TuningFile(path, SimpleNamespace(gpu=gpu, target=SimpleNamespace(name="generic"), policy=policy))


def in_processes(*functions):
    processes = [multiprocessing.get_context("fork").Process(target=function) for function in functions]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of a fork beside threads, which these never need
        for process in processes:
            process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def test_what_is_unknown_or_another_drivers_is_kept(file):
    stored(file, "old").store({"step": {"candidate": "a"}})
    stored(file).store({"step": {"candidate": "b", "later": 1}})
    file.write_text(json.dumps(json.loads(file.read_text()) | {"note": "mine"}), encoding="utf-8-sig")
    stored(file).store({"step": {"candidate": "c"}})
    assert stored(file, "old").read() == {"step": {"candidate": "a"}}
    assert stored(file).read() == {"step": {"candidate": "c", "later": 1}}
    assert json.loads(file.read_text())["note"] == "mine"


def test_processes_that_store_at_once_lose_nothing(file):
    def writer(name):
        return lambda: [stored(file).store({f"{name}{number}": {"candidate": name}}) for number in range(10)]

    assert in_processes(*map(writer, "abcd")) == [0] * 4
    assert len(stored(file).read()) == 40


def test_a_process_that_is_killed_while_it_writes_loses_nothing(file):
    def dies():
        os.fsync = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        stored(file).store({"second": {"candidate": "b"}})

    stored(file).store({"first": {"candidate": "a"}})
    assert in_processes(dies) == [-signal.SIGKILL]
    stored(file).store({"third": {"candidate": "c"}})
    assert list(stored(file).read()) == ["first", "third"]


@pytest.mark.slow
def test_the_command_tunes_on_the_real_clock(file):
    done = command("tune", ROOT / "armnn_cl/cli/digits.tflite", "--json", "--tuning-file", file)
    result = json.loads(done.stdout)
    assert (done.returncode, result["complete"], result["file"]) == (0, True, str(file))
    assert not any(step["rejected"] for step in result["steps"])
    (section,) = json.loads(file.read_text())["devices"]
    assert len(section["steps"]) == len(result["steps"]) > 0
    assert "Candidates tried" in done.stderr
