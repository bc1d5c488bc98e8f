"""Lowerings are found in one way, and a missing one is named."""

import numpy as np
import pytest

from armnn_cl import DataType, Executor, Network, TensorInfo, UnsupportedError, layers
from armnn_cl.compiler import ops  # noqa: F401 (its modules register the lowerings)
from armnn_cl.compiler.kernel import LOWERINGS
from armnn_cl.compiler.ops import boxes
from armnn_cl.compiler.registry import Registry
from armnn_cl.ir.graph import Node
from armnn_cl.layers.movement import Movement


@pytest.mark.parametrize(
    ("registry", "layer", "advice"),
    [
        (LOWERINGS, layers.Resize(size=(4, 4)), r"Resize 'new'.*@lowers\(Resize\)"),
        (boxes._BOXES, layers.ReverseV2(axes=(1,)), r"ReverseV2 'new'.*@copies\(ReverseV2\)"),
    ],
)
def test_a_layer_with_rules_but_no_lowering_is_named(registry, layer, advice, monkeypatch):
    monkeypatch.delitem(registry, type(layer))
    network = Network()
    network.output("y", network.add(layer, network.input("x", TensorInfo((1, 2, 2, 1), DataType.Float32)), name="new"))
    with pytest.raises(UnsupportedError, match=advice):
        Executor(network, ["GpuAcc"]).run(np.ones((1, 2, 2, 1), np.float32))


def test_the_nearest_class_wins_and_none_is_entered_twice():
    registry = Registry("handles")
    registry.register(layers.BroadcastTo)("near")
    registry.register(Movement)("far")
    tried = layers.Fill(shape=(1,)), layers.Stack(), layers.Softmax()
    assert [registry.find(Node("", layer, (), ())) for layer in tried] == ["near", "far", None]
    with pytest.raises(ValueError, match=r"@handles\(Movement\) is used twice"):
        registry.register(Movement)("again")
