"""ONNX's LSTM, GRU and RNN against ONNX Runtime. Every form is one layer for each direction, and runs on the GPU."""

from dataclasses import replace

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import armnn_cl
from armnn_cl import DataType, Executor, Network, TensorInfo, layers
from armnn_cl.layers.gate_functions import DEFAULTS
from armnn_cl.placement.targets import load_target
from tests.helpers.harness import HALF_ERROR, assert_same, choose_candidates
from tests.helpers.onnx_models import corrected_since, model, node, onnx_runtime

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
LAYERS = {"LSTM": "UnidirectionalSequenceLstm", "GRU": "Gru", "RNN": "Rnn"}


def recurrent(kind, lengths=None, steps=4, batch=3, units=5, dtype=np.float32, fed="xhcn", left_out="", **attributes):
    """A model and its feed. The operands whose letters are in `fed` are inputs, and the others constants."""
    attributes = {"hidden_size": units, "direction": "bidirectional"} | attributes
    ways, rows = 1 + (attributes["direction"] == "bidirectional"), GATES[kind] * units
    flipped = attributes.get("layout")
    state = (batch, ways, units) if flipped else (ways, batch, units)
    shapes = {"x": (batch, steps, 6) if flipped else (steps, batch, 6), "w": (ways, rows, 6), "r": (ways, rows, units)}
    shapes |= {"b": (ways, 2 * rows), "h": state} | ({"c": state, "p": (ways, 3 * units)} if kind == "LSTM" else {})
    rng = np.random.default_rng(0)
    arrays = {name: rng.normal(0, 0.8 / np.sqrt(units), shape).astype(dtype) for name, shape in shapes.items()}
    arrays = {name: array for name, array in arrays.items() if name not in left_out}
    arrays |= {} if lengths is None else {"n": np.int32(lengths)}
    names = [name if name in arrays else "" for name in ("xwrbnhcp" if kind == "LSTM" else "xwrbnh")]
    outputs = ("y", "y_h", "y_c")[: 2 + (kind == "LSTM")]
    feed = {name: arrays.pop(name) for name in fed if name in arrays}
    return model([node(kind, names, outputs, **attributes)], feed, outputs, arrays), feed


def check(proto, feed, backend, right=None, tolerance=None, **options):
    with Executor(proto.SerializeToString(), [backend], **options) as executor:
        assert_same(executor.run(feed), right or onnx_runtime(proto, feed), **(tolerance or {}))


def drawn(kind, seed):
    """A model with drawn options. Any three seeds in a row cover the directions."""
    rng = np.random.default_rng([GATES[kind], seed])
    options = {"direction": ("bidirectional", "reverse", "forward")[seed % 3], "units": int(rng.choice([1, 6, 32]))}
    options |= {"lengths": [2, 4, 1]} if rng.integers(2) else {}
    options |= {"clip": 0.3} if rng.integers(2) else {}
    options |= {"LSTM": {"input_forget": seed % 2}, "GRU": {"linear_before_reset": seed % 2}, "RNN": {}}[kind]
    return recurrent(kind, left_out="".join(rng.choice(list("bhcp"), 2)), **options)


@pytest.mark.parametrize("kind", GATES)
def test_drawn_options_on_the_reference(kind):
    for seed in range(24):
        check(*drawn(kind, seed), "CpuRef")


@pytest.mark.parametrize(
    ("kind", "seed", "target"), [("LSTM", 1, "mali-g610"), ("GRU", 2, "cpu"), ("RNN", 1, "mali-g610")]
)
def test_drawn_options_on_the_gpu(kind, seed, target):
    check(*drawn(kind, seed), "GpuAcc", target=target)


@pytest.mark.parametrize("backend", ["CpuRef", "GpuAcc"])
def test_every_activation(backend):
    numbers = {"activation_alpha": [0.3, 0.1, 0.8, 0.5], "activation_beta": [0.4, 1.5]}
    of_lstm = ["HardSigmoid", "Softsign", "LeakyRelu", "Sigmoid", "ScaledTanh", "Elu"]
    of_gru = ["Softplus", "Relu", "Affine", "ThresholdedRelu"]
    assert {*of_lstm, *of_gru, "Tanh"} == set(DEFAULTS)
    check(*recurrent("LSTM", activations=of_lstm, input_forget=1, **numbers), backend)
    check(*recurrent("GRU", units=8, activations=of_gru, **numbers), backend)


@pytest.mark.parametrize("kind", ["LSTM", "GRU", pytest.param("RNN", marks=corrected_since("gives another state"))])
def test_a_row_without_steps_ends_with_zeros(kind):
    check(*recurrent(kind, [2, 4, 0]), "CpuRef")


@pytest.mark.parametrize(("kind", "backend"), [("GRU", "GpuAcc"), *((kind, "CpuRef") for kind in GATES)])
def test_a_length_outside_the_sequence_is_an_error(kind, backend):
    proto, feed = recurrent(kind, [2, 4, 1], direction="reverse")
    with Executor(proto.SerializeToString(), [backend]) as executor:
        for length in (-1, 5):
            with pytest.raises(armnn_cl.InputError, match="length is negative, or more than the number of steps"):
                executor.run(feed | {"n": np.int32([2, length, 1])})
        assert_same(executor.run(feed), onnx_runtime(proto, feed))


@pytest.mark.parametrize("kind", GATES)
@pytest.mark.parametrize(("steps", "batch"), [(0, 3), (4, 0)])
def test_an_empty_input_gives_zeros(kind, steps, batch):
    """That is ONNX Runtime's answer, where it has one: some of these end its process."""
    right = {"y": np.zeros((steps, 2, batch, 5), np.float32), "y_h": np.zeros((2, batch, 5), np.float32)}
    right |= {"y_c": right["y_h"]} if kind == "LSTM" else {}
    check(*recurrent(kind, steps=steps, batch=batch), "CpuRef", right)


@pytest.mark.parametrize("kind", GATES)
def test_the_batch_may_come_first(kind):
    """ONNX Runtime has only the other layout, so it gets the transposed feed."""
    proto, feed = recurrent(kind, [2, 4, 1], layout=1)
    usual = {name: array.swapaxes(0, 1) if array.ndim == 3 else array for name, array in feed.items()}
    results = onnx_runtime(recurrent(kind, [2, 4, 1])[0], usual)
    check(proto, feed, "CpuRef", {name: np.moveaxis(array, -2, 0) for name, array in results.items()})


@pytest.mark.parametrize("kind", GATES)
def test_doubles_are_computed_as_doubles(kind):
    proto, feed = recurrent(kind, dtype=np.float64, direction="forward")
    ours = Executor(proto.SerializeToString(), ["CpuRef"]).run(feed)["y"]
    del proto.graph.node[0].output[2:], proto.graph.output[2:]  # older evaluators have no cell state
    np.testing.assert_allclose(ours, ReferenceEvaluator(proto).run(["y"], feed)[0], rtol=1e-10)


@pytest.mark.parametrize(("kind", "backend"), [("LSTM", "CpuRef"), ("GRU", "GpuAcc"), ("RNN", "CpuRef")])
def test_weights_may_be_inputs(kind, backend):
    check(*recurrent(kind, direction="reverse", fed="xwrbhcp"), backend)


def test_half_precision():
    proto, feed = recurrent("GRU", steps=30, units=16, linear_before_reset=1, direction="forward")
    check(proto, feed, "GpuAcc", tolerance={"error": HALF_ERROR}, precision="fp16", target="mali-g52")


@pytest.mark.parametrize(("kind", "target"), [("GRU", "mali-g610"), ("LSTM", "cpu")])
def test_rows_of_any_length_go_on_across_launches(kind, target, monkeypatch):
    profile = load_target(target)
    step_work = 2 * 12 * 12 * GATES[kind]
    short = replace(profile, launch_work=7 * profile.compute_units * step_work)
    monkeypatch.setattr("armnn_cl.options.target_for", lambda *_: short)
    chosen = choose_candidates(monkeypatch, lambda candidates: candidates[0])
    check(*recurrent(kind, [30, 0, 9, 14], steps=30, batch=4, units=12), "GpuAcc", target=target)
    assert {launch.turns for candidate in chosen for launch in candidate.launches} == {None, 5}


@pytest.mark.parametrize("kind", GATES)
def test_no_form_grows_with_the_steps(kind):
    def layer_types(steps):
        activations = ["Softsign"] * 2 * len(getattr(layers, LAYERS[kind]).usual_activations)
        proto, _ = recurrent(kind, [1, 2, 1], steps, clip=0.5, activations=activations)
        return [layer.type for layer in armnn_cl.load(proto.SerializeToString()).nodes]

    assert layer_types(2) == layer_types(20_000)
    assert layer_types(2).count(LAYERS[kind]) == 2


@pytest.mark.parametrize(
    ("fields", "more", "message"),
    [
        ({"activations": ("Tanh",)}, [], "it has 1 activations; must have 2"),
        ({"activations": ("Tanh", "Gelu")}, [], "an activation is 'Gelu'; must be one of Relu"),
        ({"gate_clip": -1.0}, [], "gate_clip is -1.0; must not be negative"),
        ({"time_major": True}, [], r"output_state has the shape \(1, 3\); must be \(5, 3\)"),
        ({"linear_before_reset": True}, [(9,)], r"recurrent_bias has the shape \(9,\); must be \(3,\)"),
        ({"lengths": True}, [(2,)], r"lengths has the shape \(2,\); must be \(1,\)"),
    ],
)
def test_invalid_layers_are_rejected(fields, more, message):
    network, shapes = Network(), [(1, 5, 2), (1, 3), (9, 2), (9, 3), (9,), *more]
    inputs = [network.input(f"x{index}", TensorInfo(shape, DataType.Float32)) for index, shape in enumerate(shapes)]
    with pytest.raises(armnn_cl.ModelError, match=message):
        network.add(layers.Gru(**fields), *inputs)
