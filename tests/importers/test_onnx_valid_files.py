"""Files that ordinary tools write and ONNX Runtime loads: odd orders, dead nodes, old opsets and sequences."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import armnn_cl
from armnn_cl import Executor, ModelError, UnsupportedError
from tests.helpers.harness import assert_same
from tests.helpers.onnx_models import check_model, graph, model, node, onnx_runtime

BOTH = pytest.mark.parametrize("backend", ["CpuRef", "GpuAcc"])


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


X = normal(2, 3, 4, 3)


def run(proto, feed, backend="CpuRef"):
    return Executor(proto.SerializeToString(), [backend]).run(feed)


def branch(*nodes):
    return graph(nodes, {}, nodes[0].output)


@given(st.permutations(range(5)))
@settings(max_examples=20)
def test_nodes_come_in_any_order(order):
    then = branch(node("Relu", ["inner"], ["t"]), node("Sub", ["a", "b"], ["inner"]))
    nodes = [
        node("Neg", ["x"], ["a"]),
        node("Exp", ["a"], ["b"]),
        node("Constant", [], ["yes"], value=onnx.numpy_helper.from_array(np.array(True))),
        node("If", ["yes"], ["c"], then_branch=then, else_branch=branch(node("Abs", ["x"], ["e"]))),
        node("Add", ["c", "x"], ["y"]),
    ]
    ours = run(model([nodes[index] for index in order], {"x": X}), X)
    assert_same(ours, {"y": np.maximum(-X - np.exp(-X), 0) + X})


@pytest.mark.parametrize("opset", [17, 12])
def test_a_function_may_be_out_of_order_too(opset):
    proto = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 17, "own": 1]>
        test (float[2,3,4,3] x) => (float[2,3,4,3] y) {{ y = own.Root(negated) negated = Neg(x) }}
        <domain: "own", opset_import: ["": {opset}]>
        Root (given) => (root) {{ root = Sqrt(positive) positive = Relu(given) }}""")
    assert_same(run(proto, X), {"y": np.sqrt(np.maximum(-X, 0))})


def test_a_long_chain_may_be_backwards():
    nodes = [node("Identity", [f"t{index}"], [f"t{index + 1}"]) for index in reversed(range(3000))]
    assert_same(run(model(nodes, {"t0": X}, ["t3000"]), X), {"t3000": X})


def test_a_cycle_through_a_branch_is_named():
    side = branch(node("Relu", ["y"], ["t"]))
    nodes = [node("If", ["x"], ["c"], then_branch=side, else_branch=side), node("Neg", ["c"], ["y"])]
    with pytest.raises(ModelError, match=r"cycle: '[cy]' is computed from itself"):
        armnn_cl.check(model(nodes, {"x": np.array(True)}).SerializeToString())


def test_unsupported_nodes_that_no_output_needs_are_left_out():
    side = branch(node("Relu", ["x"], ["t"]), node("Riddle", ["odd"], ["unread"]))
    nodes = [node("Enigma", ["x"], ["odd"]), node("If", ["yes"], ["y"], then_branch=side, else_branch=side)]
    proto = model(nodes, {"x": X}, constants={"yes": True})
    assert_same(run(proto, X), {"y": np.maximum(X, 0)})


@pytest.mark.parametrize("kept", [0, 1])
def test_a_domain_needs_no_import(kept):
    nodes = [node("Softmax", ["x"], ["s"]), node("QuantizeLinear", ["s", "k", "z"], ["y"], domain="com.microsoft")]
    proto = model(nodes, {"x": X}, constants={"k": np.float32(0.01), "z": np.uint8(9)})
    right = onnx_runtime(proto, {"x": X})
    del proto.opset_import[1 - kept]
    assert_same(run(proto, X), right)


C, ONES = normal(3), np.ones(3, np.float32)
CHANNELS = C[:, None, None]
SELU = 1.0507 * np.where(X > 0, X, 1.6732 * np.expm1(X))


@pytest.mark.parametrize(
    ("opset", "kind", "others", "attributes", "right"),
    [
        (6, "Sub", [C], {"broadcast": 1, "axis": 1}, X - CHANNELS),
        (6, "Mul", [C], {"broadcast": 1}, X * C),
        (1, "Add", [X[..., 0]], {"broadcast": 1, "axis": 0, "consumed_inputs": [0, 0]}, X + X[..., :1]),
        (6, "Greater", [C], {"broadcast": 1, "axis": 1}, X > CHANNELS),
        (6, "PRelu", [C], {}, np.where(X > 0, X, X * CHANNELS)),
        (6, "BatchNormalization", [C, C, ONES, ONES], {"is_test": 1, "epsilon": 0.0}, (X - 1) * CHANNELS + CHANNELS),
        (6, "Dropout", [], {"is_test": 1, "ratio": 0.3}, X),
        (1, "Cast", [], {"to": "INT32"}, X.astype(np.int32)),
        (1, "Pad", [], {"paddings": [0, 0, 1, 0, 0, 0, 0, 2]}, np.pad(X, [(0, 0), (0, 0), (1, 0), (0, 2)])),
        (4, "Reshape", [], {"shape": [0, -1]}, X.reshape(2, -1)),
        (5, "Selu", [], {}, SELU),
        (1, "Split", [np.float32([3])], {"axis": 1}, X),
        (5, "Tile", [np.float32(2), np.float32(1)], {}, np.tile(X, (1, 2, 1, 1))),
        (6, "Upsample", [], {"height_scale": 2.0, "width_scale": 3.0}, X.repeat(2, 2).repeat(3, 3)),
        (6, "ThresholdedRelu", [], {"alpha": 0.5}, X * (X > 0.5)),
        (1, "Affine", [], {"alpha": 2.0, "beta": 1.0}, 2 * X + 1),
        (1, "ImageScaler", [], {"scale": 2.0, "bias": C.tolist()}, 2 * X + CHANNELS),
        (6, "ConstantFill", [], {"extra_shape": [2], "value": 3.0}, np.full((*X.shape, 2), 3, np.float32)),
    ],
)  # fmt: skip
def test_early_opsets_have_their_own_meanings(opset, kind, others, attributes, right):
    """ONNX Runtime has no kernels for most of these, so the right answers follow the standard's text."""
    constants = {f"c{index}": value for index, value in enumerate(others)}
    proto = model([node(kind, ["x", *constants], ["y"], **attributes)], {"x": X}, constants=constants, opset=opset)
    assert_same(run(proto, X), {"y": right})


def test_a_file_from_before_opsets_has_the_first():
    proto = model([node("Reshape", ["x"], ["y"], shape=[-1])], {"x": X})
    proto.ir_version = 2
    del proto.opset_import[:]
    assert_same(run(proto, X), {"y": X.ravel()})


def test_an_early_normalization_that_trains_uses_the_batchs_statistics():
    normalization = node("BatchNormalization", list("xcccc"), ["y"], is_test=0)
    proto, axes = model([normalization], {"x": X}, constants={"c": ONES}, opset=6), (0, *range(2, X.ndim))
    right = (X - X.mean(axes, keepdims=True)) / np.sqrt(X.var(axes, keepdims=True) + np.float32(1e-5)) + 1
    assert_same(run(proto, X), {"y": right})


def test_an_early_dropout_that_trains_is_refused():
    proto = model([node("Dropout", ["x"], ["y"], is_test=0)], {"x": X}, opset=6)
    with pytest.raises(UnsupportedError, match="training mode"):
        run(proto, X)


def parsed(body, signature="(float[2,3,4,3] x) => (float[] y)"):
    proto = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> test {signature} {{ {body} }}')
    for output in proto.graph.output:
        output.ClearField("type")
    return proto


NUMBERS = "zero = Constant<value_int=0>() two = Constant<value_int=2>() back = Constant<value_int=-1>() "
APPENDING = """
    parts = SplitToSequence<axis=1, keepdims=0>(x) count = SequenceLength(parts) none = SequenceEmpty()
    yes = Constant<value=bool {1}>()
    all = Loop<body=turn (int64 i, bool going, seq(float) old) => (bool again, seq(float) new) {
        again = Identity(going) part = SequenceAt(parts, i) half = Relu(part) new = SequenceInsert(old, half, zero)
    }>(count, yes, none)
    y = ConcatFromSequence<axis=-1, new_axis=1>(all)"""


@BOTH
@pytest.mark.parametrize(
    "body",
    [
        """s = SplitToSequence<axis=-1>(x, two) t = Identity(s)
            a = SequenceAt(t, zero) b = SequenceAt(t, back) y = Mul(a, b)""",
        """sizes = Constant<value_ints=[1, 0, 3]>() s = SplitToSequence<axis=2>(x, sizes) t = SequenceErase(s, zero)
            u = SequenceInsert(t, x, back) v = SequenceInsert(u, x) y = ConcatFromSequence<axis=2>(v)""",
        "n = Neg(x) s = SequenceConstruct(n, x, n) t = SequenceErase(s) y = ConcatFromSequence<axis=0>(t)",
        """s = SplitToSequence(x) t = SequenceMap<body=each (float[] a) => (float[] b) { b = Neg(a) }>(s)
            y = ConcatFromSequence<axis=1>(t)""",
        APPENDING,
    ],
    ids=["chunk", "edit", "construct", "map", "loop"],
)  # fmt: skip
def test_sequences_of_known_lengths(body, backend):
    check_model(parsed(NUMBERS + body), {"x": X}, [backend])


def test_a_sequence_outlives_what_data_decides():
    body = """n = Neg(x) s = SplitToSequence<axis=1>(n)
        t = If<then_branch=a () => (seq(float) u) { u = SequenceErase(s) },
               else_branch=b () => (seq(float) v) { v = SequenceInsert(s, x) }>(flag)
        y = SequenceAt(t, place)"""
    proto = parsed(body, "(float[2,3,4,3] x, bool flag, int64 place) => (float[] y)")
    executor = Executor(proto.SerializeToString(), ["CpuRef"])
    for flag, place in (True, -1), (False, -1), (False, 1):
        feed = {"x": X, "flag": np.array(flag), "place": np.array(place)}
        assert_same(executor.run(feed), onnx_runtime(proto, feed))


@pytest.mark.parametrize(
    ("last", "error", "cause"),
    [
        ("y = SequenceAt(s, two)", ModelError, "position 2 is outside a sequence of 2"),
        ("y = SequenceAt(x, zero)", ModelError, "is a tensor; must be a sequence"),
        ("y = Shape(s)", ModelError, "is a sequence; must be a tensor"),
        ("y = com.microsoft.QuantizeLinear(s, x)", ModelError, "QuantizeLinear"),
        ("t = SequenceInsert(s, zero) y = SequenceLength(t)", ModelError, "must be float32"),
        ("t = SequenceEmpty() y = ConcatFromSequence<axis=0>(t)", ModelError, "is empty"),
        ("y = Identity(s)", UnsupportedError, "'y' is a sequence"),
        ("y = Riddle(s)", UnsupportedError, "Riddle"),
    ],
)
def test_a_misused_sequence_is_named(last, error, cause):
    with pytest.raises(error, match=cause):
        run(parsed(f"{NUMBERS} s = SplitToSequence(x) {last}"), X)


@BOTH
@pytest.mark.parametrize("opset", [18, 19])
def test_a_pool_window_may_be_larger_than_the_input(opset, backend):
    forms = [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1}), ("LpPool", {})]
    windows = [
        {"kernel_shape": [3, 2], "strides": [3, 2]},
        {"kernel_shape": [5, 7], "strides": [2, 3], "pads": [1, 0, 1, 0]},
        {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1},
        {"kernel_shape": [5, 2], "strides": [2, 2]},  # no window at all
    ]
    pools = [(kind, options | window) for kind, options in forms for window in windows]
    nodes = [node(kind, ["x"], [f"y{index}"], **options) for index, (kind, options) in enumerate(pools)]
    nodes.append(node("MaxPool", ["x"], ["y", "places"], kernel_shape=[2, 2], strides=[2, 1], dilations=[2, 1]))
    feed = {"x": normal(1, 4, 2, 5)}
    check_model(model(nodes, feed, [name for x in nodes for name in x.output], opset=opset), feed, [backend])


def test_a_pool_window_far_larger_than_the_input_is_invalid():
    with pytest.raises(ModelError, match="does not fit"):
        run(model([node("MaxPool", ["x"], ["y"], kernel_shape=[6, 1])], {"x": X}), X)
