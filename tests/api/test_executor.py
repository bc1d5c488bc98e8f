"""What a program sees of `Executor`."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import armnn_cl
from armnn_cl import DataType, DeviceError, Executor, InputError, ModelError, Network, TensorInfo, layers
from armnn_cl.cli.demo import MODEL
from armnn_cl.runtime.opencl.memory import DeviceMemory
from armnn_cl.runtime.opencl.pocl.memory import SharedMemory
from tests.helpers.cases.drawing import F32, Draw
from tests.helpers.harness import assert_same, litert

PICTURE = np.random.default_rng(0).random((1, 28, 28, 1), np.float32)


@pytest.fixture(scope="module")
def digits():
    with Executor(MODEL, ["GpuAcc"]) as executor:
        yield executor


@pytest.fixture
def copies(monkeypatch):
    """The tensors that cross to and from the device, by name."""
    seen = []
    for memory, direction in itertools.product((DeviceMemory, SharedMemory), ("upload", "download")):
        original = getattr(memory, direction)

        def spy(self, queue, tensor, *rest, original=original, direction=direction):
            seen.append((direction, self._plan.tensors[tensor].name))
            return original(self, queue, tensor, *rest)

        monkeypatch.setattr(memory, direction, spy)
    return seen


def diamond():
    """`middle` lies between layers, and `first` also goes around it."""
    draw = Draw()

    def add(operator, name, *inputs):
        return draw.operator(operator, list(inputs), [draw.tensor((2, 9), F32, name=name)])

    first = add("TANH", "first", draw.input((2, 9), F32, name="x"))
    middle = add("LOGISTIC", "middle", add("MUL", "before", first, first))
    return draw.finish(add("ADD", "last", middle, add("RELU", "aside", first))), {"x": draw.values((2, 9), F32)}


@pytest.mark.parametrize("target", [None, "mali-g610"])
def test_a_fallback_in_the_middle_copies_only_what_crosses(copies, target):
    contents, feed = diamond()
    executor = Executor(contents, target=target, overrides={"middle": "CpuRef"})
    assert_same(executor.run(feed), litert(contents, feed))
    assert [(layer.name, layer.reasons) for layer in executor.report.layers if layer.backend == "CpuRef"] == [
        ("middle", ["GpuAcc: an override keeps it on CpuRef"])
    ]
    assert copies == [("upload", "x"), ("download", "before"), ("upload", "middle"), ("download", "last")]


def test_a_layer_that_the_rules_refuse_falls_back_between_two_that_they_accept():
    network, generator = Network(), np.random.default_rng(0)
    feed = {"x": generator.normal(size=(1, 3, 3, 4)).astype(F32), "w": generator.normal(size=(2, 1, 1, 4)).astype(F32)}
    x, w = (network.input(name, TensorInfo(array.shape, DataType.Float32)) for name, array in feed.items())
    middle = network.add(layers.Convolution2d(), network.add(layers.Activation(), x), w)
    network.output("y", network.add(layers.Activation(operation="TanH"), middle))
    executor = Executor(network)
    assert_same(executor.run(feed), {"y": np.tanh(np.maximum(feed["x"], 0) @ feed["w"][:, 0, 0].T)})
    assert [layer.backend for layer in executor.report.layers] == ["GpuAcc", "CpuRef", "GpuAcc"]
    assert executor.report.layers[1].reasons == ["GpuAcc: weights is computed at run time; must be a constant"]
    with pytest.raises(
        armnn_cl.UnsupportedError, match=r"Convolution2d 'Convolution2d_1': GpuAcc: weights is computed"
    ):
        Executor(network, ["GpuAcc"])


def test_the_first_listed_backend_gets_a_layer():
    assert {layer.backend for layer in armnn_cl.check(MODEL, ["CpuRef", "GpuAcc"]).layers} == {"CpuRef"}


@pytest.mark.parametrize("backend", ["GpuAcc", "CpuRef"])
def test_outputs_are_the_callers_own(backend):
    network = Network()
    x = network.input("x", TensorInfo((2, 3), DataType.Float32))
    rectified = network.add(layers.Activation(), x)
    views = [network.add(layers.Reshape(shape=(6,)), tensor) for tensor in (x, rectified)]
    for name, tensor in enumerate([x, rectified, rectified, *views, network.constant(np.ones(2, F32))]):
        network.output(str(name), tensor)
    executor, given = Executor(network, [backend]), np.ones((2, 3), F32)
    arrays = [given, *executor.run(given).values(), *executor.run(given).values()]
    assert all(array.flags.writeable and np.all(array == 1) for array in arrays)
    assert not any(np.shares_memory(first, second) for i, first in enumerate(arrays) for second in arrays[:i])


def test_any_strides_are_accepted(digits):
    spread = np.asfortranarray(np.repeat(PICTURE[:, ::-1], 2, axis=2))[:, ::-1, ::2]
    assert_same(digits.run(spread), digits.run({"picture": PICTURE}), error=0)


def test_threads_get_the_serial_results(digits):
    pictures = [np.roll(PICTURE, shift, axis=1) for shift in range(24)]
    serial = [digits.run(picture) for picture in pictures]
    with ThreadPoolExecutor(6) as pool:
        for ours, right in zip(pool.map(digits.run, pictures), serial, strict=True):
            assert_same(ours, right, error=0)


def test_executors_do_not_disturb_each_other(digits):
    contents, feed = diamond()
    with Executor(contents, ["GpuAcc"]) as other:
        assert_same(other.run(feed), litert(contents, feed))
    assert_same(digits.run(PICTURE), litert(MODEL.read_bytes(), {"picture": PICTURE}))
    with pytest.raises(armnn_cl.Error, match="closed"):
        other.run(feed)


def test_a_profile_has_every_layer_and_its_arithmetic(digits):
    steps = digits.profile(PICTURE, runs=3).steps
    assert [step.layers for step in steps] == [[layer.name] for layer in digits.report.layers]
    assert [step.flops for step in steps[:3]] == [2 * 12 * 12 * 16 * 25, 2 * 5 * 5 * 32 * 144, 2 * 10 * 800]
    assert steps[2].bytes == 4 * (800 + 8000 + 10 + 10)


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({"image": PICTURE}, r"no input 'image'; its inputs are 'picture' \(Float32\[1, 28, 28, 1\]\)"),
        ({}, "'picture' is missing"),
        (PICTURE[0], r"has the shape \(28, 28, 1\); must have \(1, 28, 28, 1\)"),
        (PICTURE.astype(np.float64), "is float64; must be float32"),
        ([[1], [2, 3]], "not an array"),
    ],
)
def test_a_wrong_input_is_named(digits, feed, message):
    with pytest.raises(InputError, match=message):
        digits.run(feed)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"backends": ["GpuAcc", "NpuAcc"]}, InputError, "no backend 'NpuAcc'; the backends are GpuAcc and CpuRef"),
        ({"backends": []}, InputError, "no backend is listed"),
        ({"device": "Voodoo"}, DeviceError, "no OpenCL device 'Voodoo'; the devices are 0: "),
        ({"device": 99}, DeviceError, "no OpenCL device 99"),
        ({"target": "mali-g999"}, InputError, "no target 'mali-g999'.*mali-g610"),
        ({"precision": "fp8"}, InputError, "no precision 'fp8'"),
        ({"input_shapes": {"picture": (2, 28, 28, 1)}}, InputError, r"must have \(1, 28, 28, 1\)"),
        ({"overrides": {"egdes": "fp32"}}, InputError, "'egdes', which is neither"),
        ({"overrides": {"edges": "fp16"}}, InputError, "must be CpuRef or fp32"),
        ({"overrides": {"edges": "CpuRef"}, "backends": ["GpuAcc"]}, InputError, "needs CpuRef among the backends"),
        ({"stand_ins": {"Custom": 3}}, InputError, "must be a function"),
    ],
)
def test_a_wrong_option_is_named(options, error, message):
    with pytest.raises(error, match=message):
        Executor(MODEL, **options)


@pytest.mark.parametrize(
    ("model", "message"),
    [("missing.tflite", "'missing.tflite': No such file"), (".", "directory"), (b"", "empty"), (3, "not int")],
)
def test_a_wrong_model_is_named(model, message):
    with pytest.raises(ModelError, match=message):
        Executor(model)


def test_a_cpu_runtime_is_never_used_quietly(recwarn):
    executor = Executor(MODEL)
    on_cpu = executor.report.target == "cpu"
    assert ["runs on a CPU" in str(warning.message) for warning in recwarn] == [True] * on_cpu
    recwarn.clear()
    Executor(MODEL, device=0)
    assert not recwarn


def custom_operator(shape, read):
    draw = Draw()
    result = draw.operator("Twice", [draw.source((2, 2), F32, values=[[1, -2], [3, 4]])], [draw.tensor(shape, F32)])
    return draw.finish(draw.operator("RELU", [result], [draw.result(F32)]) if read else result), draw.feed


@pytest.mark.parametrize(("shape", "read", "right"), [((2, 2), True, [[2, 0], [6, 8]]), ((), False, [[2, -4], [6, 8]])])
def test_a_stand_in_runs_a_custom_operator(shape, read, right):
    def twice(values):
        values *= 2
        return values.astype(np.float64)

    contents, feed = custom_operator(shape, read)
    executor = Executor(contents, stand_ins={"Twice": twice})
    for _ in range(2):
        assert_same(dict(enumerate(executor.run(feed).values())), {0: np.array(right, F32)})
    assert executor.report.layers[0].backend == "CpuRef"


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x[0], r"returned float32\[2\] as output 0; must return float32\[2, 2\]"),
        (lambda x: x > 0, "returned bool"),
        (lambda x: (x, x), "returned 2 arrays; must return 1"),
    ],
)
def test_a_stand_in_must_return_what_the_model_declares(function, message):
    contents, feed = custom_operator((2, 2), read=True)
    with pytest.raises(InputError, match=message):
        Executor(contents, ["CpuRef"], stand_ins={"Twice": function}).run(feed)
