"""GridSample's kernel, at open sizes and at points that are no numbers."""

import itertools

import numpy as np
import pytest

from armnn_cl import Executor
from tests.helpers.harness import assert_same
from tests.helpers.onnx_models import model, node, onnx_runtime

MODES = list(itertools.product(("linear", "nearest", "cubic"), ("zeros", "border", "reflection")))


def sampled(modes, feed, open_axes=()):
    nodes = [
        node("GridSample", ["x", "grid"], [f"y{n}"], mode=mode, padding_mode=padding, align_corners=n % 2)
        for n, (mode, padding) in enumerate(modes)
    ]
    proto = model(nodes, feed, [each.output[0] for each in nodes], opset=20)
    for value, axis in itertools.product(proto.graph.input, open_axes):
        if value.name == "x" or axis != 3:
            value.type.tensor_type.shape.dim[axis].dim_param = f"{value.name}{axis}" if axis else "batch"
    return proto


def drawn(batch, channels, sizes, points):
    random = np.random.default_rng(batch)
    grid = random.uniform(-2.5, 2.5, (batch, *points, len(sizes)))
    return {"x": random.standard_normal((batch, channels, *sizes), np.float32), "grid": grid.astype(np.float32)}


@pytest.mark.parametrize(
    ("target", "modes"),
    [("cpu", MODES[:1]), ("mali-g610", MODES[::4]), pytest.param("cpu", MODES, marks=pytest.mark.slow)],
)
def test_one_kernel_serves_any_size(target, modes):
    feeds = [drawn(2, 6, (5, 7), (3, 4)), drawn(3, 6, (9, 2), (7, 4))]
    proto = sampled(modes, feeds[0], open_axes=(0, 2, 3))
    proto.graph.input[1].type.tensor_type.shape.dim[1].dim_param = "points"
    with Executor(proto.SerializeToString(), ["GpuAcc"], target=target) as executor:
        for feed in feeds:
            assert_same(executor.run(feed), onnx_runtime(proto, feed))


def test_wild_points_ties_and_infinite_pixels_are_as_in_the_reference():
    feed = drawn(1, 4, (1, 4), (2, 4))
    feed["grid"][..., 0] = [[np.nan, np.inf, -np.inf, 1e30], [-0.5, 0, 0.5, 1]]
    feed["x"][0, 0, 0, 0] = np.inf
    contents = sampled([MODES[0], MODES[2], MODES[4]], feed).SerializeToString()
    with np.errstate(invalid="ignore"):
        assert_same(*(Executor(contents, [backend]).run(feed) for backend in ("GpuAcc", "CpuRef")))
