"""What a profile measures, and how it copes with a driver's timers."""

import itertools
import re
import shutil
import subprocess
import time

import numpy as np
import pyopencl as cl
import pytest

from armnn_cl import DataType, Executor, Network, TensorInfo, layers
from armnn_cl.cli.demo import MODEL
from armnn_cl.compiler.cpu import sequence
from armnn_cl.placement.targets import load_target
from armnn_cl.plan import joined as layout
from armnn_cl.plans import Plans
from armnn_cl.runtime.opencl import building as compiler
from armnn_cl.runtime.opencl import peaks, timers
from armnn_cl.runtime.opencl.pocl.joined import progress
from tests.helpers.cases.drawing import F32, Draw
from tests.helpers.harness import assert_same, litert, unavailable
from tests.helpers.onnx_models import graph, model, node

FEED = {"picture": np.random.default_rng(0).random((1, 28, 28, 1), np.float32)}
SPLIT = {"classes": "CpuRef"}


def single(layer, *shapes):
    network = Network()
    source = network.input("x", TensorInfo(shapes[0], DataType.Float32))
    network.output("y", network.add(layer, source, *(network.constant(np.ones(x, np.float32)) for x in shapes[1:])))
    return Executor(network, ["CpuRef"]).profile(np.ones(shapes[0], np.float32), runs=1)


def chain(length, size):
    """Fully connected layers that each move the elements on by one place."""
    network = Network()
    value = network.input("x", TensorInfo((1, size), DataType.Float32))
    weights = network.constant(np.roll(np.eye(size, dtype=np.float32), 1, 0))
    for _ in range(length):
        value = network.add(layers.FullyConnected(), value, weights)
    network.output("y", value)
    return network


def assert_covers_the_report(profile, executor):
    named = sorted(name for step in profile.steps for name in step.layers)
    assert named == sorted(layer.name for layer in executor.report.layers)
    assert all(step.layers for step in profile.steps)


@pytest.fixture
def launched(monkeypatch):
    """The name of every launch's kernel."""
    seen, enqueue = [], cl.enqueue_nd_range_kernel
    monkeypatch.setattr(
        cl, "enqueue_nd_range_kernel", lambda q, kernel, *x: seen.append(kernel.function_name) or enqueue(q, kernel, *x)
    )
    return seen


@pytest.fixture
def untried_timers(monkeypatch):
    monkeypatch.setattr(timers, "_faults", {})


NONE = ((0, 0), (0, 0))
# A multiply-add is two operations. Each count is results x products for each, or inputs x products for each.
COUNTS = {
    "convolution": (layers.Convolution2d(), [(2, 9, 8, 3), (5, 3, 2, 3)], 2 * (2 * 7 * 7 * 5) * (3 * 2 * 3)),
    "strided": (
        layers.Convolution2d(stride=(2, 2), padding=((1, 1), (1, 1))),
        [(1, 8, 8, 3), (4, 3, 3, 3), (4,)],
        2 * (4 * 4 * 4) * (3 * 3 * 3),
    ),
    "dilated": (layers.Convolution2d(dilation=(2, 2)), [(1, 8, 8, 3), (4, 3, 3, 3)], 2 * (4 * 4 * 4) * (3 * 3 * 3)),
    "grouped": (layers.Convolution2d(groups=3), [(1, 5, 5, 6), (9, 3, 3, 2)], 2 * (3 * 3 * 9) * (3 * 3 * 2)),
    "depthwise": (layers.DepthwiseConvolution2d(), [(1, 6, 6, 4), (1, 3, 3, 8)], 2 * (4 * 4 * 8) * (3 * 3)),
    "volume": (layers.Convolution3d(), [(1, 4, 4, 4, 2), (2, 3, 3, 2, 5)], 2 * (3 * 2 * 2 * 5) * (2 * 3 * 3 * 2)),
    "transposed": (
        layers.TransposeConvolution2d(stride=(2, 2)),
        [(1, 4, 5, 3), (7, 3, 3, 3)],
        2 * (4 * 5 * 3) * (3 * 3 * 7),
    ),
    "transposed groups": (
        layers.TransposeConvolution2d(stride=(2, 2), groups=2),
        [(1, 4, 4, 6), (8, 2, 2, 3)],
        2 * (4 * 4 * 6) * (2 * 2 * 4),
    ),
    "fully connected": (layers.FullyConnected(), [(3, 2, 10), (7, 10)], 2 * (6 * 7) * 10),
    "matmul": (layers.BatchMatMul(), [(2, 1, 4, 5), (3, 5, 6)], 2 * (2 * 3 * 4 * 6) * 5),
    "turned matmul": (
        layers.BatchMatMul(transpose_input=True, transpose_weights=True),
        [(2, 5, 4), (2, 6, 5)],
        2 * (2 * 4 * 6) * 5,
    ),
    "pooling": (layers.Pooling2d(window=(3, 2), stride=(2, 2), padding=NONE), [(1, 9, 8, 5)], (4 * 4 * 5) * (3 * 2)),
    "sum": (layers.Reduce(operation="Sum", axes=(1,)), [(3, 7)], 3 * 7),
    "addition": (layers.Addition(), [(4, 1), (1, 6)], 4 * 6),
    "reshape": (layers.Reshape(shape=(6,)), [(2, 3)], 0),
}


@pytest.mark.parametrize("name", COUNTS)
def test_operation_counts(name):
    layer, shapes, count = COUNTS[name]
    (step,) = single(layer, *shapes).steps
    assert step.flops == count
    assert step.gflops * step.ms == pytest.approx(count / 1e6)


def test_bytes_are_what_a_step_touches():
    assert single(layers.FullyConnected(), (3, 10), (7, 10)).steps[0].bytes == 4 * (30 + 70 + 21)
    assert single(layers.Reshape(shape=(6,)), (2, 3)).steps[0].bytes == 0
    assert single(layers.Slice(begin=(0, 0), size=(1, 5)), (100, 5)).steps[0].bytes == 4 * (5 + 5)


def test_without_a_device_there_are_no_peaks_or_copies():
    profile = single(layers.Addition(), (4,), (4,))
    assert (profile.peak_gflops, profile.peak_gbps, profile.copies, profile.device_bytes) == (None, None, [], 0)
    assert (profile.timer, profile.notes) == ("wall", [])


@pytest.mark.parametrize("target", [None, "mali-g610"])
def test_steps_and_copies_make_one_timeline(target):
    executor = Executor(MODEL, target=target, overrides=SPLIT)
    profile = executor.profile(FEED, runs=3)
    assert_covers_the_report(profile, executor)
    assert (profile.timer, profile.notes) == ("events", [])
    assert all(step.ms > 0 for step in profile.steps)
    assert sum(step.share for step in profile.steps) == pytest.approx(1)
    assert min(profile.peak_gflops, profile.peak_gbps, profile.load_ms, profile.device_bytes) > 0
    assert (profile.copies[0].bytes, profile.copies[-1].bytes) == (4 * 28 * 28, 4 * 10)
    timeline = sorted([*profile.copies, *profile.steps], key=lambda entry: entry.start_ms)
    assert [getattr(entry, "direction", None) or entry.layers[0] for entry in timeline] == (
        ["upload", "edges", "strokes", "download", "classes", "upload", "probabilities", "download"]
    )
    assert all(first.start_ms + first.ms <= second.start_ms for first, second in itertools.pairwise(timeline))


def test_a_timed_segment_is_still_one_launch_and_the_device_is_measured_once(launched):
    Executor(MODEL).profile(FEED, runs=1)
    launched.clear()
    Executor(MODEL).profile(FEED, runs=2)
    assert launched == ["sequence"] * 6  # one as it loads, one to warm up, and two for each run


def test_clock_readings_become_shares():
    counters = np.zeros((3, 3, 8), np.uint64)  # launches; the common counter and two workers'; words
    counters[0, 1:, layout.ARRIVED] = 2**60 + 30, 2**60
    counters[:, 1:, layout.WORKED] = [[0, 2**60 + 10], [2**60 + 70, 2**60 + 60], [2**60 + 100, 0]]
    assert progress(counters).tolist() == [0, 0.1, 0.7, 1]


@pytest.mark.slow
def test_a_processor_without_a_clock_gets_separate_launches(monkeypatch, launched):
    build = compiler.build
    monkeypatch.setattr(
        compiler,
        "build",
        lambda c, d, source, cache: build(c, d, re.sub("__x86_64__|__aarch64__", "UNKNOWN", source), cache),
    )
    executor = Executor(MODEL)
    executor.profile(FEED, runs=1)
    launched.clear()
    profile = executor.profile(FEED, runs=1)
    assert launched.count("sequence") == 4 + 1 + 4
    assert profile.timer == "events"
    assert all(step.ms > 0 for step in profile.steps)


@pytest.mark.drivers
def test_the_clock_compiles_for_aarch64():
    clang = shutil.which("clang") or shutil.which("clang-15") or unavailable("clang")
    words = [clang, "-x", "cl", "-cl-std=CL1.2", "-target", "aarch64-linux-gnu", "-Dkernel=", "-S", "-o", "-", "-"]
    # Only PoCL's own passes turn a kernel into a function that this processor can call, so it is compiled as one.
    source = sequence.joined_source([], load_target("cpu"))
    assert (
        "CNTVCT_EL0" in subprocess.run(words, input=source, capture_output=True, text=True, check=True).stdout.upper()
    )


def refuse(*_):
    cl.Context([])  # raises the driver's own kind of error


WRONG = {
    "zero": (lambda start, end: (0, 0), "no time"),
    "negative": (lambda start, end: (end, start), "ends before it starts"),
    "constant": (lambda start, end: (start, start + 1000), "disagree with the wall clock"),
    "microseconds": (lambda start, end: (start // 1000, end // 1000 + 1), "disagree with the wall clock"),
    "picoseconds": (lambda start, end: (1000 * start, 1000 * end), "longer than the wall clock"),
    "missing": (refuse, "no times"),
    "no queue": (None, "no profiling queue"),
}


@pytest.mark.parametrize("kind", WRONG)
def test_wrong_timers_give_way_to_the_wall_clock(monkeypatch, untried_timers, kind):
    (distort, complaint), span = WRONG[kind], timers.span
    if distort:
        monkeypatch.setattr(timers, "span", lambda event: distort(*span(event)))
    else:
        monkeypatch.setattr(timers, "timed_queue", refuse)
    monkeypatch.setattr(peaks, "_peaks", {})
    executor, start = Executor(MODEL), time.perf_counter()
    profile = executor.profile(FEED, runs=2)
    assert profile.timer == "wall"
    (note,) = profile.notes
    assert complaint in note
    assert all(step.ms > 0 for step in profile.steps)
    assert sum(step.ms for step in profile.steps) < 1e3 * (time.perf_counter() - start)
    assert 0 < profile.peak_gflops < 1e5


def test_timers_that_fail_later_spoil_no_result_and_no_time(monkeypatch, untried_timers):
    # The second GPU segment overwrites what the first left for it, and leaves something for the third.
    draw = Draw()

    def apply(operator, *sources):
        return draw.operator(operator, list(sources), [draw.result(F32)])

    first = apply("NEG", draw.source((64,), F32))
    second = apply("SUB", first, apply("SQUARE", first))
    for _ in range(3):
        second = apply("ADD", second, second)
    contents = draw.finish(apply("SUB", second, apply("SQUARE", second)))
    names = [x.name for x in Executor(contents, ["CpuRef"]).report.layers if x.operation == "Square"]
    executor = Executor(contents, overrides=dict.fromkeys(names, "CpuRef"))
    assert executor.profile(draw.feed, runs=1).timer == "events"

    checks, check = itertools.count(), timers.checked_spans
    monkeypatch.setattr(timers, "checked_spans", lambda d, events, wall: check(d, events, wall * (next(checks) != 1)))
    timings = []
    assert_same(executor._plans.run(draw.feed, {}, timings), litert(contents, draw.feed))
    on_device = [timing for timing in timings if timing.nodes and timing.backend == "GpuAcc"]
    assert all(timing.seconds > 0 for timing in on_device)
    assert [bool(timing.timer_fault) for timing in (on_device[0], on_device[1], on_device[-1])] == [False, True, True]


def test_runs_whose_stages_vary(monkeypatch):
    def branch(*operators):
        names = ["x", *operators]
        return graph([node(x, [source], [x]) for source, x in itertools.pairwise(names)], {}, names[-1:])

    nodes = [
        node("Abs", ["x"], ["first"]),
        node("If", ["side"], ["chosen"], then_branch=branch("Relu", "Exp"), else_branch=branch("Neg")),
        node("Add", ["first", "chosen"], ["y"]),
    ]
    feed, sides = {"x": np.ones(4, np.float32), "side": np.array(True)}, itertools.cycle([True, True, False])
    executor, run = Executor(model(nodes, feed).SerializeToString(), ["CpuRef"]), Plans.run
    monkeypatch.setattr(Plans, "run", lambda self, _, *more: run(self, feed | {"side": np.array(next(sides))}, *more))
    lengths = set()
    for _ in range(3):
        profile = executor.profile(feed, runs=3)
        assert_covers_the_report(profile, executor)
        assert "different steps" in profile.notes[0]
        lengths.add(len(profile.steps))
    assert lengths == {3, 4}


def test_the_joined_source_does_not_grow_with_the_launches(monkeypatch):
    sources, build = [], compiler.build
    monkeypatch.setattr(
        compiler, "build", lambda c, d, source, cache: sources.append(source) or build(c, d, source, cache)
    )
    values = np.arange(16, dtype=np.float32)[None]
    for length in (3, 300):
        assert (Executor(chain(length, 16), ["GpuAcc"]).run(values)["y"] == np.roll(values, length)).all()
    assert sources[0] == sources[1]
