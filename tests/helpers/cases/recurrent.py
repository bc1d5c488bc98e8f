"""The LSTM operators. Each one appears twice on the same states, so that the second starts where the first ended."""

from dataclasses import dataclass

import numpy as np

from tests.helpers.cases.drawing import F32, I8, I16, I32, U8, case

TANH = 4


@dataclass
class Form:
    """The sizes of an LSTM, and the parts that it has."""

    batch: int
    features: int
    units: int
    outputs: int
    cifg: bool = False
    peephole: bool = False
    projection: bool = False
    layer_norm: bool = False


def draw_form(dice, layer_norm=None, integer=False):
    cifg, peephole, projection, drawn = (dice.pick(False, True) for _ in range(4))
    layer_norm = drawn if layer_norm is None else layer_norm
    units = dice.pick(7, 16, 21, 35) if layer_norm else dice.pick(1, 3, 8, 17, 35)
    # LiteRT overruns its memory with more outputs than units, and its integer peepholes need as many of both.
    outputs = dice.size(1, units) if projection and not (integer and peephole) else units
    return Form(dice.size(1, 3), dice.pick(1, 5, 16, 19), units, outputs, cifg, peephole, projection, layer_norm)


def variable(draw, shape, dtype, quantized=None):
    tensor = draw.tensor(shape, dtype, quantized)
    draw.graph.tensors[tensor].isVariable = True
    return tensor


def weights(draw, shape, dtype):
    """Values whose sums stay near 1."""
    size = draw.rng.uniform(0.3, 0.6) / np.sqrt(shape[-1] if len(shape) > 1 else 1)
    if dtype == F32:
        return draw.constant(draw.rng.normal(0, size, shape), F32)
    if dtype == I32:
        return draw.constant(draw.rng.integers(-3000, 3000, shape), I32, (1e-4, 0))
    largest = np.iinfo(dtype).max
    return draw.constant(draw.rng.integers(-largest, largest + 1, shape), dtype, (2 * size / largest, 0))


def parameters(draw, form, dtype, matrices=None, diagonal=False):
    """The 17 weights and biases of one direction, its two states, and its four norm weights."""
    matrices, integer = matrices or dtype, dtype == I8
    biases = I32 if integer else F32

    def gates(shape, kind, count=4, present=True):
        return [weights(draw, shape, kind) if present and (gate or not form.cifg) else -1 for gate in range(count)]

    listed = gates((form.units, form.features), matrices)
    listed += gates((form.units,) if diagonal else (form.units, form.outputs), matrices)
    listed += gates((form.units,), I16 if integer else matrices, 3, form.peephole) + gates((form.units,), biases)
    listed.append(weights(draw, (form.outputs, form.units), matrices) if form.projection else -1)
    listed.append(weights(draw, (form.outputs,), biases) if form.projection and draw.pick(False, True) else -1)
    flat = not integer and draw.pick(False, False, True)
    quantized = [(draw.rng.uniform(0.004, 0.01), draw.size(-20, 20)), (2.0 ** -draw.size(9, 15), 0)]
    states = [
        variable(draw, (form.batch * size,) if flat else (form.batch, size), *((kind, scale) if integer else (F32,)))
        for size, kind, scale in zip((form.outputs, form.units), (I8, I16), quantized, strict=True)
    ]
    return listed, states, gates((form.units,), I16 if integer else F32, present=form.layer_norm)


def options(draw, dtype):
    """LiteRT's float kernel leaves its gates unwritten if there is no activation, so that is not among them."""
    activation = TANH if dtype == I8 else draw.pick(TANH, TANH, 1, 2, 3)
    return {"fusedActivationFunction": activation, "cellClip": draw.pick(0, 0.6, 10), "projClip": draw.pick(0, 0.2)}


def one_way(draw, form, dtype, sequence=True, matrices=None, repeats=2, steps=None, **fixed):
    diagonal = sequence and dtype == F32 and not (matrices or form.projection) and draw.pick(False, False, True)
    listed, states, norms = parameters(draw, form, dtype, matrices, diagonal)
    chosen, shape = options(draw, dtype) | fixed, (form.batch, form.features)
    name, kind = ("UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM") if sequence else ("LSTM", "LSTM")
    if sequence:
        chosen |= {"timeMajor": draw.pick(False, True), "diagonalRecurrentTensors": diagonal}
        shape = np.insert(shape, 0 if chosen["timeMajor"] else 1, steps or draw.size(1, 6))
    intermediates = []
    if dtype == I8:
        intermediates = [draw.tensor((0,), I16, (draw.rng.uniform(2e-4, 1e-3), 0)) for _ in range(4)]
        hidden = draw.tensor((0,), I8, (draw.rng.uniform(0.002, 0.008), draw.size(-40, 40)))
        if not form.projection:
            draw.graph.tensors[hidden].quantization = draw.graph.tensors[states[0]].quantization
        intermediates.append(hidden)
    results, quantized = [], draw.quantization(dtype)
    for _ in range(repeats):
        inputs = [draw.source(shape, dtype, quantized), *listed, *states, *norms]
        results.append(draw.operator(name, inputs, [draw.like(states[0])], kind, **chosen))
        draw.graph.operators[-1].intermediates = intermediates
    return results


@case(F32, I8, weight=2)
def sequence_lstm(draw, dtype):
    return one_way(draw, draw_form(draw, integer=dtype == I8), dtype)


@case(F32, I8)
def lstm(draw, dtype):
    return one_way(draw, draw_form(draw, integer=dtype == I8), dtype, sequence=False)


@case(F32)
def bidirectional_lstm(draw, dtype):
    form, time_major, merged = draw_form(draw, layer_norm=False), draw.pick(False, True), draw.pick(False, True)
    if merged and not time_major:
        form.batch = 1  # LiteRT steps from row to row of the output state by the merged width, and leaves it
    (forward, forward_states, _), (backward, backward_states, _) = (parameters(draw, form, dtype) for _ in range(2))
    shape = np.insert((form.batch, form.features), 0 if time_major else 1, draw.size(1, 5))
    chosen, results = options(draw, dtype) | {"timeMajor": time_major, "mergeOutputs": merged}, []
    for second in (-1, draw.source(shape, dtype)):
        inputs = [draw.source(shape, dtype), *forward, *backward, *forward_states, *backward_states, second, *[-1] * 8]
        outputs = [draw.result(dtype) for _ in range(2 - merged)]
        draw.operator("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, outputs, "BidirectionalSequenceLSTM", **chosen)
        results += outputs
    return results


def basic(draw, dtype):
    batch, features, units = draw.size(1, 3), draw.pick(1, 5, 16), draw.pick(1, 4, 19)
    shape = (4 * units, features + units)
    values, cells = ((dtype, (2.0**-7, 128)), (I16, (2.0**-11, 0))) if dtype == U8 else ((F32, None), (F32, None))
    if dtype == U8:
        scale = np.float32(draw.rng.uniform(0.002, 0.01))
        matrix = draw.constant(draw.values(shape, U8), U8, (scale, draw.size(100, 150)))
        bias = draw.constant(draw.rng.integers(-9000, 9000, 4 * units), I32, (scale / 128, 0))
    else:
        matrix, bias = weights(draw, shape, F32), weights(draw, shape[:1], F32)
    first = [draw.source((batch, features), *values), draw.source((batch, units), *values)]
    cell = draw.source((batch, units), *cells)
    outputs = [draw.result(*values), draw.result(*cells), draw.result(*values), draw.result(*cells)]
    draw.operator("LSTM", [*first, matrix, bias, cell], outputs, "LSTM", kernelType=1, fusedActivationFunction=TANH)
    return outputs[:2]


@case(F32)
def basic_lstm(draw, dtype):
    return basic(draw, dtype)


@case(U8, gpu=False)
def basic_quantized_lstm(draw, dtype):
    return basic(draw, dtype)
