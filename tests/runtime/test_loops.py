"""ONNX's Loop and Scan run as loops: a body has a plan or two, however many turns it makes."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, ValueInfoProto

import armnn_cl
from armnn_cl import Executor, InputError, ModelError, UnsupportedError
from armnn_cl.compiler.driver import Compiler
from armnn_cl.runtime.stage import Stage
from tests.helpers import hostile
from tests.helpers.harness import assert_same
from tests.helpers.onnx_models import check_model, graph, model, node, onnx_runtime, value_info

RANDOM = np.random.default_rng(0)
ROW = np.float32([[1, -2, 3, 0.5]])
WEIGHTS = RANDOM.uniform(-1, 1, (4, 4)).astype(np.float32)
KINDS = ["product", "grow", "slice", "select", "branch", "scan", "loop"]
YES, ZERO, ONE = np.True_, np.int64([0]), np.int64([1])


@pytest.fixture
def compiled(monkeypatch):
    """The depth of each stage that has been compiled."""
    depths, compile_stage = [], Compiler.compile

    def counting(self, history, *others):
        depths.append(len(history) - 1)
        return compile_stage(self, history, *others)

    monkeypatch.setattr(Compiler, "compile", counting)
    return depths


def body(nodes, carried, outputs, suffix=""):
    """A Loop's body, whose carried values may have any shape. `outputs` gives an array like each, or None."""
    proto = graph(nodes, {f"turn{suffix}": np.int64(0), f"going{suffix}": YES} | carried, [])
    for value in proto.input[2:]:
        value.type.tensor_type.ClearField("shape")
    proto.output.extend(ValueInfoProto(name=x) if y is None else value_info(x, y) for x, y in outputs.items())
    return proto


def decoder():
    """Appends a row that follows from all rows so far, until there are `length`, and gathers each row's sum."""
    nodes = [
        node("ReduceMean", ["rows"], ["mean"], axes=[0]),
        node("MatMul", ["mean", "weights"], ["product"]),
        node("Tanh", ["product"], ["row"]),
        node("Concat", ["rows", "row"], ["longer"], axis=0),
        node("ReduceSum", ["row"], ["each"], keepdims=0),
        node("Cast", ["turn"], ["time"], to=TensorProto.FLOAT),
        node("Less", ["time", "last"], ["more"]),
    ]
    turn = body(nodes, {"rows": ROW}, {"more": YES, "longer": None, "each": ROW[0, 0]})
    nodes = [node("Loop", ["", "yes", "x"], ["all", "sums"], body=turn), node("Neg", ["all"], ["y"])]
    proto = model(nodes, decoding(1), ["y", "sums"], {"yes": YES, "weights": WEIGHTS})
    return proto.SerializeToString(), proto


def decoding(turns):
    return {"x": ROW, "last": np.array(turns - 1, np.float32)}


def lookup(rows):
    """Adds up the first `count` rows of a table that the body captures."""
    nodes = [node("Gather", ["table", "turn"], ["row"]), node("Add", ["total", "row"], ["sum"])]
    turn = body([*nodes, node("Identity", ["going"], ["more"])], {"total": rows[0]}, {"more": YES, "sum": None})
    nodes = [node("Neg", ["x"], ["table"]), node("Loop", ["count", "yes", "start"], ["y"], body=turn)]
    return model(nodes, {"x": rows, "count": np.int64(0)}, constants={"yes": YES, "start": 0 * rows[0]})


@pytest.mark.parametrize("backend", ["CpuRef", "GpuAcc"])
def test_a_growing_loop_compiles_nothing_once_it_is_loaded(backend, compiled):
    contents, proto = decoder()
    executor = Executor(contents, [backend])
    assert len(compiled) <= 6  # the start, the body before and after it grows, and the rest behind 0, 1 or more turns
    compiled.clear()
    for turns in (34, 1, 2, 7):
        assert_same(executor.run(decoding(turns)), onnx_runtime(proto, decoding(turns)))
        names = [layer.name for layer in executor.report.layers]
        assert sorted(names) == sorted(layer.name for layer in armnn_cl.check(contents).layers)
        assert {"product", "y"} <= set(names)
    assert not compiled


def test_an_axis_that_does_not_grow_stays_a_constant():
    executor = Executor(decoder()[0], ["CpuRef"])
    executor.run(decoding(5))
    head, *_, plan, _ = (stage.plan for stage in executor._plans.latest)
    (carried,) = head.continuation.loop.carried
    (rows,) = (plan.tensors[index] for name, index in plan.inputs.items() if name == carried)
    assert [plan.sizes.fixed(register) for register in rows.shape] == [None, 4]


def test_the_tools_follow_a_loop():
    executor = Executor(decoder()[0], ["GpuAcc"])
    verification = executor.verify(decoding(4))
    assert verification.ok
    assert sum("product" in step.layers for step in verification.steps) == 4
    assert sum("product" in step.layers for step in executor.profile(decoding(4), runs=1).steps) == 4


def test_a_captured_tensor_stays_on_the_device_and_is_copied_once(monkeypatch):
    rows = RANDOM.integers(-9, 9, (300, 8)).astype(np.float32)
    executor = Executor(lookup(rows).SerializeToString(), ["GpuAcc"])
    memory = type(executor._plans.latest_stages[1]._program._memory)
    upload, large = memory.upload, []

    def counting(self, queue, tensor, value):
        large.extend([type(value)] * (value.shape == rows.shape))
        return upload(self, queue, tensor, value)

    monkeypatch.setattr(memory, "upload", counting)
    for count, scale in ((300, 1), (20, 2), (0, 1)):
        feed = {"x": scale * rows, "count": np.array(count)}
        assert_same(executor.run(feed), {"y": -scale * rows[:count].sum(0)}, error=0)
    assert large == [np.ndarray, armnn_cl.DeviceArray] * 2 + [np.ndarray]


def test_thousands_of_turns_take_one_plan(compiled):
    x = np.zeros_like(hostile.X)
    assert_same(Executor(hostile.nested_loops(1, 5000).SerializeToString(), ["CpuRef"]).run(x), {"y": x + 5000})
    assert compiled == [0, 1, 1]


def test_an_interrupt_stops_an_endless_loop(monkeypatch):
    executor, run, calls = Executor(hostile.nested_loops(2, 2**62).SerializeToString(), ["CpuRef"]), Stage.run, []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 100:
            raise KeyboardInterrupt
        return run(*arguments)

    monkeypatch.setattr(Stage, "run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        executor.run(hostile.X)


@pytest.mark.slow
def test_a_stored_loop_runs_without_the_compiler(stored_plans, tmp_path):
    (path := tmp_path / "decoder.onnx").write_bytes(decoder()[0])
    expected = Executor(path, ["CpuRef"]).run(decoding(9))["sums"]
    program = (
        "import sys, numpy, armnn_cl\n"
        f"feed = dict(x=numpy.float32({ROW.tolist()}), last=numpy.array(8, 'f'))\n"
        "print(armnn_cl.Executor(sys.argv[1], ['CpuRef']).run(feed)['sums'].tolist(), 'onnx' in sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True, check=True).stdout
    assert printed == f"{expected.tolist()} False\n"


def _work(kind, source, result):
    """Nodes that take a matrix of four columns to another."""
    a, b, c = (f"{result}_{letter}" for letter in "abc")
    if kind == "product":
        return [node("MatMul", [source, "weights"], [a]), node("Sin", [a], [result])]
    if kind == "grow":
        return [node("Concat", [source, "captured"], [result], axis=0)]
    if kind == "slice":  # the turn's number decides a size
        return [node("Add", ["turn", "one"], [a]), node("Slice", [source, "zero", a, "zero"], [result])]
    if kind == "select":  # data decides a size
        nodes = [node("ReduceMax", [source], [a], axes=[1], keepdims=0), node("Greater", [a, "half"], [b])]
        nodes += [node("Compress", [source, b], [c], axis=0)]
        return [*nodes, node("Concat", [c, "captured"], [result], axis=0)]
    if kind == "branch":
        then, otherwise = (graph([node(x, [source], [result + x])], {}, [result + x]) for x in ("Neg", "Cos"))
        nodes = [node("Mod", ["turn", "two"], [a]), node("Cast", [a], [b], to=TensorProto.BOOL)]
        return [*nodes, node("If", [b], [result], then_branch=then, else_branch=otherwise)]
    if kind == "scan":
        inner = graph([node("Add", [a, b], [c]), node("Sin", [c], [c + "s"])], {a: ROW[0], b: ROW[0]}, [])
        inner.output.extend([value_info(c, ROW[0]), value_info(c + "s", ROW[0])])
        options = {"num_scan_inputs": 1, "scan_input_directions": [1]}
        return [node("Scan", ["row", source], [result + "_total", result], body=inner, **options)]
    nodes = [node("Add", [a, "captured"], [b]), node("Identity", [f"going{result}"], [c])]
    return [node("Loop", ["turn", "yes", source], [result], body=body(nodes, {a: ROW}, {c: YES, b: None}, result))]


@settings(max_examples=15)
@given(
    kinds=st.lists(st.sampled_from(KINDS), min_size=1, max_size=3),
    runs=st.lists(st.tuples(st.integers(1, 5), st.integers(0, 6), st.booleans()), min_size=2, max_size=3),
)
def test_random_bodies_equal_onnx_runtime(kinds, runs):
    nodes = [x for index, kind in enumerate(kinds) for x in _work(kind, f"v{index}", f"v{index + 1}")]
    last = f"v{len(kinds)}"
    nodes += [node("ReduceMax", [last], ["each"], axes=[0], keepdims=0), node("Less", ["turn", "four"], ["more"])]
    turn = body(nodes, {"v0": ROW}, {"more": YES, last: None, "each": ROW[0]})
    constants = {"weights": WEIGHTS, "yes": YES, "zero": ZERO, "one": ONE, "row": ROW[0], "half": np.float32(0.5)}
    constants |= {"two": np.int64(2), "four": np.int64(4)}
    nodes = [node("Neg", ["other"], ["captured"]), node("Loop", ["count", "enter", "x"], ["y", "all"], body=turn)]
    proto = model(nodes, {"other": ROW, "count": np.int64(0), "enter": YES}, ["y", "all"], constants)
    proto.graph.input.append(value_info("x", ROW, open_axes=[0]))
    executor = Executor(proto.SerializeToString(), ["CpuRef"])
    for rows, count, enter in runs:
        x = np.random.default_rng(rows).uniform(-1, 1, (rows, 4)).astype(np.float32)
        feed = {"x": x, "other": ROW, "count": np.array(count), "enter": np.array(enter or count > 2)}
        assert_same(executor.run(feed), onnx_runtime(proto, feed))


@pytest.mark.parametrize(("axis", "backwards"), [(0, 0), (1, 1), (-1, 0)])
def test_one_plan_scans_any_length(axis, backwards, compiled):
    nodes = [node("Add", ["total", "row"], ["next"]), node("Neg", ["next"], ["each"])]
    turn = graph(nodes, {"total": ROW[0], "row": ROW[0]}, [])
    turn.output.extend([value_info("next", ROW[0]), value_info("each", ROW[0])])
    options = {"scan_input_axes": [axis], "scan_input_directions": [backwards], "scan_output_axes": [-1 - axis]}
    options |= {"scan_output_directions": [1 - backwards], "num_scan_inputs": 1}
    proto = model(
        [node("Scan", ["start", "x"], ["y", "all"], body=turn, **options)], {}, ["y", "all"], {"start": ROW[0]}
    )
    proto.graph.input.append(value_info("x", WEIGHTS, open_axes=[axis % 2]))
    executor = Executor(proto.SerializeToString(), ["CpuRef"])
    for length in (3, 50, 2, 17):
        feed = {"x": np.moveaxis(RANDOM.random((length, 4), np.float32), 0, axis).copy()}
        assert_same(executor.run(feed), onnx_runtime(proto, feed))
    assert compiled == [0, 1, 1]


def counted(nodes, outputs, results=("y",), count=20, after=()):
    turn = body([node("Identity", ["going"], ["more"]), *nodes], {"v": ROW}, {"more": YES} | outputs)
    loop = node("Loop", ["count", "yes", "x"], results, body=turn)
    return model(
        [loop, *after], {"x": ROW}, constants={"count": np.int64(count), "yes": YES, "shape": np.int64([8, 10])}
    )


def test_what_follows_may_rely_on_a_fixed_count(compiled):
    nodes, after = [node("Sin", ["v"], ["w"]), node("Neg", ["w"], ["each"])], [node("Reshape", ["all", "shape"], ["y"])]
    executor = check_model(counted(nodes, {"w": None, "each": None}, ["last", "all"], after=after), {"x": ROW})
    assert executor.outputs["y"].shape == (8, 10)
    assert compiled == [0, 1, 1]


def test_scan_outputs_of_different_shapes_are_refused():
    nodes = [node("Concat", ["v", "x"], ["w"], axis=0), node("Neg", ["w"], ["each"])]
    executor = Executor(counted(nodes, {"w": None, "each": None}, ["last", "y"]).SerializeToString(), ["CpuRef"])
    with pytest.raises(InputError, match=r"cannot stack float32\[2, 4\] and float32\[3, 4\]"):
        executor.run(ROW)


def test_a_carried_value_must_keep_its_type():
    proto = counted([node("Cast", ["v"], ["w"], to=TensorProto.INT32)], {"w": None})
    with pytest.raises(ModelError, match="takes float32, but its body gives int32"):
        Executor(proto.SerializeToString(), ["CpuRef"]).run(ROW)


def test_a_loop_that_carries_a_sequence_ends_at_the_limit(monkeypatch):
    monkeypatch.setattr("armnn_cl.importers.onnx.converters.control.MAX_SEQUENCE_TURNS", 50)
    nodes = [node("And", ["going", "going"], ["more"]), node("Identity", ["list"], ["same"])]
    turn = graph(nodes, {"turn": np.int64(0), "going": YES}, ["more", "same"])
    turn.input.append(ValueInfoProto(name="list"))
    nodes = [node("SequenceConstruct", ["x"], ["start"]), node("Loop", ["", "yes", "start"], ["end"], body=turn)]
    proto = model([*nodes, node("ConcatFromSequence", ["end"], ["y"], axis=0)], {"x": ROW}, constants={"yes": YES})
    with pytest.raises(UnsupportedError, match="goes on after 50 turns"):
        armnn_cl.check(proto.SerializeToString())


def test_a_loop_that_counts_through_a_sequence_is_written_out(compiled):
    proto = counted([node("SequenceAt", ["list", "turn"], ["item"]), node("Add", ["v", "item"], ["w"])], {"w": None})
    proto.graph.node.insert(0, node("SequenceConstruct", ["x"] * 20, ["list"]))
    check_model(proto, {"x": ROW})
    assert compiled == [0]
