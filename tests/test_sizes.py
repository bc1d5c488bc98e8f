"""Open sizes: right at each, with nothing built or uploaded after the second."""

import gc
import weakref

import numpy as np
import pytest

from armnn_cl import Executor
from armnn_cl.compiler.ops import convolution
from armnn_cl.importers import open_model
from armnn_cl.ir.sharing import digest
from armnn_cl.runtime.opencl import building as compiler
from armnn_cl.runtime.opencl import library
from tests.harness import assert_same
from tests.onnx_models import model, node, onnx_runtime

TARGETS = ["cpu", "mali-g610"]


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


@pytest.fixture
def work(monkeypatch):
    """What was built, packed and stored so far, and weak references to what was stored."""
    done, stored = [], []

    def count(module, name):
        original = getattr(module, name)

        def spy(*arguments, **keywords):
            result = original(*arguments, **keywords)
            done.extend([name] * (name != "_pack" or result.nbytes >= 1 << 14))
            stored.extend([weakref.ref(result)] if name == "Stored" else [])
            return result

        monkeypatch.setattr(module, name, spy)

    count(compiler, "build")
    count(convolution, "_pack")
    count(library, "Stored")
    return done, stored


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("example", [segmenter, attention])
def test_sizes_after_the_second_build_and_upload_nothing(example, target, work):
    (proto, feeds), (done, stored) = example(), work
    with Executor(proto.SerializeToString(), ["GpuAcc"], target=target) as executor:
        for number, feed in enumerate(feeds):
            done.clear()
            assert_same(executor.run(feed), onnx_runtime(proto, feed), error=1e-4)
            assert {"build", "_pack"} <= set(done) if number < 2 else not done, feed["x"].shape
    assert stored and not any(reference() for reference in stored)


def test_a_size_that_changes_the_layers_builds_only_their_kernels(work):
    proto, feeds = attention()
    executor = Executor(proto.SerializeToString(), ["GpuAcc"], target="cpu")
    for feed in [*feeds[:2], {"x": np.array([[3]])}, feeds[2]]:
        assert_same(executor.run(feed), onnx_runtime(proto, feed), error=1e-4)
    assert work[0].count("build") == 3


def test_each_count_of_a_later_stage_shares_the_kernels(work):
    nodes = [node("Compress", ["x", "keep"], ["rows"], axis=0), node("MatMul", ["rows", "weights"], ["y"])]
    feeds = [{"x": normal(40, 64), "keep": np.arange(40) < count} for count in (5, 9, 2, 33, 0, 17)]
    proto = model(nodes, feeds[0], constants={"weights": normal(64, 80)})
    executor = Executor(proto.SerializeToString())
    for number, feed in enumerate(feeds):
        work[0].clear()
        assert_same(executor.run(feed), onnx_runtime(proto, feed))
        assert number < 2 or not work[0]


def test_networks_share_folded_weights_only_while_they_live():
    nodes = [node("Cast", ["halves"], ["weights"], to=1), node("MatMul", ["x", "weights"], ["y"])]
    proto = model(nodes, {"x": normal(1, 128)}, constants={"halves": normal(128, 96).astype("f2")}, open_axes=(0,))
    opened = open_model(proto.SerializeToString())
    first, second = (opened.specialize({"x": (rows, 128)}).nodes[0].inputs[1].value for rows in (2, 3))
    assert np.shares_memory(first, second)
    reference = weakref.ref(first)
    del first, second
    gc.collect()
    assert reference() is None


def test_digests_tell_views_of_one_array_apart():
    square = normal(128, 128)
    views = [square, square.T, square[::-1], square[:64], square[64:], square.view(np.int32), square.reshape(64, -1)]
    assert len(set(map(digest, views))) == len(views)
    assert digest(square.copy()) == digest(square)
