"""Slices, concatenations and like convolutions that take no launch of their own, against ONNX Runtime."""

from unittest import mock

import numpy as np
import pytest

from armnn_cl import Executor
from armnn_cl.compiler.driver import Compiler
from tests.helpers import channel_models
from tests.helpers.harness import HALF_ERROR, assert_same, lowered, shared
from tests.helpers.onnx_models import onnx_runtime

LAUNCHES = {
    channel_models.split_block: 3,
    channel_models.odd_slices: 1,
    channel_models.towers: 4,
    channel_models.unlike_siblings: 4,
    channel_models.focus: 1,
    channel_models.heads: 4,
    channel_models.nested: 5,
    channel_models.moved_operands: 3,
    channel_models.copied_parts: 2,
    channel_models.shared_part: 2,
}


def count_launches(model, precision="fp32"):
    lowering = lowered(model, "mali-g610", precision)
    return sum(len(next(lowering.candidates(step)).launches) for step in lowering.steps)


@pytest.mark.parametrize(("model", "launches"), LAUNCHES.items())
def test_launches(model, launches):
    assert count_launches(model()[0].SerializeToString()) == launches


def check(proto, feed, precision="fp32"):
    """Compare the results, and let `verify` read each tensor where it lies and name each layer once."""
    with Executor(proto.SerializeToString(), ["GpuAcc"], target="mali-g610", precision=precision) as executor:
        tolerance = {"error": HALF_ERROR} if precision == "fp16" else {}
        assert_same(executor.run(feed), onnx_runtime(proto, feed), **tolerance)
        verification = executor.verify(feed)
        assert verification.ok
        named = [name for step in verification.steps for name in step.layers]
        assert sorted(named) == sorted(layer.name for layer in executor.report.layers)


@pytest.mark.parametrize("model", LAUNCHES)
def test_results(model):
    check(*model())


def test_the_check_of_new_kernels_knows_where_copies_lie(kernel_checks):
    check(*channel_models.towers())


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "precision"), [(0, "fp32"), (1, "fp16"), (2, "fp32")])
def test_random_graphs(seed, precision):
    check(*channel_models.tangle(seed), precision)


@pytest.mark.slow
@pytest.mark.parametrize("model", [channel_models.split_block, channel_models.towers])
def test_one_plan_serves_pictures_of_any_size(model):
    proto, feed = model()
    for axis in (1, 2):
        proto.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = f"side{axis}"
    with Executor(proto.SerializeToString(), ["GpuAcc"], target="mali-g610") as executor:
        executor.run(feed)
        other = {name: np.tile(array, (1, 2, 3, 1))[:, 1:, 2:] for name, array in feed.items()}
        with mock.patch.object(Compiler, "compile", side_effect=AssertionError):
            assert_same(executor.run(other), onnx_runtime(proto, other))


@pytest.mark.slow
def test_yolox_takes_at_most_100_launches():
    assert count_launches(shared("models/yolox_nano.onnx")) <= 100
