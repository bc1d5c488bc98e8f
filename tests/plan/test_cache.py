"""The cache of compiled programs, between processes."""

import os
import signal
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from armnn_cl import folders
from armnn_cl.cli.demo import MODEL
from armnn_cl.plan import files
from armnn_cl.plan.files import CacheFile, key_of
from armnn_cl.runtime.opencl.pocl import workspace
from tests.helpers.harness import python

RUN = """
import os, shutil, sys, numpy as np
from armnn_cl import DataType, Executor, Network, TensorInfo, layers

def load(operation):
    network = Network()
    x = network.input("x", TensorInfo((3,), DataType.Float32))
    network.output("y", network.add(layers.ElementwiseUnary(operation=operation), x))
    return Executor(network, ["GpuAcc"])

def run(executor):
    print(executor.run(np.float32([1, -2, 3]))["y"].tolist(), flush=True)
"""
NEGATED = "[-1.0, 2.0, -3.0]\n"


@pytest.fixture
def process(tmp_path):
    """Runs a script with a cache and temporary files of its own."""
    (tmp_path / "temporary").mkdir()

    def run(script="run(load('Neg'))", **environment):
        settings = {"ARMNN_CL_CACHE_DIR": tmp_path / "cache", "TMPDIR": tmp_path / "temporary"} | environment
        return python("-c", RUN + script, **settings)

    return run


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def program(cache, *key):
    return CacheFile(cache, "programs", key_of(*key))


def test_the_files_that_were_used_longest_ago_leave(tmp_path, monkeypatch):
    monkeypatch.setitem(files.MAX_BYTES, "programs", 3500)
    stored = [program(tmp_path, number) for number in range(5)]
    for number, file in enumerate(stored[:3]):
        file.write(bytes(1000))
        age(file.path, 100 - number)
    foreign = stored[0].path.with_name("weights.bin")
    foreign.write_bytes(bytes(9000))
    age(foreign, 1000)
    assert stored[0].read() == bytes(1000)
    stored[3].write(bytes(1000))
    assert set(foreign.parent.iterdir()) == {foreign, stored[0].path, stored[2].path, stored[3].path}
    stored[4].write(bytes(3000))
    assert set(foreign.parent.iterdir()) == {foreign, stored[4].path}


def test_any_damage_is_noticed(tmp_path):
    file, other = program(tmp_path), program(tmp_path, "other")
    file.write(b"a program")
    whole = file.path.read_bytes()
    other.path.write_bytes(whole)
    assert other.read() is None
    for index in range(len(whole)):
        for damaged in (whole[:index], whole[:index] + bytes([whole[index] ^ 1]) + whole[index + 1 :]):
            file.path.write_bytes(damaged)
            assert file.read() is None


def test_a_writer_that_is_killed_loses_nothing_and_its_draft_is_cleaned(tmp_path):
    file = program(tmp_path)
    file.write(b"old")
    script = f"""
import os, pathlib
from armnn_cl.plan.files import CacheFile
pathlib.Path.replace = lambda *_: os.kill(os.getpid(), {signal.SIGKILL.value})
CacheFile(pathlib.Path({str(tmp_path)!r}), "programs", {file.key!r}).write(b"new")
"""
    assert python("-c", script).returncode == -signal.SIGKILL
    assert file.read() == b"old"
    (draft,) = set(file.path.parent.iterdir()) - {file.path}
    file.write(b"newer")
    assert draft.exists()  # it might be a living writer's
    age(draft, folders.DRAFT_SECONDS + 1)
    file.write(b"newest")
    assert list(file.path.parent.iterdir()) == [file.path]


def test_only_the_workspaces_of_dead_processes_are_removed(tmp_path):
    living = workspace._create(tmp_path)
    dead, young = (tmp_path / f"{workspace.PREFIX}{name}" for name in ("dead", "young"))
    for folder in (dead, young):
        (folder / "AB").mkdir(parents=True)
    for folder in (living, dead):
        age(folder, workspace.UNLOCKED_SECONDS + 1)
    new = workspace._create(tmp_path)
    assert set(tmp_path.iterdir()) == {living, young, new}


@pytest.mark.slow
def test_four_processes_fill_an_empty_cache_and_damage_costs_only_time(process, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert [done.stdout for done in pool.map(lambda _: process(), range(4))] == [NEGATED] * 4
    (stored,) = (tmp_path / "cache" / "programs").iterdir()
    assert not list((tmp_path / "temporary").iterdir())

    def kinds():
        with zipfile.ZipFile(stored) as archive:
            return sorted(name.rpartition(".")[2] for name in archive.namelist())

    assert kinds() == ["bc", "so"]
    written = stored.read_bytes()
    assert process().stdout == NEGATED
    assert stored.read_bytes() == written  # which holds the times at which PoCL made its files
    stored.write_bytes(stored.read_bytes()[:-3000])
    assert process().stdout == NEGATED
    assert kinds() == ["bc", "so"]


@pytest.mark.slow
def test_a_cache_and_a_home_that_cannot_be_written(process, tmp_path):
    (file := tmp_path / "file").touch()  # permissions would not stop root
    assert process(ARMNN_CL_CACHE_DIR=file / "cache", HOME=file, XDG_CACHE_HOME=file).stdout == NEGATED


@pytest.mark.slow
def test_files_may_be_deleted_under_a_running_process(process, tmp_path):
    script = """
def delete():
    for folder in ("ARMNN_CL_CACHE_DIR", "TMPDIR"):
        shutil.rmtree(os.environ[folder], ignore_errors=True)
    os.mkdir(os.environ["TMPDIR"])

first = load("Neg")
delete()
run(first)
delete()
run(load("Abs"))
run(first)
"""
    done = process(script)
    assert done.stdout == NEGATED + "[1.0, 2.0, 3.0]\n" + NEGATED, done.stderr


def test_a_warm_load_renders_nothing(tmp_path):
    program = "import sys, armnn_cl; armnn_cl.Executor(sys.argv[1], ['GpuAcc']); print('mako' in sys.modules)"
    assert [python("-c", program, MODEL, ARMNN_CL_CACHE_DIR=tmp_path).stdout for _ in range(2)] == ["True\n", "False\n"]
