"""ONNX's reductions and normalizations against ONNX Runtime, in forms that the node cases lack."""

import numpy as np
import onnxruntime
import pytest

from armnn_cl import Executor, load
from tests.helpers.harness import assert_same, shared
from tests.helpers.onnx_models import check_model, corrected_since, model, node

CPU, GPU = ("CpuRef",), ("GpuAcc",)


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


def checked_layers(proto, feed, backends=CPU):
    check_model(proto, feed, backends)
    return [node.type for node in load(proto.SerializeToString()).nodes]


def check(operator, x, *constants, opset=17, outputs=("y",), backends=CPU, **attributes):
    names = ["" if value is None else f"c{index}" for index, value in enumerate(constants)]
    given = {name: value for name, value in zip(names, constants, strict=True) if name}
    proto = model([node(operator, ["x", *names], outputs, **attributes)], {"x": x}, outputs, given, opset)
    return checked_layers(proto, {"x": x}, backends)


@pytest.mark.parametrize("name", ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"])
def test_reductions(name):
    x = abs(normal(2, 3, 4)) + 1
    for values in (x, (3 * x).astype(np.int32)):
        check(f"Reduce{name}", values, opset=11, axes=[-1] if "Exp" in name else [0, -1], keepdims=0)
    check(f"Reduce{name}", x, opset=7)
    check(f"Reduce{name}", x, np.array([1]), opset=18)


def test_sums_of_terms_do_not_overflow():
    check("ReduceLogSumExp", np.array([[1000, 999], [-1000, -np.inf]], np.float32), axes=[1], backends=GPU)
    check("ReduceL2", np.full((2, 9), 300, np.float16), axes=[1])


@pytest.mark.parametrize("name", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [11, 13])
def test_softmax_flattens_before_opset_13(name, opset):
    for attributes in ({}, {"axis": 0}, {"axis": -2}):
        check(name, normal(2, 3, 4), opset=opset, **attributes)


def test_rankings():
    ties = np.round(normal(3, 9))
    check("ArgMin", ties, axis=-1, select_last_index=1, backends=GPU)
    check("TopK", ties, opset=9, k=2, outputs=("y", "places"))
    check("TopK", ties, np.array([2]), axis=0, largest=0, outputs=("y", "places"))


def test_normalizations():
    x = normal(2, 6, 5)
    check("InstanceNormalization", x, normal(6), normal(6, seed=1), opset=7)
    check("GroupNormalization", x, normal(6), normal(6, seed=1), opset=21, num_groups=3)
    check("LRN", normal(2, 6, 2, 3), size=3, alpha=0.5)
    check("MeanVarianceNormalization", x, opset=9, axes=[0, 2])
    for p in (1, 2):
        check("LpNormalization", x * (np.arange(5) > 0), axis=1, p=p)


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float16, marks=corrected_since("rounds otherwise"))])
def test_layer_normalization_sums_in_float32(dtype):
    x = (400 * normal(3, 70) + 2000).astype(dtype)
    check("LayerNormalization", x, normal(70, dtype=dtype), normal(70, seed=1, dtype=dtype), backends=GPU)


SPELLED = {
    "mean": ("ReduceMean", ["x"], {"axes": [-1]}),
    "d": ("Sub", ["x", "mean"], {}),
    "square": ("Pow", ["d", "two"], {}),
    "variance": ("ReduceMean", ["square"], {"axes": [2]}),
    "padded": ("Add", ["variance", "epsilon"], {}),
    "root": ("Sqrt", ["padded"], {}),
    "inverse": ("Reciprocal", ["root"], {}),
    "y": ("Div", ["d", "root"], {}),
}


def fuses_to(layer_type, steps, outputs=("y",)):
    nodes = [node(kind, inputs, [name], **attributes) for name, (kind, inputs, attributes) in steps.items()]
    numbers = {"one": 1, "two": 2, "four": 4, "epsilon": 0.1, "epsilons": [1, 2, 3, 4], "deep": [[[[0.1]]]]}
    constants, feed = {name: np.float32(value) for name, value in numbers.items()}, {"x": normal(4, 4, 4)}
    return layer_type in checked_layers(model(nodes, feed, outputs, constants, opset=11), feed)


@pytest.mark.parametrize(
    ("changes", "fused"),
    [
        ({}, True),
        ({"square": ("Mul", ["d", "d"], {}), "padded": ("Add", ["epsilon", "variance"], {})}, True),
        ({"y": ("Mul", ["inverse", "d"], {})}, True),
        ({"inverse": ("Div", ["one", "root"], {}), "y": ("Mul", ["d", "inverse"], {})}, True),
        ({"inverse": ("Div", ["two", "root"], {}), "y": ("Mul", ["d", "inverse"], {})}, False),
        ({"square": ("Pow", ["d", "four"], {})}, False),
        ({"square": ("Pow", ["x", "two"], {})}, False),
        ({"d": ("Sub", ["mean", "x"], {})}, False),
        ({"mean": ("ReduceMean", ["x"], {"axes": [1]})}, False),
        ({"mean": ("ReduceMean", ["x"], {"axes": [2], "keepdims": 0})}, False),
        ({"padded": ("Add", ["variance", "epsilons"], {})}, False),
        ({"padded": ("Add", ["variance", "deep"], {})}, False),
    ],
)
def test_spelled_out_layer_normalization(changes, fused):
    assert fuses_to("LayerNormalization", SPELLED | changes) == fused


def test_a_statistic_that_is_read_elsewhere_stays():
    assert not fuses_to("LayerNormalization", SPELLED, outputs=("y", "variance"))


@pytest.mark.parametrize("axis", [1, 2])
def test_spelled_out_log_softmax(axis):
    steps = {
        "peak": ("ReduceMax", ["x"], {"axes": [1]}),
        "d": ("Sub", ["x", "peak"], {}),
        "powers": ("Exp", ["d"], {}),
        "sum": ("ReduceSum", ["powers"], {"axes": [axis]}),
        "log": ("Log", ["sum"], {}),
        "y": ("Sub", ["d", "log"], {}),
    }
    assert fuses_to("LogSoftmax", steps) == (axis == 1)


def test_fourier_transforms():
    check("DFT", normal(2, 7, 2), np.int64(4))
    check("STFT", normal(2, 40, 1), np.int64(5), normal(8), onesided=0)


@pytest.mark.parametrize("backends", [CPU, ("GpuAcc", "CpuRef")])
def test_silero_vad_at_both_rates_on_one_executor(backends):
    path = shared("models/silero_vad.onnx")
    executor, state = Executor(path, backends), np.zeros((2, 1, 128), np.float32)
    oracle, right_state = onnxruntime.InferenceSession(path), state
    for turn, (rate, samples) in enumerate([(16000, 576), (16000, 576), (8000, 288), (8000, 288)] * 2):
        tone = np.sin(np.arange(samples) * 1400 / rate, dtype=np.float32) + normal(1, samples, seed=turn) / 4
        feed = {"input": tone / 3, "sr": np.array(rate)}
        ours = executor.run(feed | {"state": state})
        right = dict(zip(("output", "stateN"), oracle.run(None, feed | {"state": right_state}), strict=True))
        assert_same(ours, right)
        state, right_state = ours["stateN"], right["stateN"]
