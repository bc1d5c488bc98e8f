"""Converts LSTM, GRU and RNN, each to one layer for each direction."""

from collections.abc import Callable, Sequence
from typing import Any

from armnn_cl import layers
from armnn_cl.importers.onnx.formulas import binary, cast, widened
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.ir.graph import Layer, require
from armnn_cl.ir.tensor import Tensor
from armnn_cl.layers.gate_functions import DEFAULTS, GateFunction, with_parameters
from armnn_cl.layers.geometry import require_rank
from armnn_cl.layers.recurrent import Sequential

_SOURCE, _WEIGHTS, _RECURRENCE, _BIAS, _LENGTHS, _STATE, _CELL, _PEEPHOLES = range(8)  # the inputs
_GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
_LAYERS: dict[str, type[Sequential]] = {"LSTM": layers.UnidirectionalSequenceLstm, "GRU": layers.Gru, "RNN": layers.Rnn}
_REVERSED = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}
_ACTIVATIONS = {name.lower(): name for name in DEFAULTS}

Operands = dict[int, Tensor]  # one direction's weights and states, by their place among the node's inputs
Decode = Callable[[int, int, Tensor], Tensor]  # an LSTM's float weights, from an input's place, a direction, its bytes


def _functions(names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]) -> list[GateFunction]:
    """Return the activations of all directions. As in ONNX Runtime, their names may have any case."""
    for name in map(str.lower, names):
        if name not in _ACTIVATIONS:
            raise NotUnderstoodError(f"it has the unknown activation {name}")
    return list(with_parameters([_ACTIVATIONS[name.lower()] for name in names], alphas, betas))


def _activation_fields(functions: Sequence[GateFunction], usual: tuple[str, ...]) -> dict[str, Any]:
    """Return the fields that give a layer these activations."""
    names = tuple(function.name for function in functions)
    return {
        "activations": () if names == usual else names,
        "activation_alpha": [alpha for function in functions for alpha in function.parameters[:1]],
        "activation_beta": [beta for function in functions for beta in function.parameters[1:]],
    }


def _split(operator: Operator, tensor: Tensor, *sizes: int) -> Sequence[Tensor]:
    return operator.add_all(layers.Splitter(sizes=sizes, axis=0), [tensor], name=f"{operator.name}/Splitter")


def _equal_parts(operator: Operator, tensor: Tensor, count: int) -> Sequence[Tensor]:
    return _split(operator, tensor, *[tensor.shape[0] // count] * count)


def _whole_bias(operator: Operator, operands: Operands) -> Tensor:
    """Return the sum of the input's and the state's biases."""
    of_input, of_state = _equal_parts(operator, operands[_BIAS], 2)
    return binary(operator, "Add", of_input, of_state)


def by_gate(operator: Operator, tensor: Tensor, order: Sequence[int] = (0, 2, 3, 1)) -> Tensor:
    """Give an LSTM's rows an axis of gates in the layer's order. ONNX orders them as input, output, forget, cell."""
    parts = _equal_parts(operator, tensor, len(order))
    return operator.inner(layers.Stack(), *(parts[gate] for gate in order))


def _lstm(operator: Operator, operands: Operands, input_forget: bool, **fields: Any) -> tuple[Layer, list[Tensor]]:
    """Return the layer and its operands. Weights of three axes are in its order already."""
    weights = [x if len(x.shape) == 3 else by_gate(operator, x) for x in (operands[_WEIGHTS], operands[_RECURRENCE])]
    weights.append(by_gate(operator, _whole_bias(operator, operands)))
    peepholes = [by_gate(operator, operands[_PEEPHOLES], (0, 2, 1))] if _PEEPHOLES in operands else []
    layer = layers.UnidirectionalSequenceLstm(peephole=bool(peepholes), input_forget=input_forget, **fields)
    return layer, [operands[_STATE], operands[_CELL], *weights, *peepholes]


def _gru(
    operator: Operator, operands: Operands, linear_before_reset: bool, **fields: Any
) -> tuple[Layer, list[Tensor]]:
    """Return the layer and its operands. A bias that the reset gate scales cannot join the others."""
    if linear_before_reset:
        units = operands[_RECURRENCE].shape[1]
        gates, candidate, more, recurrent = _split(operator, operands[_BIAS], 2 * units, units, 2 * units, units)
        biases = [operator.inner(layers.Concat(axis=0), binary(operator, "Add", gates, more), candidate), recurrent]
    else:
        biases = [_whole_bias(operator, operands)]
    layer = layers.Gru(linear_before_reset=linear_before_reset, **fields)
    return layer, [operands[_STATE], operands[_WEIGHTS], operands[_RECURRENCE], *biases]


def _rnn(operator: Operator, operands: Operands, **fields: Any) -> tuple[Layer, list[Tensor]]:
    """Return the layer and its operands."""
    bias = _whole_bias(operator, operands)
    return layers.Rnn(**fields), [operands[_STATE], operands[_WEIGHTS], operands[_RECURRENCE], bias]


def _operands(operator: Operator, source: Tensor, directions: int, units: int, layout: int) -> list[Operands]:
    """Return each direction's weights and states. A missing bias or state is zeros."""
    kind, (steps, batch, features) = operator.record.operator, source.shape
    require(units > 0, f"hidden_size is {units}; must be positive")
    rows = _GATES[kind] * units
    shapes = {_WEIGHTS: (rows, features), _RECURRENCE: (rows, units), _BIAS: (2 * rows,), _STATE: (batch, units)}
    if kind == "LSTM":
        shapes |= {_CELL: (batch, units)} | ({_PEEPHOLES: (3 * units,)} if operator.has(_PEEPHOLES) else {})
    operands: list[Operands] = [{} for _ in range(directions)]
    for index, shape in shapes.items():
        is_state, wanted = index in (_STATE, _CELL), (directions, *shape)
        # As in ONNX Runtime, a sequence without steps ends with zeros, whatever its first states.
        if (index > _RECURRENCE and not operator.has(index)) or (is_state and steps == 0):
            parts = [operator.inner(layers.BroadcastTo(shape=shape), operator.constant(0, source.dtype))] * directions
        else:
            is_coded = index in (_WEIGHTS, _RECURRENCE) and operator[index].dtype.kind in "iu"
            tensor = operator[index] if is_coded else cast(operator, operator[index], source.dtype)
            tensor = operator.transposed(tensor, (1, 0, 2)) if layout and is_state else tensor
            require(tensor.shape == wanted, f"input {index} has the shape {tensor.shape}; must be {wanted}")
            parts = list(_equal_parts(operator, tensor, directions)) if directions > 1 else [tensor]
            parts = [operator.inner(layers.Reshape(shape=shape), part) for part in parts]
        for own, part in zip(operands, parts, strict=True):
            own[index] = part
    return operands


def _joined(operator: Operator, parts: Sequence[Tensor], axis: int) -> Tensor:
    if len(parts) > 1:
        return operator.inner(layers.Stack(axis=axis), *parts)
    return operator.inner(layers.Reshape(shape=(*parts[0].shape[:axis], 1, *parts[0].shape[axis:])), parts[0])


@converts(*_GATES)
def recurrent(
    operator: Operator,
    decode: Decode | None = None,
    *,
    hidden_size: int | None = None,
    direction: str = "forward",
    layout: int = 0,
    clip: float | None = None,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    input_forget: int = 0,
    linear_before_reset: int = 0,
) -> Results:
    """Convert the operator that the node's record names."""
    kind = operator.record.operator
    require(direction in _REVERSED, f"direction is {direction!r}; must be one of {', '.join(_REVERSED)}")
    require_rank("input", operator[_SOURCE], 3)
    require_rank("recurrence", operator[_RECURRENCE], 3)
    count, usual = len(_REVERSED[direction]), _LAYERS[kind].usual_activations
    functions, each = _functions(activations or usual * count, activation_alpha, activation_beta), len(usual)
    require(len(functions) >= count * each, f"it has {len(functions)} activations; must have {count * each}")
    source = widened(operator, operator.transposed(operator[_SOURCE], (1, 0, 2) if layout else (0, 1, 2)))
    operands = _operands(operator, source, count, hidden_size or operator[_RECURRENCE].shape[2], layout)
    lengths = [operator[_LENGTHS]] if operator.has(_LENGTHS) else []

    results = []
    for index, reverse in enumerate(_REVERSED[direction]):
        fields = _activation_fields(functions[index * each :][:each], usual)
        fields |= {"time_major": True, "reverse": reverse, "lengths": bool(lengths), "gate_clip": clip}
        if decode:
            operands[index] |= {x: decode(x, index, operands[index][x]) for x in (_WEIGHTS, _RECURRENCE)}
        if kind == "LSTM":
            layer, inputs = _lstm(operator, operands[index], bool(input_forget), **fields)
        elif kind == "GRU":
            layer, inputs = _gru(operator, operands[index], bool(linear_before_reset), **fields)
        else:
            layer, inputs = _rnn(operator, operands[index], **fields)
        results.append(operator.add_all(layer, [source, *inputs, *lengths]))
    outputs, *states = zip(*results, strict=True)
    output = operator.transposed(_joined(operator, outputs, 1), (2, 0, 1, 3) if layout else (0, 1, 2, 3))
    joined = [output, *(_joined(operator, parts, int(bool(layout))) for parts in states)]
    return [cast(operator, tensor, operator[_SOURCE].dtype) for tensor in joined]
