"""The operators that `quantize_dynamic` and ONNX Runtime's optimizer write, against ONNX Runtime."""

import numpy as np
import pytest

from armnn_cl import Executor, ModelError, UnsupportedError
from tests.helpers.fused_models import Noise, check_feeds, fused, runs
from tests.helpers.harness import assert_same, choose_candidates, lowered
from tests.helpers.onnx_models import check_model, model, node, onnx_runtime
from tests.helpers.open_sizes import later_compilations

F = np.float32
BACKENDS = ("CpuRef", "GpuAcc")
PLACES = [("CpuRef", None), ("GpuAcc", None), ("GpuAcc", "mali-g610")]
LSTM_INPUTS = "X W R B sequence_lens initial_h initial_c P W_scale W_zero_point R_scale R_zero_point"


def weights_of(noise, dtype, shape, channels=()):
    """Weights, scales and zero points. Signed ones have 7 bits, or ONNX Runtime's AVX2 products would saturate."""
    low, high = (-64, 64) if dtype == np.int8 else (0, 256)
    zeros = noise.integers(-9, 9, *channels) + (low + high) // 2
    scales = np.asarray(noise.random.uniform(0.2, 0.6, channels) / (high - low), F)
    return noise.integers(low, high, *shape, dtype=dtype), scales, np.asarray(zeros, dtype)


def quantizer(feed, **options):
    return model([node("DynamicQuantizeLinear", ["x"], ["q", "s", "z"])], feed, ("q", "s", "z"), **options)


@pytest.mark.parametrize(("backend", "target"), PLACES)
def test_quantization_is_exact_at_any_size_and_magnitude(backend, target):
    noise = Noise(0)
    ties = np.arange(-200, 311, dtype=F) / 2 * F(0.375)
    arrays = [noise(5000), ties, noise(1), np.abs(noise(7)), -np.abs(noise(9)), np.zeros(3, F), noise(40_001) + 2]
    arrays += [noise(99) * F(10.0**exponent) for exponent in (-33, -20, 20, 36)]
    proto = quantizer({"x": arrays[0]}, open_axes=(0,))
    with Executor(proto.SerializeToString(), [backend], target=target) as executor:
        for x in arrays:
            assert_same(executor.run({"x": x}), onnx_runtime(proto, {"x": x}), error=0)


@pytest.mark.parametrize("shape", [(), (3, 5), (3, 1667)])
@pytest.mark.parametrize("index", [0, -1])
def test_each_way_to_quantize(monkeypatch, shape, index):
    choose_candidates(monkeypatch, lambda found: found[index])
    feed = {"x": np.asarray(Noise(1)(*shape))}
    ours = Executor(quantizer(feed).SerializeToString(), ["GpuAcc"], target="mali-g610").run(feed)
    assert_same(ours, onnx_runtime(quantizer(feed), feed), error=0)


@pytest.mark.parametrize(("backend", "target"), PLACES)
def test_a_nan_does_not_count_for_the_range(backend, target):
    feed = {"x": np.array([np.nan, -51, 204, 3, np.nan], F)}
    ours = Executor(quantizer(feed).SerializeToString(), [backend], target=target).run(feed)
    assert [x.tolist() for x in ours.values()] == [[0, 0, 255, 54, 0], 1, 51]


def spelled_out(kind, weights, bias, **attributes):
    """Two products of one quantized input, as `quantize_dynamic` writes them. Returns the nodes and the constants."""
    nodes = [node("DynamicQuantizeLinear", ["x"], ["q", "s", "z"])]
    for y in "ab":
        nodes += [
            node(kind, ["q", "w", "z", "wz"], [f"{y}1"], **attributes),
            node("Cast", [f"{y}1"], [f"{y}2"], to=1),
            node("Mul", ["s", "ws"], [f"{y}3"]),
            node("Mul", [f"{y}2", f"{y}3"], [f"{y}4"]),
            node("Add", ["bias", f"{y}4"], [f"{y}5"]),
            node("Relu" if y == "a" else "Neg", [f"{y}5"], [y]),
        ]
    return nodes, dict(zip(("w", "ws", "wz"), weights, strict=True)) | {"bias": bias}


def templates(lowering):
    launches = (launch for step in lowering.steps for launch in next(lowering.candidates(step)).launches)
    return [launch.name.rpartition("_")[0] for launch in launches]


def matrices(shape, dtype=np.int8, channels=(22,), **options):
    noise = Noise(2)
    nodes, constants = spelled_out("MatMulInteger", weights_of(noise, dtype, (40, 22), channels), noise(22))
    return model(nodes, {"x": noise(*shape)}, "ab", constants, **options)


@pytest.mark.parametrize(
    ("shape", "quantizing"), [((2, 9, 40), ["dynamic_quantize"]), ((2, 99, 40), ["dynamic_quantize"] * 2)]
)
def test_a_product_is_one_launch_behind_a_shared_quantization(shape, quantizing):
    lowering = lowered(matrices(shape).SerializeToString(), "mali-g610")
    assert templates(lowering) == [*quantizing, "byte_product", "byte_product"]
    assert {step.chain[0].inputs[1].dtype.name for step in lowering.steps if step.outputs[0].name in "ab"} == {"int8"}


@pytest.mark.parametrize(("dtype", "channels"), [(np.int8, (22,)), (np.uint8, ())])
@pytest.mark.parametrize(("backend", "target"), PLACES)
def test_products_at_new_sizes(backend, target, dtype, channels):
    proto, noise = matrices((2, 9, 40), dtype, channels, open_axes=(0, 1)), Noise(3)
    feeds = [{"x": noise(*shape, 40) + shift} for shape, shift in [((2, 9), 0), ((1, 1), 1), ((3, 50), -9)]]
    check_feeds(proto, feeds, backend, target=target)


def test_new_sizes_need_no_new_plan():
    noise = Noise(4)
    feeds = [{"x": noise(*shape, 40)} for shape in [(2, 9), (1, 3), (4, 200)]]
    assert later_compilations(matrices((2, 9, 40), open_axes=(0, 1)), feeds, ["GpuAcc"]) == 0


def test_fp16_rounds_nothing_that_is_quantized_or_scaled():
    """A half's rounding would move one value in twenty to the next level, and flush the product of two scales."""
    noise = Noise(5)
    weights, scales, zeros = weights_of(noise, np.int8, (40, 40))
    nodes, constants = spelled_out("MatMulInteger", (weights, scales / 100, zeros), noise(40) / 100)
    nodes = [node("Softmax", ["u"], ["v"]), node("Concat", ["v", "v"], ["x"], axis=0), *nodes]
    nodes.append(node("Div", ["bias", "a3"], ["c"]))
    feed = {"u": noise(9, 40)}
    check_feeds(model(nodes, feed, "abc", constants), [feed], "GpuAcc", target="mali-g610", precision="fp16")


@pytest.mark.parametrize(
    ("sizes", "shape", "attributes"),
    [
        ([(9,), (30,)], (8, 6, 3), {"pads": [3, 3], "dilations": [3]}),
        ([(5, 7), (8, 4)], (10, 3, 3, 2), {"auto_pad": "SAME_UPPER", "strides": [2, 1], "group": 2}),
        ([(5, 7)], (6, 1, 3, 3), {"pads": [1] * 4, "group": 6}),
    ],
)
@pytest.mark.parametrize(("backend", "target"), PLACES[::2])
def test_convolutions(backend, target, sizes, shape, attributes):
    noise = Noise(6)
    bias = noise(shape[0], *[1] * len(sizes[0]))
    nodes, constants = spelled_out("ConvInteger", weights_of(noise, np.uint8, shape), bias, **attributes)
    feeds = [{"x": noise(2, 6, *size)} for size in sizes]
    check_feeds(model(nodes, feeds[0], "ab", constants, open_axes=(2, 3)), feeds, backend, target=target)


def test_a_convolution_quantizes_its_input_without_a_transposition():
    noise = Noise(7)
    nodes, constants = spelled_out("ConvInteger", weights_of(noise, np.uint8, (8, 8, 3)), noise(8, 1), pads=[1, 1])
    turned = [node("Transpose", [source], [result], perm=[0, 2, 1]) for source, result in ("ux", "ay")]
    proto = model([turned[0], *nodes, turned[1]], {"u": noise(1, 30, 8)}, "y", constants)
    assert templates(lowered(proto.SerializeToString(), "mali-g610")) == ["dynamic_quantize", "remap", "byte_product"]


@pytest.mark.parametrize(
    ("target", "ends", "zero"),
    [(None, (-64, 64), 0), (None, (-65, 65), 0), ("mali-g610", (3, 255), 128 + 3), ("mali-g610", (2, 255), 128 + 3)],
)
def test_sums_are_exact_where_weights_just_fit_a_shorter_form(target, ends, zero):
    """Small weights are multiplied in 16 bits, and those that fit a byte without their zero point lose it."""
    weights = np.tile(np.array(ends, np.uint8 if zero else np.int8), (16, 4))
    feed, constants = {"x": np.full((5, 16), 255, np.uint8)}, {"w": weights, "z": weights.dtype.type(zero)}
    proto = model([node("MatMulInteger", ["x", "w", "", "z"], ["y"])], feed, constants=constants)
    ours = Executor(proto.SerializeToString(), ["GpuAcc"], target=target).run(feed)
    np.testing.assert_array_equal(ours["y"], feed["x"] @ (weights.astype(np.int32) - zero))


@pytest.mark.parametrize("seed", range(24))
def test_integer_products_with_any_zero_points(seed):
    noise = Noise(seed)
    left, right = noise.pick((5,), (3, 5), (2, 3, 5)), noise.pick((5, 4), (5, 4), (2, 5, 4), (5,))
    channels = noise.pick((), (*right[:-2], *[1] * (len(right) > 2), 4)) if len(right) > 1 else ()
    weights, _, zeros = weights_of(noise, noise.pick(np.int8, np.uint8), right, channels)
    values = {"a": noise.integers(0, 256, *left, dtype=np.uint8), "b": weights, "az": np.uint8(seed), "bz": zeros}
    fed = noise.pick(["a", "az"], ["a", "az"], ["a"], ["a", "bz"], ["b", "az"], list(values))
    feed = {name: np.asarray(values.pop(name)) for name in fed}
    check_model(model([node("MatMulInteger", ["a", "b", "az", "bz"], ["y"])], feed, constants=values), feed)


@pytest.mark.parametrize("kind", ["DynamicQuantizeMatMul", "MatMulIntegerToFloat"])
@runs(10)
def test_fused_products(kind, backend, seed):
    noise = Noise(seed)
    shape, dtype = noise.pick((3, 24), (2, 5, 24), (24,)), noise.pick(np.int8, np.uint8)
    weights, scales, zeros = weights_of(noise, dtype, (24, 10), noise.pick((), (10,)))
    constants = {"B": weights, "b_scale": scales} | noise.pick({}, {"b_zero_point": zeros})
    constants |= noise.pick({}, {"bias": noise(10)})
    names, feed = "A B b_scale b_zero_point bias", {"A": noise(*shape)}
    if kind == "MatMulIntegerToFloat":
        names = "A B a_scale b_scale a_zero_point b_zero_point bias"
        feed = {"A": noise.integers(0, 256, *shape, dtype=np.uint8), "a_scale": np.array(0.03, F)}
        feed |= noise.pick({}, {"a_zero_point": np.array(99, np.uint8)})
    check_feeds(fused(kind, names, feed, constants=constants), [feed], backend)


def attention(noise):
    dtype, channels = noise.pick(np.int8, np.uint8), noise.pick((), (48,))
    constants = dict(zip(("w", "ws", "wz"), weights_of(noise, dtype, (16, 48), channels), strict=True))
    feed = {"x": noise.integers(0, 256, 2, 5, 16, dtype=np.uint8), "s": np.array(0.02, F), "z": np.array(120, np.uint8)}
    past = noise.pick({}, {"past": noise(2, 2, 2, 3, 8)})
    feed |= past | noise.pick({}, {"mask": np.array([[1] * 8, [1] * 7 + [0]], np.int32)[:, 0 if past else 3 :]})
    names, outputs = "x w bias s ws mask z wz past", ("y", "present")[: 1 + len(past)]
    attributes = {"num_heads": 2, "unidirectional": noise.pick(0, 1), "scale": noise.pick(0.0, 0.2)}
    return fused("QAttention", names, feed, outputs, constants | {"bias": noise(48)}, **attributes), feed


@runs(8)
def test_quantized_attention(seed, backend):
    check_model(*attention(Noise(seed)), [backend])


def test_quantized_attention_fuses():
    names = templates(lowered(attention(Noise(1))[0].SerializeToString(), "mali-g610"))
    assert (names.count("byte_product"), names.count("attention"), "matmul" in names) == (1, 1, False)


def lstm(noise, directions=1, dtype=np.int8, by_channel=False, **attributes):
    feed = {"X": noise(6, 3, 12), "initial_h": noise(directions, 3, 8) / 3, "initial_c": noise(directions, 3, 8)}
    feed["X"][0, 0, 0] = 40  # the levels are then so coarse that an input which is not rounded would show
    constants = {"B": noise(directions, 64) / 3, "P": noise(directions, 24) / 3}
    for name, depth in (("W", 12), ("R", 8)):
        parts = weights_of(noise, dtype, (directions, depth, 32), (directions, 32)[: 1 + by_channel])
        constants |= {name: parts[0], f"{name}_scale": parts[1]}
        constants[f"{name}_zero_point"] = np.full_like(parts[2], 131 * (dtype == np.uint8))  # ONNX Runtime takes one
    outputs = ("y", "h", "c")
    return fused("DynamicQuantizeLSTM", LSTM_INPUTS, feed, outputs, constants, hidden_size=8, **attributes), feed


@pytest.mark.parametrize(
    ("backend", "options"),
    [
        *((backend, {"directions": 2, "direction": "bidirectional", "by_channel": True}) for backend in BACKENDS),
        ("CpuRef", {"direction": "reverse", "dtype": np.uint8, "clip": 0.7}),
        ("GpuAcc", {"dtype": np.uint8, "input_forget": 1}),
        (
            "CpuRef",
            {"activations": ["HardSigmoid", "Tanh", "Relu"], "activation_alpha": [0.3], "activation_beta": [0.4]},
        ),
    ],
)
def test_lstm(backend, options):
    """ONNX Runtime also rounds the state to 8 bits, which moves the results by a few thousandths."""
    check_model(*lstm(Noise(8), **options), [backend], error=3e-3)


@pytest.mark.parametrize("target", ["cpu", "mali-g610"])
def test_an_lstms_weights_stay_bytes(target):
    proto, feed = lstm(Noise(8), dtype=np.uint8, by_channel=True)
    lowering = lowered(proto.SerializeToString(), target)
    (step,) = (step for step in lowering.steps if step.chain[0].type == "UnidirectionalSequenceLstm")
    parameters = [x for launch in next(lowering.candidates(step)).launches for x in launch.parameters]
    weights = {x.name: x.value.dtype.name for x in parameters if x.name in ("weights", "recurrent_weights")}
    assert weights == {"weights": "uint32", "recurrent_weights": "uint8"}
    ours = Executor(proto.SerializeToString(), ["GpuAcc"], target=target).run(feed)
    assert_same(ours, Executor(proto.SerializeToString(), ["CpuRef"]).run(feed))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_qlinear_where(backend, dtype):
    noise, low = Noise(9), np.iinfo(dtype).min
    feed = {"mask": noise(4, 1) > 0, "X": noise.integers(low, low + 256, 4, 9, dtype=dtype)}
    feed["Y"] = noise.integers(low, low + 256, 2, 1, 9, dtype=dtype)
    constants = {"xs": F(0.031), "ys": F(0.017), "zs": F(0.023)}
    constants |= {"xz": dtype(low + 100), "yz": dtype(low + 3), "zz": dtype(low + 90)}
    check_model(fused("QLinearWhere", "mask X xs xz Y ys yz zs zz", feed, constants=constants), feed, [backend])


@pytest.mark.parametrize(
    ("changes", "attributes", "error", "message"),
    [
        ({}, {"transB": 1}, UnsupportedError, "unknown attribute transB"),
        ({"more": F(1)}, {}, UnsupportedError, "unknown input 5"),
        ({"B": np.ones((4, 3), F)}, {}, ModelError, "B is float32; must be int8 or uint8"),
        ({"bias": np.ones(2, F)}, {}, ModelError, r"bias has the shape \(2,\); must be \(3,\)"),
        ({"b_scale": np.ones((5, 1, 3), F)}, {}, ModelError, "the scales have the shape"),
    ],
)
def test_what_is_not_understood_is_named(changes, attributes, error, message):
    constants = {"B": np.ones((4, 3), np.int8), "b_scale": F(1)} | changes
    names, feed = "A B b_scale b_zero_point bias more", {"A": np.ones((2, 4), F)}
    proto = fused("DynamicQuantizeMatMul", names, feed, constants=constants, **attributes)
    with pytest.raises(error, match=message):
        Executor(proto.SerializeToString(), ["CpuRef"]).run(feed)
