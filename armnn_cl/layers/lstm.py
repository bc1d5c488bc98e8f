"""The LSTM layers.

Weights and biases have a first axis of gates: input, forget, cell, output. Quantized ones may have a scale for each.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from armnn_cl.ir.graph import Layer, Node, require
from armnn_cl.ir.rounding import Rescaler, centred, fixed_point
from armnn_cl.ir.tensor import Array, Quantization, Shape, Tensor, TensorInfo
from armnn_cl.layers.fixed_point import GATE_BITS, saturated, shifted, sigmoid_table, tanh_table, times
from armnn_cl.layers.gate_functions import GateFunction
from armnn_cl.layers.geometry import require_rank
from armnn_cl.layers.lstm_cells import CLAMPS, IntegerCell, RealCell, Scales, is_integer
from armnn_cl.layers.recurrent import Cell, Recurrent, Sequential, require_shapes


def _require_shapes(operands: dict[str, Tensor], shapes: dict[str, Shape]) -> None:
    require_shapes(operands, shapes)
    require(operands["cell_state"].shape[1], "cell_state has no units")


@dataclass(frozen=True, kw_only=True)
class LstmBase(Recurrent):
    """With `cifg` the input gate is 1 - forget, and has no weights. The cell gate has no peephole. 0 is no clip."""

    operands = ("input", "output_state", "cell_state", "input_weights", "recurrent_weights", "bias")
    results = ("output", "next_output_state", "next_cell_state")

    cifg: bool = False
    peephole: bool = False
    projection: bool = False
    layer_norm: bool = False
    cell_clip: float = 0.0
    projection_clip: float = 0.0

    def roles(self) -> tuple[str, ...]:
        return (
            self.operands
            + ("peephole_weights",) * self.peephole
            + ("projection_weights", "projection_bias") * self.projection
            + ("norm_weights",) * self.layer_norm
        )

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        operands = dict(zip(self.roles(), inputs, strict=True))
        source, state, cell = inputs[:3]
        for role, rank in (("input", self.rank), ("output_state", 2), ("input_weights", 3)):
            require_rank(role, operands[role], rank)
        for name, clip in (("cell_clip", self.cell_clip), ("projection_clip", self.projection_clip)):
            require(clip >= 0, f"{name} is {clip}; must not be negative")
        batch, gates, units = self.batch(source), 4 - self.cifg, operands["input_weights"].shape[1]
        outputs = state.shape[1] if self.projection else units
        shapes: dict[str, Shape] = {
            "output_state": (batch, outputs),
            "cell_state": (batch, units),
            "input_weights": (gates, units, source.shape[-1]),
            "recurrent_weights": (gates, units, outputs),
            "bias": (gates, units),
            "peephole_weights": (gates - 1, units),
            "projection_weights": (outputs, units),
            "projection_bias": (outputs,),
            "norm_weights": (gates, units),
        }
        _require_shapes(operands, shapes)
        return [state.resized((*source.shape[:-1], outputs)), state.info, cell.info]


@dataclass(frozen=True, kw_only=True)
class Lstm(LstmBase):
    """One step on real numbers. `activation` is that of the cell gate and the cell state; ReLu1 clamps to [-1, 1]."""

    activation: Literal["TanH", "Sigmoid", "Linear", "ReLu", "ReLu1", "ReLu6"] = "TanH"

    def functions(self) -> tuple[GateFunction, ...]:
        if self.activation in CLAMPS:
            function = GateFunction("Clamp", CLAMPS[self.activation])
        else:
            function = GateFunction(self.activation.capitalize())
        return GateFunction("Sigmoid"), function, function

    def cell(self, node: Node, operands: dict[str, Array]) -> Cell:
        return RealCell(self, dict(node.operands), operands)


@dataclass(frozen=True, kw_only=True)
class QLstm(LstmBase):
    """One step in integers: 8-bit values and weights, and a 16-bit cell state.

    `gate_scales` are those of the four gates before layer normalization. `hidden` is the quantization of the result
    before any projection; by default, the output state's.
    """

    gate_scales: tuple[float, ...] = (2.0**-GATE_BITS,) * 4
    hidden: Quantization | None = None

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        valid = len(self.gate_scales) == 4 and all(0 < scale < math.inf for scale in self.gate_scales)
        require(valid, f"gate_scales is {self.gate_scales}; must be four positive numbers")
        return super().infer(inputs)

    def scales(self, node: Node) -> Scales:
        """The factors and limits between the stages of a step."""
        with np.errstate(over="ignore"):  # such a factor saturates
            return Scales(self, dict(node.operands), node.output)

    def cell(self, node: Node, operands: dict[str, Array]) -> Cell:
        return IntegerCell(self, self.scales(node), operands)


@dataclass(frozen=True, kw_only=True)
class UnidirectionalSequenceLstm(Sequential, Lstm, QLstm):
    """Lstm steps along the time axis, or QLstm steps if the bias is Signed32. The input is (batch, time, features).

    On real numbers it also has `lengths`, `gate_clip` and `activations`, as Rnn does. These are the functions of the
    gates, of the cell gate and of the cell state, whose argument is not clipped. With `input_forget` the forget gate is
    1 - input, and its weights are ignored.
    """

    usual_activations = ("Sigmoid", "Tanh", "Tanh")

    input_forget: bool = False

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        results = super().infer(inputs)
        self.require_valid(inputs)
        require(not (self.cifg and self.input_forget), "it has both cifg and input_forget; may have one")
        require(
            not self.activations or self.activation == "TanH", "it has both activation and activations; may have one"
        )
        return results

    def functions(self) -> tuple[GateFunction, ...]:
        gate, candidate, state = (Sequential if self.activations else Lstm).functions(self)
        return replace(gate, clip=self.gate_clip), replace(candidate, clip=self.gate_clip), replace(state, clip=None)

    def cell(self, node: Node, operands: dict[str, Array]) -> Cell:
        return (QLstm if is_integer(node) else Lstm).cell(self, node, operands)


@dataclass(frozen=True, kw_only=True)
class QuantizedLstm(Layer):
    """One step of a plain LSTM with fixed scales. Its weights take the input and the output state side by side."""

    operands = ("input", "output_state", "cell_state", "weights", "bias")
    results = ("output", "next_cell_state")

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source, state, cell = inputs[:3]
        require_rank("input", source, 2)
        require_rank("output_state", state, 2)
        (batch, features), units = source.shape, state.shape[1]
        shapes: dict[str, Shape] = {"weights": (4, units, features + units), "bias": (4, units)}
        shapes |= dict.fromkeys(("output_state", "cell_state"), (batch, units))
        _require_shapes(dict(zip(self.operands, inputs, strict=True)), shapes)
        return [state.info, cell.info]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        source, state, memory, weights, bias = arrays
        values = centred(np.hstack([source, state]), node.inputs[0]).astype(np.float64)
        sums = (values @ centred(weights, node.inputs[3]).swapaxes(1, 2)).astype(np.int64) + bias[:, None]
        scale = node.inputs[0].quantization.scale * node.inputs[3].quantization.scale * 2**GATE_BITS
        gates = saturated(Rescaler(*fixed_point(scale), negatives=False)(sums))  # LiteRT rounds both ties up here
        sigmoid, tanh = sigmoid_table(), tanh_table(GATE_BITS)
        memory = saturated(shifted(times(sigmoid[gates[0]], tanh[gates[2]]), 4) + times(sigmoid[gates[1]], memory))
        output = saturated(shifted(times(sigmoid[gates[3]], tanh[saturated(memory << 1)]), 8), 8)
        return [(output + 128).astype(np.uint8), memory.astype(np.int16)]

    def flops(self, node: Node) -> int:
        return 2 * node.inputs[3].size * node.output.shape[0]
