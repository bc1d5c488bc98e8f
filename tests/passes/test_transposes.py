"""Cancelling transposes changes no result, and leaves as few as it can."""

import sys

import numpy as np
import pytest

import armnn_cl
from armnn_cl import DataType, Network, Quantization, TensorInfo, layers
from armnn_cl.passes.transposes import cancel_transposes
from tests.helpers.cases.drawing import Dice
from tests.helpers.harness import assert_same, shared

FIRST, LAST = layers.Transpose(permutation=(0, 3, 1, 2)), layers.Transpose(permutation=(0, 2, 3, 1))
ADD = layers.ElementwiseBinary(operation="Add")


def types(network):
    return [node.type for node in network.nodes]


def evaluate(network, feed):
    """Without an executor, which would rewrite the network."""
    values = {network.inputs[name]: array for name, array in feed.items()}
    values |= {state.current: state.initial for state in network.states.values()}
    for node in network.nodes:
        arrays = [values.get(tensor, tensor.value) for tensor in node.inputs]
        values.update(zip(node.outputs, map(np.asarray, node.layer.compute(node, arrays)), strict=True))
    return {number: values.get(tensor, tensor.value) for number, tensor in enumerate(network.results)}


def started(shape=(2, 3, 4, 5), data_type=DataType.Float32, quantization=None):
    network = Network()
    return network, network.input("x", TensorInfo(shape, data_type, quantization))


def drawn_network(seed):
    dice, network, feed = Dice(seed), Network(), {}
    rank = dice.size(2, 4)
    favourite = dice.rng.permutation(rank)

    def source(shape):
        if not dice.size(0, 2):
            return network.constant(dice.values(shape, np.dtype(np.float32)))
        name = f"x{len(feed)}"
        feed[name] = dice.values(shape, np.dtype(np.float32))
        return network.input(name, TensorInfo(shape, DataType.Float32))

    tensors = [source([dice.size(1, 3) for _ in range(rank)])]
    for number in range(dice.size(3, 25)):
        x = dice.pick(*[tensors[-1]] * len(tensors), *(tensor for tensor in tensors if tensor.size < 500))
        axis, twin = dice.size(-rank, rank - 1), dice.pick(*(tensor for tensor in tensors if tensor.shape == x.shape))
        smaller = [dice.pick(1, size) for size in x.shape[dice.size(0, rank) :]]
        orders = (favourite, np.argsort(favourite)) * 3 + (dice.rng.permutation(rank),)
        layer, *inputs = dice.pick(
            *((layers.Transpose(permutation=order.tolist()), x) for order in orders),
            (layers.Activation(operation="TanH"), x),
            (ADD, x, twin),
            (layers.ElementwiseBinary(operation="Sub"), None, x),
            (layers.Concat(axis=axis), x, twin),
            (layers.Pad(padding=[(dice.size(0, 1), 0) for _ in x.shape], mode=dice.pick("Constant", "Symmetric")), x),
            (layers.Slice(begin=[size // 2 for size in x.shape], size=[-1] * rank), x),
            (
                layers.StridedSlice(begin=[None] * rank, end=[None] * rank, stride=[dice.pick(-1, 2) for _ in x.shape]),
                x,
            ),
            (layers.Splitter(sizes=[size for size in (1, x.shape[axis] - 1) if size], axis=axis), x),
            (layers.Tile(multiples=[2] + [1] * (rank - 1)), x),
            (layers.ReverseV2(axes=[axis]), x),
            (layers.Reduce(operation="Max", axes=[axis], keep_dimensions=True), x),
            (layers.Softmax(), x),
            (layers.Prelu(), x, None),
            (layers.BatchNormalization(), x, *[network.constant(np.arange(1, x.shape[-1] + 1, dtype=np.float32))] * 4),
            (layers.Reshape(shape=x.shape[::-1]), x),
        )
        network.add(layer, *(tensor or source(smaller) for tensor in inputs), name=f"n{number}")
        tensors += network.nodes[-1].outputs
    for number, tensor in enumerate([tensors[-1], *(tensor for tensor in tensors if not dice.size(0, 7))]):
        network.output(f"y{number}", tensor)
    network.state("kept", tensors[-2].info).next = tensors[-2]
    return network, feed


def test_drawn_networks_keep_their_results_and_names():
    before = after = 0
    for seed in range(400):
        old, feed = drawn_network(seed)
        new = cancel_transposes(old)
        assert_same(evaluate(new, feed), evaluate(old, feed))
        assert types(new).count("Transpose") <= types(old).count("Transpose"), seed
        kinds = {node.name: node.type for node in old.nodes if node.type != "Transpose"}
        for node in new.nodes:
            assert node.type == kinds[node.name] if node.name in kinds else node.type in ("Transpose", "Reshape")
        before, after = before + types(old).count("Transpose"), after + types(new).count("Transpose")
    assert after < before / 2


def test_transposes_cancel_across_a_residual_block_with_constants():
    network, x = started()
    y = network.add(ADD, network.add(FIRST, x), network.constant(np.ones((5, 1, 1), np.float32)))
    y = network.add(layers.Concat(axis=1), y, network.add(ADD, y, network.add(layers.Activation(), y)))
    network.output("y", network.add(LAST, network.add(layers.Pad(padding=[(0, 0), (0, 0), (1, 1), (2, 2)]), y)))
    new = cancel_transposes(network)
    assert types(new) == ["ElementwiseBinary", "Activation", "ElementwiseBinary", "Concat", "Pad"]
    assert new.outputs["y"].shape == (2, 5, 8, 10)


def test_a_transpose_that_must_stay_follows_what_can_fuse():
    network, x = started()
    network.output("y", network.add(layers.Activation(), network.add(FIRST, x)))
    assert types(cancel_transposes(network)) == ["Activation", "Transpose"]


def test_moving_axes_of_size_one_is_a_reshape_of_the_same_name():
    network, x = started((2, 3, 4, 1))
    network.output("y", network.add(FIRST, x, name="move"))
    assert [(node.name, node.type) for node in cancel_transposes(network).nodes] == [("move", "Reshape")]


def test_a_scale_for_each_channel_keeps_its_axis():
    network, x = started(data_type=DataType.QSymmS8, quantization=Quantization([1, 2, 3, 4, 5], axis=3))
    network.output("y", network.add(LAST, network.add(layers.Dequantize(), network.add(FIRST, x))))
    feed = {"x": np.ones(x.shape, np.int8)}
    assert_same(evaluate(cancel_transposes(network), feed), {0: feed["x"] * np.arange(1, 6, dtype=np.float32)})


@pytest.mark.parametrize("backend", ["GpuAcc", "CpuRef"])
def test_an_output_may_turn_out_to_be_the_input(backend):
    network, x = started()
    network.output("y", network.add(LAST, network.add(FIRST, x)))
    values = np.arange(x.size, dtype=np.float32).reshape(x.shape)
    result = armnn_cl.Executor(network, [backend]).run(values)["y"]
    assert np.array_equal(result, values)
    assert not np.shares_memory(result, values)


def test_the_work_is_linear_in_the_graph():
    def calls(blocks):
        network, y = started()
        for _ in range(blocks):
            y = network.add(LAST, network.add(layers.Activation(), network.add(FIRST, y)))
        network.output("y", y)
        events, previous = [], sys.getprofile()
        sys.setprofile(lambda *_: events.append(None))
        try:
            assert "Transpose" not in types(cancel_transposes(network))
        finally:
            sys.setprofile(previous)
        return len(events)

    assert calls(400) < 4.2 * calls(100)


def test_few_transposes_remain_in_yolox():
    assert types(armnn_cl.load(shared("models/yolox_nano_f16.tflite"))).count("Transpose") <= 6
