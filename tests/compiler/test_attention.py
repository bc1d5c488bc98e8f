"""Fused attention in each of its kernels, and with the grouped heads of a decoder, against ONNX Runtime."""

import numpy as np
import pytest

from armnn_cl import Executor
from tests.helpers import algorithm_models
from tests.helpers.algorithm_models import F32, Builder, check
from tests.helpers.harness import assert_same, choose_candidates, lowered
from tests.helpers.onnx_models import onnx_runtime


def decoder(queries, keys, seed=0):
    """Six heads share two of keys and of values, in the ways that exporters spell it. One head sees no key at all."""
    build = Builder(seed)

    def repeated(depth):
        one = build("Unsqueeze", build.input(2, 2, keys, depth), [2])
        return build("Reshape", build("Expand", one, [1, 1, 3, 1, 1]), [2, 6, -1, depth])

    def tiled(depth):
        one = build("Unsqueeze", build.input(2, keys, 2, depth), [3])
        merged = build("Reshape", build("Tile", one, [1, 1, 1, 3, 1]), [2, -1, 6, depth])
        return build("Transpose", merged, perm=[0, 2, 1, 3])

    for heads, depth, results in (repeated, 16, 24), (tiled, 6, 5):
        hidden = np.where(build.random.random((6, queries, keys)) < 0.7, 0, -np.inf).astype(F32)
        hidden[1], hidden[2, :, :-1] = -np.inf, -np.inf
        turned = build("Mul", build("Transpose", heads(depth), perm=[0, 1, 3, 2]), 0.7)
        scores = build("MatMul", build.input(2, 6, queries, depth), turned)
        weights = build("Softmax", build("Add", scores, build.input(values=hidden)))
        attended = build("MatMul", build("Where", build("IsNaN", weights), 0.0, weights), heads(results))
        build.outputs.append(build("Transpose", attended, perm=[0, 2, 1, 3]))
    return build.finish()


def with_open_lengths(proto):
    for value in proto.graph.input:
        for dim in value.type.tensor_type.shape.dim:
            if name := {7: "queries", 9: "keys"}.get(dim.dim_value):
                dim.dim_param = name
    return proto


@pytest.mark.parametrize("target", ["cpu", "mali-g610"])
@pytest.mark.parametrize("queries", [1, 7])
def test_grouped_heads_are_never_copied(target, queries):
    lowering = lowered(decoder(queries, 9)[0].SerializeToString(), target)
    assert [step.chain[0].type for step in lowering.steps if not step.is_view] == ["Attention"] * 2


@pytest.mark.parametrize(
    ("target", "queries"), [("cpu", 1), ("mali-g610", 1), pytest.param("mali-g610", 7, marks=pytest.mark.slow)]
)
def test_one_kernel_serves_any_number_of_keys(monkeypatch, target, queries):
    proto = with_open_lengths(decoder(queries, 9)[0])
    chosen = choose_candidates(monkeypatch, lambda candidates: candidates[0])
    with Executor(proto.SerializeToString(), ["GpuAcc"], target=target) as executor:
        for number, keys in enumerate((9, 3, 64, 301)):
            feed = decoder(queries if queries == 1 else queries + 5 * number, keys, keys)[1]
            assert_same(executor.run(feed), onnx_runtime(proto, feed))
    assert sum("by query" in x.label if queries == 1 else " in " in x.label for x in chosen) == 2


@pytest.mark.slow
@pytest.mark.parametrize("choice", [1, -1], ids=["another work-group", "alone"])
def test_other_candidates(monkeypatch, choice):
    choose_candidates(monkeypatch, lambda candidates: candidates[choice if candidates[1:] else 0])
    check(*decoder(2, 70), target="mali-g610")
    check(*algorithm_models.attention(), target="mali-g610")


def test_keys_in_reverse():
    build = Builder(0)
    keys = build("Transpose", build("Slice", build.input(2, 11, 4), [10], [0], [1], [-1]), perm=[0, 2, 1])
    weights = build("Softmax", build("MatMul", build.input(2, 5, 4), keys))
    build.outputs.append(build("MatMul", weights, build.input(2, 10, 4)))
    check(*build.finish(), target="mali-g610")
