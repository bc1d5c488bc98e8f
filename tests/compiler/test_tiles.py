"""A GPU's tiled products in each geometry, against ONNX Runtime."""

import itertools

import numpy as np
import pytest

from armnn_cl import Executor
from tests.helpers.harness import HALF_ERROR, assert_same, choose_candidates, lowered
from tests.helpers.onnx_models import onnx_runtime
from tests.helpers.products import products

PRODUCTS = [
    ("Conv", (2, 12, 5, 9), (20, 12, 3, 3), {"pads": [1, 1, 1, 2], "strides": [1, 2]}),
    ("Conv", (1, 3, 7, 11), (7, 3, 3, 2), {"pads": [2, 0, 1, 2], "dilations": [1, 2]}),
    ("Conv", (1, 36, 3, 5), (44, 18, 1, 1), {"group": 2}),
    ("Conv", (2, 4, 3, 4, 6), (2, 4, 2, 2, 2), {"pads": [1, 0, 1, 1, 1, 0]}),
    ("ConvTranspose", (2, 16, 3, 5), (16, 10, 3, 3), {"strides": [2, 2], "pads": [1, 0, 0, 1], "group": 2}),
    ("MatMul", (1, 7, 24), (24, 72), {}),
    ("MatMul", (1, 2, 132), (132, 37), {}),
]


def compare(executor, proto, feed, precision):
    rights = onnx_runtime(proto, feed)
    assert_same(executor.run(feed), rights, **({"error": HALF_ERROR} if precision == "fp16" else {}))


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("word", [pytest.param(x, marks=pytest.mark.slow) for x in ("x4x", "image")] + ["x8x"])
def test_each_geometry(monkeypatch, precision, word):
    chosen = choose_candidates(monkeypatch, lambda found: next((x for x in found if word in x.label), found[0]))
    proto, feed = products(PRODUCTS)
    executor = Executor(proto.SerializeToString(), ["GpuAcc"], target="mali-g610", precision=precision)
    compare(executor, proto, feed, precision)
    assert sum(word in candidate.label for candidate in chosen) >= 4


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_open_sizes_shorter_and_longer_than_a_tile(precision):
    cases = [("Conv", (1, 8, 5, 9), (12, 8, 3, 3), {"pads": [1] * 4}), ("Conv", (1, 8, 5, 9), (24, 8, 1, 1), {})]
    proto, feed = products(cases, open_axes=(2, 3))
    executor = Executor(proto.SerializeToString(), ["GpuAcc"], target="mali-g610", precision=precision)
    for height, length in ((5, 9), (1, 2), (3, 3)):
        compare(executor, proto, {name: x[..., :height, :length].copy() for name, x in feed.items()}, precision)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_one_row_of_a_classifier(monkeypatch, precision):
    chosen = choose_candidates(monkeypatch, lambda found: found[0])
    proto, feed = products([("MatMul", (1, 132), (132, 37), {})])
    executor = Executor(proto.SerializeToString(), ["GpuAcc"], target="mali-g610", precision=precision)
    compare(executor, proto, feed, precision)
    assert chosen[-1].label.startswith("matrix-vector")
    assert np.prod(chosen[-1].launches[0].group) % 16 == 0


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_all_tiles_and_any_number_of_rows_read_the_same_weights(precision):
    packed = set()
    for rows in (1, 3, 500):
        proto, _ = products([("MatMul", (rows, 256), (256, 72), {})])
        lowering = lowered(proto.SerializeToString(), "mali-g610", precision)
        candidates = [x for x in lowering.candidates(lowering.steps[-1]) if "inner" not in x.label]
        parameters = itertools.chain(*(x.launches[0].parameters for x in candidates))
        packed |= {parameter.value.tobytes() for parameter in parameters if parameter.name == "weights"}
    assert len(packed) == 1
