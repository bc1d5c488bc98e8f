"""Functions of the elements of several tensors."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from armnn_cl.ir.graph import Computation, Node, Trait, require
from armnn_cl.ir.rounding import UNCLAMPED, Clamp, quantize, saturate
from armnn_cl.ir.tensor import Array, DataType, Tensor, TensorInfo
from armnn_cl.layers import quantized_functions as quantized
from armnn_cl.layers.aliases import alias
from armnn_cl.layers.checked import Checked
from armnn_cl.layers.elementwise import Binary, Elementwise, broadcast, convert, is_integer, real
from armnn_cl.layers.quantized_functions import steps_of
from armnn_cl.layers.real import Real

Combine = Callable[[Array, Array], Array]


def _truncated_quotient(left: Array, right: Array) -> Array:
    return np.asarray((left - np.fmod(left, right)) // right)


def _integer_power(base: Array, exponent: Array) -> Array:
    """A negative exponent gives the truncated fraction: zero, unless the base is 1 or -1."""
    powers = np.power(base, np.where(exponent < 0, exponent % 2, exponent).astype(base.dtype))
    return np.where((exponent >= 0) | (np.abs(base) == 1), powers, 0)


_ON_REALS: dict[str, Combine] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "SqDiff": lambda left, right: np.square(left - right),
    "Power": np.power,
    "FloorDiv": lambda left, right: np.floor(np.divide(left, right, dtype=np.float64)),
    "FloorMod": np.mod,
    "TruncMod": np.fmod,
    "Atan2": np.arctan2,
}
_ON_INTEGERS: dict[str, Combine] = _ON_REALS | {
    "Div": _truncated_quotient,
    "Power": _integer_power,
    "FloorDiv": np.floor_divide,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "LeftShift": lambda left, right: np.where((right >= 0) & (right < 8 * left.itemsize), left << right, 0),
    "RightShift": lambda left, right: left >> np.clip(right, 0, 8 * left.itemsize - 1).astype(left.dtype),
}
_ON_STEPS: dict[str, Callable[[Array, Array, Tensor, Tensor, Tensor], Array]] = {
    "Add": quantized.add,
    "Sub": functools.partial(quantized.add, sign=-1),
    "Mul": quantized.multiply,
    "Div": quantized.divide,
}
_ON_8_BIT_STEPS = _ON_STEPS | {"SqDiff": quantized.squared_difference}
_STEPPED = Trait.CARRIES | Trait.ABSOLUTE | Trait.APPROXIMATES | Trait.AMPLIFIES
_TRAITS = {
    **dict.fromkeys(("Maximum", "Minimum"), Trait.PICKS),
    **dict.fromkeys(("FloorDiv", "FloorMod", "TruncMod"), _STEPPED),
    "SqDiff": Trait.CARRIES | Trait.GROWS,
    "Atan2": Trait.SINGULAR | Trait.APPROXIMATES,
}


def _power_traits(exponents: Array | None) -> Trait:
    """A constant exponent tells whether the power is like a square, a root or a reciprocal."""
    growing, rooting = Trait.CARRIES | Trait.GROWS, Trait.SINGULAR | Trait.INVERTS
    if exponents is None:
        return growing | rooting
    return (growing if np.any(exponents >= 1) else Trait.NONE) | (rooting if np.any(exponents < 1) else Trait.NONE)


@dataclass(frozen=True, kw_only=True)
class ElementwiseBinary(Binary, Checked):
    """Combines two tensors, which broadcast as in numpy, and clamps the result.

    Integers wrap, and their Div truncates. An integer or quantized divisor of zero raises InputError. FloorMod has
    the sign of the divisor, and TruncMod that of the dividend. RightShift clamps its count to the type's bits; beyond
    them LeftShift gives zero.
    """

    operation: Literal[
        "Add", "Sub", "Mul", "Div", "Maximum", "Minimum", "SqDiff", "Power", "FloorDiv", "FloorMod", "Atan2",
        "BitwiseXor", "RightShift", "TruncMod", "BitwiseAnd", "BitwiseOr", "LeftShift",
    ]  # fmt: skip
    clamp: Clamp = UNCLAMPED

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        self._check(node, arrays[1])
        return super().compute(node, arrays)

    def bind(self, node: Node) -> Computation:
        return functools.partial(self.compute, node) if self._problem(node) else super().bind(node)

    def _problem(self, node: Node) -> str | None:
        divides = self.operation in ("Div", "FloorDiv", "FloorMod", "TruncMod") and node.inputs[1].dtype.kind in "iu"
        return "an integer is divided by zero" if divides and node.output.size else None

    def _accepts(self, node: Node, values: Array) -> bool:
        return bool(np.all(values != node.inputs[1].quantization.zero_point))

    def traits(self, node: Node) -> Trait:
        first, second = node.inputs
        if self.operation == "Power":
            return _power_traits(second.value) | Trait.APPROXIMATES
        if self.operation == "Div" and second.value is None:
            return Trait.CARRIES | Trait.SINGULAR | Trait.INVERTS
        squares = self.operation == "Mul" and first is second
        return _TRAITS.get("SqDiff" if squares else self.operation, Trait.CARRIES)

    def has_long_code(self, node: Node) -> bool:
        divides_integers = self.operation in ("Div", "FloorDiv") and node.output.dtype.kind != "f"
        return divides_integers or self.operation in ("Power", "FloorMod", "TruncMod", "Atan2")

    def apply(self, node: Node, first: Array, second: Array) -> Array:
        (left, right), result = node.inputs, node.output
        if is_integer(result):
            values = np.asarray(_ON_INTEGERS[self.operation](first, second), result.dtype)
            return values if self.clamp == UNCLAMPED else np.clip(values, *convert(np.array(self.clamp), result.dtype))
        on_steps = (_ON_8_BIT_STEPS if result.dtype.itemsize == 1 else _ON_STEPS).get(self.operation)
        if result.quantized and on_steps:
            steps = on_steps(steps_of(first, left), steps_of(second, right), left, right, result)
            return saturate(steps, result, self.clamp)
        values = _ON_REALS[self.operation](real(first, left), real(second, right))
        return quantize(np.asarray(values if self.clamp == UNCLAMPED else np.clip(values, *self.clamp)), result)


@alias(ElementwiseBinary, "Add")
def Addition(*, clamp: Clamp = UNCLAMPED) -> ElementwiseBinary:
    """input + other."""
    return ElementwiseBinary(operation="Add", clamp=clamp)


@alias(ElementwiseBinary, "Sub")
def Subtraction(*, clamp: Clamp = UNCLAMPED) -> ElementwiseBinary:
    """input - other."""
    return ElementwiseBinary(operation="Sub", clamp=clamp)


@alias(ElementwiseBinary, "Mul")
def Multiplication(*, clamp: Clamp = UNCLAMPED) -> ElementwiseBinary:
    """input * other."""
    return ElementwiseBinary(operation="Mul", clamp=clamp)


@alias(ElementwiseBinary, "Div")
def Division(*, clamp: Clamp = UNCLAMPED) -> ElementwiseBinary:
    """input / other."""
    return ElementwiseBinary(operation="Div", clamp=clamp)


@alias(ElementwiseBinary, "Maximum")
def Maximum() -> ElementwiseBinary:
    """The larger of two elements."""
    return ElementwiseBinary(operation="Maximum")


@alias(ElementwiseBinary, "Minimum")
def Minimum() -> ElementwiseBinary:
    """The smaller of two elements."""
    return ElementwiseBinary(operation="Minimum")


_COMPARISONS: dict[str, Combine] = {
    "Equal": np.equal,
    "NotEqual": np.not_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
}


@dataclass(frozen=True, kw_only=True)
class Comparison(Binary):
    """Compares two tensors, which broadcast as in numpy. The result is Boolean."""

    operation: Literal["Equal", "NotEqual", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"]

    def traits(self, node: Node) -> Trait:
        return Trait.COMPARES

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        return [TensorInfo(broadcast(inputs), DataType.Boolean)]

    def apply(self, node: Node, first: Array, second: Array) -> Array:
        return _COMPARISONS[self.operation](*map(self._comparable, (first, second), node.inputs))

    def _comparable(self, values: Array, tensor: Tensor) -> Array:
        if tensor.quantized and (tensor.dtype.itemsize == 1 or self.operation in ("Equal", "NotEqual")):
            return quantized.comparable(steps_of(values, tensor), tensor)
        return values if is_integer(tensor) else real(values, tensor)


_LOGIC: dict[str, Combine] = {"LogicalAnd": np.logical_and, "LogicalOr": np.logical_or, "LogicalXor": np.logical_xor}


@dataclass(frozen=True, kw_only=True)
class LogicalBinary(Binary):
    """Combines two Boolean tensors, which broadcast as in numpy."""

    operation: Literal["LogicalAnd", "LogicalOr", "LogicalXor"]

    def apply(self, node: Node, first: Array, second: Array) -> Array:
        return _LOGIC[self.operation](first, second)


@dataclass(frozen=True, kw_only=True)
class Prelu(Binary):
    """input, or alpha * input below zero. The two broadcast as in numpy."""

    operands = ("input", "alpha")

    def apply(self, node: Node, first: Array, second: Array) -> Array:
        (source, alpha), result = node.inputs, node.output
        if not source.quantized:
            values = real(first, source)
            return quantize(np.where(values >= 0, values, values * real(second, alpha)), result)
        steps = steps_of(first, source)
        below = quantized.multiply(steps, steps_of(second, alpha), source, alpha, result)
        return saturate(np.where(steps >= 0, quantized.rescaled(steps, source, result), below), result)


@dataclass(frozen=True, kw_only=True)
class Where(Elementwise):
    """input where the condition holds, else other. All three broadcast as in numpy."""

    operands = ("condition", "input", "other")

    def traits(self, node: Node) -> Trait:
        return Trait.PICKS

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        return [inputs[1].resized(broadcast(inputs))]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        condition, chosen, other = arrays
        return [np.where(condition, chosen, other)]


@dataclass(frozen=True, kw_only=True)
class BatchNormalization(Real, Elementwise):
    """(input - mean) * gamma / sqrt(variance + epsilon) + beta, with one of each for each index of the last axis."""

    operands = ("input", "mean", "variance", "beta", "gamma")

    epsilon: float = 1e-4

    def traits(self, node: Node) -> Trait:
        return Trait.CARRIES | Trait.SUMS

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source = inputs[0]
        require(source.shape, "input is a scalar; must have channels")
        for role, tensor in zip(self.operands[1:], inputs[1:], strict=True):
            require(
                tensor.shape == source.shape[-1:], f"{role} has the shape {tensor.shape}; must be {source.shape[-1:]}"
            )
        return [source.info]

    def factors(self, variance: Array, gamma: Array) -> Array:
        """What each channel is multiplied by."""
        with np.errstate(all="ignore"):
            return np.asarray(gamma / np.sqrt(variance + np.float32(self.epsilon)))

    def real(self, node: Node, *values: Array) -> Array:
        source, mean, variance, beta, gamma = values
        return np.asarray((source - mean) * self.factors(variance, gamma) + beta)

    def flops(self, node: Node) -> int:
        return 3 * node.output.size
