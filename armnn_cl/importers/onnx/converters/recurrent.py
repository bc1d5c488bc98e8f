"""LSTM, GRU and RNN. A usual LSTM is one layer for each direction; everything else is unrolled over time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cl import layers
from armnn_cl.graph import budget_of, require
from armnn_cl.importers.onnx.formulas import binary, cast, unary, widened
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.layers.geometry import require_rank
from armnn_cl.tensor import Tensor

_SOURCE, _WEIGHTS, _RECURRENCE, _BIAS, _LENGTHS, _STATE, _CELL, _PEEPHOLES = range(8)  # the inputs
_GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
_USUAL = {"LSTM": ("sigmoid", "tanh", "tanh"), "GRU": ("sigmoid", "tanh"), "RNN": ("tanh",)}
_REVERSED = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}
# Each activation's operation in the layer of that name, if it has one, and the defaults of its alpha and beta.
_ACTIVATIONS: dict[str, tuple[str | None, tuple[float, ...]]] = {
    "relu": ("ReLu", ()),
    "tanh": ("TanH", ()),
    "sigmoid": ("Sigmoid", ()),
    "softplus": ("SoftReLu", ()),
    "softsign": (None, ()),
    "elu": ("Elu", (1.0,)),
    "leakyrelu": ("LeakyReLu", (0.01,)),
    "thresholdedrelu": (None, (1.0,)),
    "affine": ("Linear", (1.0, 0.0)),
    "scaledtanh": ("TanH", (1.0, 1.0)),
    "hardsigmoid": ("Linear", (0.2, 0.5)),
}

Function = tuple[str, dict[str, float]]  # an activation's name, and its `a` and `b`


def _functions(names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]) -> Iterator[Function]:
    """Only the activations that have an alpha or a beta take one from the lists."""
    given = {"a": iter(alphas), "b": iter(betas)}
    for name in map(str.lower, names):
        if name not in _ACTIVATIONS:
            raise NotUnderstoodError(f"it has the unknown activation {name}")
        yield name, {key: next(given[key], default) for key, default in zip("ab", _ACTIVATIONS[name][1], strict=False)}


@dataclass(frozen=True)
class _Direction:
    """One direction's share of a node. Its source is (time, batch, features), and its states are (batch, units)."""

    operator: Operator
    source: Tensor
    operands: dict[int, Tensor]  # by their place among the node's inputs
    functions: Sequence[Function]
    clip: float | None
    reverse: bool
    variant: bool  # an LSTM's input_forget, or a GRU's linear_before_reset

    def parts(self, tensor: Tensor, count: int, axis: int = -1) -> Sequence[Tensor]:
        sizes = (tensor.shape[axis] // count,) * count
        name = f"{self.operator.name}/Splitter"
        return self.operator.add_all(layers.Splitter(sizes=sizes, axis=axis), [tensor], name=name)

    def plus(self, left: Tensor, right: Tensor) -> Tensor:
        return binary(self.operator, "Add", left, right)

    def times(self, left: Tensor, right: Tensor) -> Tensor:
        return binary(self.operator, "Mul", left, right)

    def product(self, values: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
        return self.operator.inner(layers.FullyConnected(keep_dimensions=True), values, weights, bias)

    def activated(self, index: int, values: Tensor) -> Tensor:
        operator, (name, parameters) = self.operator, self.functions[index]
        if name == "softsign":
            return binary(operator, "Div", values, binary(operator, "Add", unary(operator, "Abs", values), 1))
        if name == "thresholdedrelu":
            limit, zero = (operator.constant(value, values.dtype) for value in (parameters["a"], 0))
            above = operator.inner(layers.Comparison(operation="Greater"), values, limit)
            return operator.inner(layers.Where(), above, values, zero)
        values = operator.inner(layers.Activation(operation=_ACTIVATIONS[name][0], **parameters), values)  # type: ignore[arg-type]
        return self.clamped(values, 0, 1) if name == "hardsigmoid" else values

    def clamped(self, values: Tensor, low: float, high: float) -> Tensor:
        return self.operator.inner(layers.Activation(operation="BoundedReLu", a=high, b=low), values)

    def gate(self, index: int, sums: Tensor) -> Tensor:
        return self.activated(index, sums if self.clip is None else self.clamped(sums, -self.clip, self.clip))


Step = Callable[..., list[Tensor]]  # from the input's share of the gates and the states, to the next states


def _rnn_step(way: _Direction, weights: Tensor, bias: Tensor) -> Step:
    return lambda sums, state: [way.gate(0, way.plus(way.product(state, weights, bias), sums))]


def _gru_step(way: _Direction, weights: Tensor, bias: Tensor) -> Step:
    each = list(zip(way.parts(weights, 3, 0), way.parts(bias, 3), strict=True))

    def step(sums: Tensor, state: Tensor) -> list[Tensor]:
        shares = way.parts(sums, 3)
        update, reset = (way.gate(0, way.plus(way.product(state, *each[gate]), shares[gate])) for gate in (0, 1))
        if way.variant:
            recalled = way.times(way.product(state, *each[2]), reset)
        else:
            recalled = way.product(way.times(reset, state), *each[2])
        candidate = way.gate(1, way.plus(recalled, shares[2]))
        return [way.plus(way.times(binary(way.operator, "Sub", 1, update), candidate), way.times(update, state))]

    return step


def _lstm_step(way: _Direction, weights: Tensor, bias: Tensor) -> Step:
    peepholes = way.parts(way.operands[_PEEPHOLES], 3) if _PEEPHOLES in way.operands else ()

    def step(sums: Tensor, state: Tensor, cell: Tensor) -> list[Tensor]:
        gates = way.parts(way.plus(way.product(state, weights, bias), sums), 4)  # input, output, forget, cell

        def opening(gate: int, cell: Tensor) -> Tensor:
            return way.gate(0, way.plus(gates[gate], way.times(cell, peepholes[gate])) if peepholes else gates[gate])

        admit = opening(0, cell)
        forget = binary(way.operator, "Sub", 1, admit) if way.variant else opening(2, cell)
        cell = way.plus(way.times(forget, cell), way.times(admit, way.gate(1, gates[3])))
        return [way.times(opening(1, cell), way.activated(2, cell)), cell]

    return step


_STEPS = {"LSTM": _lstm_step, "GRU": _gru_step, "RNN": _rnn_step}


def _unrolled(way: _Direction, lengths: Tensor | None) -> Sequence[Tensor]:
    """Past its length, a row keeps its states and gives zeros. So a reversed one starts at its own last step."""
    operator, operands, steps = way.operator, way.operands, way.source.shape[0]
    operator.unroll(steps, 6 * _GATES[operator.record.operator])
    budget_of(operator.network).convert(steps * 6 * _GATES[operator.record.operator])
    input_bias, recurrent_bias = way.parts(operands[_BIAS], 2)
    step = _STEPS[operator.record.operator](way, operands[_RECURRENCE], recurrent_bias)
    shares = way.parts(way.product(way.source, operands[_WEIGHTS], input_bias), steps, 0)
    states, outputs = [operands[index] for index in (_STATE, _CELL) if index in operands], []
    zero, order = operator.constant(0, way.source.dtype), -1 if way.reverse else 1

    def within(time: int, values: Tensor, otherwise: Tensor) -> Tensor:
        if lengths is None:
            return values
        going = operator.inner(layers.Comparison(operation="Greater"), lengths, operator.constant(time, lengths.dtype))
        return operator.inner(layers.Where(), going, values, otherwise)

    for time in range(steps)[::order]:
        following = step(operator.reshaped(shares[time], shares[time].shape[1:]), *states)
        states = [within(time, new, old) for new, old in zip(following, states, strict=True)]
        outputs.append(within(time, following[0], zero))
    # The last states of a row without steps are zeros, as in ONNX Runtime.
    return [operator.add(layers.Stack(), *outputs[::order]), *(within(0, state, zero) for state in states)]


def _as_layer(way: _Direction) -> Sequence[Tensor]:
    operator, operands = way.operator, way.operands

    def by_gate(tensor: Tensor, order: Sequence[int] = (0, 2, 3, 1)) -> Tensor:
        parts = way.parts(tensor, len(order), 0)
        return operator.inner(layers.Stack(), *(parts[gate] for gate in order))

    bias = way.plus(*way.parts(operands[_BIAS], 2))
    weights = [by_gate(tensor) for tensor in (operands[_WEIGHTS], operands[_RECURRENCE], bias)]
    peepholes = [by_gate(operands[_PEEPHOLES], (0, 2, 1))] if _PEEPHOLES in operands else []
    layer = layers.UnidirectionalSequenceLstm(time_major=True, reverse=way.reverse, peephole=bool(peepholes))
    return operator.add_all(layer, [way.source, operands[_STATE], operands[_CELL], *weights, *peepholes])


def _operands(operator: Operator, source: Tensor, directions: int, units: int, layout: int) -> dict[int, Tensor]:
    """The weights and states, with the directions as their first axis. A missing bias or state is zeros."""
    kind, (_, batch, features) = operator.record.operator, source.shape
    require(units > 0, f"hidden_size is {units}; must be positive")
    rows = _GATES[kind] * units
    shapes = {_WEIGHTS: (rows, features), _RECURRENCE: (rows, units), _BIAS: (2 * rows,), _STATE: (batch, units)}
    if kind == "LSTM":
        shapes |= {_CELL: (batch, units)} | ({_PEEPHOLES: (3 * units,)} if operator.has(_PEEPHOLES) else {})
    operands = {}
    for index, shape in shapes.items():
        wanted = (directions, *shape)
        if index > _RECURRENCE and not operator.has(index):
            operator.reserve(*wanted)
            tensor = operator.constant(np.zeros(wanted, source.dtype))
        else:
            tensor = cast(operator, operator[index], source.dtype)
            tensor = operator.transposed(tensor, (1, 0, 2)) if layout and index in (_STATE, _CELL) else tensor
        require(tensor.shape == wanted, f"input {index} has the shape {tensor.shape}; must be {wanted}")
        operands[index] = tensor
    return operands


def _lengths(operator: Operator, steps: int, batch: int) -> Tensor | None:
    """A column of the rows' lengths, unless all are known to be full."""
    if not operator.has(_LENGTHS):
        return None
    lengths = operator[_LENGTHS]
    full = lengths.shape == (batch,) and lengths.value is not None and np.all(lengths.value == steps)
    return None if full else operator.reshaped(lengths, (batch, 1))


def _entry(operator: Operator, tensor: Tensor, index: int) -> Tensor:
    shape = tensor.shape[1:]
    if tensor.shape[0] > 1:
        tensor = operator.inner(layers.Slice(begin=(index, *[0] * len(shape)), size=(1, *shape)), tensor)
    return operator.reshaped(tensor, shape)


def _joined(operator: Operator, parts: Sequence[Tensor], axis: int) -> Tensor:
    if len(parts) > 1:
        return operator.inner(layers.Stack(axis=axis), *parts)
    return operator.reshaped(parts[0], (*parts[0].shape[:axis], 1, *parts[0].shape[axis:]))


@converts(*_GATES)
def _recurrent(
    operator: Operator,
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
    kind, variant = operator.record.operator, bool(input_forget or linear_before_reset)
    require(direction in _REVERSED, f"direction is {direction!r}; must be one of {', '.join(_REVERSED)}")
    require_rank("input", operator[_SOURCE], 3)
    require_rank("recurrence", operator[_RECURRENCE], 3)
    if not operator[_SOURCE].size:
        raise NotUnderstoodError("its input is empty")
    count, each = len(_REVERSED[direction]), len(_USUAL[kind])
    functions = list(_functions(activations or _USUAL[kind] * count, activation_alpha, activation_beta))
    require(len(functions) >= count * each, f"it has {len(functions)} activations; must have {count * each}")
    source = widened(operator, operator.transposed(operator[_SOURCE], (1, 0, 2) if layout else (0, 1, 2)))
    operands = _operands(operator, source, count, hidden_size or operator[_RECURRENCE].shape[2], layout)
    lengths = _lengths(operator, *source.shape[:2])
    plain = kind == "LSTM" and not (variant or lengths) and clip is None and source.dtype == np.float32

    results = []
    for index, reverse in enumerate(_REVERSED[direction]):
        own = {place: _entry(operator, tensor, index) for place, tensor in operands.items()}
        way = _Direction(operator, source, own, functions[index * each :][:each], clip, reverse, variant)
        usual = tuple(name for name, _ in way.functions) == _USUAL[kind]
        results.append(_as_layer(way) if plain and usual else _unrolled(way, lengths))
    outputs, *states = zip(*results, strict=True)
    output = operator.transposed(_joined(operator, outputs, 1), (2, 0, 1, 3) if layout else (0, 1, 2, 3))
    joined = [output, *(_joined(operator, parts, int(bool(layout))) for parts in states)]
    return [cast(operator, tensor, operator[_SOURCE].dtype) for tensor in joined]
