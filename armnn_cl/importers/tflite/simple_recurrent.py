"""Converters for RNN and SVDF. Their single steps are spelled out in plain layers."""

from dataclasses import replace
from typing import Any

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.tflite.operator import NotUnderstoodError, Operator, Results, converts, fused_clamp
from armnn_cl.importers.tflite.weights import as_floats
from armnn_cl.ir.graph import Layer, infer, require
from armnn_cl.ir.rounding import UNCLAMPED
from armnn_cl.ir.sizes import known_alike
from armnn_cl.ir.tensor import DataType, Quantization, Shape, Tensor, TensorInfo
from armnn_cl.layers.geometry import require_rank
from armnn_cl.passes.folding import add_or_fold

_NONE, _RELU, _TANH = 0, 1, 4  # of the schema's fused activations
_FORWARD, _BACKWARD = 1, 5  # where a direction's weights, recurrent weights, bias and state start
_AUXILIARY_INPUT, _FORWARD_AUXILIARY, _BACKWARD_AUXILIARY = 9, 10, 11
_INTEGERS = TensorInfo((), DataType.Signed32)


def _apply(operator: Operator, layer: Layer, *inputs: Tensor, like: TensorInfo | None = None) -> Tensor:
    return operator.add_inner(layer, *inputs, like=[like] if like else ())[0]


def _reshaped(operator: Operator, tensor: Tensor, shape: Shape) -> Tensor:
    return tensor if known_alike(tensor.shape, shape) else _apply(operator, layers.Reshape(shape=shape), tensor)


def _activated(operator: Operator, values: Tensor, activation: int) -> Tensor:
    if activation == _TANH:
        return _apply(operator, layers.Activation(operation="TanH"), values)
    if (clamp := fused_clamp(activation)) == UNCLAMPED:
        return values
    bounded = layers.Activation(operation="BoundedReLu", a=clamp[1], b=clamp[0])
    return _apply(operator, layers.Activation(operation="ReLu") if activation == _RELU else bounded, values)


def _require_floats(operator: Operator) -> None:
    if operator[0].data_type != DataType.Float32:
        raise NotUnderstoodError(f"its input is {operator[0].data_type}")


def _product(operator: Operator, source: Tensor, weights: int, *bias: Tensor) -> Tensor:
    return _apply(operator, layers.FullyConnected(keep_dimensions=True), source, as_floats(operator, weights), *bias)


def _gate_function(activation: int) -> dict[str, Any]:
    """Return the fields that give an Rnn this fused activation."""
    if activation == _TANH:
        return {"activations": ("Tanh",)}
    low, high = fused_clamp(activation)
    return {"activations": ("Affine" if low else "Relu",), "gate_clip": None if high == UNCLAMPED[1] else high}


def _sequence(
    operator: Operator, first: int, source: Tensor, activation: int, time_major: bool, auxiliary: int | None = None
) -> Tensor:
    """Add one direction and keep its state. An auxiliary input is just more features."""
    require_rank("input", source, 3)
    weights = as_floats(operator, first)
    if auxiliary is not None:
        extra = operator[_AUXILIARY_INPUT]
        fits = extra.shape[2:] == operator[auxiliary].shape[1:]
        require(fits, f"its auxiliary input {extra.shape} does not go with the weights {operator[auxiliary].shape}")
        source = _apply(operator, layers.Concat(axis=2), source, extra)
        weights = _apply(operator, layers.Concat(axis=1), weights, as_floats(operator, auxiliary))
    layer = layers.Rnn(time_major=time_major, reverse=first == _BACKWARD, **_gate_function(activation))
    inputs = [source, operator[first + 3], weights, as_floats(operator, first + 1), operator[first + 2]]
    output, state = add_or_fold(operator.network, layer, inputs, infer(layer, inputs, operator.name), operator.name)
    operator.assign(first + 3, state)
    return output


@converts("RNN")
def _rnn(
    operator: Operator, *, fused_activation_function: int = 0, asymmetric_quantize_inputs: bool = False
) -> Results:
    _require_floats(operator)
    require_rank("input", operator[0], 2)
    step = _product(operator, operator[0], _FORWARD, operator[_FORWARD + 2])
    state = operator[_FORWARD + 3]
    require(step.shape == state.shape, f"its state has the shape {state.shape}; must have {step.shape}")
    total = _apply(operator, layers.Addition(), _product(operator, state, _FORWARD + 1), step)
    operator.assign(_FORWARD + 3, output := _activated(operator, total, fused_activation_function))
    return [output]


@converts("UNIDIRECTIONAL_SEQUENCE_RNN")
def _one_way(
    operator: Operator,
    *,
    time_major: bool = False,
    fused_activation_function: int = 0,
    asymmetric_quantize_inputs: bool = False,  # float inputs stay floats here, even beside 8-bit weights
) -> Results:
    _require_floats(operator)
    return [_sequence(operator, _FORWARD, operator[0], fused_activation_function, time_major)]


@converts("BIDIRECTIONAL_SEQUENCE_RNN")
def _both_ways(
    operator: Operator,
    *,
    time_major: bool = False,
    fused_activation_function: int = 0,
    merge_outputs: bool = False,
    asymmetric_quantize_inputs: bool = False,
) -> Results:
    """An auxiliary input with weights feeds both directions. Without them, it is the backward direction's input."""
    _require_floats(operator)
    crossed = operator.has(_FORWARD_AUXILIARY) or operator.has(_BACKWARD_AUXILIARY)
    replaces = operator.has(_AUXILIARY_INPUT) and not crossed and time_major  # LiteRT ignores it if batches come first
    second = operator[_AUXILIARY_INPUT if replaces else 0]
    directions = ((_FORWARD, operator[0], _FORWARD_AUXILIARY), (_BACKWARD, second, _BACKWARD_AUXILIARY))
    outputs = [
        _sequence(operator, first, source, fused_activation_function, time_major, weights if crossed else None)
        for first, source, weights in directions
    ]
    return operator.add(layers.Concat(axis=2), *outputs) if merge_outputs else outputs


@converts("SVDF")
def _svdf(
    operator: Operator, *, rank: int = 0, fused_activation_function: int = 0, asymmetric_quantize_inputs: bool = False
) -> Results:
    """Each filter remembers its latest features and weighs them over time. A unit is the sum of `rank` filters."""
    source, state = operator[0], operator[4]
    for role, index in (("input", 0), ("feature weights", 1), ("time weights", 2)):
        require_rank(role, operator[index], 2)
    batch, (filters, memory) = source.shape[0], operator[2].shape
    require(rank > 0 and filters % rank == 0, f"its {filters} filters are not units of rank {rank}")
    wanted = {1: (filters, source.shape[1]), 3: (filters // rank,), 4: (batch, filters * memory)}
    for index, shape in wanted.items():
        if operator.has(index):
            require(
                operator[index].shape == shape,
                f"input {index} has the shape {operator[index].shape}; must have {shape}",
            )
    require(memory, "its time weights are empty")
    bias = [operator[3]] if operator.has(3) else []

    def remembered(features: Tensor) -> Tensor:
        """Each filter's memory, with the oldest feature dropped and the new one behind the rest."""
        kept = _reshaped(operator, features, (batch, filters, 1))
        if memory > 1:
            older = layers.Slice(begin=(0, 0, 1), size=(batch, filters, memory - 1))
            earlier = _apply(operator, older, _reshaped(operator, state, (batch, filters, memory)))
            kept = _apply(operator, layers.Concat(axis=2), earlier, kept)
        operator.assign(4, _reshaped(operator, kept, state.shape))
        return kept

    def units(history: Tensor, weights: Tensor) -> Tensor:
        products = _apply(operator, layers.Multiplication(), history, weights)
        rows = _reshaped(operator, products, (batch, filters // rank, rank * memory))
        sums = _apply(operator, layers.Reduce(operation="Sum", axes=(2,)), rows)
        return _apply(operator, layers.Addition(), sums, *bias) if bias else sums

    if source.data_type != DataType.QAsymmS8:
        _require_floats(operator)
        sums = units(remembered(_product(operator, source, 1)), as_floats(operator, 2))
        return [_activated(operator, sums, fused_activation_function)]

    result = _integer_result(operator, fused_activation_function)
    weights = operator.made(operator.constant(1, "feature weights"), Quantization(operator[1].quantization.scale))
    features = _apply(operator, layers.FullyConnected(), source, weights, like=_INTEGERS)
    history = remembered(_rescaled(operator, features, source, weights, state.info))
    steps = (_apply(operator, layers.Cast(), tensor, like=_INTEGERS) for tensor in (history, operator[2]))
    return [_rescaled(operator, units(*steps), state, operator[2], result)]


def _integer_result(operator: Operator, activation: int) -> TensorInfo:
    """The output of an integer SVDF, once its types are found to be LiteRT's."""
    require(len(operator.declared) == 1, f"it has {len(operator.declared)} outputs; must have 1")
    infos = [operator[1].info, operator[2].info, operator[4].info, result := operator.declared[0].info]
    if [info.data_type for info in infos] != [
        DataType.QAsymmS8,
        DataType.QSymmS16,
        DataType.QSymmS16,
        DataType.QAsymmS8,
    ]:
        raise NotUnderstoodError(f"its weights, time weights, state and output are {', '.join(map(str, infos))}")
    if operator[4].quantization.zero_point:
        raise NotUnderstoodError("its state has a zero point")
    # LiteRT demands a ReLU here, and leaves it to the output's zero point.
    if activation not in (_NONE, _RELU):
        raise NotUnderstoodError(f"it has the fused activation {activation} on integers")
    return result


def _rescaled(operator: Operator, sums: Tensor, source: Tensor, weights: Tensor, result: TensorInfo) -> Tensor:
    """Sums of products in the result's quantization. LiteRT works this operator's factors out in float32."""
    assert result.quantization
    scales = np.array([source.quantization.scale, weights.quantization.scale, result.quantization.scale], np.float32)
    factor = Quantization(scales[0] * scales[1] / scales[2])
    scaled = _apply(operator, layers.Cast(), sums, like=replace(_INTEGERS, quantization=factor))
    steps = replace(result, quantization=Quantization(1, result.quantization.zero_point))
    return _apply(operator, layers.Cast(), _apply(operator, layers.Quantize(), scaled, like=steps), like=result)
