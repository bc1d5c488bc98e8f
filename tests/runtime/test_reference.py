"""The host's nodes serve one size after another."""

import numpy as np
import pytest

from armnn_cl import Executor, InputError
from armnn_cl.plan.layers import SizedGraph
from tests.helpers.decoders import Builder
from tests.helpers.harness import assert_same
from tests.helpers.onnx_models import onnx_runtime


def test_a_new_size_makes_no_new_node_for_a_mask(monkeypatch):
    add, made = Builder(), []
    x = add.input("x", ["length", "length"])
    places = add("Range", np.int64(0), add("Gather", add("Shape", x), np.int64(0)), np.int64(1))
    add.output("y", add("Where", add("LessOrEqual", places, add("Unsqueeze", places, [1])), x, -1.0))
    executor, node = Executor(add.model().SerializeToString(), ["CpuRef"]), SizedGraph.node
    executor.run(add.noise(5, 5))
    monkeypatch.setattr(SizedGraph, "node", lambda graph, index: made.append(index) or node(graph, index))
    for length in (9, 3):
        feed = {"x": add.noise(length, length)}
        assert_same(executor.run(feed), onnx_runtime(add.model(), feed))
    assert not made


@pytest.mark.parametrize("lengths", [(0, 3, 4), (3, 0, 4)])
def test_only_a_division_that_happens_needs_a_divisor(lengths):
    add = Builder(dtype=np.int32)
    add.output("y", add("Div", add.input("x", ["length"]), add.input("divisor", [1])))
    executor = Executor(add.model().SerializeToString(), ["CpuRef"])
    for length in lengths:
        feed = {"x": np.full(length, 7, np.int32), "divisor": np.int32([0])}
        if length:
            with pytest.raises(InputError, match="divided by zero"):
                executor.run(feed)
        assert executor.run(feed | {"divisor": np.int32([2 * bool(length)])})["y"].tolist() == [3] * length
