"""One step of an LSTM in numpy: on real numbers, and in integers.

Gates are counted from the end, so that their numbers hold with and without an input gate.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

from armnn_cl.ir.graph import Node
from armnn_cl.ir.rounding import UNCLAMPED, Clamp, Rescaler, fixed_point, quantize
from armnn_cl.ir.tensor import Array, DataType, Tensor
from armnn_cl.layers.fixed_point import GATE_BITS, ONE, inverse_root, saturated, shifted, sigmoid_table, tanh_table
from armnn_cl.layers.recurrent import real_operands

if TYPE_CHECKING:
    from armnn_cl.layers.lstm import Lstm, QLstm

INPUT, FORGET, CELL, OUTPUT = -4, -3, -2, -1
PEEPHOLES = {INPUT: -3, FORGET: -2, OUTPUT: -1}
CLAMPS: dict[str, Clamp] = {"Linear": UNCLAMPED, "ReLu": (0.0, math.inf), "ReLu1": (-1.0, 1.0), "ReLu6": (0.0, 6.0)}
NORM_EPSILON = 1e-8


def is_integer(node: Node) -> bool:
    """Whether an LSTM computes in integers."""
    return dict(node.operands)["bias"].data_type == DataType.Signed32


def _products(values: Array, weights: Array) -> Array:
    """Rows times the weights of each gate, as (..., gate, unit)."""
    rows, (gates, units, depth) = values.shape[:-1], weights.shape
    sums = values.reshape(math.prod(rows), depth) @ weights.reshape(gates * units, depth).T
    return np.asarray(sums).reshape(*rows, gates, units)


def _clipped(values: Array, clip: float) -> Array:
    return np.clip(values, -float(clip), float(clip)) if clip else values


class RealCell:
    """Computes in float32, unless the tensors are doubles."""

    def __init__(self, layer: "Lstm", tensors: dict[str, Tensor], operands: dict[str, Array]) -> None:
        self._layer, self._functions = layer, layer.functions()
        self._operands = real_operands(tensors, operands)
        self.states = self._operands["output_state"], self._operands["cell_state"]

    @staticmethod
    def stored(values: Array, tensor: Tensor) -> Array:
        """Values in a result's type."""
        return quantize(values, tensor)

    def input_sums(self) -> Array:
        """The input's share of the gates, for all steps."""
        return _products(self._operands["input"], self._operands["input_weights"])

    def step(self, sums: Array, states: tuple[Array, ...]) -> tuple[Array, ...]:
        """The next output state and cell state."""
        state, memory = states
        layer, operands = self._layer, self._operands
        sums = sums + _products(state, operands["recurrent_weights"])
        gate, candidate, activation = self._functions
        if getattr(layer, "input_forget", False):
            admit = gate(self._gate(INPUT, sums, memory))
            forget = 1 - admit
        else:
            forget = gate(self._gate(FORGET, sums, memory))
            admit = 1 - forget if layer.cifg else gate(self._gate(INPUT, sums, memory))
        memory = _clipped(forget * memory + admit * candidate(self._gate(CELL, sums, memory)), layer.cell_clip)
        hidden = gate(self._gate(OUTPUT, sums, memory)) * activation(memory)
        if not layer.projection:
            return hidden, memory
        projected = hidden @ operands["projection_weights"].T + operands["projection_bias"]
        return _clipped(projected, layer.projection_clip), memory

    def _gate(self, gate: int, sums: Array, memory: Array) -> Array:
        values, operands = sums[:, gate], self._operands
        if self._layer.peephole and gate in PEEPHOLES:
            values = values + operands["peephole_weights"][PEEPHOLES[gate]] * memory
        if self._layer.layer_norm:
            deviation = np.sqrt(values.var(1, keepdims=True) + np.float32(NORM_EPSILON))
            values = (values - values.mean(1, keepdims=True)) / deviation * operands["norm_weights"][gate]
        return np.asarray(values + operands["bias"][gate])


class Scales:
    """What an integer step derives from its tensors' quantization. The factors are worked out in float32."""

    def __init__(self, layer: "QLstm", tensors: dict[str, Tensor], output: Tensor) -> None:
        def scale(role: str) -> Array:
            return np.array(tensors[role].quantization.scales if role in tensors else (1,), np.float32)

        gates = np.array(layer.gate_scales if layer.layer_norm else (2.0**-GATE_BITS,) * 4, np.float32)
        gates = gates[int(layer.cifg) :]
        hidden = layer.hidden or tensors["output_state"].quantization
        self.input = scale("input_weights") * scale("input") / gates
        self.recurrent = scale("recurrent_weights") * scale("output_state") / gates
        self.peephole = scale("peephole_weights") * scale("cell_state") / np.delete(gates, CELL)
        norms = np.broadcast_to(scale("norm_weights"), gates.shape)
        multipliers, exponents = fixed_point(norms)
        # For each gate: a multiplier, its exponent, and what stands in for a variance below 1.
        self.norms = np.stack([multipliers, exponents + GATE_BITS, np.clip(norms * 10000, 1, 2**30).astype(int)], 1)
        self.hidden = np.array([2.0**-30 / hidden.scale], np.float32)
        self.projection = scale("projection_weights") * np.float32(hidden.scale) / scale("output_state")
        self.input_zero, self.state_zero = (tensors[role].quantization.zero_point for role in ("input", "output_state"))
        self.hidden_zero = hidden.zero_point
        self.cell_bits = -round(math.log2(tensors["cell_state"].quantization.scale))
        self.cell_limits = _limits(layer.cell_clip, tensors["cell_state"])
        self.output_limits = _limits(layer.projection_clip, output)


def _limits(clip: float, tensor: Tensor) -> tuple[int, int]:
    """A clip is cut to whole steps, and applies to stored values, whatever their zero point."""
    limits = np.iinfo(tensor.dtype)
    steps = int(min(float(np.float32(clip) / np.float32(tensor.quantization.scale)), limits.max))
    return (-steps, steps) if steps else (limits.min, limits.max)


def _rescaler(scales: Array) -> Rescaler:
    """For values whose last two axes are (gate, unit), or for any if there is one scale."""
    return Rescaler(*fixed_point(scales[:, None]))


def _whole(sums: Array) -> Array:
    return sums.astype(np.int64).astype(np.int32)


class IntegerCell:
    """Gates have 16 bits, and saturate after each term. Products are summed in float64, where they are exact."""

    def __init__(self, layer: "QLstm", scales: Scales, operands: dict[str, Array]) -> None:
        self._layer, self._scales, self._operands = layer, scales, operands
        self._recurrent = operands["recurrent_weights"].astype(np.float64), _rescaler(scales.recurrent)
        self._peepholes = [_rescaler(scale) for scale in scales.peephole[:, None]]
        self._to_hidden, self._to_state = _rescaler(scales.hidden), _rescaler(scales.projection)
        self.states = operands["output_state"].astype(np.int64), operands["cell_state"].astype(np.int64)

    @staticmethod
    def stored(values: Array, tensor: Tensor) -> Array:
        """Values in a result's type."""
        return values.astype(tensor.dtype)

    def input_sums(self) -> Array:
        """The input's share of the gates, for all steps. The bias is in it, unless it follows a normalization."""
        operands = self._operands
        sums = _products(operands["input"].astype(np.float64) - self._scales.input_zero, operands["input_weights"])
        biased = sums if self._layer.layer_norm else sums + operands["bias"]
        return saturated(_rescaler(self._scales.input)(_whole(biased)))

    def step(self, sums: Array, states: tuple[Array, ...]) -> tuple[Array, ...]:
        """The next output state and cell state."""
        state, memory = states
        layer, scales, operands, sigmoid = self._layer, self._scales, self._operands, sigmoid_table()
        weights, rescale = self._recurrent
        sums = saturated(sums + rescale(_whole(_products(state - scales.state_zero, weights))))
        forget = sigmoid[self._gate(FORGET, sums, memory)]
        admit = ONE - forget if layer.cifg else sigmoid[self._gate(INPUT, sums, memory)]
        update = shifted(admit * tanh_table(GATE_BITS)[self._gate(CELL, sums, memory)], 30 - scales.cell_bits)
        memory = np.clip(shifted(forget * memory, 15) + update, *scales.cell_limits)
        product = sigmoid[self._gate(OUTPUT, sums, memory)] * tanh_table(scales.cell_bits)[memory]
        hidden = saturated(self._to_hidden(_whole(product)) + scales.hidden_zero, 8)
        if not layer.projection:
            return hidden, memory
        projected = (hidden - float(scales.hidden_zero)) @ operands["projection_weights"].T
        state = self._to_state(_whole(projected + operands["projection_bias"])) + scales.state_zero
        return np.clip(state, *scales.output_limits), memory

    def _gate(self, gate: int, sums: Array, memory: Array) -> Array:
        values = sums[:, gate]
        if self._layer.peephole and gate in PEEPHOLES:
            row = PEEPHOLES[gate]
            values = saturated(values + self._peepholes[row](_whole(memory * self._operands["peephole_weights"][row])))
        return self._normalized(gate, values) if self._layer.layer_norm else values

    def _normalized(self, gate: int, values: Array) -> Array:
        """The mean and the normalized values have 10 fractional bits."""
        units, total = values.shape[1], values.sum(1, keepdims=True)
        multiplier, exponent, guard = self._scales.norms[gate]
        mean = np.sign(total) * (np.abs(total << 10) // units)
        variance = ((values * values).sum(1, keepdims=True) * (2**20 // units) - mean * mean) >> 20
        normal = Rescaler(*inverse_root(np.where(variance < 1, guard, variance)))((values << 10) - mean)
        weighted = _whole(normal * self._operands["norm_weights"][gate] + self._operands["bias"][gate])
        return saturated(Rescaler(multiplier, exponent)(_whole(shifted(weighted.astype(np.int64), 10))))
