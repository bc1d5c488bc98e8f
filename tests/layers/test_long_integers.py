"""64-bit integers on the GPU, with values that 32 bits would not tell apart, against numpy."""

import numpy as np
import pytest

from armnn_cl import Executor
from tests.helpers.harness import choose_candidates
from tests.helpers.onnx_models import model, node


@pytest.mark.parametrize(("target", "choice"), [("cpu", 0), ("mali-g610", 0), ("mali-g610", -1)])
def test_no_bit_is_lost(monkeypatch, target, choice):
    random = np.random.default_rng(0)
    x = (random.permutation(5 * 70).reshape(5, 70) - 170) << 33 | random.integers(0, 2**31, (5, 70))
    constants = {"one": np.array([1]), "zero": np.array(0), "k": np.array([3]), "pads": np.array([0, 1, 0, 3])}
    constants |= {"fill": np.array(-7), "rows": np.array([[3], [1], [3], [0], [3]])}
    scattered, order = x.copy(), np.argsort(x, 1)
    np.add.at(scattered, constants["rows"][:, 0], x)
    cases = {
        "sum": (node("ReduceSum", ["x", "one"], ["sum"], keepdims=0), x.sum(1)),
        "max": (node("ReduceMax", ["x"], ["max"], axes=[0], keepdims=0), x.max(0)),
        "min": (node("ReduceMin", ["x"], ["min"], axes=[1], keepdims=0), x.min(1)),
        "running": (node("CumSum", ["x", "zero"], ["running"]), x.cumsum(0)),
        "place": (node("ArgMax", ["x"], ["place"], axis=1, keepdims=0), order[:, -1]),
        "least": (node("TopK", ["x", "k"], ["least", "places"], largest=0), np.sort(x, 1)[:, :3]),
        "padded": (node("Pad", ["x", "pads", "fill"], ["padded"]), np.pad(x, [(0, 0), (1, 3)], constant_values=-7)),
        "added": (node("ScatterND", ["x", "rows", "x"], ["added"], reduction="add"), scattered),
    }
    rights = {name: right for name, (_, right) in cases.items()} | {"places": order[:, :3]}
    proto = model([each for each, _ in cases.values()], {"x": x}, list(rights), constants)
    choose_candidates(monkeypatch, lambda candidates: candidates[choice])
    with Executor(proto.SerializeToString(), ["GpuAcc"], target=target) as executor:
        np.testing.assert_equal(dict(executor.run({"x": x})), rights)
