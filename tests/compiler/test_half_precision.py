"""What precision="fp16" keeps in float32, what it leaves in halves, and its warning."""

import warnings

import numpy as np
import onnx.parser
from hypothesis import given, settings
from hypothesis import strategies as st

from armnn_cl import Executor
from armnn_cl.layers.convolution import Weighted
from tests.helpers.harness import HALF_ERROR, assert_same, lowered
from tests.helpers.onnx_models import model, node, onnx_runtime

HALF = {"precision": "fp16", "target": "mali-g610"}


def noise(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


X, ZERO_ROW = {"x": noise(6, 8)}, {"x": noise(6, 8) * np.float32([[1], [0], [1], [1], [1], [1]])}
IDS = np.array([[2049], [4099], [8399], [70001], [3], [3001]])
CONSTANTS = {"w": noise(8, 8) / 3, "speeds": np.float32([10000.0 ** -(np.arange(8) / 8)])}
CONSTANTS |= {"order": np.array([2, 0, 1, 5, 4, 3]), "axis": np.array([1]), "first": np.array(0), "last": np.array(8)}
CONSTANTS |= {"cube": np.array([1, 1, 6, 8]), "flat": np.array([6, 8]), "anchors": np.float32(IDS % 10000)}
NUMBERS = {"tiny": 1e-12, "small": 1e-4, "almost": 0.9999, "one": 1, "turn": 1885, "big": 100, "lowest": -65504}
NUMBERS |= {"fine": 0.25001, "coarse": 1}
CONSTANTS |= {"step": np.array(1)} | {name: np.float32(number) for name, number in NUMBERS.items()}


def parsed(body):
    return list(onnx.parser.parse_graph(f"g () => () {{ {body} }}").node)


def assembled(nodes, feed, outputs):
    used = {name: value for name, value in CONSTANTS.items() if any(name in each.input for each in nodes)}
    return model(nodes, feed, outputs, used)


def written(body, feed):
    return assembled(parsed(body), feed, ["y"])


def check(bodies, feed, error=HALF_ERROR, backends=("GpuAcc",), **options):
    """The bodies share one model, which compiles once, but only its constants. Their outputs' names start with y."""
    nodes, feeds = [], {f"{case}: {name}": array for case in bodies for name, array in feed.items()}
    for case, body in bodies.items():
        for each in parsed(body):
            for names in (each.input, each.output):
                names[:] = [name if name in CONSTANTS else f"{case}: {name}" for name in names]
            nodes.append(each)
    proto = assembled(nodes, feeds, [name for each in nodes for name in each.output if ": y" in name])
    ours = Executor(proto.SerializeToString(), backends, **HALF, **options).run(feeds)
    assert_same(ours, onnx_runtime(proto, feeds), error=error)


# Each s is an output too, so one side of the comparison is never rounded.
EXTREMES = {
    "maximum": "m = ReduceMax<axes=[1]>(s) y = Equal(s, m)",
    "minimum": "m = ReduceMin<axes=[1]>(s) y = LessOrEqual(s, m)",
    "top k": "m, i = TopK(s, axis) y = GreaterOrEqual(s, m)",
    "pool": "c = Reshape(s, cube) k = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(c) "
    "m = Reshape(k, flat) y = Equal(s, m)",
    "moves": "t = Transpose(s) k = ReduceMax<axes=[0]>(t) m = Transpose(k) y = Equal(s, m)",
    "difference": "m = ReduceMax<axes=[1]>(s) d = Sub(s, m) y = Sign(d)",
    "also multiplied": "t = Gather(s, order) yq = MatMul(t, w) m = ReduceMax(t) y = Equal(s, m)",
}


def test_a_value_matches_its_own_extreme():
    check({name: "p = MatMul(x, w) s = Tanh(p) ys = Identity(s) " + body for name, body in EXTREMES.items()}, X)


def test_a_value_matches_its_maximum_on_the_host():
    body = "s = MatMul(x, w) t = Gather(s, order) m = ReduceMax(t) y = Equal(s, m)"
    check({"host": body}, X, backends=("GpuAcc", "CpuRef"), overrides={"Comparison": "CpuRef"})


# A Gather makes a kernel store its input.
LENGTH = "p = MatMul(x, w) n = ReduceL2<axes=[1]>(p) "
EPSILONS = {
    "Clip": LENGTH + "c = Clip(n, tiny) g = Gather(c, order) q = Gather(p, order) y = Div(q, g)",
    "Max": LENGTH + "c = Max(n, tiny) g = Gather(c, order) h = Transpose(g) y = Log(h)",
    "Add": LENGTH + "c = Add(n, tiny) g = Gather(c, order) h = Transpose(g) y = Log(h)",
    "reciprocal": LENGTH + "c = Add(n, tiny) r = Reciprocal(c) g = Gather(r, order) q = Gather(p, order) y = Mul(q, g)",
    "also multiplied": "p = MatMul(x, w) c = Clip(p, tiny) q = MatMul(c, w) l = Log(c) y = Add(l, q)",
    "below one": "p = Mul(x, big) s = Sigmoid(p) c = Clip(s, small, almost) g = Gather(c, order) "
    "d = Sub(one, g) y = Log(d)",
}


def test_an_epsilon_survives():
    check(EPSILONS, ZERO_ROW)


def test_a_tiny_bound_reaches_the_output():
    proto = written("c = Clip(x, tiny) y = Gather(c, order)", X)
    assert Executor(proto.SerializeToString(), ["GpuAcc"], **HALF).run(X)["y"].min() == np.float32(1e-12)


def test_two_masks_of_the_lowest_half_add_up():
    body = "s = Tanh(x) a = Add(s, lowest) b = Gather(a, order) c = Add(b, lowest) d = Transpose(c) y = Softmax(d)"
    check({"masks": body}, X)


ANGLES = {
    "rotary": "f = Cast<to=1>(ids) a = MatMul(f, speeds) t = Transpose(a) y = Cos(t)",
    "phase": "s = CumSum(x, first) a = Mul(s, big) g = Gather(a, order) y = Sin(g)",
    "remainder": "a = Mul(x, turn) g = Gather(a, order) y = Mod<fmod=1>(g, one)",
}


def test_angles_keep_their_precision():
    check(ANGLES, X | {"ids": IDS % 10000})


BESIDE = "p = MatMul(x, w) c = Concat<axis=1>(p, f) g = Gather(c, order) h = Gather<axis=1>(g, last) "
WHOLE_NUMBERS = {
    "cast back": "f = Cast<to=1>(ids) " + BESIDE + "y = Cast<to=7>(h)",
    "left as floats": "f = Cast<to=1>(ids) " + BESIDE + "y = Neg(h)",
    "constants": "f = Identity(anchors) " + BESIDE + "y = Neg(h)",
    "computed": "a = Mul(x, turn) g = Gather(a, order) y = Cast<to=6>(g)",
}


def test_whole_numbers_stay_exact():
    check(WHOLE_NUMBERS, X | {"ids": IDS}, error=0)


def test_a_value_keeps_its_level_between_two_quantizations():
    """Every fourth level of the first lies just beside a tie of the second, where a half would be on the tie."""
    body = """q = QuantizeLinear(x, fine)  d = DequantizeLinear(q, fine)  t = Tanh(x)  c = Concat<axis=0>(d, t)
        g = Gather(c, order)  r = QuantizeLinear(g, coarse)  y = Cast<to=1>(r)"""
    check({"levels": body}, {"x": np.arange(48, dtype=np.float32).reshape(6, 8) / 4}, error=0)


# What may stand between two products, as it reads {a} and writes {b}.
BETWEEN = [
    "{b}s = Sin({a}) {b} = Add({a}, {b}s)",
    "{b}c = Greater({a}, small) {b} = Where({b}c, {a}, small)",
    "{b}m = ReduceMax({a}) {b}c = Equal({a}, {b}m) {b} = Where({b}c, one, {a})",
    "{b}n = ReduceL2<axes=[1]>({a}) {b}c = Clip({b}n, tiny) {b} = Div({a}, {b}c)",
    "{b}q = Mul({a}, {a}) {b}m = ReduceMean({b}q) {b}e = Add({b}m, tiny) {b}r = Sqrt({b}e) {b} = Div({a}, {b}r)",
    "{b}f = Cast<to=1>(ids) {b} = Mul({a}, {b}f)",
    "{b} = Clip({a}, tiny)",
    "{b} = Floor({a})",
]


@settings(max_examples=25)
@given(st.lists(st.sampled_from(BETWEEN), min_size=1, max_size=4), st.sampled_from(BETWEEN))
def test_inner_products_keep_their_halves(blocks, tail):
    body = "a0 = MatMul(x, w) "
    for n, block in enumerate(blocks):
        body += block.format(a=f"a{n}", b=f"b{n}") + f" p{n} = MatMul(b{n}, w) a{n + 1} = Add(p{n}, b{n}) "
    body += tail.format(a=f"a{len(blocks)}", b="y")
    lowering = lowered(written(body, X | {"ids": IDS}).SerializeToString(), "mali-g610", "fp16")
    _, *inner = (step for step in lowering.steps if isinstance(step.chain[0].layer, Weighted))
    assert len(inner) == len(blocks)
    assert all(step in lowering._halved and step.chain[0].inputs[0] in lowering.context.halves for step in inner)


def test_a_long_product_of_float32_inputs_has_float32_weights():
    feed = {"x": noise(1, 2048)}
    proto = model([node("MatMul", ["x", "w"], ["y"])], feed, constants={"w": noise(2048, 4)})
    assert Executor(proto.SerializeToString(), ["GpuAcc"], **HALF).verify(feed).ok


def warnings_of(executor, *feeds):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for feed in feeds:
            executor.run(feed)
    return caught


def test_an_overflow_warns_once_and_only_if_fp16_can_be_at_fault():
    contents = written("p = MatMul(x, w) y = MatMul(p, w)", X).SerializeToString()
    executor, large = Executor(contents, ["GpuAcc"], **HALF), X["x"] * 1e6
    assert not warnings_of(executor, X, X["x"] * np.nan, X["x"] * np.inf)
    (warning,) = warnings_of(executor, large, large)
    assert "'y' has a NaN or an infinity" in str(warning.message) and "verify" in str(warning.message)
    assert warning.filename == __file__
    assert len(warnings_of(Executor(contents, ["GpuAcc"], **HALF), large)) == 1
    assert not warnings_of(Executor(written("y = Exp(x)", X).SerializeToString(), ["GpuAcc"]), large)


def test_a_sum_of_durations_gives_the_right_length():
    body = """a = MatMul(x, w)  b = Tanh(a)  c = MatMul(b, w)  d = Abs(c)  e = Mul(d, turn)  durations = Ceil(e)
        whole = Cast<to = 7>(durations)  length = ReduceSum<keepdims = 0>(whole)  y = Range(first, length, step)"""
    feed = {"x": noise(16, 8)}
    with Executor(written(body, feed).SerializeToString(), **HALF) as executor:
        assert_same(executor.run(feed), onnx_runtime(written(body, feed), feed))
