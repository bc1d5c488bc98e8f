"""TFLite models with open sizes, or whose data decides a size or a branch, against LiteRT."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

import armnn_cl
from armnn_cl import Executor
from armnn_cl.compat import litert as front
from armnn_cl.compiler.driver import Compiler
from tests.helpers.cases.drawing import BOOL, F32, I8, I32, I64, Draw
from tests.helpers.harness import assert_same, litert


@pytest.fixture
def compiled(monkeypatch):
    """Has an entry for each stage that is compiled."""
    calls, original = [], Compiler.compile
    monkeypatch.setattr(Compiler, "compile", lambda *arguments: calls.append(1) or original(*arguments))
    return calls


def apply(draw, name, *inputs, dtype=F32, kind=None, **options):
    return draw.operator(name, list(inputs), [draw.tensor((), dtype)], kind, **options)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(F32)


def agree(contents, feeds, backend="CpuRef"):
    executor = Executor(contents, [backend])
    for feed in feeds:
        assert_same(executor.run(feed), litert(contents, feed))
    return executor


def sliced(draw, source, begin, end, dtype=F32, **masks):
    return apply(
        draw, "STRIDED_SLICE", source, begin, end, draw.integers([1]), dtype=dtype, kind="StridedSlice", **masks
    )


def test_one_plan_serves_every_open_size(compiled):
    draw = Draw()
    x, numbers = draw.input((1, -1, -1, 2), F32, name="x"), draw.integers
    shape = apply(draw, "SHAPE", x, dtype=I32, kind="Shape", outType=schema.TensorType.INT32)
    sides = sliced(draw, shape, numbers([1]), numbers([3]), I32)
    width = sliced(draw, shape, numbers([-2]), numbers([0]), I32, shrinkAxisMask=1)
    weights, steps = draw.constant(noise(2, 3, 3, 2)), {"strideH": 2, "strideW": 3}
    small = apply(draw, "CONV_2D", x, weights, draw.constant(noise(2)), kind="Conv2D", **steps)
    real = apply(draw, "CAST", width)
    outputs = [
        apply(draw, "TRANSPOSE_CONV", shape, weights, small, kind="TransposeConv", **steps),
        apply(draw, "RESIZE_BILINEAR", small, sides, kind="ResizeBilinear"),
        apply(draw, "ZEROS_LIKE", x),
        apply(draw, "FILL", sides, draw.constant(2, F32)),
        apply(draw, "RANGE", width, numbers(1), numbers(-2), dtype=I32),
        apply(draw, "RANGE", draw.constant(0.5, F32), real, draw.constant(0.3, F32)),
        apply(draw, "BROADCAST_ARGS", shape, numbers([3, 1, 1, 1]), dtype=I32),
        apply(draw, "PADV2", x, numbers([[0, 0], [1, 2], [0, 1], [0, 0]]), real),
        apply(draw, "DYNAMIC_UPDATE_SLICE", x, small, draw.input((4,), I32, name="at")),
    ]
    at = np.int32([0, 1, 9, 0])
    agree(
        draw.finish(*outputs), [{"x": noise(1, *sides, 2), "at": at} for sides in [(7, 7), (8, 12), (13, 5), (6, 11)]]
    )
    assert len(compiled) == 1


@pytest.mark.parametrize("scale", [0.004, 0.09])
@pytest.mark.parametrize("backend", ["CpuRef", "GpuAcc"])
def test_a_quantized_mean_keeps_its_sides_open(compiled, backend, scale):
    draw = Draw()
    x = draw.input((1, -1, -1, 4), I8, (0.03, -5), name="x")
    mean = draw.operator("MEAN", [x, draw.integers([1, 2])], [draw.tensor((), I8, (scale, 3))], "Reducer")
    sides = [(7, 7), (2, 2), (3, 5), (4, 4), (8, 8), (31, 33), (32, 32), (90, 70)]
    feeds = [{"x": (noise(1, *pair, 4) * 30 + [-12, 0, 3, 9]).clip(-128, 127).astype(I8)} for pair in sides]
    agree(draw.finish(mean), feeds, backend)
    assert len(compiled) == 1


def test_sizes_from_data_are_read_back_together(compiled):
    draw = Draw()
    x, count, start = (
        draw.input(*entry[1:], name=entry[0]) for entry in [("x", (9,), F32), ("n", (1,), I32), ("at", (1,), I32)]
    )
    high = apply(draw, "GREATER", x, draw.constant(0, F32), dtype=BOOL)
    distinct = [draw.tensor((), F32), draw.tensor((), I32)]
    draw.operator("UNIQUE", [apply(draw, "ROUND", x)], distinct, "Unique", idxOutType=schema.TensorType.INT32)
    best = [draw.tensor((), F32), draw.tensor((), I32)]
    draw.operator("TOPK_V2", [x, count], best)
    outputs = [
        apply(draw, "GATHER_ND", x, apply(draw, "WHERE", high, dtype=I64)),
        apply(draw, "SLICE", x, start, count),
        sliced(draw, x, start, apply(draw, "ADD", start, count, dtype=I32)),
        apply(draw, "TILE", x, count),
    ]
    feeds = [{"x": noise(9, seed=n), "n": np.int32([n]), "at": np.int32([7 - n])} for n in range(2, 7)]
    executor = agree(draw.finish(*outputs, *distinct, *best), feeds)
    before = len(compiled)
    executor.run({"x": noise(9, seed=2), "n": np.int32([3]), "at": np.int32([2])})
    assert (len(executor._plans.latest), len(compiled)) == (2, before)
    with pytest.raises(armnn_cl.InputError, match="cannot go on with"):
        executor.run(feeds[0] | {"n": np.int32([10])})


def test_data_may_not_change_a_slice_whose_shape_the_file_fixes():
    draw = Draw()
    inputs = [draw.input((6,), F32, name="x"), draw.integers([0]), draw.input((1,), I32, name="n")]
    feed = {"x": noise(6), "n": np.int32([3])}
    executor = agree(draw.finish(draw.operator("SLICE", inputs, [draw.tensor((3,), F32)])), [feed])
    with pytest.raises(armnn_cl.InputError, match=r"the file fixes \(3,\)"):
        executor.run(feed | {"n": np.int32([5])})


@pytest.mark.parametrize("sigma", [None, 0, 0.4])
def test_non_max_suppression(sigma):
    draw = Draw()
    inputs = [draw.input((-1, 4), F32, name="boxes"), draw.input((-1,), F32, name="scores")]
    inputs += [draw.input((), I32, name="most"), draw.constant(0.5, F32), draw.constant(0.2, F32)]
    outputs = [draw.tensor((), dtype) for dtype in ((I32, I32) if sigma is None else (I32, F32, I32))]
    inputs += [] if sigma is None else [draw.constant(sigma, F32)]
    draw.operator(f"NON_MAX_SUPPRESSION_V{len(inputs) - 1}", inputs, outputs)
    halves = np.float32([[0, 0, 2, 2], [0, 0, 2, 1], [5, 5, 4, 4]])  # two overlap by exactly the threshold
    feeds = [
        {"boxes": boxes, "scores": abs(noise(len(boxes), seed=most)), "most": np.array(most, I32)}
        for boxes, most in [(noise(40, 4), 30), (noise(25, 4, seed=1), 4), (halves, 3)]
    ]
    agree(draw.finish(*outputs), feeds)


def test_a_loop_over_an_open_length_is_planned_once(compiled):
    """Each turn appends to a vector, which so changes its shape."""
    draw = Draw()
    kinds = [((), I32), ((-1,), F32), ((-1,), F32)]
    with draw.subgraph() as condition:
        turn, x, _ = (draw.input(*kind) for kind in kinds)
        length = apply(draw, "SHAPE", x, dtype=I32, kind="Shape", outType=schema.TensorType.INT32)
        draw.graph.outputs = [apply(draw, "LESS", turn, length, dtype=BOOL)]
    with draw.subgraph() as body:
        turn, x, found = (draw.input(*kind) for kind in kinds)
        picked = apply(draw, "GATHER", x, apply(draw, "RESHAPE", turn, draw.integers([1]), dtype=I32), kind="Gather")
        longer = apply(draw, "CONCATENATION", picked, found, kind="Concatenation")
        draw.graph.outputs = [apply(draw, "ADD", turn, draw.integers(1), dtype=I32), x, longer]
    inputs = [draw.integers(0), draw.input((-1,), F32, name="x"), draw.constant([5, 6], F32)]
    outputs = [draw.tensor(*kind) for kind in kinds]
    draw.operator("WHILE", inputs, outputs, "While", condSubgraphIndex=condition, bodySubgraphIndex=body)
    executor = agree(draw.finish(outputs[2]), [{"x": noise(length)} for length in (3, 5)])
    before, x = len(compiled), noise(40)
    np.testing.assert_array_equal(*executor.run(x).values(), [*x[::-1], 5, 6])
    assert len(compiled) == before


def test_a_variable_keeps_its_order_across_stages():
    draw = Draw()

    def handle():
        resource = draw.tensor((), F32)
        draw.graph.tensors[resource].type = schema.TensorType.RESOURCE
        return draw.operator("VAR_HANDLE", [], [resource], "VarHandle", container="", sharedName="total")

    def update(name, operand):
        draw.operator(
            "ASSIGN_VARIABLE", [handle(), apply(draw, name, apply(draw, "READ_VARIABLE", handle()), operand)], []
        )

    with draw.subgraph() as start:
        draw.operator("ASSIGN_VARIABLE", [handle(), draw.constant([1, 2], F32)], [])
    branches = {}
    for side, name in (("then", "MUL"), ("else", "SUB")):
        with draw.subgraph() as branches[f"{side}SubgraphIndex"]:
            update(name, x := draw.input((2,), F32))
            draw.graph.outputs = [apply(draw, "NEG", x)]
    draw.operator("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=start)
    update("ADD", x := draw.input((2,), F32, name="x"))
    negated = apply(draw, "IF", draw.input((1,), BOOL, name="taken"), x, kind="If", **branches)
    executor = Executor(draw.finish(apply(draw, "READ_VARIABLE", handle()), negated), ["CpuRef"])
    totals = [
        next(iter(executor.run({"x": np.float32([2, 3]), "taken": np.array([x])}).values()))
        for x in (True, False, True)
    ]
    np.testing.assert_array_equal(totals, [[6, 15], [6, 15], [16, 54]])


def test_a_stand_in_decides_its_shape_in_front_of_where():
    draw = Draw()
    result = draw.operator("Thin", [draw.input((-1,), F32)], [draw.tensor((-1,), F32)])
    contents = draw.finish(apply(draw, "WHERE", result, dtype=I64))
    executor = Executor(contents, ["CpuRef"], stand_ins={"Thin": lambda x: x[::2]})
    for x in (np.float32([1, 1, 0, 1, 2]), np.float32([0, 1])):
        np.testing.assert_array_equal(*executor.run(x).values(), np.argwhere(x[::2]))


def test_an_unknown_operator_is_found_in_the_less_likely_branch():
    draw, branches = Draw(), {}
    for side, name in (("then", "RELU"), ("else", "Mystery")):
        with draw.subgraph() as branches[f"{side}SubgraphIndex"]:
            draw.graph.outputs = [apply(draw, name, draw.input((2,), F32))]
    contents = draw.finish(apply(draw, "IF", draw.input((1,), BOOL), draw.input((2,), F32), kind="If", **branches))
    with pytest.raises(armnn_cl.UnsupportedError, match="Mystery"):
        Executor(contents, ["CpuRef"])


def test_the_front_resizes_a_fixed_axis_without_compiling_each_time_and_gives_real_shapes(compiled):
    draw = Draw()
    contents = draw.finish(apply(draw, "WHERE", draw.input((4,), F32), dtype=I64))
    ours = front.Interpreter(model_content=contents, executor_options={"backends": ["CpuRef"]})
    counts = []
    for length in (12, 15, 20, 31):
        found = []
        for interpreter in (ours, Interpreter(model_content=contents)):
            interpreter.resize_tensor_input(0, [length])
            interpreter.allocate_tensors()
            interpreter.set_tensor(0, np.arange(length, dtype=F32) % 3)
            interpreter.invoke()
            (details,) = interpreter.get_output_details()
            found.append((details["shape"].tolist(), interpreter.get_tensor(details["index"]).tolist()))
        assert found[0] == found[1]
        counts.append(len(compiled))
    assert counts[0] == counts[-1]
