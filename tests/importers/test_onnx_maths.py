"""ONNX's elementwise operators, the activations that exporters spell out, and what must not become halves."""

import numpy as np
import pytest
from onnx import TensorProto

from armnn_cl import Executor, UnsupportedError, load
from tests.helpers.harness import HALF_ERROR, assert_same
from tests.helpers.onnx_models import check_model, model, node, onnx_runtime

X = np.random.default_rng(0).normal(0, 3, (2, 3, 8)).astype(np.float32)
ROOT = (2 / np.pi) ** 0.5


def spelled(*expressions, feed=None, opset=17):
    """A model of nested (operator, operands..., attributes) tuples. Equal ones are one node; numbers are constants."""
    nodes, constants, names, feed = [], {}, {}, feed or {"x": X}

    def name_of(term):
        if isinstance(term, str):
            return term
        if (key := repr(term)) not in names:
            name = names[key] = f"t{len(names)}"
            if isinstance(term, tuple):
                attributes = term[-1] if isinstance(term[-1], dict) else {}
                operands = [name_of(operand) for operand in term[1:] if operand is not attributes]
                nodes.append(node(term[0], operands, [name], **attributes))
            else:
                constants[name] = np.asarray(term, getattr(term, "dtype", next(iter(feed.values())).dtype))
        return names[key]

    return model(nodes, feed, [name_of(expression) for expression in expressions], constants, opset), feed


def operations(proto):
    return [node.operation for node in load(proto.SerializeToString()).nodes]


ERF = ("Add", ("Erf", ("Div", "x", 2**0.5)), 1)
CUBIC = ("Add", "x", ("Mul", 0.044715, ("Pow", "x", 3)))
FACTORED = ("Mul", ("Mul", "x", ROOT), ("Add", 1, ("Mul", ("Mul", 0.044715, "x"), "x")))
RELU6 = ("Clip", ("Add", "x", 3), 0, 6)


@pytest.mark.parametrize(
    ("operation", "expression"),
    [
        ("Gelu", ("Mul", ("Mul", "x", ERF), 0.5)),
        ("Gelu", ("Mul", ("Mul", 0.5, "x"), ERF)),
        ("Gelu", ("Mul", "x", ("Mul", 0.5, ("Add", 1, ("Erf", ("Mul", "x", 0.5**0.5)))))),
        ("ApproximateGelu", ("Mul", ("Mul", "x", 0.5), ("Add", ("Tanh", ("Mul", ROOT, CUBIC)), 1))),
        ("ApproximateGelu", ("Mul", 0.5, ("Mul", "x", ("Add", 1, ("Tanh", FACTORED))))),
        ("Swish", ("Mul", ("Sigmoid", "x"), "x")),
        ("Swish", ("Mul", "x", ("Sigmoid", ("Mul", "x", 1.702)))),
        ("HardSwish", ("Mul", "x", ("HardSigmoid", "x", {"alpha": 1 / 6}))),
        ("HardSwish", ("Div", ("Mul", "x", RELU6), 6)),
        ("HardSwish", ("Mul", "x", ("Div", RELU6, 6))),
        ("HardSwish", ("Mul", ("Mul", RELU6, "x"), 1 / 6)),
        ("Square", ("Pow", "x", 2)),
        ("Square", ("Pow", "x", np.int64(2))),
        ("Sqrt", ("Pow", "x", 0.5)),
    ],
)
def test_a_spelled_out_activation_is_one_layer(operation, expression):
    proto, feed = spelled(expression)
    check_model(proto, feed)
    assert operations(proto) == [operation]


@pytest.mark.parametrize(
    "expressions",
    [
        [("Mul", ("Mul", "x", ERF), 0.51)],
        [("Mul", ("Mul", "x", ERF), 0.5), ERF],
        [("Mul", ("Mul", "x", ERF), np.full((1, 1, 1, 1), 0.5, np.float32))],
        [("Mul", "x", ("Sigmoid", ("Neg", "x")))],
        [("Mul", "x", ("Sigmoid", ("Add", "x", 1)))],
        [("Mul", "x", ("Sigmoid", "x")), ("Sigmoid", "x")],
        [("Mul", "x", ("HardSigmoid", "x"))],
        [("Mul", "x", RELU6)],
        [("Div", 6, ("Mul", "x", RELU6))],
        [("Div", ("Mul", "x", ("Clip", ("Add", "x", 3), 1, 6)), 6)],
        [("Pow", 2, "x")],
        [("Pow", "x", [[[[2]]]])],
    ],
)
def test_a_near_miss_stays_as_it_is(expressions):
    proto, feed = spelled(*expressions)
    check_model(proto, feed)
    assert len(operations(proto)) == len(proto.graph.node)


@pytest.mark.parametrize("backend", ["CpuRef", "GpuAcc"])
def test_operators_of_old_opsets_and_special_values(backend):
    feed = {"x": np.array([-np.inf, -7.5, -0.0, 0.5, 2.5, 1e30, np.inf, np.nan], np.float32)}
    clips = [("Clip", "x", {"min": -1.0, "max": 2.0}), ("Clip", ("Sigmoid", "x"), {"max": 0.7})]
    tests = [("IsNaN", "x"), ("IsInf", "x"), ("IsInf", "x", {"detect_positive": 0})]
    check_model(*spelled(*clips, *tests, ("HardSigmoid", "x"), ("Reciprocal", "x"), feed=feed, opset=10), [backend])


@pytest.mark.parametrize("backend", ["CpuRef", "GpuAcc"])
def test_integers_truncate(backend):
    feed = {"x": np.array([-7, 7, -8, 2**40 + 1, 0], np.int64), "y": np.array([2, -2, 3, 5, -1], np.int64)}
    divisions = [("Div", "x", "y"), ("Mod", "x", "y"), ("Mod", "x", "y", {"fmod": 1})]
    others = [("Clip", "x", -3, 2**40), ("BitwiseNot", "x"), ("Cast", "y", {"to": TensorProto.FLOAT})]
    check_model(*spelled(*divisions, *others, feed=feed, opset=18), [backend])


def test_prelu_of_integers():
    proto, feed = spelled(("PRelu", "x", 3), feed={"x": np.array([-2, 0, 2], np.int32)}, opset=9)
    assert Executor(proto.SerializeToString(), ["CpuRef"]).run(feed)["t0"].tolist() == [-6, 0, 2]


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3)])
def test_scalars_and_empty_tensors(shape):
    positive = ("Where", ("Greater", "x", 0), ("Erf", "x"), ("Selu", "x"))
    expressions = [positive, ("Mean", "x", 1, "x"), ("Pow", "x", np.int32(3)), ("Clip", "x", "", 1), ("Dropout", "x")]
    rounded = ("Cast", ("Mul", ("Mul", "x", ERF), 0.5), {"to": TensorProto.INT32})
    check_model(*spelled(*expressions, rounded, feed={"x": np.full(shape, 1.5, np.float32)}), ["GpuAcc", "CpuRef"])


def test_dropout_in_training_is_refused():
    with pytest.raises(UnsupportedError, match="training"):
        check_model(*spelled(("Dropout", "x", 0.5, np.True_)))


def check_halves(*expressions, feed):
    proto, feed = spelled(*expressions, feed=feed)
    executor = Executor(proto.SerializeToString(), ["GpuAcc"], precision="fp16", target="mali-g610")
    assert_same(executor.run(feed), onnx_runtime(proto, feed), error=HALF_ERROR)


@pytest.mark.parametrize("size", [-3.4e38, -1e4, None])
def test_a_mask_reaches_the_softmax_whole(size):
    kept = np.array([[[1] * 8, [1] * 3 + [0] * 5, [0] * 8]], np.int64)
    made = ("Mul", ("Sub", 1, ("Cast", "mask", {"to": TensorProto.FLOAT})), size)
    feed = {"x": X, "mask": kept if size else (1 - kept).astype(np.float32) * np.float32(-3.4e38)}
    scores = ("Transpose", ("Add", ("Tanh", "x"), made if size else "mask"), {"perm": (1, 0, 2)})
    check_halves(("Softmax", scores), feed=feed)


def test_a_huge_constant_is_carried_through_other_layers():
    hidden = ("Concat", ("Where", ("Greater", "x", 0), "x", -3.4e38), "x", {"axis": 0})
    check_halves(("Neg", ("Concat", hidden, "x", {"axis": 0})), feed={"x": X})


@pytest.mark.parametrize("scale", [1e3, 1e-4])
def test_a_spelled_out_normalization_stays_in_range(scale):
    """Its axis is one that no rewrite takes, and both ways to square are there."""
    centred, axis = ("Sub", "x", ("ReduceMean", "x", {"axes": [1]})), {"axes": [1]}
    variances = [("ReduceMean", square, axis) for square in (("Pow", centred, 2), ("Mul", centred, centred))]
    results = [("Div", centred, ("Sqrt", ("Add", variance, 1e-12))) for variance in variances]
    check_halves(*results, ("Div", "x", ("Sqrt", ("ReduceMean", ("Mul", "x", "x"), axis))), feed={"x": X * scale})
