"""What the table of cases cannot show of the LSTMs: state between runs, 8-bit weights, long sequences, refusals."""

from dataclasses import replace

import numpy as np
import pytest

import armnn_cl
from armnn_cl import DataType, Network, TensorInfo, layers
from armnn_cl.compiler.lowering import Lowering
from armnn_cl.ir.rounding import dequantize
from armnn_cl.layers.fixed_point import inverse_root, sigmoid_table, tanh_table
from tests.helpers.cases.drawing import F32, I8, Draw
from tests.helpers.cases.recurrent import TANH, Form, draw_form, one_way
from tests.helpers.harness import HALF_ERROR, assert_same, choose_candidates, difference, litert, shared
from tests.helpers.samples.sampling import draw_sample, merged
from tests.helpers.state import assert_keeps_state

BACKENDS = ["GpuAcc", "CpuRef"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_state_carries_over_until_it_is_reset(backend):
    draw = Draw()
    results = [one_way(draw, Form(2, 5, 7, 7), dtype, repeats=1, fusedActivationFunction=TANH) for dtype in (F32, I8)]
    first, second, _ = assert_keeps_state(draw.finish(*np.ravel(results).tolist()), backend, [draw.feed] * 3)
    assert all(difference(first[name], second[name]) for name in first)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", ["mnist_lstm_f32", "mnist_lstm_i8"])
def test_public_models(name, backend):
    contents, draw = shared(f"models/{name}.tflite").read_bytes(), Draw()
    ((name, source),) = armnn_cl.load(contents).inputs.items()
    assert_keeps_state(contents, backend, [{name: draw.values(source.shape, source.dtype)} for _ in range(2)])


@pytest.mark.parametrize("backend", BACKENDS)
def test_8_bit_weights_beside_floats(backend):
    """LiteRT also rounds the inputs to 8 bits: its results are near ours, which are exact for the real weights."""
    draw, results = Draw(), []
    for sequence in (True, False):
        form = Form(2, 16, 17, 9 + 8 * sequence, cifg=sequence, peephole=True, projection=not sequence)
        results += one_way(draw, form, F32, sequence, I8, fusedActivationFunction=TANH, asymmetricQuantizeInputs=True)
    hybrid = draw.finish(*results)
    for tensor in draw.graph.tensors:
        if tensor.quantization:
            buffer = draw.model.buffers[tensor.buffer]
            buffer.data = (buffer.data.view(I8) * tensor.quantization.scale).view(np.uint8)
            tensor.type, tensor.quantization = draw.graph.tensors[results[0]].type, None
    with armnn_cl.Executor(hybrid, [backend]) as executor:
        ours = executor.run(draw.feed)
    assert_same(ours, litert(draw.finish(*results), draw.feed))
    assert_same(ours, litert(hybrid, draw.feed), error=2 / 127)


def by_definition(layer, operands):
    """One row and one unit at a time, in float64."""
    activation = {
        "TanH": np.tanh,
        "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        "Linear": lambda x: x,
        "ReLu": lambda x: max(x, 0),
        "ReLu1": lambda x: min(max(x, -1), 1),
        "ReLu6": lambda x: min(max(x, 0), 6),
    }[layer.activation]
    names = ["input", "forget", "cell", "output"][layer.cifg :]
    peepholes = dict(
        zip([name for name in names if name != "cell"], operands.get("peephole_weights", ()), strict=False)
    )

    def gate(name, x, state, cell):
        index = names.index(name)
        sums = operands["input_weights"][index] @ x + operands["recurrent_weights"][index] @ state
        sums = sums + peepholes.get(name, 0) * cell
        if layer.layer_norm:
            sums = (sums - sums.mean()) / np.sqrt(sums.var() + 1e-8) * operands["norm_weights"][index]
        sums = sums + operands["bias"][index]
        return np.array([activation(x) for x in sums]) if name == "cell" else 1 / (1 + np.exp(-sums))

    for x, state, cell in zip(*(operands[role] for role in layer.operands[:3]), strict=True):
        forget = gate("forget", x, state, cell)
        admit = 1 - forget if layer.cifg else gate("input", x, state, cell)
        cell = forget * cell + admit * gate("cell", x, state, cell)
        cell = np.clip(cell, -layer.cell_clip, layer.cell_clip) if layer.cell_clip else cell
        state = gate("output", x, state, cell) * [activation(x) for x in cell]
        if layer.projection:
            state = operands["projection_weights"] @ state + operands["projection_bias"]
            state = np.clip(state, -layer.projection_clip, layer.projection_clip) if layer.projection_clip else state
        yield state, state, cell


@pytest.mark.parametrize("data_type", [DataType.Float32, DataType.Float16, DataType.QSymmS16], ids=str)
def test_reference_follows_the_definition(data_type):
    for seed in range(30):
        sample = draw_sample("Lstm", data_type, None, seed)
        node, (network, feed) = sample.node, merged([sample])
        operands = {role: dequantize(sample.feed.get(x.name, x.value), x).astype(float) for role, x in node.operands}
        ours = armnn_cl.Executor(network, ["CpuRef"]).run(feed).values()
        rights = map(np.array, zip(*by_definition(node.layer, operands), strict=True))
        for values, right, tensor in zip(ours, rights, node.outputs, strict=True):
            if tensor.quantized:
                steps = np.clip(np.rint(right / tensor.quantization.scale), -32768, 32767)
                assert not difference(values, steps.astype(np.int16), steps=1), node.layer
            else:
                tolerance = {"error": HALF_ERROR} if data_type == DataType.Float16 else {}
                assert not difference(values, right.astype(tensor.dtype), **tolerance), node.layer


def test_fixed_point_functions_are_near_the_real_ones():
    values = np.arange(-32768, 32768)
    assert np.abs(sigmoid_table()[values] / 2**15 - 1 / (1 + np.exp(-values / 2**12))).max() < 4e-4
    for bits in range(9, 16):
        assert np.abs(tanh_table(bits)[values] / 2**15 - np.tanh(values / 2**bits)).max() < 5e-4
    variances = np.unique(np.geomspace(1, 2**30, 500).astype(np.int64))
    multiplier, exponent = inverse_root(variances)
    np.testing.assert_allclose(multiplier * 2.0 ** (exponent - 31), variances**-0.5, rtol=1e-5)


@pytest.mark.parametrize("target", ["cpu", "mali-g610"])
def test_a_long_sequence_is_cut_into_launches_of_one_kernel(target, monkeypatch):
    original = Lowering.__init__
    monkeypatch.setattr(
        Lowering,
        "__init__",
        lambda self, segments, target, *rest: original(self, segments, replace(target, launch_work=50_000), *rest),
    )
    chosen, draw = choose_candidates(monkeypatch, lambda candidates: candidates[0]), Draw()
    form = Form(3, 5, 11, 11, peephole=True)
    results = [one_way(draw, form, dtype, repeats=1, steps=101, fusedActivationFunction=TANH) for dtype in (F32, I8)]
    contents = draw.finish(*np.ravel(results).tolist())
    with armnn_cl.Executor(contents, ["GpuAcc"], target=target) as executor:
        assert_same(executor.run(draw.feed), litert(contents, draw.feed))
    assert [launch.turns > 1 for candidate in chosen for launch in candidate.launches if launch.turns] == [True, True]


@pytest.mark.parametrize(("data_type", "precision"), [(DataType.Float32, "fp16"), (DataType.Float16, "fp32")], ids=str)
def test_the_cell_state_and_the_sums_are_not_halves(data_type, precision):
    """Each step adds 1 to the cell, where a half would stop at 2048. The input's products pass 65504, and cancel."""
    network = Network()
    source, state = (
        network.input(name, TensorInfo(shape, data_type)) for name, shape in (("x", (1, 3000, 8)), ("h", (1, 1)))
    )
    constants = [np.tile(np.repeat([300, -300], 4), (4, 1, 1)), np.zeros((4, 1, 1)), np.full((4, 1), 30)]
    constants = [network.constant(values.astype(source.dtype)) for values in constants]
    network.output("cell", network.add(layers.UnidirectionalSequenceLstm(), source, state, state, *constants)[2])
    feed = {"x": np.full(source.shape, 200, source.dtype), "h": np.zeros(state.shape, state.dtype)}
    with armnn_cl.Executor(network, ["GpuAcc"], precision=precision, target="mali-g52") as executor:
        assert executor.run(feed)["cell"] == pytest.approx(3000, abs=1)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"cifg": True}, r"input_weights has the shape \(4, 3, 2\); must be \(3, 3, 2\)"),
        ({"peephole": True}, "peephole_weights.*but has 6 inputs"),
        ({"cell_clip": -1.0}, "cell_clip is -1.0; must not be negative"),
    ],
)
def test_invalid_layers_are_rejected(fields, message):
    network = Network()
    constants = [
        network.constant(np.zeros(shape, F32)) for shape in ((1, 2), (1, 3), (1, 3), (4, 3, 2), (4, 3, 3), (4, 3))
    ]
    with pytest.raises(armnn_cl.ModelError, match=message):
        network.add(layers.Lstm(**fields), *constants)


def test_a_cell_scale_that_is_no_power_of_two_is_refused():
    draw = Draw()
    results = one_way(draw, draw_form(draw), I8, repeats=1)
    draw.graph.tensors[draw.graph.operators[0].inputs[19]].quantization.scale[0] = 0.003
    (layer,) = armnn_cl.check(draw.finish(*results)).layers
    assert layer.backend is None
    assert "must have a power of two" in layer.reasons[-1]
