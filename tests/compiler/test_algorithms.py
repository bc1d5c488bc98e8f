"""The algorithms that make kernels fast, against ONNX Runtime."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armnn_cl import DataType, Executor, Network, Quantization, TensorInfo, layers
from armnn_cl.compiler.fusion import Strided
from armnn_cl.compiler.ops import winograd
from tests.helpers import algorithm_models
from tests.helpers.algorithm_models import F32, MODELS, Builder, check
from tests.helpers.harness import HALF_ERROR, assert_same, choose_candidates, lowered
from tests.helpers.onnx_models import onnx_runtime

TARGETS = [None, "mali-g610"]


def labelled(word):
    return lambda candidates: next((x for x in candidates if word in x.label), candidates[0])


def launches_by_type(model, target="mali-g610"):
    lowering = lowered(model()[0].SerializeToString(), target)
    return [(step.chain[0].type, len(next(lowering.candidates(step)).launches)) for step in lowering.steps]


@pytest.mark.parametrize(("target", "side"), [(None, 4), ("mali-g610", 4), ("mali-t860", 2), ("nvidia", 4)])
def test_winograd(monkeypatch, target, side):
    chosen = choose_candidates(monkeypatch, labelled(f"Winograd {side}"))
    check(*algorithm_models.winograd(), target=target)
    assert [candidate.label for candidate in chosen] == [f"Winograd {side}x{side}"] * 2


@pytest.mark.parametrize("joined", [True, False])
def test_winograd_in_bands_whose_last_overlaps(monkeypatch, joined):
    chosen = choose_candidates(monkeypatch, labelled("Winograd 4"))
    monkeypatch.setattr(winograd, "BAND_CACHES", 0)
    monkeypatch.setattr(winograd, "LEAST_BAND", 7)
    if not joined:
        monkeypatch.setattr("armnn_cl.runtime.opencl.backend.OpenCLBackend.joins_launches", False)
    check(*algorithm_models.winograd(), target="cpu")
    assert [[launch.turns for launch in candidate.launches] for candidate in chosen] == [[6] * 3, [3] * 3]


@pytest.mark.parametrize("target", ["cpu", "mali-g610"])
@pytest.mark.parametrize(
    ("side", "channels", "wins"), [(56, 64, True), (14, 256, True), (56, 16, False), (4, 512, False)]
)
def test_winograd_is_the_default_only_where_products_outweigh_memory(target, side, channels, wins):
    build = Builder(0)
    build.output_picture(build.convolve(build.picture(1, side, side, channels), channels, channels, 3, pads=[1] * 4))
    lowering = lowered(build.finish()[0].SerializeToString(), target)
    assert ("Winograd" in next(lowering.candidates(lowering.steps[0])).label) == wins


@pytest.mark.parametrize("target", [*TARGETS, "nvidia"])
def test_winograd_along_lines(monkeypatch, target):
    chosen = choose_candidates(monkeypatch, labelled("Winograd"))
    check(*algorithm_models.vocoder(), target=target)
    assert sum(candidate.label == "Winograd 1x4" for candidate in chosen) == 4


@pytest.mark.parametrize("target", ["cpu", "mali-g610"])
def test_one_plan_of_winograd_serves_lines_of_any_length(monkeypatch, target):
    chosen = choose_candidates(monkeypatch, labelled("Winograd"))
    monkeypatch.setattr(winograd, "BAND_CACHES", 0)
    monkeypatch.setattr(winograd, "LEAST_BAND", 17)
    proto, feed = algorithm_models.vocoder()
    for tensor in proto.graph.input:
        tensor.type.tensor_type.shape.dim[2].dim_param = tensor.name
    with Executor(proto.SerializeToString(), ["GpuAcc"], target=target) as executor:
        for lengths in ((151, 150), (97, 33), (120, 141)):
            cut = {name: x[..., :length] for (name, x), length in zip(feed.items(), lengths, strict=True)}
            assert_same(executor.run(cut), onnx_runtime(proto, cut))
    assert sum(candidate.label == "Winograd 1x4" for candidate in chosen) == 4


@pytest.mark.parametrize(
    ("length", "channels", "wins"), [(2000, 128, True), (2000, 16, False), (200, 512, False), (2000, 512, True)]
)
def test_winograd_is_the_default_only_for_lines_that_repay_its_weights(length, channels, wins):
    build = Builder(0)
    build.outputs.append(build("Conv", build.input(1, channels, length), build.normal(channels, channels, 7)))
    lowering = lowered(build.finish()[0].SerializeToString(), "mali-g610")
    assert any("Winograd" in next(lowering.candidates(step)).label for step in lowering.steps) == wins


@pytest.mark.parametrize("target", TARGETS)
def test_inner_products(monkeypatch, target):
    chosen = choose_candidates(monkeypatch, labelled("inner"))
    check(*algorithm_models.thin(), target=target)
    assert sum("inner" in candidate.label for candidate in chosen) == (4 if target else 3)


def test_inner_products_of_bytes_are_exact(monkeypatch):
    random, network = np.random.default_rng(0), Network()
    x = network.input("x", TensorInfo((1, 3, 4, 64), DataType.QAsymmU8, Quantization(0.1, 77)))
    for dtype, zero_point in ((np.uint8, 140), (np.int8, 0)):
        weights = network.constant(random.integers(0, 256, (3, 3, 3, 64)).astype(dtype), Quantization(0.01, zero_point))
        layer = layers.Convolution2d(padding=((1, 1), (1, 0)))
        network.output(str(zero_point), network.add(layer, x, weights, output=Quantization(3, 128)))
    feed = random.integers(0, 256, x.shape, np.uint8)
    chosen = choose_candidates(monkeypatch, labelled("inner"))
    assert_same(Executor(network, ["GpuAcc"], target="mali-g610").run(feed), Executor(network, ["CpuRef"]).run(feed))
    assert all("inner products, team of 16" in candidate.label for candidate in chosen)


@pytest.mark.parametrize(("target", "precision"), [(None, "fp32"), ("mali-g610", "fp32"), ("mali-t860", "fp16")])
def test_attention(target, precision):
    check(
        *algorithm_models.attention(), HALF_ERROR if precision == "fp16" else None, target=target, precision=precision
    )


def test_attention_is_one_launch_with_its_transposes_and_masks():
    assert [entry for entry in launches_by_type(algorithm_models.attention) if entry[1]] == [("Attention", 1)] * 4


def test_attention_whose_weights_are_an_output_is_not_fused():
    def shown():
        build = Builder(0)
        weights = build("Softmax", build("MatMul", build.input(3, 4), build.input(4, 5)))
        build.outputs += [build("MatMul", weights, build.input(5, 4)), weights]
        return build.finish()

    assert [kind for kind, _ in launches_by_type(shown)] == ["BatchMatMul", "Softmax", "BatchMatMul"]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("model", MODELS[4:])
def test_steps_that_spare_copies(model, target):
    check(*model(), target=target)


@pytest.mark.parametrize(("target", "copies"), [("cpu", [1, 0, 3]), ("mali-g610", [1, 0, 0])])
def test_only_parts_that_no_step_can_store_in_place_are_copied(target, copies):
    launches = launches_by_type(algorithm_models.concatenations, target)
    assert [count for kind, count in launches if kind == "Concat"] == copies


def test_runs_of_moves_are_one_launch_or_none():
    launched = Counter(kind for kind, count in launches_by_type(algorithm_models.moves) for _ in range(count))
    assert launched == {"Transpose": 6 + 2, "Strided": 1, "ChannelShuffle": 1}


def test_branches_that_meet_again_are_one_launch():
    assert launches_by_type(algorithm_models.branches) == [("Convolution2d", 1), ("ElementwiseBinary", 1)]


def test_padding_joins_the_convolution_and_stays_in_the_report():
    network = Network()
    x = network.input("x", TensorInfo((1, 5, 6, 3), DataType.QAsymmS8, Quantization(0.1, -9)))
    padded = network.add(layers.Pad(padding=((0, 0), (2, 1), (0, 1), (0, 0))), x, name="pad")
    weights = network.constant(np.arange(-54, 54, dtype=np.int8).reshape(4, 3, 3, 3), Quantization(0.01))
    network.output("y", network.add(layers.Convolution2d(), padded, weights, name="conv"))
    feed, executor = np.random.default_rng(0).integers(-20, 5, x.shape, np.int8), Executor(network, ["GpuAcc"])
    assert_same(executor.run(feed), Executor(network, ["CpuRef"]).run(feed))
    assert [step.layers for step in executor.profile(feed, runs=1).steps] == [["pad", "conv"]]


@given(st.data())
def test_strides_say_what_numpy_does_or_nothing(data):
    factors = data.draw(st.lists(st.sampled_from([1, 2, 3, 4]), min_size=2, max_size=5))
    array = np.arange(math.prod(factors)).reshape(factors)
    order = data.draw(st.permutations(range(len(factors))))
    sizes = data.draw(st.permutations(factors))
    cut = data.draw(st.integers(0, len(sizes)))
    shape = (math.prod(sizes[:cut]), *sizes[cut:])
    network = Network()
    turned = network.add(
        layers.Transpose(permutation=order), network.input("x", TensorInfo(factors, DataType.Signed32))
    )
    network.add(layers.Reshape(shape=shape), turned)
    view = Strided.dense(array.shape).then(network.nodes[0]).then(network.nodes[1])
    right = array.transpose(order).reshape(shape)
    assert (view is not None) == np.shares_memory(right, array)
    assert view is None or np.array_equal(np.tensordot(view.strides, np.indices(shape), 1), right)


def test_the_exponential_is_within_two_units_in_the_last_place():
    x = np.concatenate([np.linspace(-87.3, 88.72, 100_000), [0, -np.inf, np.inf, np.nan, 88.73, -200, 3e38]]).astype(
        F32
    )
    network = Network()
    network.output(
        "y",
        network.add(
            layers.ElementwiseUnary(operation="Exp"), network.input("x", TensorInfo(x.shape, DataType.Float32))
        ),
    )
    ours = Executor(network, ["GpuAcc"]).run(x)["y"]
    np.testing.assert_array_max_ulp(ours[:-7], np.exp(x[:-7].astype(np.float64)).astype(F32), 2)
    np.testing.assert_array_equal(ours[-7:], [1, 0, np.inf, np.nan, np.inf, 0, np.inf])


@pytest.mark.parametrize("target", ["cpu", "mali-g610"])
@pytest.mark.parametrize("operation", ["Sigmoid", "Swish"])
def test_a_sigmoid_keeps_its_precision_and_its_limits(operation, target):
    x = np.concatenate([np.linspace(-80, 80, 3992), [-200, 200, -3e38, 3e38, np.inf, np.nan, 0, 1e-30]]).astype(F32)
    network = Network()
    source = network.input("x", TensorInfo(x.shape, DataType.Float32))
    network.output("y", network.add(layers.Activation(operation=operation), source))
    with np.errstate(over="ignore"):
        right = (x if operation == "Swish" else 1) / (1 + np.exp(-x.astype(np.float64)))
    ours = Executor(network, ["GpuAcc"], target=target).run(x)["y"]
    np.testing.assert_allclose(ours, right, rtol=8e-6, atol=1e-38)
    np.testing.assert_allclose(ours[abs(x) < 4], right[abs(x) < 4], rtol=7e-7)


@pytest.mark.parametrize("target", ["cpu", "mali-g610"])
def test_the_error_function_keeps_its_precision_and_its_limits(target):
    x = np.concatenate([np.linspace(-6, 6, 3993), [-3e38, 3e38, np.inf, -np.inf, np.nan, 1e-30, -1e-5]]).astype(F32)
    network = Network()
    source = network.input("x", TensorInfo(x.shape, DataType.Float32))
    network.output("y", network.add(layers.ElementwiseUnary(operation="Erf"), source))
    ours = Executor(network, ["GpuAcc"], target=target).run(x)["y"]
    np.testing.assert_allclose(ours, [math.erf(value) for value in x], rtol=2e-6)


def test_halves_that_a_cpu_stores_as_floats_are_rounded_as_halves():
    random = np.random.default_rng(0)
    x = np.concatenate(
        [random.normal(size=999) * 2.0 ** random.integers(-28, 18, 999), [65519, 65520, np.nan, -np.inf]]
    )
    network = Network()
    halves = network.add(layers.ConvertFp32ToFp16(), network.input("x", TensorInfo(x.shape, DataType.Float32)))
    network.output("y", network.add(layers.ConvertFp16ToFp32(), halves))
    assert len(lowered(network, "cpu").context.widened) == 1
    with np.errstate(over="ignore"):
        right = x.astype(F32).astype(np.float16).astype(F32)
    np.testing.assert_array_equal(Executor(network, ["GpuAcc"]).run(x.astype(F32))["y"], right)
