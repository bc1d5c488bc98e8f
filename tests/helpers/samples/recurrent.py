"""The recurrent layers."""

import numpy as np

from armnn_cl import DataType, Quantization, layers
from armnn_cl.ir.graph import choices
from armnn_cl.layers.gate_functions import DEFAULTS
from tests.helpers.cases.recurrent import draw_form
from tests.helpers.samples.sampling import samples

FLOATS = (DataType.Float32, DataType.Float16, DataType.Float64)


def weights(sample, shape, data_type):
    """A constant whose sums stay near 1. Some have a scale for each gate."""
    size = 0.5 / np.sqrt(shape[-1])
    if data_type in FLOATS:
        return sample.constant(shape, data_type, values=sample.rng.normal(0, size, shape))
    if not data_type.name.startswith("Q"):
        return sample.constant(shape, data_type)
    count = shape[0] if len(shape) == 3 and data_type == DataType.QSymmS8 else 1
    scales = sample.rng.uniform(1, 2, count) * size / (32767 if data_type == DataType.QSymmS16 else 127)
    return sample.constant(shape, data_type, Quantization(scales, axis=0))


def sequence_fields(sample, kind):
    """The options that ONNX has. ThresholdedRelu is left out, since a rounding at its step has no bound."""
    names = [name for name in DEFAULTS if name != "ThresholdedRelu"]
    drawn = [sample.pick(*names) for _ in kind.usual_activations]
    fields = {"lengths": sample.pick(False, True), "gate_clip": sample.pick(None, 0.8)}
    return fields | {
        "activations": sample.pick((), tuple(drawn)),
        "activation_alpha": (0.4,),
        "activation_beta": (0.3,),
    }


def lengths(sample, layer, batch, steps):
    values = sample.rng.integers(0, steps + 1, batch)
    return [sample.source((batch,), DataType.Signed32, values=values)] if getattr(layer, "lengths", False) else []


@samples("Gru", "Rnn")
def gru(sample, data_type, operation):
    kind = getattr(layers, sample.layer_type)
    batch, steps, features, units = sample.size(1, 3), sample.size(1, 5), sample.size(1, 9), sample.pick(1, 5, 12, 48)
    fields = sequence_fields(sample, kind) | {
        "time_major": sample.pick(False, True),
        "reverse": sample.pick(False, True),
    }
    if kind is layers.Gru:
        fields["linear_before_reset"] = sample.pick(False, True)
    layer, rows = kind(**fields), kind.gates * units
    shapes = [(rows, features), (rows, units), (rows,), *[(units,)] * ("recurrent_bias" in layer.roles())]
    operands = [weights(sample, shape, data_type) for shape in shapes]
    operands = [
        x if sample.pick(True, True, False) else sample.source(x.shape, data_type, values=x.value) for x in operands
    ]
    if kind is layers.Rnn and sample.pick(False, True):
        operands[:2] = [sample.packed(shape, data_type) for shape in shapes[:2]]
    sample.apply(
        layer,
        sample.source((steps, batch, features) if layer.time_major else (batch, steps, features), data_type),
        sample.source((batch, units), data_type),
        *operands,
        *lengths(sample, layer, batch, steps),
    )


@samples("Lstm", "QLstm", "UnidirectionalSequenceLstm")
def lstm(sample, data_type, operation):
    form, kind = draw_form(sample), getattr(layers, sample.layer_type)
    form.outputs += form.projection * sample.pick(0, 20)
    integer = data_type == DataType.QAsymmS8 and kind is not layers.Lstm and sample.pick(True, True, False)
    fields = {name: getattr(form, name) for name in ("cifg", "peephole", "projection", "layer_norm")}
    fields |= {"cell_clip": sample.pick(0.0, 0.7), "projection_clip": sample.pick(0.0, 0.3)}
    if kind is not layers.QLstm and not integer:
        fields["activation"] = sample.pick(*choices(kind, "activation"))
    shape = [form.batch, form.features]
    if kind is layers.UnidirectionalSequenceLstm:
        fields |= {"time_major": sample.pick(False, True), "reverse": sample.pick(False, True)}
        shape.insert(0 if fields["time_major"] else 1, sample.size(1, 5))
        if not integer and sample.pick(False, True):
            fields |= sequence_fields(sample, kind) | {"activation": "TanH"}
            fields["input_forget"] = not form.cifg and sample.pick(False, True)
    layer, gates = kind(**fields), 4 - form.cifg

    matrices = sample.pick(data_type, DataType.QSymmS8) if data_type in FLOATS or integer else data_type
    vectors, biases = (DataType.QSymmS16, DataType.Signed32) if integer else (data_type, data_type)
    constants = {
        "input_weights": ((gates, form.units, form.features), matrices),
        "recurrent_weights": ((gates, form.units, form.outputs), matrices),
        "bias": ((gates, form.units), biases),
        "peephole_weights": ((gates - 1, form.units), vectors),
        "projection_weights": ((form.outputs, form.units), matrices),
        "projection_bias": ((form.outputs,), biases),
        "norm_weights": ((gates, form.units), vectors),
    }
    cell_scale = Quantization(2.0 ** -sample.size(9, 15)) if integer else None
    sources = [
        sample.source(shape, data_type),
        sample.source((form.batch, form.outputs), data_type),
        sample.source((form.batch, form.units), vectors, cell_scale),
    ]
    operands = {role: weights(sample, *constants[role]) for role in layer.roles()[3:] if role != "lengths"}
    if kind is layers.UnidirectionalSequenceLstm and matrices in FLOATS and sample.pick(False, True):
        for role in ("input_weights", "recurrent_weights"):
            operands[role] = sample.packed(*constants[role])
    sample.apply(
        layer,
        *sources,
        *operands.values(),
        *lengths(sample, layer, form.batch, shape[int(not fields.get("time_major"))]),
    )


@samples("QuantizedLstm")
def quantized_lstm(sample, data_type, operation):
    form = draw_form(sample)
    fixed = Quantization(2.0**-7, 128) if data_type == DataType.QAsymmU8 else None
    sample.apply(
        layers.QuantizedLstm(),
        sample.source((form.batch, form.features), data_type, fixed),
        sample.source((form.batch, form.units), data_type, fixed),
        sample.source((form.batch, form.units), DataType.QSymmS16, Quantization(2.0**-11)),
        sample.constant((4, form.units, form.features + form.units), data_type),
        sample.constant((4, form.units), DataType.Signed32),
    )
