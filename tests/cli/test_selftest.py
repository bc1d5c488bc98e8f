"""`selftest` reaches every template, and it and `demo` exit with 1 on a driver that gets something wrong."""

import json
import re
from dataclasses import replace

import numpy as np
import onnxruntime
import pyopencl as cl
import pytest
from mako.lookup import TemplateLookup
from typer.testing import CliRunner

from armnn_cl import Executor
from armnn_cl.analysis.peak_kernels import peak_sources
from armnn_cl.cli import app, selftesting
from armnn_cl.folders import data_folder
from armnn_cl.placement.rules import support_matrix
from armnn_cl.placement.targets import load_target
from armnn_cl.runtime.opencl import building
from armnn_cl.selftest import networks, recipes, run
from armnn_cl.selftest.machine import without_folders
from armnn_cl.selftest.rounds import rounds
from tests.helpers.harness import assert_same

MALI = ["--target", "mali-g610"]
pytestmark = pytest.mark.usefixtures("kernel_checks")


def invoke(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False)


@pytest.fixture
def idle_device(monkeypatch):
    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", lambda queue, *_: cl.enqueue_marker(queue))


@pytest.fixture
def shortened(monkeypatch):
    """One small round, and one small network."""
    monkeypatch.setattr(run, "rounds", lambda target: [x for x in rounds(target) if x.title == "Open sizes"])
    monkeypatch.setattr(run, "STANDARD", {"Small": networks.with_open_sizes})
    monkeypatch.setattr(run, "PICTURE", (3, networks.FEATURES))
    monkeypatch.setattr(run, "measure_peaks", lambda *_: ({"float32": 1.0}, 2.0))


def test_it_reaches_every_template_data_type_and_recipe(monkeypatch):
    get, reached = TemplateLookup.get_template, set()
    monkeypatch.setattr(TemplateLookup, "get_template", lambda self, uri: reached.add(uri) or get(self, uri))
    types, names = set(), set()
    for target in map(load_target, ("cpu", "mali-g610", "nvidia")):
        for kind in ("float32", "int8"):
            peak_sources(kind, target)
        for plan in (plan for x in rounds(target) for plan in x.plans(target, target.joins_launches)):
            assert [segment.backend for segment in plan.segments] == ["GpuAcc"]
            types |= {tensor.kind.data_type for tensor in plan.tensors if tensor.storage}
            names |= {node.name for node in plan.nodes}
    folder = data_folder("kernels_cl")
    missing = {path.relative_to(folder).as_posix() for path in folder.rglob("*.mako")} - {
        x.lstrip("/") for x in reached
    }
    assert not missing, "add a layer that needs it to armnn_cl/selftest/recipes.py"
    assert types >= {name for backends in support_matrix().values() for name in backends["GpuAcc"]}
    every = recipes.BASICS | recipes.PRODUCTS | recipes.COMMON | recipes.OTHERS
    assert not [name for name in every if not any(x.startswith(f"Float32 {name}") for x in names)]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "millions"), [("MobileNetV2", 3.5), ("ResNet-18", 11.7), ("ViT-Tiny", 5.7)])
def test_the_networks_have_their_usual_size_and_results_that_tell(name, millions):
    model = networks.STANDARD[name]()
    feed = {"x": np.random.default_rng(0).standard_normal(networks.PICTURE, np.float32)}
    assert len(model) / 4e6 == pytest.approx(millions, abs=0.06)
    session = onnxruntime.InferenceSession(model)
    ours = Executor(model, ["CpuRef"]).run(feed)
    (right,), (other,) = session.run(None, feed), session.run(None, {"x": 0 * feed["x"]})
    assert_same(ours, dict.fromkeys(ours, right))
    assert np.abs(right - other).max() > 0.02 * np.abs(right).max()


def test_a_right_driver_passes(shortened):
    done = invoke("selftest", *MALI, "--json")
    result = json.loads(done.stdout)
    assert (done.exit_code, result["ok"], result["problems"]) == (0, True, [])
    assert set(result) == {"version", "ok", "machine", "kernels", "peaks", "peak_gbps", "networks", "problems", "notes"}
    assert result["kernels"][0]["steps"] >= 3
    assert result["networks"][0]["onnxruntime_ms"] > 0


@pytest.mark.slow
def test_a_fault_in_one_template_is_named(shortened, monkeypatch, tmp_path):
    build = building.build

    def faulty(context, device, source, cache):
        return build(context, device, re.sub(r"(void matrix_vector_\w+\([^{]*\{)", r"\1 return;", source), cache)

    monkeypatch.setattr(building, "build", faulty)
    done = invoke("selftest", *MALI)
    assert done.exit_code == 1
    assert done.stdout.startswith("## armnn-cl selftest: FAILED")
    assert re.search(r"- Open sizes: .*matrix_vector_\w+: \d+ of 70 values are wrong", done.stdout)


def test_a_device_that_executes_nothing_fails(shortened, idle_device):
    done = invoke("selftest", *MALI, "--json")
    result = json.loads(done.stdout)
    assert (done.exit_code, result["ok"], result["networks"]) == (1, False, [])


@pytest.mark.filterwarnings("ignore:the OpenCL driver has a fault")
@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (MALI, "a kernel had to be replaced"),
        ([*MALI, "--backends", "GpuAcc"], "execute nothing"),
        ([], "the answer is wrong"),
    ],
    ids=["replaced", "irreplaceable", "unchecked"],
)
def test_the_demo_fails_on_such_a_device(idle_device, words, problem):
    done = invoke("demo", *words)
    assert done.exit_code == 1
    assert problem in done.output
    assert "`armnn-cl selftest`" in done.output


def test_the_report_is_plain_text_without_folders():
    complaint = without_folders("/home/Ada Byron/.cache/a/b.cl:3:7: error: <b>x</b> | `y` 1/2")
    assert complaint == "b.cl:3:7: error: <b>x</b> | `y` 1/2"
    result = replace(run.SelfTest({"board": "A | B\nC"}), ok=False, problems=[complaint])
    lines = list(selftesting._report(result))
    assert r"| Board | A \| B C |" in lines
    assert r"- b.cl:3:7: error: \<b\>x\</b\> \| \`y\` 1/2" in lines
