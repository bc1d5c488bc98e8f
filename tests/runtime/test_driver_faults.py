"""Each fault of a driver is injected where pyopencl calls it."""

import gc
import re
import signal
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest

from armnn_cl import DataType, DeviceError, Executor, Network, TensorInfo, layers
from armnn_cl.cli.demo import MODEL
from armnn_cl.folders import cache_folder
from armnn_cl.runtime.opencl import building as compiler
from armnn_cl.runtime.opencl import devices
from armnn_cl.runtime.opencl.devices import PORTABLE, Device
from armnn_cl.runtime.opencl.memory import DeviceMemory
from armnn_cl.runtime.opencl.pocl.memory import SharedMemory
from tests.helpers.harness import assert_same, check_cases, draw_model, gpu_cases, litert, lowered, python

CODES = cl.status_code
MALI = {"target": "mali-g610"}
FEED = {"x": np.random.default_rng(0).normal(size=(40, 2000)).astype(np.float32)}
PICTURE = {"picture": np.random.default_rng(0).random((1, 28, 28, 1), np.float32)}
pytestmark = pytest.mark.filterwarnings("error:the OpenCL driver has a fault")


def network():
    """The softmax has a kernel with a fixed work-group and one without; the other two have one kernel each."""
    network = Network()
    x = network.input("x", TensorInfo((40, 2000), DataType.Float32))
    soft = network.add(layers.Softmax(), x, name="soft")
    turned = network.add(layers.Transpose(permutation=(1, 0)), soft, name="turn")
    network.output("y", turned)
    network.output("z", network.add(layers.ElementwiseUnary(operation="Neg"), x, name="negate"))
    return network


def assert_right(executor):
    powers = np.exp(FEED["x"])
    assert_same(executor.run(FEED), {"y": (powers / powers.sum(1, keepdims=True)).T, "z": -FEED["x"]}, error=1e-7)


def first_kernel(layer):
    lowering = lowered(network(), MALI["target"])
    return next(next(lowering.candidates(x)) for x in lowering.steps if x.nodes[0].name == layer).launches[0].name


def driver_error(code):
    return cl.RuntimeError(cl._cl._ErrorRecord("injected", code, "injected"))


def backends(executor):
    return {layer.name: layer.backend for layer in executor.report.layers}


def faults(caught):
    return [str(warning.message) for warning in caught if "has a fault" in str(warning.message)]


@pytest.fixture
def break_builds(monkeypatch):
    """Makes the compiler reject the sources that a function picks. Returns the list of all that it was given."""
    build, sources = compiler.build, []

    def install(rejects):
        def faulty(context, device, source, cache):
            sources.append(source)
            return build(context, device, "#error injected" if rejects(source) else source, cache)

        monkeypatch.setattr(compiler, "build", faulty)
        return sources

    return install


@pytest.fixture
def on_launch(monkeypatch):
    """Calls a function with each launch's name and group, before the launch."""
    enqueue = cl.enqueue_nd_range_kernel

    def install(hook):
        def hooked(queue, kernel, size, group, offset=None):
            hook(kernel.function_name, group)
            return enqueue(queue, kernel, size, group, offset)

        monkeypatch.setattr(cl, "enqueue_nd_range_kernel", hooked)

    return install


def test_a_kernel_that_does_not_build_gives_way_to_the_next(break_builds):
    name = first_kernel("soft")
    break_builds(lambda source: name in source)
    with pytest.warns(UserWarning) as caught:
        executor = Executor(network(), ["GpuAcc"], **MALI)
        (note,) = executor.report.notes
        assert_right(executor)
    assert re.search(f"'soft' runs with another kernel.*{name}.*injected", note)
    assert executor.report.notes == [note]
    assert len(faults(caught)) == 1


def test_the_last_resort_on_the_device_has_no_extensions(break_builds):
    name = first_kernel("negate")
    break_builds(lambda source: name in source and not source.startswith(PORTABLE))
    with pytest.warns(UserWarning, match="'negate' runs with another kernel"):
        assert_right(Executor(network(), ["GpuAcc"], **MALI))


@pytest.mark.slow
@pytest.mark.parametrize("options", [MALI | {"precision": "fp16"}, {}], ids=["mali", "cpu"])
def test_kernels_without_extensions_are_right(break_builds, options):
    break_builds(lambda source: not source.startswith(PORTABLE))
    cases = [case for case in gpu_cases("weighted") if str(case) in ("convolution-int8", "convolution-float32")]
    with pytest.warns(UserWarning, match="runs with another kernel"):
        check_cases(draw_model(cases, seed=6), **options)


def test_a_layer_without_a_kernel_moves_to_the_reference_if_that_is_listed(break_builds):
    name = first_kernel("turn")
    break_builds(lambda source: name in source)
    with pytest.warns(UserWarning) as caught:
        executor = Executor(network(), **MALI)
        before = executor.report
        assert_right(executor)
        executor.prepare({})
    assert backends(executor) == {"soft": "GpuAcc", "turn": "CpuRef", "negate": "GpuAcc"}
    assert executor.report == before
    (reason,) = (reason for layer in before.layers for reason in layer.reasons)
    assert re.match("GpuAcc: the driver failed to build.*injected", reason)
    (warning,) = faults(caught)
    assert "CpuRef runs 1 of the layers, such as 'turn'" in warning
    with pytest.raises(DeviceError, match=r"(?s)CpuRef is not among the backends.*Transpose 'turn'.*injected"):
        Executor(network(), ["GpuAcc"], **MALI)


def test_a_compiler_that_builds_nothing_is_not_asked_for_each_kernel(break_builds):
    sources = break_builds(lambda source: True)
    with pytest.warns(UserWarning, match="the driver builds nothing"):
        executor = Executor(network(), **MALI)
    assert_right(executor)
    assert set(backends(executor).values()) == {"CpuRef"}
    assert not [source for source in sources if first_kernel("turn") in source and first_kernel("negate") not in source]


def test_a_kernel_that_fails_only_as_it_is_created(monkeypatch):
    kernel, name = cl.Kernel, first_kernel("soft")

    def faulty(program, wanted):
        if wanted == name:
            raise driver_error(CODES.OUT_OF_RESOURCES)
        return kernel(program, wanted)

    monkeypatch.setattr(cl, "Kernel", faulty)
    with pytest.warns(UserWarning, match="'soft' runs with another kernel"):
        assert_right(Executor(network(), ["GpuAcc"], **MALI))


def test_kernels_that_cannot_be_joined_run_one_by_one(break_builds):
    break_builds(lambda source: "kernel void sequence" in source)
    with pytest.warns(UserWarning, match="start one by one"):
        executor = Executor(network(), ["GpuAcc"])
    assert "injected" in executor.report.notes[0]
    assert_right(executor)


@pytest.mark.parametrize("code", [CODES.INVALID_WORK_GROUP_SIZE, CODES.OUT_OF_RESOURCES])
def test_a_refused_work_group_is_retried_smaller_or_replaced(on_launch, code):
    tried = []

    def refuse_large(name, group):
        tried.append(np.prod(group))
        if tried[-1] > 6:
            raise driver_error(code)

    executor = Executor(network(), ["GpuAcc"], **MALI)
    on_launch(refuse_large)
    with pytest.warns(UserWarning, match=f"'soft' runs with another kernel.*refused {first_kernel('soft')}"):
        assert_right(executor)
    tried.clear()
    assert_right(executor)
    assert tried == [4, 4, 4]


def test_a_device_that_refuses_every_launch_for_a_while(on_launch):
    executor, tried, failing = Executor(network(), ["GpuAcc"], **MALI), [], [first_kernel("negate")]

    def refuse(name, group):
        tried.append(group)
        if name in failing:
            raise driver_error(CODES.OUT_OF_RESOURCES)

    on_launch(refuse)
    with pytest.raises(DeviceError, match=r"failed to run the network.*OUT_OF_RESOURCES"):
        executor.run(FEED)
    assert tried[-1] == (1, 1)
    failing.clear()
    assert_right(executor)
    assert tried[-1] != (1, 1)


def test_an_aborted_kernel_is_an_error_not_a_wrong_result(monkeypatch):
    def aborted(queue, *_):
        event = cl.UserEvent(queue.context)
        event.set_status(CODES.OUT_OF_RESOURCES)
        return event

    executor = Executor(network(), ["GpuAcc"], **MALI)
    with monkeypatch.context() as patch:
        patch.setattr(cl, "enqueue_nd_range_kernel", aborted)
        with pytest.raises(DeviceError, match="failed to run the network"):
            executor.run(FEED)
    assert_right(executor)


def test_tensors_that_together_exceed_the_devices_memory():
    handle, large = devices.list_devices(cache_folder())[0].handle, Network()
    size = min(handle.max_mem_alloc_size // 4, 1 << 30)
    x = large.input("x", TensorInfo((size,), DataType.Float32))
    for index in range(handle.global_mem_size // (4 * size)):
        y = large.input(f"y{index}", x.info)
        large.output(f"z{index}", large.add(layers.ElementwiseBinary(operation="Add"), x, y))
    with pytest.raises(DeviceError, match=rf"need \d+ bytes at once; the device has {handle.global_mem_size}"):
        Executor(large)


def test_a_buffer_over_the_devices_limit(monkeypatch):
    monkeypatch.setattr(cl.Device, "max_mem_alloc_size", 1000)
    describe = devices._describe

    def overstated(handle):
        device = describe(handle)
        return replace(device, facts=replace(device.facts, limits=replace(device.facts.limits, buffer_bytes=1 << 30)))

    monkeypatch.setattr(devices, "_describe", overstated)
    with pytest.raises(DeviceError, match="a buffer of 320000 bytes; the device's largest has 1000"):
        Executor(network(), target="generic")


@pytest.mark.parametrize("error", [driver_error(CODES.MEM_OBJECT_ALLOCATION_FAILURE), MemoryError()], ids=type)
def test_memory_that_runs_out(monkeypatch, error):
    def fail(*_, **__):
        raise error

    executor = Executor(network(), ["GpuAcc"], **MALI)
    with monkeypatch.context() as patch:
        patch.setattr(cl, "enqueue_copy", fail)
        patch.setattr(cl, "Buffer", fail)
        with pytest.raises(DeviceError, match=r"too little.* memory to run"):
            executor.run(FEED)
        with pytest.raises(DeviceError, match=r"too little.* memory to load"):
            Executor(network(), **MALI)
    assert_right(executor)


LIMITED = """
import pathlib, resource, numpy as np
from armnn_cl import DataType, DeviceError, Executor, Network, TensorInfo, layers

def load(copies):
    network = Network()
    tiled = network.add(layers.Tile(multiples=(copies,)), network.input("x", TensorInfo((1000,), DataType.Float32)))
    network.output("y", network.add(layers.Slice(begin=(0,), size=(2,)), tiled))
    return Executor(network, ["GpuAcc"])

small, x = load(2), np.ones(1000, np.float32)
small.run(x)
pages = int(pathlib.Path("/proc/self/statm").read_text().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 150_000_000,) * 2)
try:
    load(60_000).run(x)
except DeviceError as error:
    print(error)
print(small.run(x)["y"])
"""


@pytest.mark.slow
def test_a_real_limit_on_memory():
    done = python("-c", LIMITED)
    assert re.fullmatch(r".*too little memory to load.*\n\[1. 1.\]\n", done.stdout), done.stderr


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("timed", [False, True])
def test_ctrl_c_in_a_run_leaves_nothing_in_flight(monkeypatch, mapped, timed):
    monkeypatch.setattr(Device, "maps_buffers", mapped)
    executor, events, enqueue = Executor(network(), ["GpuAcc"], **MALI), [], cl.enqueue_nd_range_kernel

    def run():
        executor._plans.run(FEED, {}, [] if timed else None)  # a profile's runs have a queue of their own

    run()

    def interrupted(*arguments):
        events.extend(enqueue(*arguments) for _ in range(50))
        signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(cl, "enqueue_nd_range_kernel", interrupted)
        with pytest.raises(KeyboardInterrupt) as kept:  # noqa: F841 (its traceback holds the run's variables)
            run()
    assert {event.command_execution_status for event in events} == {cl.command_execution_status.COMPLETE}
    assert_right(executor)


def test_ctrl_c_in_a_mapped_copy_unmaps(monkeypatch):
    monkeypatch.setattr(Device, "maps_buffers", True)
    executor, mapped, map_buffer = Executor(network(), ["GpuAcc"], **MALI), [], cl.enqueue_map_buffer
    monkeypatch.setattr(cl, "enqueue_map_buffer", lambda *given: mapped.append(given[1]) or map_buffer(*given))
    with monkeypatch.context() as patch:
        patch.setattr(np, "copyto", lambda *_: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt) as kept:  # noqa: F841
            executor.run(FEED)
    assert [buffer.map_count for buffer in mapped] == [0]
    assert_right(executor)


@pytest.mark.parametrize(("owner", "name"), [(cl.Program, "build"), (cl, "Kernel"), (DeviceMemory, "allocate")])
def test_ctrl_c_in_a_load(monkeypatch, owner, name):
    executor = Executor(network(), ["GpuAcc"], **MALI)
    executor._plans.close()
    executor._open_plans()
    executor._setup.gpu.library._programs.clear()
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, lambda *_, **__: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            executor.run(FEED)
    assert gc.isenabled()
    assert_right(executor)


def test_a_driver_that_cannot_describe_its_device(monkeypatch):
    def fail(handle):
        raise driver_error(CODES.INVALID_VALUE)

    monkeypatch.setattr(devices, "_describe", fail)
    with pytest.raises(DeviceError, match="failed to describe a device"):
        Executor(network())


FORKING = """
import gc, os, signal, sys, threading, numpy as np, armnn_cl
from armnn_cl.cli.demo import MODEL

def in_child(action):
    if child := os.fork():
        return print("exit", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    signal.alarm(200)
    try:
        print(action(), flush=True)
    except armnn_cl.DeviceError as error:
        print(error, flush=True)
    sys.exit()

def work():
    while not done.is_set():
        assert np.array_equal(busy.run(x)["probabilities"], right)

def drop():
    executor.close()
    del globals()["executor"]
    gc.collect()
    return "dropped"

x, done = np.ones((1, 28, 28, 1), np.float32), threading.Event()
plain = armnn_cl.Executor(MODEL, ["CpuRef"])
in_child(lambda: list(armnn_cl.Executor(MODEL, ["GpuAcc"]).run(x)))
executor, busy = armnn_cl.Executor(MODEL), armnn_cl.Executor(MODEL)
right = executor.run(x)["probabilities"]
thread = threading.Thread(target=work)
thread.start()
for action in (lambda: executor.run(x), lambda: armnn_cl.Executor(MODEL), drop, lambda: list(plain.run(x))):
    with plain._lock:  # as if another thread were in a run
        in_child(action)
done.set()
thread.join()
print(np.array_equal(armnn_cl.Executor(MODEL).run(x)["probabilities"], right))
"""


def test_use_after_a_fork():
    done = python("-c", FORKING)
    lines = done.stdout.splitlines()
    assert lines[1::2] == ["exit 0"] * 5, done.stderr
    early, inherited, new, dropped, reference, parent = lines[::2]
    assert early == reference == "['probabilities']"
    assert inherited == new
    assert 'get_context("spawn")' in new
    assert (dropped, parent) == ("dropped", "True")
    assert "Error" not in done.stderr


@pytest.mark.parametrize("case", [(network, FEED, MALI), (lambda: MODEL, PICTURE, {})], ids=["separate", "joined"])
def test_eight_threads_get_the_serial_results(case):
    model, feed, options = case
    executor = Executor(model(), ["GpuAcc"], **options)
    feeds = [{name: array * np.float32(number / 20) for name, array in feed.items()} for number in range(40)]
    serial = [executor.run(feed) for feed in feeds]
    if model is not network:
        assert_same(serial[-1], litert(MODEL.read_bytes(), feeds[-1]))
    with ThreadPoolExecutor(8) as pool:
        for ours, right in zip(pool.map(executor.run, feeds), serial, strict=True):
            assert_same(ours, right, error=0)


@pytest.mark.parametrize("options", [MALI, {}], ids=["separate", "joined"])
def test_a_dropped_executor_frees_its_memory_without_the_collector(monkeypatch, options):
    kind = DeviceMemory if options else SharedMemory
    made, allocate = weakref.WeakSet(), kind.allocate
    monkeypatch.setattr(kind, "allocate", lambda self, size: made.add(self) or allocate(self, size))
    gc.disable()
    try:
        executor = Executor(network(), ["GpuAcc"], **options)
        executor._plans.run(FEED, {}, [])
        made.add(executor._setup.gpu)
        assert len(made) == 2
        del executor
        assert not made
    finally:
        gc.enable()
