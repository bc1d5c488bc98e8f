"""Converters for the recurrent operators."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.tflite.operator import NotUnderstoodError, Operator, Results, converts
from armnn_cl.ir.graph import Layer, infer, require
from armnn_cl.ir.tensor import Array, Quantization, Tensor, TensorInfo, describe
from armnn_cl.passes.folding import add_or_fold

_ACTIVATIONS = {0: "Linear", 1: "ReLu", 2: "ReLu1", 3: "ReLu6", 4: "TanH"}
_FULL_KERNEL, _BASIC_KERNEL = 0, 1
_INTERMEDIATES = 5  # of an integer LSTM with 16-bit gates: one for each gate, and the hidden values


@dataclass(frozen=True)
class _Places:
    """Where one direction's inputs start: its 17 weights and biases, its two states, and its four norm weights."""

    weights: int
    states: int
    norms: int | None


_ONE_WAY, _FORWARD, _BACKWARD = _Places(1, 18, 20), _Places(1, 35, None), _Places(18, 37, None)
_AUXILIARY_INPUT = 39


def _constant(name: str, values: Array, quantization: Quantization | None = None) -> Tensor:
    return Tensor(name, describe(values.shape, values.dtype, quantization), values)


def _symmetric(operator: Operator, index: int, role: str) -> Tensor:
    """A constant as LiteRT reads it here: with one scale and no zero point, and signed even if it is declared uint8."""
    values, tensor = operator.constant(index, role), operator[index]
    if not tensor.quantized:
        return tensor
    if tensor.quantization.axis is not None:
        raise NotUnderstoodError(f"its {role} has a scale for each channel")
    signed = values.view(np.int8) if values.dtype == np.uint8 else values
    return _constant(tensor.name, signed, Quantization(tensor.quantization.scale))


def _stacked(operator: Operator, indices: Sequence[int], role: str, diagonal: bool = False) -> Tensor:
    """The gates' constants as one, with a scale for each gate. With `diagonal`, a vector is a matrix's diagonal."""
    gates = [_symmetric(operator, index, role) for index in indices]
    operator.reserve(sum(gate.size ** (2 if diagonal and len(gate.shape) == 1 else 1) for gate in gates))
    values = [np.diag(gate.constant) if diagonal and len(gate.shape) == 1 else gate.constant for gate in gates]
    alike = len({(part.shape, part.dtype) for part in values}) == 1
    require(alike, f"its {role} differs between the gates: {', '.join(str(gate.info) for gate in gates)}")
    scales = Quantization([gate.quantization.scale for gate in gates], axis=0) if gates[0].quantized else None
    return _constant(f"{operator.name}/{role}", np.stack(values), scales)


def _parameters(operator: Operator, places: _Places) -> tuple[dict[str, Any], list[Tensor]]:
    """The fields that say which constants the layer has, and those constants."""
    first = places.weights
    cifg, peephole, projection = not operator.has(first), operator.has(first + 10), operator.has(first + 15)
    layer_norm = places.norms is not None and operator.has(places.norms + 1)

    def gates(start: int, role: str, count: int = 4, diagonal: bool = False) -> Tensor:
        return _stacked(operator, range(start + cifg, start + count), role, diagonal)

    constants = [gates(first, "input_weights"), gates(first + 4, "recurrent_weights", diagonal=True)]
    constants.append(bias := gates(first + 11, "bias"))
    if peephole:
        constants.append(gates(first + 8, "peephole_weights", 3))
    if projection:
        constants.append(weights := _symmetric(operator, first + 15, "projection_weights"))
        zeros = _constant(f"{operator.name}/projection_bias", np.zeros(weights.shape[:1], bias.dtype))
        constants.append(operator[first + 16] if operator.has(first + 16) else zeros)
    if places.norms is not None and layer_norm:
        constants.append(gates(places.norms, "norm_weights"))
    return {"cifg": cifg, "peephole": peephole, "projection": projection, "layer_norm": layer_norm}, constants


def _arithmetic(operator: Operator, activation: int, layer_norm: bool, projection: bool) -> dict[str, Any]:
    """A float LSTM's activation, or an integer one's scales: it uses tanh, whatever the file says."""
    if not operator[0].quantized:
        if activation not in _ACTIVATIONS:
            raise NotUnderstoodError(f"it has the activation {activation}")
        return {"activation": _ACTIVATIONS[activation]}
    found = [operator.records[index].info.quantization for index in operator.record.intermediates]
    if len(found) != _INTERMEDIATES:
        raise NotUnderstoodError(f"it has {len(found)} intermediates; only the form with {_INTERMEDIATES} is known")
    *gates, hidden = found
    if hidden is None or (layer_norm and None in gates[1:]):
        raise NotUnderstoodError("its intermediates have no scales")
    # Before a projection, LiteRT stores the hidden values with the zero point negated.
    fields: dict[str, Any] = {"hidden": Quantization(hidden.scale, hidden.zero_point * (-1 if projection else 1))}
    return fields | ({"gate_scales": [gate.scale if gate else 1.0 for gate in gates]} if layer_norm else {})


def _reshaped(operator: Operator, tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    layer = layers.Reshape(shape=shape)
    return tensor if infer(layer, [tensor], operator.name) == [tensor.info] else operator.add_inner(layer, tensor)[0]


def _add(operator: Operator, layer: Layer, inputs: Sequence[Tensor], like: Sequence[TensorInfo]) -> Results:
    """Add the operator's main layer under the operator's name. `like` gives the types of its first results."""
    outputs = infer(layer, inputs, operator.name)
    outputs[: len(like)] = [replace(kind, shape=info.shape) for kind, info in zip(like, outputs, strict=False)]
    return add_or_fold(operator.network, layer, inputs, outputs, operator.name)


def _direction(
    operator: Operator, places: _Places, source: Tensor, result: TensorInfo, activation: int, **fields: Any
) -> Tensor:
    """Add one LSTM and keep its states. Returns its output."""
    present, constants = _parameters(operator, places)
    fields |= present | _arithmetic(operator, activation, present["layer_norm"], present["projection"])
    one_step = layers.QLstm if source.quantized else layers.Lstm
    layer = (one_step if operator.record.name == "LSTM" else layers.UnidirectionalSequenceLstm)(**fields)
    require(len(source.shape) == layer.rank, f"its input has the shape {source.shape}; must have rank {layer.rank}")
    # A file may give the states any shape of the right size. That size is fixed, and so the batch is too.
    indices = (places.states, places.states + 1)
    states = [_reshaped(operator, operator[index], (int(layer.batch(source)), -1)) for index in indices]
    output, *nexts = _add(operator, layer, [source, *states, *constants], [result])
    for index, state in zip(indices, nexts, strict=True):
        operator.assign(index, _reshaped(operator, state, operator[index].shape))
    return output


def _declared(operator: Operator, count: int) -> list[TensorInfo]:
    require(len(operator.declared) == count, f"it has {len(operator.declared)} outputs; must have {count}")
    return [tensor.info for tensor in operator.declared]


def _basic(operator: Operator) -> Results:
    """The plain cell. One matrix holds its gates, in the order input, cell, forget, output."""
    declared, source = _declared(operator, 4), operator[0]
    weights, bias = operator.constant(2, "weights"), operator.constant(3, "bias")
    fits = len(source.shape) == weights.ndim == 2 and bias.shape == weights.shape[:1] and bias.size % 4 == 0
    require(fits, f"its input {source.shape}, weights {weights.shape} and bias {bias.shape} do not make four gates")
    operator.reserve(weights.size)
    weights, bias = (np.stack(np.split(values, 4))[[0, 2, 1, 3]] for values in (weights, bias))
    parts = [weights] if source.quantized else np.split(weights, source.shape[1:], axis=2)
    constants = [_constant(operator[2].name, part.copy(), operator[2].info.quantization) for part in parts]
    inputs = [source, operator[1], operator[4], *constants, _constant(operator[3].name, bias)]
    if source.quantized:
        output, cell = _add(operator, layers.QuantizedLstm(), inputs, declared[:2])
    else:
        output, _, cell = _add(operator, layers.Lstm(), inputs, declared[:1])
    for index, state in ((1, output), (4, cell)):
        if operator.record.inputs[index] in operator.variables:
            operator.assign(index, state)
    # The last two outputs are LiteRT's working memory. This layer is dropped, unless something reads them.
    scratch = tuple(replace(tensor.info, shape=tensor.default_shape) for tensor in operator.declared[2:])
    unread = layers.StandIn(operation="LSTM", outputs=scratch, reason="its scratch outputs are read")
    return [output, cell, *operator.add_inner(unread, source)]


@converts("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def _lstm(
    operator: Operator,
    *,
    fused_activation_function: int = 0,
    cell_clip: float = 0.0,
    proj_clip: float = 0.0,
    kernel_type: int = _FULL_KERNEL,
    time_major: bool = False,
    asymmetric_quantize_inputs: bool = False,  # float inputs stay floats here, even beside 8-bit weights
    diagonal_recurrent_tensors: bool = False,  # LiteRT too takes it from the shapes
) -> Results:
    require(kernel_type in (_FULL_KERNEL, _BASIC_KERNEL), f"it has the unknown kernel type {kernel_type}")
    if kernel_type == _BASIC_KERNEL:  # which has no other options in LiteRT
        return _basic(operator)
    fields: dict[str, Any] = {"cell_clip": cell_clip, "projection_clip": proj_clip}
    if operator.record.name != "LSTM":
        fields["time_major"] = time_major
    (result,) = _declared(operator, 1)
    return [_direction(operator, _ONE_WAY, operator[0], result, fused_activation_function, **fields)]


@converts("BIDIRECTIONAL_SEQUENCE_LSTM")
def _bidirectional(
    operator: Operator,
    *,
    fused_activation_function: int = 0,
    cell_clip: float = 0.0,
    proj_clip: float = 0.0,
    merge_outputs: bool = False,
    time_major: bool = True,
    asymmetric_quantize_inputs: bool = False,
) -> Results:
    if any(tensor is not None for tensor in operator.inputs[_AUXILIARY_INPUT + 1 :]):
        raise NotUnderstoodError("it has weights for an auxiliary input")
    declared = _declared(operator, 1 if merge_outputs else 2)
    fields: dict[str, Any] = {"cell_clip": cell_clip, "projection_clip": proj_clip, "time_major": time_major}
    second = operator[_AUXILIARY_INPUT if operator.has(_AUXILIARY_INPUT) else 0]
    outputs = [
        _direction(operator, _FORWARD, operator[0], declared[0], fused_activation_function, **fields),
        _direction(operator, _BACKWARD, second, declared[-1], fused_activation_function, reverse=True, **fields),
    ]
    return operator.add(layers.Concat(axis=2), *outputs) if merge_outputs else outputs
