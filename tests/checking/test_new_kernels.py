"""A kernel that gives wrong results is found before its first run, replaced, and remembered."""

import gc
import re
import warnings
import weakref
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest
from onnx import TensorProto, helper

from armnn_cl import DataType, DeviceError, Executor, Network, TensorInfo, layers
from armnn_cl.checking.samples import draw_sample
from armnn_cl.cli.demo import MODEL
from armnn_cl.compiler.driver import Compiler
from armnn_cl.compiler.kernel import Candidate
from armnn_cl.runtime.opencl import backend, building
from armnn_cl.runtime.opencl.probing import Prober
from tests.helpers.harness import assert_same, check_cases, draw_model, gpu_cases, litert
from tests.helpers.planting import chain, plant, skewed

MALI = {"target": "mali-g610"}
FAULT = "the OpenCL driver has a fault"
PICTURE = {"picture": np.random.default_rng(0).random((1, 28, 28, 1), np.float32)}
pytestmark = pytest.mark.usefixtures("kernel_checks")


def recorded(monkeypatch, owner, name):
    """The list that gathers the arguments of each call."""
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **named: calls.append(given) or original(*given, **named))
    return calls


def skip_launches(monkeypatch, skips):
    enqueue = cl.enqueue_nd_range_kernel

    def launch(queue, kernel, *rest):
        return cl.enqueue_marker(queue) if skips(kernel.function_name) else enqueue(queue, kernel, *rest)

    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", launch)


def miscompiled(candidate, label):
    """Another kernel, with its weights a little off."""
    (launch,) = skewed(candidate, label).launches
    name = launch.name + label
    return Candidate(label, (replace(launch, name=name, source=launch.source.replace(launch.name, name)),))


def assert_chain_is_right(executor):
    network, x = chain()
    for node in network.nodes:
        x = x @ node.inputs[1].value.T
    assert_same(executor.run(chain()[1]), {"y": x})


def negation(shape):
    sides = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in "xy"]
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "negation", sides[:1], sides[1:])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


def test_a_wrong_kernel_gives_way_to_the_next_and_is_remembered(monkeypatch):
    plant(monkeypatch, lambda name, right: [miscompiled(right, "x"), right] if name == "b" else [right])
    probes, builds = recorded(monkeypatch, Prober, "run"), recorded(monkeypatch, building, "build")
    warning = rf"{FAULT}: 'b' runs with another kernel, since \w+x gives wrong results: \d+ of 256 values are wrong"
    for is_first in (True, False):
        with pytest.warns(UserWarning, match=warning):
            executor = Executor(chain()[0], ["GpuAcc"], **MALI)
        assert_chain_is_right(executor)
        assert (len(probes), len(builds)) == ((4, 3) if is_first else (0, 1))
        del probes[:], builds[:]

    result = executor.verify(chain()[1])
    assert not result.ok
    assert re.fullmatch(r"\w+x", result.steps[result.first_wrong].kernel)
    assert any("the executor does not use" in note for note in result.notes)


@pytest.mark.slow
def test_a_template_that_is_always_wrong_is_not_tried_in_every_form(monkeypatch):
    plant(monkeypatch, lambda name, right: [miscompiled(right, x) for x in "stuvwxyz"] if name == "a" else [right])
    compiled = recorded(monkeypatch, Compiler, "compile")
    network, x = chain(gains=(1,))
    with pytest.warns(UserWarning, match=r"CpuRef runs 1 of the layers, such as 'a' \(GpuAcc: \w+s gives wrong"):
        executor = Executor(network, **MALI)
    assert_same(executor.run(x), {"y": x @ network.nodes[0].inputs[1].value.T})
    assert len(compiled) == 5
    with pytest.raises(DeviceError, match=r"(?s)CpuRef is not among the backends.*'a'.*wrong results"):
        Executor(network, ["GpuAcc"], **MALI)


def test_a_device_that_executes_nothing_is_given_up_at_once(monkeypatch, stored_plans):
    skip_launches(monkeypatch, lambda name: True)
    probes = recorded(monkeypatch, Prober, "run")
    for _ in range(2):
        with pytest.warns(UserWarning, match=f"{FAULT}.*execute nothing"):
            executor = Executor(MODEL, **MALI)
        assert_same(executor.run(PICTURE), litert(MODEL.read_bytes(), PICTURE))
    with pytest.raises(DeviceError, match="execute nothing"):
        Executor(MODEL, ["GpuAcc"], **MALI)
    assert len(probes) == 1


@pytest.mark.slow
def test_a_device_that_runs_only_trivial_kernels_is_given_up_after_two_builds(monkeypatch):
    skip_launches(monkeypatch, lambda name: name != "counting")
    compiled = recorded(monkeypatch, Compiler, "compile")
    with pytest.warns(UserWarning, match="wrong results"):
        executor = Executor(MODEL, **MALI)
    assert {layer.backend for layer in executor.report.layers} == {"CpuRef"}
    assert len(compiled) == 3


def test_a_warm_load_pays_nothing_until_the_driver_changes(monkeypatch, stored_plans):
    model = negation([3, 8])
    probes, compiled = recorded(monkeypatch, Prober, "run"), recorded(monkeypatch, Compiler, "compile")
    for _ in range(2):
        Executor(model, ["GpuAcc"], **MALI)
        assert (len(probes), len(compiled)) == (1, 1)
    identity = building.driver_identity
    monkeypatch.setattr(building, "driver_identity", lambda device: [*identity(device), "newer"])
    skip_launches(monkeypatch, lambda name: True)
    with pytest.raises(DeviceError, match="wrong results"):
        Executor(model, ["GpuAcc"], **MALI)


def test_a_cpus_own_kernels_are_not_checked(monkeypatch):
    probes = recorded(monkeypatch, Prober, "run")
    Executor(negation([3, 8]), ["GpuAcc"])
    assert not probes


def test_open_sizes_are_checked_small_and_odd_in_each_of_their_launches(monkeypatch, tmp_path):
    model, x = negation(["rows", "columns"]), np.ones((600, 1000), np.float32)
    probes = recorded(monkeypatch, Prober, "run")
    executor = Executor(model, ["GpuAcc"], **MALI)
    assert_same(executor.run(x), {"y": -x})
    shapes = [array.shape for _, _, _, before, _ in probes for array in before.values()]
    assert shapes
    assert all(size % 2 and size < 50 for shape in shapes for size in shape)

    wide, narrow = executor._plans.latest[0].plan.kernels
    for kernel in (wide, narrow):
        with monkeypatch.context() as patch:
            verdicts = backend.Verdicts
            patch.setattr(backend, "Verdicts", lambda *given, own=verdicts, new=kernel.name: own(*given, new))
            skip_launches(patch, kernel.name.__eq__)
            with pytest.warns(UserWarning, match=f"{kernel.name} gives wrong results"):
                assert_same(Executor(model, **MALI).run(x), {"y": -x})


def test_the_models_weights_do_not_outlast_the_check(monkeypatch):
    compile_, held = Compiler.compile, []

    def watched(*given):
        compiled = compile_(*given)
        held.extend(map(weakref.ref, compiled.weights.values()))
        return compiled

    monkeypatch.setattr(Compiler, "compile", watched)
    executor = Executor(MODEL, ["GpuAcc"], **MALI)
    gc.collect()
    assert held
    assert not [x for x in held if x() is not None]
    assert_same(executor.run(PICTURE), litert(MODEL.read_bytes(), PICTURE))


@pytest.mark.parametrize(
    ("layer", "types"),
    [
        (layers.Gather(), [DataType.Float32, DataType.Signed32]),
        (layers.ElementwiseBinary(operation="FloorDiv"), [DataType.Signed32] * 2),
        (layers.ElementwiseUnary(operation="Log"), [DataType.Float32]),
        (layers.Comparison(operation="Equal"), [DataType.Float32] * 2),
    ],
    ids=["indices", "divisors", "domain", "equality"],
)
def test_a_sample_is_valid_and_tells(layer, types):
    network = Network()
    inputs = [network.input(f"x{number}", TensorInfo((5, 30), kind)) for number, kind in enumerate(types)]
    result = network.add(layer, *inputs)
    sample = draw_sample(network.nodes, {tensor: tensor.dtype for tensor in (*inputs, result)}, dict)
    assert sample.telling
    assert len(np.unique(sample.expected[result].value)) > (1 if result.dtype == bool else 5)


@pytest.mark.slow
def test_right_kernels_raise_no_alarm():
    cases = gpu_cases()
    with warnings.catch_warnings():
        warnings.filterwarnings("error", FAULT)
        check_cases(draw_model(cases[:: len(cases) // 20], seed=0), **MALI)


def test_two_views_of_one_tensor_raise_no_alarm():
    network, values = Network(), np.arange(8, dtype=np.float32)
    x = network.input("x", TensorInfo((8,), DataType.Float32))
    network.output(
        "y", network.add(layers.ElementwiseBinary(operation="Sub"), network.add(layers.Reshape(shape=(8, 1)), x), x)
    )
    assert_same(Executor(network, ["GpuAcc"], **MALI).run({"x": values}), {"y": values[:, None] - values})
