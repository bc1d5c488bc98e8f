"""What LiteRT cannot tell about the layers that move elements, and the faults that other runtimes have with them."""

import numpy as np
import pytest

import armnn_cl
from armnn_cl import DataType, ModelError, Network, Quantization, TensorInfo, layers
from tests.helpers.cases.drawing import F32, I32, Draw
from tests.helpers.expectations import Expectations
from tests.helpers.harness import assert_same, litert

backends = pytest.mark.parametrize("backend", ["GpuAcc", "CpuRef"])
ROWS = np.arange(1, 16, dtype=np.int8).reshape(3, 5)
BYTES = Quantization(0.5, -7)


@backends
def test_layers_that_litert_lacks(backend):
    cases, cube = Expectations(), np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    x = cases.input(cube)
    permuted = [[[cube[i, j, k] for j in range(3)] for i in range(2)] for k in range(4)]
    cases.add(permuted, layers.Permute(mapping=(1, 2, 0)), x)
    cases.add([0, 3, 1, 4, 2, 5], layers.ChannelShuffle(groups=2), cases.input(np.arange(6, dtype=np.int32)))
    cases.add(cube[:, :, [0, 2, 1, 3]], layers.ChannelShuffle(groups=2, axis=2), x)
    cases.add([2, 3, 4], layers.Shape(), x)
    cases.add(3, layers.Rank(), x)
    cases.add([cube[0, 2], cube[1, 0]], layers.GatherNd(batch_dims=1), x, cases.input([[2], [0]]))
    cases.check(backend)


@backends
def test_padded_layers_gather_zeros_and_scatter_nothing(backend):
    cases, zeros = Expectations(), [BYTES.zero_point] * 5
    table, on, off = (cases.input(values, BYTES) for values in (ROWS, np.int8(1), np.int8(0)))
    for dtype, far in ((np.int32, [2**31 - 1, -(2**31)]), (np.int64, [2**32 + 1, -(2**63)])):
        picks = np.array([-1, -3, 3, -4, *far], dtype)
        cases.add([ROWS[2], ROWS[0], *[zeros] * 4], layers.Gather(bounds="Padded"), table, cases.input(picks))
        pairs = cases.input(np.array([[1, -1], [0, 5], [far[0], 0], [1, far[1]]], dtype))
        cases.add([10, *zeros[:3]], layers.GatherNd(bounds="Padded"), table, pairs)
        updates = cases.input(np.array([50, 51, 52, 53], np.int8), BYTES)
        cases.add(np.where(ROWS == 10, 50, ROWS), layers.ScatterNd(bounds="Padded"), table, pairs, updates)
        cases.add(np.zeros((6, 3)), layers.OneHot(depth=3), cases.input(picks), on, off)
    cases.check(backend)


@backends
def test_scattered_updates_apply_in_order(backend):
    cases = Expectations()
    picks = cases.input([[1], [0], [1]])
    floats = cases.input(np.float32([1, 2, 3])), picks, cases.input(np.float32([5, np.nan, -4]))
    for operation, value in {"Update": -4, "Add": 3, "Sub": 1, "Max": 5, "Min": -4}.items():
        cases.add([np.nan, value, 3], layers.ScatterNd(operation=operation), *floats)
    # The updates are 107, 107 and -113 steps: a sum saturates only at its end.
    steps = cases.input(np.int8([100, 26, 3]), BYTES), picks, cases.input(np.int8([100, 100, -120]), BYTES)
    cases.add([127, 20, 3], layers.ScatterNd(operation="Add"), *steps)
    cases.check(backend)


@backends
def test_wide_integers_move_whole(backend):
    cases, values = Expectations(), np.arange(-9, 9).reshape(2, 9) * (2**59 + 1)
    x = cases.input(values)
    cases.add(values.T, layers.Transpose(permutation=(1, 0)), x)
    cases.add([values, values], layers.Stack(), x, x)
    cases.check(backend)


def test_outputs_and_second_readers_see_the_models_layout():
    cases, values = Expectations(), np.arange(2 * 3 * 5 * 7 * 13, dtype=np.float32).reshape(2, 3, 5, 7, 13)
    right = values.transpose(0, 4, 1, 2, 3)
    moved = cases.add(right, layers.Transpose(permutation=(0, 4, 1, 2, 3)), cases.input(values))
    flat = cases.add(right.reshape(2, -1), layers.Reshape(shape=(2, -1)), moved)
    cases.add(np.tile(right.reshape(2, -1), 3), layers.Concat(), flat, flat, flat)
    cases.add(2 * right, layers.ElementwiseBinary(operation="Add"), moved, moved)
    cases.check("GpuAcc", target="mali-g610")


def test_values_that_halves_cannot_hold_survive_half_precision():
    cases = Expectations()
    network, right = cases.network, np.float32([[-1e9, 1], [1, -1e9]])
    on, off = network.constant(np.float32(1)), network.constant(np.float32(-1e9))
    mask = network.add(layers.OneHot(depth=2), cases.input([1, 0]), on, off)
    cases.add(right[::-1], layers.ReverseV2(axes=[0]), mask)
    cases.check("GpuAcc", precision="fp16")


def test_empty_tensors_move_on_the_reference():
    cases = Expectations()
    rows, nothing = cases.input(ROWS), cases.input(np.zeros((0, 5), np.int8))
    cases.add(ROWS, layers.Concat(axis=0), nothing, rows)
    cases.add(np.zeros((0, 5)), layers.Gather(), rows, cases.input(np.zeros(0, np.int32)))
    cases.add(np.zeros((1, 5)), layers.Gather(bounds="Padded"), nothing, cases.input([0]))
    cases.add(ROWS, layers.ScatterNd(), rows, cases.input(np.zeros((0, 1), np.int32)), nothing)
    cases.add(np.zeros((3, 0)), layers.StridedSlice(begin=(0, 4), end=(3, 1), stride=(1, 1)), rows)
    cases.check("CpuRef")


def test_shape_arithmetic_folds_for_each_input_size():
    draw = Draw()
    source = draw.input((-1, 2, 3), F32, name="x")
    shape, ends = draw.operator("SHAPE", [source], [draw.result(I32)], "Shape", outType=2), ([0], [1], [1])
    batch = draw.operator(
        "STRIDED_SLICE", [shape, *map(draw.integers, ends)], [draw.result(I32)], "StridedSlice", shrinkAxisMask=1
    )
    flat = draw.operator("PACK", [draw.integers(-1), batch], [draw.result(I32)], "Pack", valuesCount=2)
    contents = draw.finish(draw.operator("RESHAPE", [source, flat], [draw.result(F32)]))
    executor = armnn_cl.Executor(contents, ["CpuRef"])
    for size in (1, 4):
        feed = {"x": draw.values((size, 2, 3), F32)}
        assert_same(executor.run(feed), litert(contents, feed))
        assert [layer.type for layer in executor.report.layers] == ["Reshape"]


def test_a_scatter_that_would_be_slow_on_a_device_is_refused():
    network = Network()
    shapes = {"x": (2**16,), "indices": (2**13, 1), "updates": (2**13,)}
    inputs = [network.input(name, TensorInfo(shape, DataType.Signed32)) for name, shape in shapes.items()]
    network.output("y", network.add(layers.ScatterNd(), *inputs))
    (layer,) = armnn_cl.check(network, target="mali-g610").layers
    assert layer.backend == "CpuRef"
    assert "8192 updates over 65536 elements" in layer.reasons[0]


@pytest.mark.parametrize(
    ("layer", "others", "message"),
    [
        (layers.Transpose(permutation=(0, 1, 1, 2)), [], "each axis"),
        (layers.Slice(begin=(0, 0, 0, 3), size=(-1, -1, -1, 4)), [], "does not fit"),
        (layers.Slice(begin=(0,), size=(1,)), [], "an entry for each axis"),
        (layers.StridedSlice(begin=(0,) * 4, end=(1,) * 4, stride=(1, 1, 1, 0)), [], "none may be 0"),
        (layers.StridedSlice(begin=(2,) * 4, end=(3,) * 4, stride=(1,) * 4, shrink_axes=(0,)), [], "size 1"),
        (layers.Splitter(sizes=(7, -1)), [], "do not add up"),
        (layers.Stack(axis=5), [], "cannot be added"),
        (layers.Stack(), [(2, 3)], "must be equal"),
        (layers.Pad(padding=((2, 0),) * 4, mode="Reflect"), [], "too little to mirror"),
        (layers.ReverseV2(axes=(3, -1)), [], "twice"),
        (layers.Tile(multiples=(1, 1, 1, -1)), [], "negative"),
        (layers.BroadcastTo(shape=(2, 3, 4, 12)), [], "does not broadcast"),
        (layers.Fill(shape=(2, 3, 4, 6)), [], "rank 0"),
        (layers.DepthToSpace(block_size=0), [], "squares of side 0"),
        (layers.SpaceToDepth(block_size=2), [], "squares of side 2"),
        (layers.ChannelShuffle(groups=4), [], "no 4 groups"),
        (layers.SpaceToBatchNd(block_shape=(2,), padding=((0, 0),)), [], "not whole blocks"),
        (layers.BatchToSpaceNd(block_shape=(2,), crops=((4, 3),)), [], "crops"),
        (layers.Gather(axis=1, batch_dims=1), [(3, 2)], "share their first 1"),
        (layers.GatherNd(), [(5,)], "tuples of 5"),
        (layers.ScatterNd(), [(1, 3), (1, 5)], r"must have \(1, 6\)"),
        (layers.OneHot(depth=2), [(2,), ()], "one number"),
    ],
    ids=lambda value: type(value).__name__ if not isinstance(value, str | list) else "",
)
def test_invalid_layers_are_rejected(layer, others, message):
    network = Network()
    inputs = [network.constant(np.zeros(shape, np.int32)) for shape in [(2, 3, 4, 6), *others]]
    with pytest.raises(ModelError, match=message):
        network.add(layer, *inputs)
