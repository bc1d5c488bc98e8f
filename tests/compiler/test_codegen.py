"""Grouping, shared buffers, precision, and the shape of the kernels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armnn_cl import DataType, Executor, Network, TensorInfo, layers
from armnn_cl.compiler.buffers import plan_buffers
from tests.helpers.cases.drawing import F32, Dice
from tests.helpers.harness import HALF_ERROR, assert_same, choose_candidates, lowered

SHAPE = (1, 9, 9, 64)


def convolve(network, x, name, scale=0.1):
    weights = np.random.default_rng(0).normal(0, scale, (64, 1, 1, 64)).astype(F32)
    return network.add(layers.Convolution2d(), x, network.constant(weights), name=name)


def block(scale=0.1):
    """Two convolutions, with the second's residual sum and activation."""
    network = Network()
    first = convolve(network, network.input("x", TensorInfo(SHAPE, DataType.Float32)), "first", scale)
    second = convolve(network, first, "second")
    total = network.add(layers.Addition(), first, second, name="sum")
    network.output("y", network.add(layers.Activation(), total, name="relu"))
    return network, second


def names(lowering):
    return [[node.name for node in step.nodes] for step in lowering.steps]


def test_a_residual_sum_and_its_activation_join_the_convolution():
    assert names(lowered(block()[0], "generic")) == [["first"], ["second", "sum", "relu"]]


def test_grouping_never_hides_an_output():
    network, second = block()
    network.output("second", second)
    assert names(lowered(network, "generic")) == [["first"], ["second"], ["sum", "relu"]]


def random_graph(seed):
    """Branches, shared tensors, views and several outputs."""
    dice, network = Dice(seed), Network()
    tensors = [network.input(name, TensorInfo((2, 3, 5), DataType.Float32)) for name in "ab"]
    for _ in range(dice.size(3, 14)):
        first, second = dice.pick(*tensors[-3:]), dice.pick(*tensors)
        if dice.pick(False, False, True):
            tensors.append(network.add(layers.Reshape(shape=(2, 3, 5)), first))
        else:
            layer = dice.pick(layers.Softmax(axis=1), layers.Activation(operation="TanH"), layers.Subtraction())
            tensors.append(network.add(layer, *[first, second][: len(layer.operands)]))
    for number in range(dice.size(1, 3)):
        network.output(str(number), dice.pick(*tensors[2:]) if number else tensors[-1])
    return network, {name: dice.values((2, 3, 5), F32) for name in "ab"}


@given(st.integers(0, 2**20))
def test_no_buffer_is_overwritten_while_its_tensor_is_needed(seed):
    lowering = lowered(random_graph(seed)[0], "generic")
    buffers, ((segment, steps),) = plan_buffers(lowering).buffers, lowering.steps_by_segment.items()
    held = {buffers[tensor]: {tensor} for tensor in segment.imports}
    for step in steps:
        assert all(tensor in held[buffers[tensor]] for tensor in step.inputs)
        (result,) = step.outputs
        assert step.is_view == (buffers[result] in {buffers[tensor] for tensor in step.inputs})
        held[buffers[result]] = {result} | (held[buffers[result]] if step.is_view else set())
    assert all(tensor in held[buffers[tensor]] for tensor in segment.exports)


def test_a_chain_needs_two_buffers():
    network = Network()
    x = network.input("x", TensorInfo((4, 8), DataType.Float32))
    for _ in range(20):
        x = network.add(layers.Softmax(), x)
    network.output("y", x)
    assert plan_buffers(lowered(network, "generic")).sizes == [128, 128]


@pytest.mark.parametrize("seed", range(6))
def test_random_graphs_match_the_reference_with_any_layer_kept_off_the_gpu(seed):
    network, feed = random_graph(seed)
    options = {"target": [None, "mali-g52"][seed % 2], "precision": ["fp32", "fp32", "fp16"][seed % 3]}
    ours = Executor(network, overrides={"Activation": "CpuRef"} if seed > 1 else {}, **options).run(feed)
    tolerance = {"error": HALF_ERROR} if options["precision"] == "fp16" else {}
    assert_same(ours, Executor(network, ["CpuRef"]).run(feed), **tolerance)


@pytest.mark.parametrize(
    ("scale", "overrides", "halves"),
    [
        (0.1, {}, {"first"}),
        (0.1, {"second": "fp32"}, set()),
        (0.1, {"Addition": "fp32"}, set()),
        (1e6, {}, set()),
        (1e-9, {}, set()),
    ],
)
def test_fp16_stores_inner_tensors_as_halves_unless_a_layer_needs_floats(scale, overrides, halves):
    lowering = lowered(block(scale)[0], "mali-g610", "fp16", overrides)
    assert {tensor.name for tensor in lowering.context.halves} == halves


def test_an_override_mends_an_overflow_in_fp16():
    network, feed = block(scale=100)[0], {"x": np.full(SHAPE, 1000, F32)}
    right = Executor(network, ["CpuRef"]).run(feed)
    with pytest.warns(UserWarning, match="fp16 may have overflowed"):
        assert not np.isfinite(Executor(network, ["GpuAcc"], precision="fp16").run(feed)["y"]).all()
    assert_same(Executor(network, ["GpuAcc"], precision="fp16", overrides={"first": "fp32"}).run(feed), right)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    ("target", "label", "word"), [("mali-g610", "image", "image2d_t"), ("nvidia", "staged", "local ")]
)
def test_image_and_staged_products_run(monkeypatch, target, label, word, precision):
    chosen = choose_candidates(monkeypatch, lambda candidates: next(x for x in candidates if label in x.label))
    network, feed = block()[0], {"x": Dice(0).values(SHAPE, F32)}
    ours = Executor(network, ["GpuAcc"], target=target, precision=precision).run(feed)
    assert [word in launch.source for candidate in chosen for launch in candidate.launches] == [True, True]
    assert_same(ours, Executor(network, ["CpuRef"]).run(feed), **({"error": HALF_ERROR} if precision == "fp16" else {}))


def test_a_malis_product_loads_aligned_vectors_and_stages_nothing():
    lowering = lowered(block()[0], "mali-g610")
    for launch in (launch for step in lowering.steps for x in lowering.candidates(step) for launch in x.launches):
        assert "vload" not in launch.source
        assert "local " not in launch.source


def test_no_text_of_a_model_reaches_a_kernel():
    network = Network()
    x = network.input("evil */ input", TensorInfo(SHAPE, DataType.Float32))
    network.output("evil */ output", convolve(network, x, "evil */ layer"))
    lowering = lowered(network, "generic")
    assert "evil" not in next(lowering.candidates(lowering.steps[0])).launches[0].source
