"""A convolution along a line applies the elementwise layers behind it."""

import numpy as np
import pytest

from tests.helpers.harness import lowered
from tests.helpers.onnx_models import check_model, model, node


def residual_block(batch, outputs, **options):
    random = np.random.default_rng(batch)
    shapes = {"x": (batch, 4, 11), "gain": (batch, 4, 1), "w": (4, 4, 3), "slope": (4, 1)}
    constants = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    feed = {name: constants.pop(name) for name in ("x", "gain")}
    nodes = [
        node("Conv", ["x", "w"], ["a"], pads=[1, 1]),
        node("PRelu", ["a", "slope"], ["b"]),
        node("Conv", ["b", "w"], ["c"], pads=[1, 1]),
        node("Mul", ["gain", "c"], ["d"]),
        node("Add", ["d", "b"], ["e"]),
        node("MaxPool", ["e"], ["f"], kernel_shape=[2]),
        node("Neg", ["f"], ["y"]),
    ]
    return model(nodes, feed, outputs, constants, **options), feed


@pytest.mark.parametrize("batch", [1, 2])
def test_the_layers_behind_a_line_are_its_epilogue(batch):
    steps = lowered(residual_block(batch, "y")[0].SerializeToString(), "mali-g610").steps
    chains = [[x.type for x in step.chain] for step in steps if not step.is_view and step.chain[0].type != "Transpose"]
    assert chains == [
        ["Convolution2d", "Prelu"],
        ["Convolution2d", "ElementwiseBinary", "ElementwiseBinary"],
        ["Pooling2d", "ElementwiseUnary"],
    ]


@pytest.mark.parametrize(("backend", "batch", "outputs"), [("CpuRef", 1, "yad"), ("GpuAcc", 2, "yb")])
def test_the_results_stay_the_same(backend, batch, outputs):
    check_model(*residual_block(batch, outputs, open_axes=(0,)), [backend])
