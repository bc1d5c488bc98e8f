"""What the recurrent layers share. They are pure: the states are inputs, and the next states further results."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Protocol

import numpy as np

from armnn_cl.ir.graph import Layer, Node, Trait, require
from armnn_cl.ir.rounding import dequantize
from armnn_cl.ir.tensor import Array, Shape, Tensor
from armnn_cl.layers.checked import Checked
from armnn_cl.layers.gate_functions import DEFAULTS, GateFunction, with_parameters


class Cell(Protocol):
    """The arithmetic of one step, in numpy."""

    @property
    def states(self) -> tuple[Array, ...]:
        """The states before the first step, the output state first."""

    def input_sums(self) -> Array:
        """Return the input's share of the gates, for all steps."""

    def step(self, sums: Array, states: tuple[Array, ...]) -> tuple[Array, ...]:
        """Return the next states."""

    def stored(self, values: Array, tensor: Tensor) -> Array:
        """Return values in a result's type."""


def real_operands(tensors: dict[str, Tensor], operands: dict[str, Array]) -> dict[str, Array]:
    """Return the operands as float32, except that doubles stay doubles."""
    return {role: x if x.dtype == np.float64 else dequantize(x, tensors[role]) for role, x in operands.items()}


def require_shapes(operands: dict[str, Tensor], shapes: dict[str, Shape]) -> None:
    """Reject operands that do not have the shapes given for their roles."""
    for role, tensor in operands.items():
        shape, axis = shapes.get(role, tensor.shape), tensor.quantization.axis
        require(tensor.shape == shape, f"{role} has the shape {tensor.shape}; must be {shape}")
        require(axis in (None, 0), f"{role} is quantized along axis {axis}; must be 0")


@dataclass(frozen=True, kw_only=True)
class Recurrent(Layer):
    """A layer that takes its states through one step, or through several if it is also `Sequential`."""

    computes_stepwise = True

    rank: ClassVar[int] = 2

    def traits(self, node: Node) -> Trait:
        return Trait.MULTIPLIES | Trait.AMPLIFIES | Trait.NEAR_ONE

    def batch(self, source: Tensor) -> int:
        """Return how many independent rows the input has."""
        return source.shape[0]

    def steps(self, source: Tensor) -> int:
        """Return how many steps the input has."""
        return 1

    def by_step(self, values: Array) -> Array:
        """Return a view of the input or the output whose first axis is the order of the steps."""
        return values[None]

    def functions(self) -> tuple[GateFunction, ...]:
        """Return the activation functions of a step on real numbers, that of the gates first."""
        raise NotImplementedError

    def cell(self, node: Node, operands: dict[str, Array]) -> Cell:
        """Return the arithmetic of a step."""
        raise NotImplementedError

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        operands = dict(zip(self.roles(), arrays, strict=True))
        lengths = operands.pop("lengths", None)
        cell = self.cell(node, operands)
        states = cell.states
        output = np.empty(node.output.shape, states[0].dtype)
        rows, sums = self.by_step(output), self.by_step(cell.input_sums())
        times = range(len(rows))[:: -1 if isinstance(self, Sequential) and self.reverse else 1]
        for turn, time in enumerate(times):
            following = cell.step(sums[turn], states)
            if lengths is None:
                states, rows[turn] = following, following[0]
            else:
                going = time < lengths[:, None]
                states = tuple(np.where(going, new, old) for new, old in zip(following, states, strict=True))
                rows[turn] = np.where(going, states[0], 0)
        if lengths is not None:
            states = tuple(np.where(lengths[:, None] > 0, state, 0) for state in states)
        return list(map(cell.stored, (output, *states), node.outputs))

    def flops(self, node: Node) -> int:
        weights = sum(tensor.size for role, tensor in node.operands if role.endswith("weights"))
        return 2 * weights * math.prod(node.output.shape[:-1])


@dataclass(frozen=True, kw_only=True)
class Sequential(Recurrent, Checked):
    """A recurrent layer that steps along a time axis. The input is (batch, time, features), unless `time_major`."""

    rank = 3
    usual_activations: ClassVar[tuple[str, ...]]

    time_major: bool = False
    reverse: bool = False  # whether the last step comes first
    lengths: bool = False  # whether a last operand gives each row's length
    gate_clip: float | None = None
    activations: tuple[str, ...] = ()
    activation_alpha: tuple[float, ...] = ()
    activation_beta: tuple[float, ...] = ()

    def roles(self) -> tuple[str, ...]:
        return super().roles() + ("lengths",) * self.lengths

    def batch(self, source: Tensor) -> int:
        return source.shape[int(self.time_major)]

    def steps(self, source: Tensor) -> int:
        return source.shape[int(not self.time_major)]

    def by_step(self, values: Array) -> Array:
        return (values if self.time_major else values.swapaxes(0, 1))[:: -1 if self.reverse else 1]

    def functions(self) -> tuple[GateFunction, ...]:
        named = with_parameters(self.activations or self.usual_activations, self.activation_alpha, self.activation_beta)
        return tuple(replace(function, clip=self.gate_clip) for function in named)

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        self._check(node, arrays[-1])
        return super().compute(node, arrays)

    def _problem(self, node: Node) -> str | None:
        return "a row's length is negative, or more than the number of steps" if self.lengths else None

    def _known(self, node: Node) -> Array | None:
        return None  # even constant lengths are right only for some numbers of steps

    def _accepts(self, node: Node, values: Array) -> bool:
        return bool(np.all((values >= 0) & (values <= self.steps(node.inputs[0]))))

    def require_valid(self, inputs: Sequence[Tensor]) -> None:
        """Reject invalid values of the fields above, and lengths that are not one for each row."""
        count, clip = len(self.usual_activations), self.gate_clip
        require(len(self.activations) in (0, count), f"it has {len(self.activations)} activations; must have {count}")
        for name in self.activations:
            require(name in DEFAULTS, f"an activation is {name!r}; must be one of {', '.join(DEFAULTS)}")
        require(clip is None or clip >= 0, f"gate_clip is {clip}; must not be negative")
        if self.lengths:
            require_shapes({"lengths": inputs[-1]}, {"lengths": (self.batch(inputs[0]),)})
