"""Loading never fails for a guess, and what is loaded or prepared compiles nothing more."""

import numpy as np
import pytest

from armnn_cl import Executor, UnsupportedError, check
from armnn_cl.compiler.driver import Compiler
from tests.helpers.harness import assert_same
from tests.helpers.onnx_models import model, node, onnx_runtime


def normal(*shape):
    return np.random.default_rng(shape).normal(0, 0.3, shape).astype(np.float32)


def dense(depth=64):
    constants = {"weights": normal(depth, 48)}
    return model(
        [node("MatMul", ["x", "weights"], ["y"])], {"x": normal(1, 5, depth)}, constants=constants, open_axes=[1]
    )


def test_an_input_without_a_rank_takes_any():
    proto = model([node("Softmax", ["x"], ["y"])], {"x": normal(2)})
    proto.graph.input[0].type.tensor_type.ClearField("shape")
    executor = Executor(proto.SerializeToString(), ["CpuRef"])
    for shape in [(3,), (2, 3, 4), (1, 5), (4,)]:
        assert_same(executor.run(normal(*shape)), onnx_runtime(proto, {"x": normal(*shape)}))


def test_a_model_loads_although_its_typical_size_is_too_large_for_the_device():
    nodes = [node("Reshape", ["x", "rows"], ["a"]), node("Gemm", ["a", "a"], ["y"], transB=1)]
    feed = {"x": normal(1, 3, 4, 5)}
    proto = model(nodes, feed, constants={"rows": [-1, 3]}, open_axes=(2, 3))
    executor = Executor(proto.SerializeToString(), ["GpuAcc"], target="generic")
    assert_same(executor.run(feed), onnx_runtime(proto, feed))
    with pytest.raises(UnsupportedError, match="must have at most"):
        executor.run(normal(1, 3, 224, 224))


def test_a_detector_that_saw_an_empty_frame_compiles_nothing_for_a_full_one(monkeypatch):
    nodes = [
        node("NonMaxSuppression", ["boxes", "scores", "most", "overlap", "least"], ["chosen"]),
        node("Gather", ["chosen", "column"], ["rows"], axis=1),
        node("Gather", ["boxes", "rows"], ["y"], axis=1),
    ]
    constants = {"most": [20], "overlap": np.float32([0.5]), "least": np.float32([0.3]), "column": 2}
    boxes = np.float32([[[x, x, x + 1, x + 1] for x in range(12)]])
    feeds = [
        {"boxes": boxes, "scores": np.linspace(0.5, 1, 12, dtype="f")[None, None] * (np.arange(12) < n)}
        for n in (0, 5, 1, 12)
    ]
    proto = model(nodes, feeds[0], constants=constants)
    executor = Executor(proto.SerializeToString(), target="generic")
    executor.run(feeds[0])
    monkeypatch.delattr(Compiler, "compile")
    for feed in feeds:
        assert_same(executor.run(feed), onnx_runtime(proto, feed))


def test_memory_is_bounded_over_many_sizes():
    proto = dense()
    executor = Executor(proto.SerializeToString(), ["GpuAcc"], target="generic", input_shapes={"x": (1, None, 64)})
    for rows in np.random.default_rng(0).permutation(200) + 2:
        executor.run(normal(1, rows, 64))
    (stage,) = executor._plans._stages._loaded
    assert stage.held_bytes <= 4 * (64 * 64 + 1.25 * 201 * (64 + 48))


@pytest.mark.slow
def test_pocl_compiles_nothing_after_prepare():
    """PoCL makes another library of a kernel for a large grid, so each shape has to be launched."""
    proto = model([node("Abs", ["x"], ["y"])], {"x": normal(1, 8)}, open_axes=[1])
    executor = Executor(proto.SerializeToString(), ["GpuAcc"], target="generic")
    programs = executor._setup.gpu.library._programs

    def libraries():
        return {x for program in programs.values() for folder in program.files.folders for x in folder.rglob("*.so")}

    for shape in [(1, 50), (1, 3_000_000)]:
        executor.prepare({"x": shape})
        if not all(program.files for program in programs.values()):
            pytest.skip("the driver is not PoCL")
        before = libraries()
        executor.run(np.zeros(shape, np.float32))
        assert before and libraries() == before


@pytest.mark.slow
def test_the_tools_work_on_open_sizes_and_one_row_takes_the_matrix_vector_kernel(tmp_path):
    contents, options = dense(512).SerializeToString(), {"target": "mali-g610", "tuning_file": tmp_path / "tuning.json"}
    assert any("typical" in note for note in check(contents, target="mali-g610").notes)
    executor = Executor(contents, ["GpuAcc"], **options)
    for rows in (9, 1, 30):
        kernels = [step.kernel for step in executor.profile(normal(1, rows, 512), runs=1).steps]
        assert any("matrix_vector" in name for name in kernels) == (rows == 1), kernels
    assert executor.verify(normal(1, 7, 512)).ok
