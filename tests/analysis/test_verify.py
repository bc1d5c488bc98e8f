"""verify finds planted faults, raises no false alarm, and gives advice that works."""

import dataclasses
import json
import shlex
import subprocess
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from armnn_cl import DataType, Executor, InputError, Network, Quantization, TensorInfo, layers
from armnn_cl.analysis import evidence
from armnn_cl.checking.comparison import compare
from armnn_cl.cli import app, verifying
from armnn_cl.plans import Plans
from tests.helpers.harness import HALF_ERROR, assert_same, command, shared
from tests.helpers.planting import chain, plant, skewed
from tests.helpers.rule_rows import FAMILIES, row_samples
from tests.helpers.samples.sampling import merged

GPU = {"backends": ["GpuAcc"], "target": "generic"}


def fault_in_b(monkeypatch, factor=1.0002):
    plant(monkeypatch, lambda name, right: [skewed(right, "skewed", factor) if name == "b" else right])


def is_right(network, x, ours):
    """Whether one step of all the network's layers may turn x into `ours`."""
    stored = {network.inputs["x"]: x, network.outputs["y"]: ours}
    return not compare(network.nodes, stored)[network.outputs["y"]].wrong.size


def step_of(x, *steps, quantization=None):
    """A network of (layer, constants, output) in a row, and the reference's result."""
    network = Network()
    data_type = DataType.QAsymmS8 if quantization else DataType.Float32
    tensor = network.input("x", TensorInfo(x.shape, data_type, quantization))
    for layer, constants, output in steps:
        weights = (network.constant(value, quantization and Quantization(0.01)) for value in constants)
        tensor = network.add(layer, tensor, *weights, output=output)
    network.output("y", tensor)
    return network, Executor(network, ["CpuRef"]).run(x)["y"]


@pytest.mark.parametrize(("precision", "factor"), [("fp32", 1.0002), ("fp16", 1.02)])
def test_a_small_fault_is_found_in_its_own_step_and_no_other(monkeypatch, precision, factor):
    network, x = chain()
    assert Executor(network, **GPU, precision=precision).verify(x).ok
    fault_in_b(monkeypatch, factor)
    result = Executor(network, **GPU, precision=precision).verify(x)
    assert [(step.layers, step.ok) for step in result.steps] == [(["a"], True), (["b"], False), (["c"], True)]
    assert (result.ok, result.first_wrong) == (False, 1)
    size = pytest.approx(factor - 1, rel=0.1)
    assert (result.steps[1].error, result.steps[2].accumulated) == (size, size)
    assert result.steps[2].error < (factor - 1) / 10


def test_a_wrong_kernel_is_mended_by_the_reference_and_saved(monkeypatch, tmp_path):
    fault_in_b(monkeypatch)
    network, x = chain()
    result = Executor(network, target="generic").verify(x, save=tmp_path / "step.zip")
    assert result.overrides == {"b": "CpuRef"}
    saved = np.load(tmp_path / "step.zip")
    step = json.loads(saved["step.json"])
    assert (step["version"], step["left_out"]) == (1, [])
    assert result.steps[1].kernel in saved["kernel.cl"].decode()
    (source, weights, bias), (output,) = (step["layers"][0][side] for side in ("inputs", "outputs"))
    right = (saved[source] @ saved[weights].T + saved[bias]).flat[saved[f"{output}_wrong_at"]]
    assert right.size
    np.testing.assert_allclose(saved[f"{output}_right"], right, rtol=1e-5)
    np.testing.assert_allclose(saved[f"{output}_found"], right * 1.0002, rtol=1e-5)

    monkeypatch.setattr(evidence, "MOST_BYTES", 1000)
    executor = Executor(network, **GPU)
    assert not executor.verify(x, save=tmp_path / "step.zip").overrides
    with zipfile.ZipFile(tmp_path / "step.zip") as archive:
        assert weights in json.loads(archive.read("step.json"))["left_out"]
        assert f"{weights}.npy" not in archive.namelist()
    with pytest.raises(InputError, match="cannot write"):
        executor.verify(x, save=tmp_path)


@pytest.mark.parametrize(
    ("gains", "first_wrong"), [((1e3, 1e3, 1e1, 1e-3, 1e-3), 1), ((1e-3, 1e-3, 1e-3, 1e4, 1e4), None)]
)
def test_the_advice_mends_overflow_and_underflow(gains, first_wrong):
    network, x = chain(gains)
    result = Executor(network, **GPU, precision="fp16").verify(x)
    assert (result.ok, result.first_wrong) == (False, first_wrong)
    assert set(result.overrides.values()) == {"fp32"}
    assert len(result.overrides) < len(gains)
    json.dumps(dataclasses.asdict(result), allow_nan=False)
    mended = Executor(network, **GPU, precision="fp16", overrides=result.overrides)
    assert_same(mended.run(x), Executor(network, ["CpuRef"]).run(x), error=2 * HALF_ERROR)


def test_nans_and_infinities_in_the_input_are_no_fault():
    network, x = chain(clamp=(0, 6))
    x[0, 0], x[1, 1], x[2, 2] = np.nan, np.inf, -np.inf
    result = Executor(network, **GPU).verify(x)
    assert (result.ok, result.steps[0].checked, result.steps[0].error) == (True, False, 0)
    assert "unchecked" in result.notes[0]


def test_a_fault_that_only_whole_runs_have_is_found(monkeypatch):
    run = Plans.run

    def racing(self, feed, states, timings=None, watch=None):
        return {name: array + (watch is None) for name, array in run(self, feed, states, timings, watch).items()}

    monkeypatch.setattr(Plans, "run", racing)
    result = Executor(chain()[0], **GPU).verify(chain()[1])
    assert (result.ok, result.first_wrong, result.overrides) == (False, None, {})


def test_verifying_leaves_the_state_alone():
    network, info, x = Network(), TensorInfo((8, 16), DataType.Float32), chain()[1]
    total = network.state("total", info)
    total.next = network.add(layers.Addition(), total.current, network.input("x", info))
    network.output("y", total.next)
    executor = Executor(network, **GPU)
    executor.run(x)
    assert executor.verify(x).ok
    assert_same(executor.run(x), {"y": 2 * x})
    with pytest.raises(InputError, match="nothing to verify"):
        Executor(network, ["CpuRef"]).verify(x)


@given(st.integers(0, 1000), st.integers(1, 3000), st.sampled_from([0, 100]))
def test_any_order_of_a_sum_is_right_and_a_lost_term_is_not(seed, terms, offset):
    generator = np.random.default_rng(seed)
    x = (offset + generator.uniform(1, 2, (2, terms))).astype(np.float32)
    weights = generator.normal(size=(3, terms)).astype(np.float32)
    weights -= weights.mean(1, keepdims=True) * (terms > 1)  # so that an offset cancels
    network, _ = step_of(x, (layers.FullyConnected(), [weights], None))
    products = generator.permuted(x[:, None] * weights, axis=2)
    ours = np.cumsum(products, 2, np.float32)[..., -1]
    assert is_right(network, x, ours)
    assert not is_right(network, x, ours - np.abs(products).mean(2))


def test_only_a_sum_at_a_threshold_may_fall_on_either_side():
    x, weights = np.float32([[0.1, 0.2], [0.1, 0.3]]), np.ones((1, 2), np.float32)
    greater = (layers.Comparison(operation="Greater"), [np.float32(0.3)], None)
    network, right = step_of(x, (layers.FullyConnected(), [weights], None), greater)
    assert is_right(network, x, right ^ [[True], [False]])
    assert not is_right(network, x, right ^ [[False], [True]])


def test_integers_are_exact_unless_a_float_at_a_tie_is_quantized():
    x, step = np.int8([[1, 20], [30, 4]]), np.int8([[1, 0], [0, 0]])
    network, right = step_of(x, (layers.FullyConnected(), [x], None), quantization=Quantization(0.1))
    assert is_right(network, x, right)
    assert not is_right(network, x, right + step)
    x, stored = np.float32([[0.25, 0.21], [0, 0]]), TensorInfo((2, 2), DataType.QAsymmS8, Quantization(0.1))
    network, right = step_of(x, (layers.Quantize(), [], stored))
    assert is_right(network, x, np.int8([[2, 2], [0, 0]]))
    assert is_right(network, x, np.int8([[3, 2], [0, 0]]))
    assert not is_right(network, x, right + step[:, ::-1])


def test_a_mask_or_a_nan_hides_no_fault_beside_it():
    x = np.float32([1, 2, np.inf, 4])
    network, right = step_of(x, (layers.Addition(), [np.float32([-3.4e38, 0, 0, 1])], None))
    assert is_right(network, x, right)
    for index, value in [(1, 2.001), (2, -np.inf), (3, np.nan)]:
        assert not is_right(network, x, np.where(np.arange(4) == index, np.float32(value), right))


def test_the_command_fits_80_columns_and_its_advice_can_be_pasted(monkeypatch, tmp_path):
    network, _ = chain((1e3, 1e3, 1e1, 1e-3, 1e-3))
    monkeypatch.setattr(verifying, "Executor", lambda _, **chosen: Executor(network, **chosen))
    words = ["verify", "model", "--target", "generic", "--precision", "fp16"]
    done = CliRunner().invoke(app, [*words, "--html", str(tmp_path / "page.html")])
    lines = done.stdout.splitlines()
    assert done.exit_code == 1
    assert "overflow fp16" in done.stdout
    assert max(map(len, lines[1:])) <= 80
    assert "kernel void" in (tmp_path / "page.html").read_text()
    done = CliRunner().invoke(app, [*words, *shlex.split(lines[-1]), "--json"])
    assert (done.exit_code, json.loads(done.stdout)["ok"]) == (0, True)


@pytest.mark.parametrize("name", ["a;b c", "$(x) 'y'", "\x1b[2J\n'\\é\u200b"])
def test_a_shell_reads_any_name_back(name):
    quoted = verifying._quoted(name)
    assert quoted.isprintable()
    assert subprocess.check_output(["bash", "-c", f"printf %s {quoted}"]).decode() == name


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_no_row_of_the_rules_raises_a_false_alarm(family):
    network, feed = merged(list(row_samples("GpuAcc", family)))
    if network.outputs:
        steps = Executor(network, ["GpuAcc"]).verify(feed).steps
        assert steps
        assert not [(step.layers, step.problem) for step in steps if not step.ok]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "precision"), [("kws_dscnn_i8.tflite", "fp32"), ("mnist.onnx", "fp16"), ("silero_vad.onnx", "fp32")]
)
def test_real_models_raise_no_false_alarm(model, precision):
    done = command("verify", shared(f"models/{model}"), "--precision", precision, "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(json.loads(done.stdout)["steps"]) > 5
