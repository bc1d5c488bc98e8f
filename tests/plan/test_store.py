"""Stored plans save time, and nothing that happens to them changes a result."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from armnn_cl import Executor, model_file
from armnn_cl.compiler.driver import Compiler
from armnn_cl.plan import files, store
from tests.helpers.harness import assert_same, python
from tests.helpers.onnx_models import model, node, onnx_runtime

pytestmark = pytest.mark.usefixtures("stored_plans")
FEEDS = [{"x": np.ones((rows, 64), np.float32), "mask": np.arange(rows) != 1} for rows in (5, 9)]


def staged(seed=0):
    nodes = [node("MatMul", ["x", "a"], ["b"]), node("Compress", ["b", "mask"], ["c"], axis=0)]
    weights = dict(zip("ad", np.random.default_rng(seed).random((2, 64, 64), np.float32), strict=True))
    return model([*nodes, node("MatMul", ["c", "d"], ["y"])], FEEDS[0], constants=weights, open_axes=(0,))


def run(source=None, seed=0, executor=None, **options):
    executor = executor or Executor(source or staged(seed).SerializeToString(), ["CpuRef"], **options)
    for feed in FEEDS:
        assert_same(executor.run(feed), onnx_runtime(staged(seed), feed))


@pytest.fixture
def compiled(monkeypatch):
    calls, original = [], Compiler.compile
    monkeypatch.setattr(Compiler, "compile", lambda *arguments: calls.append(1) or original(*arguments))
    return calls


@pytest.mark.slow
def test_processes_fill_the_store_at_once_and_a_warm_one_imports_no_compiler(tmp_path):
    onnx.save(staged(), path := tmp_path / "model.onnx")
    script = """
import sys, numpy as np
unwanted = {"onnx", "mako", "armnn_cl.compiler", "numpy.random"} - set(sys.modules)  # numpy 1 has imported the last
from armnn_cl.compat.onnxruntime import InferenceSession
session = InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
(y,) = session.run(None, {"x": np.ones((5, 64), "f"), "mask": np.arange(5) != 1})
print(y.sum(), *sorted(unwanted & set(sys.modules)))
"""
    with ThreadPoolExecutor(2) as pool:
        printed = [done.stdout.split() for done in pool.map(lambda _: python("-c", script, path), range(2))]
    python("-c", script, path)  # whatever a race has lost is stored now
    printed.append(python("-c", script, path).stdout.split())
    assert [float(x[0]) for x in printed] == pytest.approx([onnx_runtime(staged(), FEEDS[0])["y"].sum()] * 3, 1e-5)
    assert any("onnx" in words for words in printed[:2]) and printed[2][1:] == []


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("damage", ["flipped", "truncated", "swapped", "deleted"])
def test_damage_to_any_file_costs_only_time(damage, live, stored_plans, compiled):
    run()
    whole = {path: path.read_bytes() for path in sorted(stored_plans.rglob("*.bin"))}
    assert {path.parent.name for path in whole} == {"plans", "weights"}
    for index, (path, contents) in enumerate(whole.items()):
        for other, original in whole.items():
            other.write_bytes(original)
        executor = Executor(staged().SerializeToString(), ["CpuRef"]) if live else None
        flipped = contents[:-9] + bytes([contents[-9] ^ 64]) + contents[-8:]
        swapped = list(whole.values())[index - 1]
        path.write_bytes({"flipped": flipped, "swapped": swapped}.get(damage, contents[: len(contents) // 2]))
        if damage == "deleted":
            path.unlink()
        run(executor=executor)
        run()
        compiled.clear()
        run()
        assert not compiled  # it has healed


def test_a_store_that_is_unwritable_or_full_costs_only_time(tmp_path, stored_plans, monkeypatch):
    (tmp_path / "file").touch()  # permissions would not stop root
    run(cache_dir=tmp_path / "file" / "cache")
    monkeypatch.setattr(files, "SPARE_BYTES", 2 * shutil.disk_usage(tmp_path).total)
    run()
    run()
    assert not list(stored_plans.glob("weights/*"))


def test_a_change_never_meets_an_old_plan(compiled, monkeypatch):
    run()
    compiled.clear()
    run()
    assert not compiled
    changes = [{"seed": 1}, {"precision": "fp16"}, {"stand_ins": {"Other": abs}}, {"input_shapes": {"x": (None, 64)}}]
    for change in [*changes, {"overrides": {"Gather": "CpuRef"}}, {}]:
        if not change:
            monkeypatch.setattr(store, "code_fingerprint", lambda: "another release")
        compiled.clear()
        run(**change)
        assert compiled, change


@pytest.mark.parametrize("held_bytes", [0, model_file.HELD_BYTES])
def test_external_data_is_part_of_the_key_and_files_may_go_after_the_load(held_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(model_file, "HELD_BYTES", held_bytes)
    path, executors = tmp_path / "model.onnx", []
    for seed in (0, 0, 1):
        onnx.save(staged(seed), path, save_as_external_data=True, location="weights")
        executors.append((seed, Executor(path, ["CpuRef"])))
        path.unlink()
        (tmp_path / "weights").unlink()
    for seed, executor in executors[::-1]:
        run(seed=seed, executor=executor)


def test_the_store_stays_bounded_and_weights_evict_no_programs(stored_plans, monkeypatch):
    monkeypatch.setitem(files.MAX_BYTES, "weights", 40_000)
    monkeypatch.setitem(files.MAX_BYTES, "plans", 10_000)
    (program := files.CacheFile(stored_plans, "programs", files.key_of())).write(b"a program")
    for seed in (0, 1, 2, 3, 4, 0):
        run(seed=seed)
        for kind in ("weights", "plans"):
            assert 0 < sum(x.stat().st_size for x in (stored_plans / kind).iterdir()) <= files.MAX_BYTES[kind]
    assert program.read() == b"a program"
