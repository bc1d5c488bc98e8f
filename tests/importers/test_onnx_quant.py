"""ONNX's quantized operators, and the rewrite to integer layers, against ONNX Runtime."""

import numpy as np
import pytest

from armnn_cl import Executor, ModelError, load
from armnn_cl.layers.convolution import Weighted
from tests.helpers.onnx_models import model, node, onnx_runtime

BOTH = pytest.mark.parametrize("backend", ["CpuRef", "GpuAcc"])
F = np.float32


def drawn(shape, dtype=np.uint8, limit=255):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(max(limits.min, -limit), min(limits.max, limit), shape, dtype, True)


def scales(count):
    return np.linspace(0.002, 0.005, count, dtype=F)


def agrees(proto, feed, backend="CpuRef", steps=0.0):
    ours = Executor(proto.SerializeToString(), [backend]).run(feed)
    for name, right in onnx_runtime(proto, feed).items():
        assert (ours[name].dtype, ours[name].shape) == (right.dtype, right.shape)
        np.testing.assert_allclose(ours[name].astype(float), right, 1e-5 * (right.dtype.kind == "f"), steps)


def nodes_of(proto):
    return load(proto.SerializeToString()).nodes


def integer_products(proto):
    return [x.inputs[0].quantized for x in nodes_of(proto) if isinstance(x.layer, Weighted)]


def single(kind, inputs, fed=(0,), outputs=("y",), **attributes):
    """A model of one node and its feed. The inputs that are not fed are constants."""
    names = ["" if value is None else f"x{index}" for index, value in enumerate(inputs)]
    given = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    feed = {names[index]: given.pop(names[index]) for index in fed}
    domain, _, kind = kind.rpartition(".")
    return model([node(kind, names, outputs, domain=domain, **attributes)], feed, outputs, given), feed


@BOTH
@pytest.mark.parametrize("fed", [(0,), (0, 1, 2)])
def test_ties_go_to_even(backend, fed):
    agrees(*single("QuantizeLinear", [np.arange(-300, 300, dtype=F), F(2), np.int8(3)], fed), backend)


@pytest.mark.parametrize("dtype", [np.int16, np.uint16])
def test_sixteen_bits(dtype):
    agrees(*single("com.microsoft.QuantizeLinear", [np.arange(-99, 99, dtype=F) * 1001, F(2), dtype(3)]))
    agrees(*single("com.microsoft.DequantizeLinear", [drawn((9,), dtype, 60000), F(0.3), dtype(3)]))


def test_a_scale_for_each_index():
    agrees(*single("DequantizeLinear", [drawn((2, 3, 4)), scales(3), drawn((3,))], axis=-2))
    agrees(*single("QuantizeLinear", [drawn((2, 3, 4)) / F(999), scales(2), drawn((2,), limit=99)], axis=0))
    with pytest.raises(ModelError, match=r"must be \(3,\)"):
        nodes_of(single("DequantizeLinear", [drawn((2, 3, 4)), scales(4)])[0])


@pytest.mark.parametrize("shift", [0, -100, -300])
def test_dynamic_quantization(shift):
    agrees(*single("DynamicQuantizeLinear", [drawn((5, 7)) + F(shift)], outputs=("y", "scale", "zero")))


@BOTH
@pytest.mark.parametrize(
    ("size", "weights", "group", "fed"),
    [
        ((7, 6), (5, 4, 3, 3), 1, (0,)),
        ((9,), (6, 2, 3), 2, (0,)),
        ((7, 6), (4, 1, 3, 3), 4, (0, 1, 2, 4, 5, 6, 7, 8)),
    ],
)
def test_qlinear_conv_is_exact(backend, size, weights, group, fed):
    count = weights[0]
    inputs = [drawn((2, 4, *size)), F(0.1), np.uint8(120), drawn(weights), scales(count), np.full(count, 131, np.uint8)]
    inputs += [F(0.13), np.uint8(100), drawn((count,), np.int32, 9999)]
    proto, feed = single("QLinearConv", inputs, fed, group=group, pads=[1] * 2 * len(size))
    agrees(proto, feed, backend)
    assert all(integer_products(proto))


@pytest.mark.parametrize("fed", [(0,), (0, 3), (0, 1, 2, 3, 4, 5, 6, 7)])
def test_qlinear_matmul_is_exact(fed):
    inputs = [drawn((2, 3, 20)), F(0.1), np.uint8(120), drawn((20, 6)), scales(6), drawn((6,)), F(0.9), np.uint8(99)]
    agrees(*single("QLinearMatMul", inputs, fed))


@BOTH
@pytest.mark.parametrize("fed", [(0, 2), (1, 3)])
def test_sums_beyond_float32_are_exact(backend, fed):
    inputs = [drawn((3, 3000)), drawn((3000, 5)), np.uint8(3), drawn((5,), limit=9)]
    agrees(*single("MatMulInteger", inputs, fed), backend)


@BOTH
def test_conv_integer_pads_with_a_computed_zero_point(backend):
    inputs = [drawn((2, 3, 6, 5)), drawn((4, 3, 3, 3)), np.uint8(77), np.uint8(5)]
    agrees(*single("ConvInteger", inputs, (0, 2), pads=[1, 2, 0, 1], strides=[2, 1]), backend)


FIRST, RESULT = [drawn((2, 3, 4, 5)), F(0.03), np.uint8(120)], [F(0.047), np.uint8(90)]
SECOND = [drawn((2, 3, 4, 1)), F(0.021), np.uint8(7)]
GEMM = [drawn((3, 9)), F(0.1), np.uint8(120), drawn((4, 9)), scales(4), drawn((4,)), drawn((4,), np.int32)]


@pytest.mark.parametrize(
    ("kind", "inputs", "attributes"),
    [
        ("QLinearAdd", FIRST + SECOND + RESULT, {}),
        ("QLinearMul", FIRST + SECOND + RESULT, {}),
        ("QLinearSigmoid", [*FIRST, F(1 / 256), None], {}),
        ("QLinearLeakyRelu", FIRST + RESULT, {"alpha": 0.2}),
        ("QLinearSoftmax", [*FIRST, F(1 / 256), np.uint8(0)], {"axis": 2, "opset": 13}),
        ("QLinearSoftmax", [*FIRST, F(1 / 256), np.uint8(0)], {"axis": 2, "opset": 11}),
        ("QLinearAveragePool", FIRST + RESULT, {"kernel_shape": [2, 3], "pads": [1, 1, 0, 1]}),
        ("QLinearAveragePool", FIRST + RESULT, {"kernel_shape": [2, 3], "channels_last": 1}),
        ("QLinearGlobalAveragePool", FIRST + RESULT, {}),
        ("QLinearGlobalAveragePool", FIRST + RESULT, {"channels_last": 1}),
        ("QLinearConcat", RESULT + FIRST + SECOND, {"axis": -1}),
        ("QGemm", [*GEMM, F(0.3), np.uint8(99)], {"transB": 1, "alpha": 0.7}),
        ("QGemm", GEMM, {"transB": 1}),
    ],
)
def test_microsoft_operators(kind, inputs, attributes):
    proto, feed = single(f"com.microsoft.{kind}", inputs, (2 * (kind == "QLinearConcat"),), **attributes)
    agrees(proto, feed, steps=1e-4 if inputs is GEMM else 1)


def qdq(*middle, outputs=("y",), axis=0, **constants):
    """`middle` makes `real` of the dequantized `image` and `filters`."""
    feed = {"x": drawn((1, 4, 6, 6), np.int8)}
    given = {"s": F(0.05), "t": F(0.11), "z": np.int8(-9), "w": drawn((4, 4, 3, 3), np.int8), "ws": scales(4)}
    nodes = [
        node("DequantizeLinear", ["x", "s", "z"], ["image"]),
        node("DequantizeLinear", ["w", "ws"], ["filters"], axis=axis),
        *middle,
        node("QuantizeLinear", ["real", "t", "z"], ["y"]),
    ]
    return model(nodes, feed, outputs, given | constants), feed


@BOTH
def test_a_qdq_chain_runs_on_integers(backend):
    proto, feed = qdq(
        node("Conv", ["image", "filters", "bias"], ["sums"], pads=[1] * 4),
        node("Clip", ["sums", "low", "high"], ["clipped"]),
        node("Concat", ["clipped", "image"], ["joined"], axis=1),
        node("MaxPool", ["joined"], ["pooled"], kernel_shape=[2, 2]),
        node("Flatten", ["pooled"], ["real"]),
        bias=np.linspace(-1, 1, 4, dtype=F),
        low=F(-1),
        high=F(6),
    )
    agrees(proto, feed, backend, steps=1)
    assert not any(x.output.dtype == F for x in nodes_of(proto))


@BOTH
def test_a_bias_at_the_end_of_its_range_does_not_wrap(backend):
    steps, weight_scales = np.array([2**31 - 1, -(2**31), 2**31 - 999, 5], np.int32), np.array([1e-8] * 3 + [1e-3], F)
    proto, feed = qdq(
        node("DequantizeLinear", ["b", "bs"], ["bias"], axis=0),
        BIASED,
        b=steps,
        ws=weight_scales,
        bs=weight_scales / 20,
    )
    agrees(proto, feed, backend)
    assert integer_products(proto) == [True]


def test_pooling_plain_integers_keeps_them_quantized():
    proto, feed = qdq(
        node("QuantizeLinear", ["image", "t", "z"], ["stored"]),
        node("MaxPool", ["stored"], ["pooled"], kernel_shape=[2, 2]),
        node("DequantizeLinear", ["pooled", "t", "z"], ["real"]),
    )
    agrees(proto, feed)
    assert [x.output.quantized for x in nodes_of(proto) if x.type == "Pooling2d"] == [True]


CONV = node("Conv", ["image", "filters"], ["real"])
BIASED = node("Conv", ["image", "filters", "bias"], ["real"])


@pytest.mark.parametrize(
    ("middle", "options"),
    [
        pytest.param(CONV, {"outputs": ("y", "real")}, id="the floats are an output"),
        pytest.param(CONV, {"axis": 1}, id="scales along the input channels"),
        pytest.param(CONV, {"ws": -scales(4)}, id="negative scales"),
        pytest.param(BIASED, {"bias": np.ones(4, F), "ws": F(1e-12)}, id="a bias beyond 32 bits"),
        pytest.param(BIASED, {"bias": np.ones(4, F), "ws": F(50)}, id="a bias between coarse steps"),
    ],
)
def test_what_integers_cannot_do_stays_float(middle, options):
    proto, feed = qdq(middle, **options)
    agrees(proto, feed, steps=1)
    assert integer_products(proto) == [False]
