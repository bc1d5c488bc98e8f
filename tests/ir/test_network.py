"""Building and visiting networks."""

import json
import re

import numpy as np
import pytest

import armnn_cl
from armnn_cl import DataType, Executor, ModelError, Network, Quantization, TensorInfo, layers
from armnn_cl.ir.graph import ALIASES, choices
from tests.helpers.harness import shared
from tests.helpers.samples.sampling import SAMPLERS, draw_sample, merged

IMAGE = TensorInfo((1, 8, 8, 3), DataType.Float32)


def test_a_quantized_network_is_built_by_hand():
    network = Network()
    x = network.input("x", TensorInfo((1, 1, 2, 1), DataType.QAsymmU8, Quantization(0.5, 10)))
    weights = network.constant(np.array([4, -4], np.int8).reshape(2, 1, 1, 1), Quantization([1, 0.5], axis=0))
    network.output("y", network.add(layers.Convolution2d(), x, weights, name="conv", output=Quantization(2, 100)))
    executor = Executor(network, ["GpuAcc"])
    assert executor.run(np.array([14, 30], np.uint8).reshape(1, 1, 2, 1))["y"].ravel().tolist() == [104, 98, 120, 90]
    assert executor.outputs["y"] == TensorInfo((1, 1, 2, 2), DataType.QAsymmU8, Quantization(2, 100))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda n, x: n.add(layers.Convolution2d(), x), r"takes \(input, weights, bias\), but has 1"),
        (lambda n, x: n.add(layers.Convolution2d(), x, np.ones((1, 1, 1, 3))), "network.constant"),
        (
            lambda n, x: n.add(layers.Convolution2d(), x, n.constant(np.ones((1, 1, 1, 4)))),
            "3 channels; the weights need 4",
        ),
        (lambda n, x: n.add(layers.Pooling2d(window=(9, 9)), x, name="p"), "Pooling2d 'p': a window .* does not fit"),
        (lambda n, x: n.add(layers.Softmax(axis=4), x), "axis 4 is outside"),
        (lambda n, x: n.add(layers.Softmax(), x, output=TensorInfo((1,), DataType.Float32)), "gives the shapes"),
        (lambda n, x: Network().output("y", x), "not a tensor of this network"),
        (lambda n, x: n.add(layers.Input(), x), "network.input"),
        (lambda n, x: layers.Activation(operation="Relu"), "operation is 'Relu'; must be one of"),
        (lambda n, x: Quantization(0), "positive"),
        (lambda n, x: TensorInfo((2,), DataType.QAsymmS8, Quantization(1, 128)), "zero point 128 does not fit"),
    ],
)
def test_an_invalid_network_is_refused_as_it_is_built(build, message):
    network = Network()
    with pytest.raises(ModelError, match=message):
        build(network, network.input("x", IMAGE))


def test_nodes_without_a_path_to_an_output_and_constant_ones_do_no_work():
    network = Network()
    x = network.input("x", IMAGE)
    network.add(layers.Softmax(), x, name="unused")
    offset = network.add(layers.Activation(), network.constant(np.float32(-3)), name="folded")
    network.output("y", network.add(layers.Addition(), x, offset, name="sum"))
    assert [layer.name for layer in armnn_cl.check(network).layers] == ["sum"]


class Recorder:
    """Has every method, or only those that are listed."""

    def __init__(self, *methods):
        self.methods, self.calls = methods, []

    def __getattr__(self, method):
        if self.methods and method not in self.methods:
            raise AttributeError(method)
        return lambda *nodes: self.calls.append((method, *(node.name for node in nodes)))


def test_a_visitor_sees_tensors_before_their_readers_and_the_most_specific_method():
    network = Network()
    x, two = network.input("x", IMAGE), network.constant(np.float32(2), name="two")
    product = network.add(
        layers.Multiplication(), network.add(layers.Addition(), x, two, name="sum"), two, name="product"
    )
    network.output("y", network.add(layers.Softmax(), product, name="softmax"))
    visitor = Recorder(
        "start_visit", "visit_addition", "visit_elementwise_binary", "visit_constant", "visit_default", "finish_visit"
    )
    network.accept(visitor)
    assert visitor.calls == [
        ("start_visit",),
        ("visit_default", "x"),
        ("visit_constant", "two"),
        ("visit_addition", "sum"),
        ("visit_elementwise_binary", "product"),
        ("visit_default", "softmax"),
        ("visit_default", "y"),
        ("finish_visit",),
    ]


def network_with(name):
    """A network that has a layer of this type."""
    if name in ("Switch", "Merge", "PreCompiled", "StandIn"):
        network = Network()
        x = network.input("x", IMAGE)
        network.add(getattr(layers, name)(), x, x)
        network.output("y", network.nodes[0].output)
        return network
    alias = ALIASES.get(name)
    layer_type = alias.layer_type if alias else getattr(layers, name)
    operation = (alias and alias.operation) or next(iter(choices(layer_type, "operation")), None)
    assert layer_type.__name__ in SAMPLERS
    return merged([draw_sample(layer_type.__name__, DataType.Float32, operation, seed=0)])[0]


def test_every_visit_of_arm_nn_has_its_method():
    names = set(re.findall(r"void Visit(\w+)Layer", shared("reference/ILayerVisitor.hpp.txt").read_text()))
    assert len(names) > 50
    for name in sorted(names):
        method = "visit_" + re.sub(r"(?<=.)([A-Z])", r"_\1", name).lower()
        visitor = Recorder(method)
        network_with(name).accept(visitor)
        assert visitor.calls, method


@pytest.mark.parametrize("name", ["Switch", "Merge", "PreCompiled"])
def test_layers_that_nothing_runs_are_refused_with_a_reason(name):
    (layer,) = armnn_cl.check(network_with(name)).layers
    assert layer.backend is None
    assert [reason.partition(" is not supported: ")[0] for reason in layer.reasons] == [
        f"GpuAcc: {name}",
        f"CpuRef: {name}",
    ]


def test_debug_prints_real_values_and_passes_its_input_on(capsys):
    network = Network()
    x = network.input("x", TensorInfo((2,), DataType.QAsymmS8, Quantization(0.5, 1)))
    network.output("y", network.add(layers.Debug(), x, name="probe"))
    assert Executor(network, ["CpuRef"]).run(np.array([3, -1], np.int8))["y"].tolist() == [3, -1]
    assert json.loads(capsys.readouterr().err) == {"layer": "probe", "shape": [2], "min": -1, "max": 1, "data": [1, -1]}
