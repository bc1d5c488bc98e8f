"""The cache of compiled programs, between processes."""

import os
import signal
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from armnn_cl import folders
from armnn_cl.cli.demo import MODEL
from armnn_cl.runtime.opencl import cache
from armnn_cl.runtime.opencl.pocl import workspace
from tests.harness import python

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


def test_the_files_that_were_used_longest_ago_leave(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 3500)
    paths = [cache.locate(tmp_path, [str(number)]) for number in range(5)]
    for number, path in enumerate(paths[:3]):
        cache.write(path, bytes(1000))
        age(path, 100 - number)
    foreign = paths[0].with_name("weights.bin")
    foreign.write_bytes(bytes(9000))
    age(foreign, 1000)
    assert cache.read(paths[0]) == bytes(1000)
    cache.write(paths[3], bytes(1000))
    assert set(foreign.parent.iterdir()) == {foreign, paths[0], paths[2], paths[3]}
    cache.write(paths[4], bytes(3000))
    assert set(foreign.parent.iterdir()) == {foreign, paths[4]}


def test_any_damage_is_noticed(tmp_path):
    path = cache.locate(tmp_path, [])
    cache.write(path, b"a program")
    whole = path.read_bytes()
    for index in range(len(whole)):
        for damaged in (whole[:index], whole[:index] + bytes([whole[index] ^ 1]) + whole[index + 1 :]):
            path.write_bytes(damaged)
            assert cache.read(path) is None


def test_a_writer_that_is_killed_loses_nothing_and_its_draft_is_cleaned(tmp_path):
    path = cache.locate(tmp_path, [])
    cache.write(path, b"old")
    script = f"""
import os, pathlib
from armnn_cl.runtime.opencl import cache
os.fsync = lambda _: os.kill(os.getpid(), {signal.SIGKILL.value})
cache.write(pathlib.Path({str(path)!r}), b"new")
"""
    assert python("-c", script).returncode == -signal.SIGKILL
    assert cache.read(path) == b"old"
    (draft,) = set(path.parent.iterdir()) - {path}
    cache.write(path, b"newer")
    assert draft.exists()  # it might be a living writer's
    age(draft, folders.DRAFT_SECONDS + 1)
    cache.write(path, b"newest")
    assert list(path.parent.iterdir()) == [path]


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
    sources, stored = sorted((tmp_path / "cache" / "programs").iterdir(), key=zipfile.is_zipfile)
    assert not list((tmp_path / "temporary").iterdir())

    def kinds():
        with zipfile.ZipFile(stored) as archive:
            return sorted(name.rpartition(".")[2] for name in archive.namelist())

    assert kinds() == ["bc", "so"]
    written = stored.read_bytes()
    assert process().stdout == NEGATED
    assert stored.read_bytes() == written  # which holds the times at which PoCL made its files
    stored.write_bytes(stored.read_bytes()[:-3000])
    sources.write_bytes(sources.read_bytes().replace(b"-x0", b"+x0") + b" ")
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
