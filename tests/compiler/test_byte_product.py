"""A GPU's 8-bit product in each tile, and where its sums outgrow a float, against LiteRT."""

import numpy as np
import pytest

from armnn_cl import Executor
from tests.helpers.harness import (
    assert_same,
    check_cases,
    choose_candidates,
    draw_model,
    gpu_cases,
    in_rotation,
    litert,
)
from tests.helpers.tflite_models import Model


@pytest.mark.slow
def test_each_tile(monkeypatch):
    turn = in_rotation()
    chosen = choose_candidates(monkeypatch, lambda found: turn([x for x in found if x.label[0].isdigit()] or found))
    cases = [x for x in gpu_cases("weighted") if x.dtype.itemsize == 1 and "depthwise" not in str(x)]
    check_cases(draw_model([x for x in cases if "convolution" in str(x)], 3), target="mali-g610")
    assert len({x.label for x in chosen if x.launches[0].name.startswith("byte_product")}) >= 5


@pytest.mark.parametrize(("dtype", "zero_point"), [(np.int8, 0), (np.uint8, 131)])
def test_sums_that_a_float_cannot_hold_are_exact(monkeypatch, dtype, zero_point):
    """The sums pass 2^25, and the bias brings them back, so that each unit of error shows."""
    model, lowest, depth = Model(), np.iinfo(dtype).min, 2602
    weights = (lowest + model.random.integers(1, 4, (8, 1, 1, depth))).astype(dtype)
    weights[1:] = model.random.permuted(weights[[0] * 7], axis=3)
    source = model.source((1, 3, 3, depth), dtype, (1.0, zero_point))
    feed = {"x0": np.full((1, 3, 3, depth), lowest + 1, dtype)}
    total = (lowest + 1 - zero_point) * int((weights[0].astype(np.int64) - zero_point).sum())
    bias = model.constant(np.arange(8, dtype=np.int32) - total, np.int32, (1.0, 0))
    result = model.tensor((1, 3, 3, 8), dtype, (1.0, zero_point))
    model.weighted("CONV_2D", source, model.constant(weights, dtype, (1.0, zero_point)), bias, result)
    contents = model.finish(result)
    choose_candidates(monkeypatch, lambda found: next(x for x in found if x.label[0].isdigit()))
    rights = litert(contents, feed)
    assert total > 2**25
    assert [len(np.unique(right)) for right in rights.values()] == [8]
    assert_same(Executor(contents, ["GpuAcc"], target="mali-g610").run(feed), rights)
