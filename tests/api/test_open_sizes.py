"""Models with open sizes on a device: one plan for many sizes, and outputs that stay there."""

import gc
import pickle
import weakref

import numpy as np
import pytest

from armnn_cl import DeviceArray, Executor, InputError
from armnn_cl.compiler.driver import Compiler
from armnn_cl.runtime.opencl import building, memory
from armnn_cl.runtime.values import contents_of
from tests.helpers.harness import assert_same
from tests.helpers.onnx_models import model, node, onnx_runtime


def normal(*shape):
    return np.random.default_rng(shape).normal(0, 0.3, shape).astype(np.float32)


def segmenter():
    nodes = [
        node("Conv", ["x", "first"], ["a"], auto_pad="SAME_UPPER", strides=[2, 2]),
        node("Conv", ["a", "each"], ["b"], pads=[1, 1, 1, 1], group=32),
        node("GlobalAveragePool", ["b"], ["mean"]),
        node("Mul", ["b", "mean"], ["c"]),
        node("MaxPool", ["c"], ["d"], kernel_shape=[3, 3], pads=[1, 1, 1, 1]),
        node("Resize", ["d", "", "scales"], ["e"], coordinate_transformation_mode="asymmetric", nearest_mode="floor"),
        node("Conv", ["e", "wide"], ["f"]),
        node("ConvTranspose", ["f", "last"], ["y"], strides=[2, 2]),
    ]
    constants = {"first": normal(32, 3, 3, 3), "each": normal(32, 1, 3, 3), "scales": np.float32([1, 1, 2, 2])}
    constants |= {"wide": normal(144, 32, 1, 1), "last": normal(144, 2, 3, 3)}
    sizes = [(16, 16), (24, 16), (7, 37), (30, 5), (4, 3), (33, 64), (16, 16), (9, 18)]
    feeds = [{"x": normal(1, 3, *size)} for size in sizes]
    return model(nodes, feeds[0], constants=constants, open_axes=(2, 3)), feeds


def attention():
    nodes = [
        node("Gather", ["words", "x"], ["a"]),
        node("MatMul", ["a", "mixing"], ["b"]),
        node("Reshape", ["b", "heads"], ["c"]),
        node("Transpose", ["c"], ["queries"], perm=[0, 2, 1, 3]),
        node("Transpose", ["c"], ["keys"], perm=[0, 2, 3, 1]),
        node("MatMul", ["queries", "keys"], ["scores"]),
        node("Cast", ["x"], ["mask"], to=1),
        node("Add", ["scores", "mask"], ["masked"]),
        node("Softmax", ["masked"], ["shares"]),
        node("MatMul", ["shares", "queries"], ["mixed"]),
        node("LayerNormalization", ["mixed", "gains"], ["y"]),
    ]
    constants = {"words": normal(90, 64), "mixing": normal(64, 96), "gains": normal(32)}
    constants["heads"] = np.array([1, -1, 3, 32])
    feeds = [{"x": np.arange(length)[None] % 5} for length in (16, 32, 23, 7, 2, 3, 17, 64, 40)]
    return model(nodes, feeds[0], constants=constants, open_axes=(1,)), feeds


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cpu", "mali-g610"])
@pytest.mark.parametrize("example", [segmenter, attention])
def test_later_sizes_compile_build_and_upload_nothing(example, target, monkeypatch):
    (proto, feeds), done = example(), []
    for owner, name in [(Compiler, "compile"), (building, "build"), (memory, "DeviceConstant")]:
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *x, real=real, name=name, **y: done.append(name) or real(*x, **y))
    with Executor(proto.SerializeToString(), ["GpuAcc"], target=target) as executor:
        for number, feed in enumerate(feeds):
            assert_same(executor.run(feed), onnx_runtime(proto, feed), error=1e-4)
            assert not done if number else {"compile", "build"} <= set(done), feed["x"].shape
            done.clear()


NEGATION = model([node("Neg", ["x"], ["y"])], {"x": normal(3, 8)}, open_axes=(0,)).SerializeToString()


def negating(where):
    return Executor(NEGATION, ["CpuRef"]) if where == "CpuRef" else Executor(NEGATION, ["GpuAcc"], target=where)


@pytest.mark.parametrize("where", ["CpuRef", "generic"])
def test_a_kept_output_never_changes_and_outlives_its_executor(where):
    x = normal(3, 8)
    with negating(where) as executor:
        kept = executor.run(x, keep=["y"])["y"]
        executor.run(normal(30, 8))
    assert isinstance(kept, DeviceArray) and (kept.shape, kept.dtype) == (x.shape, x.dtype)
    np.asarray(kept)[:] = 0
    assert np.array_equal(pickle.loads(pickle.dumps(kept)), -x)
    assert np.array_equal(negating("CpuRef").run(kept)["y"], x)
    contents = weakref.ref(contents_of(kept))
    del kept
    gc.collect()
    assert contents() is None


def test_another_executor_takes_a_kept_output_without_a_download(monkeypatch):
    x = normal(3, 8)
    kept = negating("generic").run(x, keep=["y"])["y"]
    assert isinstance(contents_of(kept), memory.KeptBuffer)
    monkeypatch.delattr(memory.KeptBuffer, "download")
    assert np.array_equal(negating("generic").run(kept)["y"], x)


def test_an_empty_output_can_be_kept():
    executor = Executor(NEGATION, target="generic")
    assert executor.run(executor.run(normal(0, 8), keep=["y"])["y"])["y"].shape == (0, 8)


@pytest.mark.parametrize("keep", ["y", ["x"], None, True, [["y"]]])
def test_a_bad_keep_is_refused(keep):
    with pytest.raises(InputError, match="must list some of the outputs"):
        negating("CpuRef").run(normal(3, 8), keep=keep)
