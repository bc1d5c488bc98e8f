"""An index outside its axis and an integer division by zero are errors, where the other runtimes say so."""

import numpy as np
import pyopencl as cl
import pytest

from armnn_cl import DataType, Executor, InputError, ModelError, Network, Quantization, TensorInfo, layers
from armnn_cl.cli.inputs import read_feed
from armnn_cl.compat import litert as litert_front
from armnn_cl.compat import onnxruntime as onnxruntime_front
from armnn_cl.ir.tensor import describe
from armnn_cl.runtime.opencl import building as compiler
from tests.helpers.cases.drawing import F32, I32, Draw
from tests.helpers.harness import assert_same, litert, lowered
from tests.helpers.onnx_models import model, node, onnx_runtime

PLACES = {
    "reference": {"backends": ["CpuRef"]},
    "joined": {"backends": ["GpuAcc"]},
    "separate": {"backends": ["GpuAcc"], "target": "mali-g610"},
}
everywhere = pytest.mark.parametrize("options", PLACES.values(), ids=PLACES)
X = np.float32([1, 2, 3, 4])
# Each operator's inputs, of which "i" is fed; its attributes; a good value of "i"; and bad ones.
ONNX = {
    "Gather": ({"x": X, "i": None}, {}, [-4, 3], [[0, 4], [-5, 0], [2**32, 0], [-(2**63), 0]]),
    "GatherElements": ({"x": X, "i": None}, {}, [-1], [[4], [-5]]),
    "GatherND": ({"x": X.reshape(2, 2), "i": None}, {}, [[1, -2]], [[[0, 2]], [[-3, 0]]]),
    "ScatterND": ({"x": X, "i": None, "u": X[:2]}, {}, [[-1], [0]], [[[0], [4]]]),
    "ScatterElements": ({"x": X, "i": None, "u": X[:1]}, {}, [-2], [[-5]]),
    "MaxUnpool": (
        {"x": X[None, None, :2], "i": None},
        {"kernel_shape": [2], "strides": [2]},
        [[[0, 3]]],
        [[[[0, -1]]]],
    ),
    "ReverseSequence": ({"x": X[:, None], "i": None}, {}, [3], [[-1], [5]]),
    "Div": ({"x": np.int64([7, -7]), "i": None}, {}, [2, -1], [[2, 0]]),
    "Mod": ({"x": np.int64([7, -7]), "i": None}, {}, [2, 2**32], [[0, 1]]),
}


@everywhere
def test_onnx_operators_name_themselves_and_recover(options):
    nodes, constants, good = [], {}, {}
    for name, (operands, attributes, values, _) in ONNX.items():
        nodes.append(node(name, [f"{name}.{role}" for role in operands], [name], name, **attributes))
        constants |= {f"{name}.{role}": array for role, array in operands.items() if role != "i"}
        good[f"{name}.i"] = np.int64(values)
    proto = model(nodes, good, list(ONNX), constants)
    right = onnx_runtime(proto, good)
    with Executor(proto.SerializeToString(), **options) as executor:
        for name, (*_, bad) in ONNX.items():
            for values in bad:
                with pytest.raises(InputError, match=f"'{name}['/].*(outside its axis|divided by zero)"):
                    executor.run(good | {f"{name}.i": np.int64(values)})
                assert_same(executor.run(good), right)
        with pytest.raises(InputError, match="must be from -4 to 3"):
            executor.profile(good | {"Gather.i": np.int64([0, 4])}, runs=1)
        assert executor.profile(good, runs=1).steps


def tflite_lookups():
    draw = Draw()
    table = draw.constant(X.reshape(4, 1))
    flat, tuples = (
        (lambda shape=shape: draw.source(shape, I32, values=np.ones(shape, I32))) for shape in ((1,), (1, 1))
    )
    results = [
        draw.operator("GATHER", [table, flat()], [draw.result(F32)], "Gather"),
        draw.operator("GATHER_ND", [table, tuples()], [draw.result(F32)]),
        draw.operator("EMBEDDING_LOOKUP", [flat(), table], [draw.result(F32)]),
        draw.operator("SCATTER_ND", [tuples(), draw.constant(X[:1]), draw.integers([4])], [draw.result(F32)]),
        draw.operator("SLICE", [draw.constant(X), flat(), draw.integers([2])], [draw.result(F32)]),
    ]
    return draw.finish(*results), draw.feed


@everywhere
def test_tflite_has_no_negative_indices(options):
    contents, good = tflite_lookups()
    right = litert(contents, good)
    with Executor(contents, **options) as executor:
        for feed in (good | {name: index * array} for name, array in good.items() for index in (-1, 4)):
            with pytest.raises(InputError, match="outside its axis; must be from 0 to 3"):
                executor.run(feed)
            assert_same(executor.run(good), right)


@pytest.mark.parametrize("backend", ["CpuRef", "GpuAcc"])
def test_a_slice_must_start_at_zero_on_an_axis_that_it_spans(backend):
    draw = Draw()
    operands = [draw.constant(X.reshape(2, 2)), draw.source((2,), I32, values=[1, 0]), draw.integers([1, 2])]
    contents = draw.finish(draw.operator("SLICE", operands, [draw.result(F32)]))
    with Executor(contents, [backend]) as executor:
        assert_same(executor.run(draw.feed), litert(contents, draw.feed))
        with pytest.raises(InputError, match="outside its axis"):
            executor.run(np.int32([1, 1]))


def test_random_feeds_are_made_to_suit_the_model():
    feed = {"index": np.zeros(16, np.int64), "count": np.ones(16, np.int64)}
    nodes = [node("Gather", ["table", "index"], ["total"]), node("Div", ["total", "count"], ["y"])]
    with Executor(model(nodes, feed, constants={"table": np.int64([7])}).SerializeToString(), ["GpuAcc"]) as executor:
        assert executor.verify(read_feed([], executor)).ok
        assert executor.tune(budget=1).complete
        with pytest.raises(InputError, match="divided by zero"):
            executor.verify(feed | {"count": feed["index"]})
    nodes = [node("Sub", ["count", "count"], ["none"]), node("Div", ["index", "none"], ["y"])]
    with pytest.raises(InputError, match=r"give it real inputs.*divided by zero"):
        read_feed([], Executor(model(nodes, feed).SerializeToString(), ["CpuRef"]))


def test_verify_names_the_wrong_kernel_that_made_a_bad_index(monkeypatch):
    build = compiler.build
    monkeypatch.setattr(
        compiler, "build", lambda *given, cache: build(*given[:2], given[2].replace("= x0 + ", "= 9 + x0 + "), cache)
    )
    feed = {"x": X, "i": np.int32([0, 1])}
    proto = model([node("Add", ["i", "i"], ["twice"], "add"), node("Gather", ["x", "twice"], ["y"])], feed)
    result = Executor(proto.SerializeToString()).verify(feed)
    assert result.steps[result.first_wrong].layers == ["add"]
    assert result.overrides == {"add": "CpuRef"}


def test_a_box_of_no_batch_is_refused():
    feed = {"x": X.reshape(1, 1, 2, 2), "boxes": np.float32([[0, 0, 1, 1]]), "batch": np.int64([1])}
    proto = model([node("RoiAlign", list(feed), ["y"], "align")], feed)
    with pytest.raises(InputError, match=r"align.*outside the batch"):
        Executor(proto.SerializeToString(), ["CpuRef"]).run(feed)


@everywhere
def test_a_fused_divisor_is_checked_in_every_lane_and_the_state_stays(options):
    network, kind = Network(), TensorInfo((3, 19), DataType.Signed32)
    total = network.state("total", kind, np.zeros(kind.shape, np.int32))
    total.next = network.add(layers.Addition(), total.current, network.constant(np.int32(12)))
    counts = network.add(layers.Reduce(operation="Sum", axes=(0,)), network.input("x", describe((2, 3, 19), I32)))
    network.output("y", network.add(layers.Division(), total.next, network.add(layers.Minimum(), counts, total.next)))
    ones = np.ones((2, 3, 19), np.int32)
    with Executor(network, **options) as executor:
        assert np.all(executor.run(ones)["y"] == 6)
        for place in range(3 * 19):
            cancelling = ones.copy()
            cancelling.flat[place] = -1
            with pytest.raises(InputError, match="divided by zero"):
                executor.run(cancelling)
        assert np.all(executor.run(ones)["y"] == 12)


@everywhere
def test_a_quantized_divisor_is_zero_at_its_zero_point(options):
    network, kind = Network(), describe((1, 2, 2, 5), np.dtype(np.int8), Quantization(1, 3))
    pooled = network.add(layers.Pooling2d(window=(2, 2)), network.input("x", kind))
    network.output("y", network.add(layers.Division(), network.constant(np.int8(15), kind.quantization), pooled))
    with Executor(network, **options) as executor:
        with pytest.raises(InputError, match="divided by zero"):
            executor.run(np.full(kind.shape, [1, 1, 1, 1, 3], np.int8))
        assert np.all(executor.run(np.zeros(kind.shape, np.int8))["y"] == 12 / -3 + 3)


@pytest.mark.parametrize("backend", ["CpuRef", "GpuAcc"])
@pytest.mark.parametrize(("operator", "second"), [("GatherND", [[4]]), ("Div", [0])])
def test_bad_constants_fail_the_load_or_the_run(backend, operator, second):
    nodes, first, second = [node(operator, ["a", "b"], ["y"])], {"a": np.int64(X)}, {"b": np.int64(second)}
    with pytest.raises(ModelError, match=r"outside|zero"):
        Executor(model(nodes, {}, constants=first | second).SerializeToString(), [backend])
    executor = Executor(model(nodes, first, constants=second).SerializeToString(), [backend])
    with pytest.raises(InputError, match=r"outside|zero"):
        executor.run(first)


def test_flags_cost_no_wait_and_only_layers_that_can_fail_have_them(monkeypatch):
    feed, waits = {"x": X, "i": np.int64([1, 2])}, []
    nodes = [node("Gather", ["x", "i"], ["y"])]
    checked, safe = model(nodes, feed), model(nodes, {"x": X}, constants={"i": feed["i"]})
    finish, copy = cl.CommandQueue.finish, cl.enqueue_copy

    def noted_copy(*arguments, is_blocking=True, **options):
        waits.extend(["copy"] * is_blocking)
        return copy(*arguments, is_blocking=is_blocking, **options)

    monkeypatch.setattr(cl.CommandQueue, "finish", lambda queue: (waits.append("finish"), finish(queue)))
    monkeypatch.setattr(cl, "enqueue_copy", noted_copy)
    with Executor(checked.SerializeToString(), ["GpuAcc"], target="generic") as executor:
        executor.run(feed)
        waits.clear()
        executor.run(feed)
        assert waits == ["finish"]
    assert [len(lowered(x.SerializeToString(), "mali-g610").context.flags) for x in (checked, safe)] == [1, 0]


def test_the_fronts_raise_their_packages_errors():
    from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

    for operator, theirs in ("Gather", InvalidArgument), ("Div", Fail):
        feed = {"x": np.int64([1, 2]), "i": np.int64([0, 2])}
        proto = model([node(operator, ["x", "i"], ["y"])], feed)
        with pytest.raises(theirs):
            onnxruntime_front.InferenceSession(proto.SerializeToString()).run(None, feed)
    interpreter = litert_front.Interpreter(model_content=tflite_lookups()[0])
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.int32([4]))
    with pytest.raises(RuntimeError, match="outside its axis"):
        interpreter.invoke()
