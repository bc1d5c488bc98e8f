"""The GRU and the plain RNN. As in ONNX, the gates lie one after another along the first axis of weights and bias."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from armnn_cl.ir.graph import Node, require
from armnn_cl.ir.rounding import quantize
from armnn_cl.ir.tensor import Array, Shape, Tensor, TensorInfo
from armnn_cl.layers.geometry import require_rank
from armnn_cl.layers.recurrent import Cell, Sequential, real_operands, require_shapes


@dataclass(frozen=True, kw_only=True)
class SingleState(Sequential):
    """A recurrent layer whose only state is its latest output."""

    operands = ("input", "output_state", "input_weights", "recurrent_weights", "bias")
    results = ("output", "next_output_state")
    gates: ClassVar[int]

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source, state = inputs[:2]
        require_rank("input", source, 3)
        require_rank("output_state", state, 2)
        self.require_valid(inputs)
        units = state.shape[1]
        require(units, "output_state has no units")
        shapes: dict[str, Shape] = {
            "output_state": (self.batch(source), units),
            "input_weights": (self.gates * units, source.shape[2]),
            "recurrent_weights": (self.gates * units, units),
            "bias": (self.gates * units,),
            "recurrent_bias": (units,),
        }
        require_shapes(dict(zip(self.roles(), inputs, strict=True)), shapes)
        return [state.resized((*source.shape[:2], units)), state.info]


@dataclass(frozen=True, kw_only=True)
class Rnn(SingleState):
    """Each step gives f(input_weights x + recurrent_weights h + bias), where h is the output of the step before.

    The input is (batch, time, features), unless `time_major`. `activations` names f, by default Tanh. It takes ONNX's
    names, and `activation_alpha` and `activation_beta` list the parameters of the functions that have them.
    `gate_clip` limits the functions' arguments. With `lengths`, a last operand gives the number of each row's
    steps: past them its outputs are zeros and its state stays, and a row without steps ends with a state of zeros.
    """

    gates = 1
    usual_activations = ("Tanh",)

    def cell(self, node: Node, operands: dict[str, Array]) -> Cell:
        return _RnnCell(self, node, operands)


@dataclass(frozen=True, kw_only=True)
class Gru(SingleState):
    """ONNX's GRU in one direction, with the gates update, reset and candidate. The fields are as for Rnn.

    `activations` are those of the first two gates and of the candidate, by default Sigmoid and Tanh. With
    `linear_before_reset` the reset gate scales the candidate's product with the state, plus an operand `recurrent_bias`
    that follows `bias`. Otherwise it scales the state before that product.
    """

    gates = 3
    usual_activations = ("Sigmoid", "Tanh")

    linear_before_reset: bool = False

    def roles(self) -> tuple[str, ...]:
        return self.operands + ("recurrent_bias",) * self.linear_before_reset + ("lengths",) * self.lengths

    def cell(self, node: Node, operands: dict[str, Array]) -> Cell:
        return _GruCell(self, node, operands)


class _RnnCell:
    def __init__(self, layer: SingleState, node: Node, operands: dict[str, Array]) -> None:
        self._functions, self._operands = layer.functions(), real_operands(dict(node.operands), operands)
        self.states = (self._operands["output_state"],)

    def stored(self, values: Array, tensor: Tensor) -> Array:
        return quantize(values, tensor)

    def input_sums(self) -> Array:
        operands = self._operands
        return np.asarray(np.tensordot(operands["input"], operands["input_weights"], (2, 1)) + operands["bias"])

    def step(self, sums: Array, states: tuple[Array, ...]) -> tuple[Array, ...]:
        return (self._functions[0](sums + states[0] @ self._operands["recurrent_weights"].T),)


class _GruCell(_RnnCell):
    def step(self, sums: Array, states: tuple[Array, ...]) -> tuple[Array, ...]:
        (state,), (gate, activation), operands = states, self._functions, self._operands
        split, weights = 2 * state.shape[1], operands["recurrent_weights"].T
        update, reset = np.hsplit(gate(sums[:, :split] + state @ weights[:, :split]), 2)
        if "recurrent_bias" in operands:
            recalled = reset * (state @ weights[:, split:] + operands["recurrent_bias"])
        else:
            recalled = (reset * state) @ weights[:, split:]
        return ((1 - update) * activation(sums[:, split:] + recalled) + update * state,)
