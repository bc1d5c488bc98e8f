"""What a load would refuse, `check` refuses or reports."""

import random

import numpy as np
import pytest

import armnn_cl
from armnn_cl import DataType, Network, TensorInfo, layers
from tests import damage
from tests.helpers import mutations
from tests.helpers.onnx_models import model, node
from tests.helpers.rnn_and_svdf import float_model


def outputs_of_128_megabytes(count):
    network = Network()
    source = network.input("x", TensorInfo((2**25,), DataType.Float32))
    for number in range(count):
        network.output(f"y{number}", network.add(layers.Activation(operation="LeakyReLu", a=number), source))
    return network


def test_tensors_that_do_not_fit_the_device():
    assert armnn_cl.check(outputs_of_128_megabytes(1), device=0).layers[0].backend == "GpuAcc"
    network = outputs_of_128_megabytes(4096)
    for load in (armnn_cl.check, armnn_cl.Executor):
        with pytest.raises(armnn_cl.DeviceError, match="bytes at once"):
            load(network, device=0)


def test_a_damaged_model_that_passes_the_check_loads():
    original, passed = float_model(np.uint8, [True])[0], 0
    for seed in range(40):
        about, contents = mutations.mutated("tflite", original, random.Random(seed))
        try:
            report = armnn_cl.check(contents, ["CpuRef"])
        except armnn_cl.Error:
            continue
        if all(layer.backend for layer in report.layers):
            assert damage.load(contents, kernels=False) == "loaded", about
            passed += 1
    assert passed > 5


@pytest.mark.parametrize(("given", "batch"), [({}, 1), ({"x": (3, 50)}, 3)])
def test_the_lengths_of_a_batch_are_assumed_to_be_as_many_as_its_rows(given, batch):
    feed = {"x": np.zeros((2, 5), np.float32), "lengths": np.ones(2, np.float32)}
    nodes = [node("Unsqueeze", ["lengths", "axis"], ["column"]), node("Div", ["x", "column"], ["y"])]
    proto = model(nodes, feed, constants={"axis": [1]}, open_axes=(0, 1))
    notes = armnn_cl.check(proto.SerializeToString(), input_shapes=given).notes
    assert f"input 'lengths' has open sizes; this is for the typical shape ({batch},)" in notes
