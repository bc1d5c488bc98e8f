"""The parts of the runtime that only a GPU's driver would reach by itself."""

from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest

from armnn_cl import Executor
from armnn_cl.cli.demo import MODEL
from armnn_cl.folders import cache_folder
from armnn_cl.placement import targets
from armnn_cl.runtime.opencl import building as compiler
from armnn_cl.runtime.opencl.devices import Device, list_devices
from armnn_cl.runtime.opencl.launches import SeparateKernels
from tests.helpers.cases.drawing import F32, Draw
from tests.helpers.harness import assert_same, check_cases, command, draw_model, gpu_cases, litert

FEED = {"picture": np.random.default_rng(0).random((1, 28, 28, 1), np.float32)}


def run_digits(**options):
    assert_same(Executor(MODEL, ["GpuAcc"], **options).run(FEED), litert(MODEL.read_bytes(), FEED))


@pytest.fixture
def launches(monkeypatch):
    """(name, size, group, offset) of every launch."""
    seen, enqueue = [], cl.enqueue_nd_range_kernel

    def spy(queue, kernel, *ranges):
        seen.append((kernel.function_name, *ranges))
        return enqueue(queue, kernel, *ranges)

    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", spy)
    return seen


def test_mapped_buffers(monkeypatch):
    maps, map_buffer = [], cl.enqueue_map_buffer
    monkeypatch.setattr(Device, "maps_buffers", True)
    monkeypatch.setattr(cl, "enqueue_map_buffer", lambda *arguments: maps.append(1) or map_buffer(*arguments))
    run_digits(target="mali-g610")
    assert len(maps) == 2


@pytest.mark.parametrize("target", ["mali-g610", "nvidia"])
def test_long_launches_are_split(monkeypatch, launches, target):
    profile = replace(targets.load_target(target), launch_work=20_000)
    monkeypatch.setattr("armnn_cl.options.target_for", lambda *_: profile)
    check_cases(
        draw_model([case for case in gpu_cases("weighted") if str(case) == "pointwise_convolution-float32"], 1, 4)
    )
    assert any(offset for *_, offset in launches)


def test_a_kernels_own_limit_shrinks_its_group_or_replaces_it(monkeypatch, launches):
    draw = Draw()
    softmax = draw.operator("SOFTMAX", [draw.source((40, 2000), F32)], [draw.result(F32)], "Softmax", beta=1.0)
    contents = draw.finish(softmax, draw.operator("RELU", [softmax], [draw.result(F32)]))
    Executor(contents, ["GpuAcc"], target="mali-g610").run(draw.feed)
    assert [np.prod(group) for _, _, group, _ in launches[-2:]] == [64, 64]
    launches.clear()
    monkeypatch.setattr(SeparateKernels, "_group_limit", lambda *_: 6)
    assert_same(Executor(contents, ["GpuAcc"], target="mali-g610").run(draw.feed), litert(contents, draw.feed))
    assert [np.prod(group) for _, _, group, _ in launches] == [4, 4] * 2  # the load launches each once


def test_binaries_are_reused_and_a_damaged_or_unwritable_cache_costs_only_time(monkeypatch, tmp_path):
    device = replace(list_devices(cache_folder())[0], platform="A driver without a cache")
    context, builds, from_source = cl.Context([device.handle]), [], compiler._from_source
    monkeypatch.setattr(compiler, "_from_source", lambda *arguments: builds.append(1) or from_source(*arguments))

    def answer(cache, value=42):
        program = compiler.build(context, device, f"kernel void answer(global int *y) {{ *y = {value}; }}", cache)
        queue, buffer, result = cl.CommandQueue(context), cl.Buffer(context, 0, 4), np.zeros(1, np.int32)
        cl.Kernel(program, "answer")(queue, (1,), None, buffer)
        cl.enqueue_copy(queue, result, buffer)
        return result[0], len(builds)

    assert answer(tmp_path) == (42, 1)
    assert answer(tmp_path) == (42, 1)
    (stored,) = (tmp_path / "programs").iterdir()
    stored.write_bytes(stored.read_bytes()[:-9])
    assert answer(tmp_path) == (42, 2)
    assert answer(tmp_path) == (42, 2)
    assert answer(tmp_path, 7) == (7, 3)
    assert answer(stored / "not a folder") == (42, 4)


def test_the_variable_moves_the_cache(tmp_path):
    assert command("run", MODEL, ARMNN_CL_CACHE_DIR=tmp_path).returncode == 0
    assert [file for file in tmp_path.rglob("*") if file.suffix in (".so", ".bin")]


def test_the_8_bit_product_of_a_processor_without_vnni(monkeypatch):
    monkeypatch.setattr(Device, "has_vnni", False)
    cases = [case for case in gpu_cases("weighted") if str(case) in ("convolution-int8", "convolution-uint8")]
    check_cases(draw_model(cases, seed=6, draws=3))
