"""What the table of cases cannot show of the layers that walk along axes."""

import itertools
import math

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import armnn_cl
from armnn_cl import DataType, ModelError, Network, Quantization, TensorInfo, layers
from armnn_cl.ir.tensor import describe
from tests.helpers.cases.drawing import F32, I8, I32, I64, U8, Draw
from tests.helpers.harness import HALF_ERROR, assert_same, choose_candidates, difference, litert

NAN, INF = math.nan, math.inf
everywhere = pytest.mark.parametrize(
    "options",
    [{"backends": ["CpuRef"]}, {"backends": ["GpuAcc"]}, {"backends": ["GpuAcc"], "target": "mali-g610"}],
    ids=["CpuRef", "GpuAcc", "mali"],
)


def results(x, *applied, quantization=None, output=None, **options):
    """The first result of each layer, or chain of layers, for one input."""
    network = Network()
    source = network.input("x", describe(x.shape, x.dtype, quantization))
    for number, chain in enumerate(applied):
        tensor = source
        for layer in chain if isinstance(chain, list) else [chain]:
            network.add(layer, tensor, output=output)
            tensor = network.nodes[-1].output
        network.output(str(number), tensor)
    with armnn_cl.Executor(network, **options) as executor:
        return list(executor.run(x).values())


def normal(*shape):
    return np.random.default_rng(0).normal(0, 2, shape).astype(np.float32)


@everywhere
@pytest.mark.parametrize("shape", [(2, 5, 7, 6), (1, 33, 3)])
def test_instance_normalization_follows_its_definition(shape, options):
    x, right = normal(*shape) + 50, np.empty(shape, np.float32)
    for image, channel in itertools.product(range(shape[0]), range(shape[-1])):
        plane = x[image, ..., channel].astype(float)
        right[image, ..., channel] = 0.5 * (plane - plane.mean()) / math.sqrt(plane.var() + 0.1) + 3
    layer = layers.InstanceNormalization(gamma=0.5, beta=3, epsilon=0.1)
    assert not difference(results(x, layer, **options)[0], right)


@everywhere
def test_local_response_follows_its_definition(options):
    x, windows = normal(2, 4, 5, 6), list(itertools.product(("Across", "Within"), (3, 4)))
    applied = [layers.Normalization(operation=kind, size=size, alpha=0.2, beta=0.75, bias=2) for kind, size in windows]
    for ours, (kind, size) in zip(results(x, *applied, **options), windows, strict=True):
        right = np.empty_like(x)
        for index in np.ndindex(x.shape):
            _, down, across, depth = (slice(max(at - 1, 0), at + size - 1) for at in index)
            near = x[index[:3]][depth] if kind == "Across" else x[index[0], down, across, index[3]]
            right[index] = x[index] / (2 + 0.2 * np.sum(near**2)) ** 0.75
        assert not difference(ours, right)


@everywhere
def test_local_response_matches_the_default_kernel_of_litert(options):
    """Its reference kernel leaves out the last channel of each window."""
    draw, outputs = Draw(), []
    for radius, channels in ((0, 3), (2, 11), (5, 4)):
        inputs, fields = [draw.source((2, 3, 2, channels), F32)], {"bias": 1.5, "alpha": 0.3, "beta": 0.6}
        name, kind = "LOCAL_RESPONSE_NORMALIZATION", "LocalResponseNormalization"
        outputs.append(draw.operator(name, inputs, [draw.result(F32)], kind, radius=radius, **fields))
    contents = draw.finish(*outputs)
    interpreter = Interpreter(model_content=contents)
    interpreter.allocate_tensors()
    for index, values in zip(draw.graph.inputs, draw.feed.values(), strict=True):
        interpreter.set_tensor(index, values)
    interpreter.invoke()
    rights = {draw.graph.tensors[index].name: interpreter.get_tensor(index) for index in outputs}
    assert_same(armnn_cl.Executor(contents, **options).run(draw.feed), rights)


@everywhere
def test_other_axes_than_the_last(options):
    x = normal(3, 9, 2, 5)
    powers = np.exp(-0.5 * x)
    rights = {
        layers.Softmax(axis=1, beta=-0.5): powers / powers.sum(1, keepdims=True),
        layers.LogSoftmax(axis=-4, beta=-0.5): np.log(powers / powers.sum(0, keepdims=True)),
        layers.L2Normalization(axis=-2): x / np.linalg.norm(x, axis=2, keepdims=True),
        layers.TopK(k=4, axis=1, largest=False): np.sort(x, 1)[:, :4],
        layers.ArgMinMax(operation="Min", axis=1, keep_dimensions=True): x.argmin(1)[:, None].astype(np.int32),
        layers.Mean(axes=(0, -2)): x.mean((0, 2)),
    }
    assert not any(map(difference, results(x, *rights, **options), rights.values()))


@everywhere
def test_nans_infinities_and_zeros_rank_as_in_litert(options):
    rows = [[NAN, 1, 2], [1, NAN, 2], [1, 2, NAN], [-INF, -INF, -INF], [NAN, NAN, NAN], [-0.0, 0.0, -1], [INF, 0, INF]]
    draw = Draw()
    source, axis = draw.source((7, 3), F32, values=rows), draw.integers(1)
    outputs = [draw.result(F32), draw.result(I32)]
    draw.operator("TOPK_V2", [source, draw.integers(3)], outputs[:2])
    for name, kind in (("ARG_MAX", "ArgMax"), ("ARG_MIN", "ArgMin")):
        outputs.append(draw.operator(name, [source, axis], [draw.result(I32)], kind, outputType=2))
    for name in ("REDUCE_MAX", "REDUCE_MIN"):
        inputs = [draw.source((3, 3), F32, values=rows[:3]), axis]
        outputs.append(draw.operator(name, inputs, [draw.result(F32)], "Reducer"))
    contents = draw.finish(*outputs)
    assert_same(armnn_cl.Executor(contents, **options).run(draw.feed), litert(contents, draw.feed))


@everywhere
def test_masks_and_zero_vectors_stay_finite(options):
    x = np.array([[-3.4e38, 1, -INF, 1, -3.4e38], [-3.4e38] * 5], np.float32)
    right = np.array([[0, 0.5, 0, 0.5, 0], [0.2] * 5], np.float32)
    assert not difference(results(x, layers.Softmax(beta=0.7), **options)[0], right)
    zeros = np.zeros((1, 3, 5), np.float32)
    assert not np.any(results(zeros, layers.L2Normalization(), layers.InstanceNormalization(), **options))


@everywhere
def test_short_integer_vectors_are_normalized_as_in_litert(options):
    """Small sums of squares take their own paths through the inverse root."""
    draw, outputs = Draw(), []
    steps = np.array(list(itertools.product(range(-2, 9), repeat=3)))
    for dtype, middle in ((I8, 0), (U8, 128)):
        source = draw.source(steps.shape, dtype, (0.1, middle + 5), steps + middle + 5)
        outputs.append(draw.operator("L2_NORMALIZATION", [source], [draw.result(dtype, (1 / 128, middle))], "L2Norm"))
    contents = draw.finish(*outputs)
    assert_same(armnn_cl.Executor(contents, **options).run(draw.feed), litert(contents, draw.feed))


@everywhere
@pytest.mark.parametrize("length", [400, 600, 4095, 5000])
def test_a_long_flat_softmax_does_not_overflow(length, options):
    layer, quantized = layers.Softmax(rounding="FixedPoint"), Quantization(1 / 256)
    (ours,) = results(np.full(length, 9, np.uint8), layer, quantization=Quantization(0.1), output=quantized, **options)
    assert set(ours) == {round(256 / length)}


def test_a_long_sum_of_shorts_does_not_overflow():
    x = np.full(100_000, 30_000, np.int16)
    assert results(x, layers.Mean(), quantization=Quantization(0.1), backends=["CpuRef"]) == [30_000]


@pytest.mark.parametrize("choice", [0, -1], ids=["team", "alone"])
def test_half_precision_does_not_overflow_in_sums_and_squares(choice, monkeypatch):
    choose_candidates(monkeypatch, lambda candidates: candidates[choice])
    x = 100 * normal(1, 300, 260) + 900
    applied = [layers.Mean(axes=(1,)), layers.Mean(), layers.L2Normalization(), layers.InstanceNormalization()]
    applied += [layers.Normalization(size=5), layers.Reduce(operation="Sum", axes=(2,)), layers.CumSum()]
    chains = [[layers.Reduce(operation="Max", axes=()), layer] for layer in applied]  # the copy is stored as halves
    ours = results(x, *chains, backends=["GpuAcc"], target="mali-g610", precision="fp16")
    for result, right in zip(ours, results(x, *chains, backends=["CpuRef"]), strict=True):
        assert not difference(result, right, error=HALF_ERROR)


@pytest.mark.parametrize("target", [None, "mali-g610"])
def test_elementwise_layers_join_each_kernel(target):
    network, feed = Network(), {"x": normal(2, 21, 3, 10)}
    x = network.input("x", TensorInfo(feed["x"].shape, DataType.Float32))
    applied = [layers.Softmax(axis=1), layers.LogSoftmax(), layers.InstanceNormalization(), layers.CumSum(axis=1)]
    applied += [layers.CumSum(), layers.Normalization(size=3), layers.Reduce(operation="Max", axes=(1,))]
    for number, layer in enumerate(applied):
        y = network.add(layer, x)
        for shape in (y.shape[-1:], (*y.shape[:-1], 1)):
            y = network.add(layers.ElementwiseBinary(operation="Add"), y, network.constant(normal(*shape)))
        network.output(str(number), y)
    with armnn_cl.Executor(network, ["GpuAcc"], target=target) as executor:
        assert_same(executor.run(feed), armnn_cl.Executor(network, ["CpuRef"]).run(feed))
        assert len(executor.profile(feed, runs=1).steps) == len(applied)


def test_empty_and_scalar_inputs():
    empty = np.zeros((2, 0, 3), np.float32)
    rights = {"Sum": 0, "Prod": 1, "Max": -INF, "Min": INF, "Mean": NAN}
    ours = results(empty, *(layers.Reduce(operation=name, axes=(1,)) for name in rights), backends=["CpuRef"])
    assert not any(map(difference, ours, (np.full((2, 3), right, np.float32) for right in rights.values())))
    applied = [layers.Softmax(axis=1), layers.LogSoftmax(axis=1), layers.L2Normalization(), layers.CumSum(axis=1)]
    applied += [layers.InstanceNormalization(), layers.Normalization(size=3), layers.TopK(k=0, axis=1)]
    assert {result.shape for result in results(empty, *applied, backends=["CpuRef"])} == {empty.shape}
    for backend in ("CpuRef", "GpuAcc"):
        assert results(np.array(3, np.float32), layers.Mean(), backends=[backend]) == [3]


def test_arithmetic_on_shapes_is_folded():
    draw = Draw()
    inputs = [draw.constant([3, 2**20, 2**20], I64), draw.integers([0])]
    executor = armnn_cl.Executor(draw.finish(draw.operator("REDUCE_PROD", inputs, [draw.result(I64)], "Reducer")))
    assert list(executor.run({}).values()) == [3 << 40]
    assert not executor.report.layers


def test_a_long_ranking_is_left_to_the_reference():
    network = Network()
    values, _ = network.add(layers.TopK(k=1000), network.input("x", TensorInfo((100_000,), DataType.Float32)))
    network.output("values", values)
    (layer,) = armnn_cl.check(network, target="mali-g610").layers
    assert layer.backend == "CpuRef"
    assert "k is 1000" in layer.reasons[0]


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (layers.Reduce(operation="Sum", axes=(2,)), "axis 2 is outside"),
        (layers.ArgMinMax(operation="Max", axis=0), "is empty"),
        (layers.TopK(k=4), "k is 4; must be from 0 to 3"),
        (layers.CumSum(axis=-3), "axis -3 is outside"),
        (layers.LogSoftmax(axis=2), "axis 2 is outside"),
        (layers.InstanceNormalization(), "must have a batch, positions and channels"),
        (layers.Normalization(size=0), "size is 0"),
        (layers.RealDft(lengths=(4, 0)), "lengths is"),
    ],
)
def test_invalid_layers_are_rejected(layer, message):
    network = Network()
    with pytest.raises(ModelError, match=message):
        network.add(layer, network.input("x", TensorInfo((0, 3), DataType.Float32)))


def test_a_sum_is_not_stored_as_halves():
    x, chain = 100 * normal(4, 300) + 900, [layers.Reduce(operation="Sum", axes=(1,)), layers.Mean()]
    assert results(x, chain, backends=["GpuAcc"], precision="fp16")[0] == pytest.approx(x.sum(1).mean(), rel=1e-5)
