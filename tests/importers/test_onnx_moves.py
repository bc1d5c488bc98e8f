"""ONNX's operators that move, index and select elements, in the forms that the standard's node cases leave out."""

import numpy as np
import pytest

import armnn_cl
from armnn_cl import ModelError
from tests.helpers.harness import assert_same
from tests.helpers.onnx_models import check_model, corrected_since, model, node, onnx_runtime

RANDOM = np.random.default_rng(5)
X = RANDOM.standard_normal((2, 8, 4, 6), np.float32)
END = 2**63 - 1


class Nodes:
    """Nodes that share a model. A list is a constant operand, and an array is an input."""

    def __init__(self):
        self.nodes, self.feed, self.constants = [], {}, {}

    def operand(self, value):
        if value is None:
            return ""
        name = f"x{len(self.feed) + len(self.constants)}"
        (self.feed if isinstance(value, np.ndarray) else self.constants)[name] = np.asarray(value)
        return name

    def add(self, operator, *operands, results=1, **attributes):
        outputs = [f"{operator}{len(self.nodes)}_{index}" for index in range(results)]
        self.nodes.append(node(operator, [self.operand(value) for value in operands], outputs, **attributes))

    def model(self, opset=17):
        outputs = [name for entry in self.nodes for name in entry.output]
        return model(self.nodes, self.feed, outputs, self.constants, opset)

    def check(self, backends, opset=17):
        check_model(self.model(opset), self.feed, backends).close()


each_backend = pytest.mark.parametrize("backends", [["CpuRef"], ["GpuAcc"]], ids=str)


@each_backend
def test_options_that_old_opsets_give_as_attributes(backends):
    nodes = Nodes()
    nodes.add("Slice", X, starts=[1, -3], ends=[100, -1], axes=[1, 3])
    nodes.add("Slice", X, starts=[1], ends=[2])
    nodes.add("Squeeze", X[:1, :, :1], axes=[2])
    nodes.add("Squeeze", X[:1, :, :1])
    nodes.add("Unsqueeze", X, axes=[0, 5])
    nodes.add("Split", X, results=2, axis=1, split=[3, 5])
    nodes.add("Split", X, results=3, axis=3)
    nodes.add("Pad", X, pads=[0, 1, 0, 2, 0, 0, 3, 1], value=1.5)
    nodes.add("Scatter", X[0, 0], np.array([[3, 0], [1, 2]]), X[1, 0, :2, :2])
    nodes.check(backends, 9)


@each_backend
def test_constant_operands(backends):
    nodes = Nodes()
    nodes.add("Reshape", X, [0, -1, 0])
    nodes.add("Expand", X[:, :1], [3, 1, 5, 1, 1])
    nodes.add("Concat", X[:, :0], X, X[:, :3], axis=1)
    nodes.add("Gather", X, -1, axis=1)
    nodes.add("Gather", X, [[2]], axis=-1)
    nodes.add("Gather", X, [[-1, 0], [2, -4]], axis=2)
    nodes.add("Trilu", X, -1, upper=0)
    nodes.add("DepthToSpace", X, blocksize=2, mode="CRD")
    nodes.add("SpaceToDepth", X, blocksize=2)
    for start, end, step in [(-100, -END, -1), (-1, END, -2), (100, -END - 1, -3), (1, END, 2), (4, 1, -END)]:
        nodes.add("Slice", X, [start], [end], [-1], [step])
    for mode in ("constant", "reflect", "edge", "wrap"):
        nodes.add("Pad", X, [-1, 2, 3, -2], None, [1, -1], mode=mode)
    nodes.check(backends, 19)


@each_backend
def test_indices_from_data_count_from_the_end(backends):
    nodes, indices = Nodes(), RANDOM.integers(-8, 8, (2, 3, 3, 5))
    nodes.add("Gather", X, indices[0], axis=1)
    nodes.add("GatherElements", X, indices, axis=1)
    nodes.add("GatherElements", X, indices.astype(np.int32) // 2, axis=-1)
    nodes.add("GatherND", X, indices[..., :2] // 2, batch_dims=1)
    for reduction in ("add", "mul", "max", "min"):
        nodes.add("ScatterElements", X, indices, X[:, 5:, 1:, 1:], axis=1, reduction=reduction)
    nodes.check(backends, 18)


@corrected_since("differs on indices at the edges of their range")
def test_layers_that_compute_their_indices():
    nodes = Nodes()
    nodes.add("OneHot", np.array([[-1, 2], [-5, 4]]), 4, np.float32([2, 7]), axis=1)
    nodes.add("ReverseSequence", X, np.array([0, 5]), batch_axis=0, time_axis=1)
    nodes.check(["GpuAcc", "CpuRef"])


@pytest.mark.parametrize("highest", [1, 3])
def test_selections_of_none_and_of_many(highest):
    nodes, values = Nodes(), RANDOM.integers(0, highest, (9, 2)).astype(np.float32)
    nodes.add("NonZero", values)
    nodes.add("Compress", X, values[:5, 0] > 0, axis=1)
    nodes.add("Compress", X[0, 0, 0], np.r_[values[:6, 0] > 0, False])
    nodes.add("Unique", values, results=4, axis=0, sorted=0)
    nodes.add("Unique", values, results=2)
    nodes.add("Unique", values[:0, 0])
    nodes.check(["CpuRef"])


@pytest.mark.parametrize(
    ("operator", "operands", "attributes"),
    [
        ("Gather", [[8]], {"axis": 1}),
        ("Reshape", [[0, 0, 0, 0, 0]], {}),
        ("Squeeze", [[1]], {}),
        ("Unsqueeze", [[1, -5]], {}),
        ("Slice", [[0], [1], [0], [0]], {}),
        ("Pad", [[0, 0, 0, -7, 0, 0, 0, 0]], {}),
        ("Expand", [[5]], {}),
    ],
)
def test_invalid_operands_are_the_models_fault(operator, operands, attributes):
    nodes = Nodes()
    nodes.add(operator, X, *operands, **attributes)
    with pytest.raises(ModelError, match=operator):
        armnn_cl.Executor(nodes.model().SerializeToString(), ["CpuRef"])


def drawn_boxes(batch, count):
    return np.concatenate([RANDOM.uniform(0, 100, (batch, count, 2)), RANDOM.uniform(5, 40, (batch, count, 2))], -1)


@pytest.mark.parametrize(("centred", "most"), [(0, END), (1, END), (1, 150), (1, 0)])
def test_suppression_of_many_boxes(centred, most):
    nodes, scores = Nodes(), RANDOM.integers(0, 200, (2, 3, 700)).astype(np.float32)  # with ties
    boxes = drawn_boxes(2, 700).astype(np.float32)
    nodes.add("NonMaxSuppression", boxes, scores, [most], np.float32(0.45), np.float32(20), center_point_box=centred)
    nodes.check(["CpuRef"])


def test_a_detector_finds_none_one_and_many_on_one_executor():
    nodes = [
        node("Transpose", ["head"], ["rows"], perm=[0, 2, 1]),
        node("Split", ["rows", "parts"], ["boxes", "all"], axis=2),
        node("Transpose", ["all"], ["scores"], perm=[0, 2, 1]),
        node("NonMaxSuppression", ["boxes", "scores", "most", "overlap", "lowest"], ["found"], center_point_box=1),
        node("Gather", ["found", "one"], ["labels"], axis=1),
        node("Gather", ["found", "places"], ["pairs"], axis=1),
        node("GatherND", ["boxes", "pairs"], ["kept"]),
        node("GatherND", ["scores", "found"], ["flat"]),
        node("Unsqueeze", ["flat", "last"], ["column"]),
        node("Concat", ["kept", "column"], ["detections"], axis=1),
    ]
    constants = {"parts": [4, 5], "most": [END], "one": 1, "places": [0, 2], "last": [-1]}
    constants |= {"overlap": np.float32([0.5]), "lowest": np.float32([0.5])}
    head = np.concatenate([drawn_boxes(1, 300), np.zeros((1, 300, 5))], -1).astype(np.float32).transpose(0, 2, 1)
    proto, counts = model(nodes, {"head": head}, ["detections", "labels"], constants), []
    with armnn_cl.Executor(proto.SerializeToString()) as executor:
        for confident in (0, 1, 200, 1, 0):
            head[0, 4:] = RANDOM.permutation(1500).reshape(5, 300) < confident
            results = executor.run({"head": head})
            assert_same(results, onnx_runtime(proto, {"head": head}), error=0)
            counts.append(len(results["labels"]))
    assert counts[:2] == [0, 1]
    assert counts[2] > 100
