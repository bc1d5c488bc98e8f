"""A report's shares, segments and causes, against figures worked out by hand."""

import numpy as np
import pytest

from armnn_cl import DataType, Network, Quantization, TensorInfo, check, is_layer_supported, layers
from armnn_cl.cli.wording import amount, percent
from armnn_cl.placement.advice import explain
from armnn_cl.placement.rules import read_table
from tests.helpers.onnx_models import model, node


def floats(*shape):
    return TensorInfo(shape, DataType.Float32)


def quantized(*shape, scale=0.5):
    return TensorInfo(shape, DataType.QAsymmS8, Quantization(scale, 0))


def test_shares_and_crossings_of_a_layer_that_falls_back():
    network = Network()
    x = network.input("x", floats(2, 8))
    wide = network.add(layers.FullyConnected(), x, network.constant(np.ones((16, 8), np.float32)), name="wide")
    host = network.add(layers.Multiplication(), wide, wide, name="host")
    network.output("y", network.add(layers.Addition(), host, wide, name="sum"))
    report = check(network, overrides={"host": "CpuRef"})
    assert [(x.flops, x.reads) for x in report.layers] == [(512, []), (32, ["wide"]), (32, ["host", "wide"])]
    assert [tuple(vars(share).values()) for share in report.shares] == [
        ("GpuAcc", 2, 544, 2 / 3, 544 / 576),
        ("CpuRef", 1, 32, 1 / 3, 32 / 576),
    ]
    # `wide` stays on the GPU for `sum`, so only the product goes back.
    assert [tuple(vars(part).values()) for part in report.segments] == [
        ("GpuAcc", ["wide"], 0),
        ("CpuRef", ["host"], 128),
        ("GpuAcc", ["sum"], 128),
    ]


def test_edges_and_crossings_reach_into_a_later_stage():
    nodes = [
        node("Abs", ["x"], ["positive"]),
        node("Abs", ["size"], ["shape"]),
        node("Reshape", ["positive", "shape"], ["flat"]),
        node("Neg", ["flat"], ["y"]),
    ]
    feed = {"x": np.ones(1, np.float32), "size": np.ones(2, np.int64)}
    report = check(model(nodes, feed).SerializeToString())
    assert {layer.name: layer.reads for layer in report.layers}["flat"] == ["positive"]
    assert (report.segments[-1].backend, report.segments[-1].crossing_bytes) == ("GpuAcc", 0)  # it stays there


def test_causes_ignore_the_values_and_put_a_layer_without_a_backend_first():
    network = Network()
    for name, size in (("large", 2**28 + 1), ("larger", 2**30 + 1)):
        network.output(name, network.add(layers.Floor(), network.input(name, floats(size)), name=name))
    odd = network.add(layers.StandIn(operation="Odd"), network.input("x", floats(2)), name="odd")
    network.output("y", network.add(layers.Floor(), odd, name="after"))
    report = check(network)
    assert [(cause.cause, cause.layers, len(cause.reasons)) for cause in report.causes] == [
        ("Odd is a custom operator", ["odd"], 2),
        ("A tensor is too large for the device", ["large", "larger"], 4),
    ]
    assert "stand_ins" in report.causes[0].advice
    assert [(share.backend, share.layers) for share in report.shares] == [("GpuAcc", 1), ("CpuRef", 2), (None, 1)]
    assert [part.backend for part in report.segments] == ["CpuRef", None, "GpuAcc"]


def test_a_network_without_layers_has_an_empty_report():
    network = Network()
    network.output("y", network.input("x", floats(2)))
    report = check(network)
    assert report.shares == report.segments == report.causes == []


@pytest.mark.parametrize(
    ("layer", "inputs", "outputs", "cause"),
    [
        (layers.Softmax(), TensorInfo((2,), DataType.Float64), None, "double precision"),
        (layers.Softmax(), TensorInfo((2,), DataType.BFloat16), None, "bfloat16"),
        (layers.Softmax(), TensorInfo((2,), DataType.Boolean), None, "data types"),
        (layers.Floor(), floats(0, 2), None, "empty"),
        (layers.Transpose(permutation=(1, 0)), quantized(2, 2), quantized(2, 2, scale=2), "scales or zero points"),
        (layers.TopK(k=2**12), floats(2**12), None, "too long"),
        (layers.NonZero(), floats(2), None, "only on the host"),
        (layers.StandIn(operation="X", reason="it has mode = 3"), floats(2), None, "X has a form"),
    ],
)
def test_the_rules_reasons_have_a_cause_and_advice(layer, inputs, outputs, cause):
    found, advice = explain(f"GpuAcc: {is_layer_supported('GpuAcc', layer, inputs, outputs).reasons[0]}")
    assert cause in found
    assert advice


def test_no_layer_that_a_table_refuses_is_blamed_on_the_importer():
    for name, why in read_table("GpuAcc").refused.items():
        assert "importer" not in explain(f"GpuAcc: {name} is not supported: {why}")[0]


def test_inner_layers_failed_builds_and_unforeseen_reasons_are_grouped_too():
    assert explain("CpuRef: inside, 'a': inside, 'b': X is not supported: it is a custom operator")[0].startswith(
        "X is"
    )
    assert "driver" in explain("GpuAcc: the driver failed to build k: half is not supported: line 3")[0]
    assert explain("GpuAcc: it has 3 heads; must have 2") == explain("GpuAcc: it has 17 heads; must have 4")


def test_numbers_in_words():
    assert [amount(size, "B") for size in (0, 999, 999_600, 1_234_567)] == ["0 B", "999 B", "1 MB", "1.23 MB"]
    assert [percent(share) for share in (0, 1e-5, 0.5, 0.99999, 1)] == ["0.0%", "<0.1%", "50.0%", ">99.9%", "100.0%"]
