"""Functions of one element."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from armnn_cl.ir.graph import Node, Trait
from armnn_cl.ir.rounding import Clamp, quantize, saturate
from armnn_cl.ir.tensor import Array, Quantization, Tensor
from armnn_cl.layers import quantized_functions as quantized
from armnn_cl.layers.aliases import alias
from armnn_cl.layers.elementwise import Unary, convert, is_integer, real
from armnn_cl.layers.quantized_functions import Function, scale_of, steps_of

_ERF_KNOTS, _ERF_REACH = 2048, 6  # knots in each unit, and from where erf is 1 in float64


@functools.cache
def _erf_knots() -> tuple[Array, Array]:
    points = np.arange(_ERF_KNOTS * _ERF_REACH + 1) / _ERF_KNOTS
    return np.array([math.erf(point) for point in points]), 2 / math.sqrt(math.pi) * np.exp(-(points**2))


def _erf(x: Array) -> Array:
    """numpy has none. Taylor's series to the second order, from the nearest knot, is within 1e-11."""
    values, slopes = _erf_knots()
    size = np.minimum(np.abs(x).astype(np.float64), _ERF_REACH)
    nearest = np.rint(np.fmin(size, _ERF_REACH) * _ERF_KNOTS)
    index, point = nearest.astype(np.intp), nearest / _ERF_KNOTS
    offset = size - point
    return np.asarray(np.copysign(values.take(index) + slopes.take(index) * offset * (1 - point * offset), x))


_ACTIVATIONS: dict[str, Callable[[Array, float, float], Array]] = {
    "Sigmoid": lambda x, a, b: 1 / (1 + np.exp(-x)),
    "TanH": lambda x, a, b: a * np.tanh(b * x),
    "Linear": lambda x, a, b: a * x + b,
    "ReLu": lambda x, a, b: np.maximum(x, 0),
    "BoundedReLu": lambda x, a, b: np.clip(x, b, a),
    "SoftReLu": lambda x, a, b: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    "LeakyReLu": lambda x, a, b: np.maximum(x, 0) + a * np.minimum(x, 0),
    "Abs": lambda x, a, b: np.abs(x),
    "Sqrt": lambda x, a, b: np.sqrt(x),
    "Square": lambda x, a, b: x * x,
    "Elu": lambda x, a, b: np.maximum(x, 0) + a * np.expm1(np.minimum(x, 0)),
    "HardSwish": lambda x, a, b: x * np.clip(x + 3, 0, 6) / 6,
    "Gelu": lambda x, a, b: 0.5 * x * (1 + _erf(x * math.sqrt(0.5))).astype(x.dtype),
    "ApproximateGelu": lambda x, a, b: 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))),
    "HardSigmoid": lambda x, a, b: np.clip(a * x + b, 0, 1),
    "Swish": lambda x, a, b: x / (1 + np.exp(-a * x)),
}
_USUAL_PARAMETERS = {"BoundedReLu": (6.0, 0.0), "TanH": (1.0, 1.0), "LeakyReLu": (0.01, 0.0), "HardSigmoid": (0.2, 0.5)}
_TRAITS = {  # of both classes' functions; any other only carries
    **dict.fromkeys(("ReLu", "BoundedReLu", "Abs", "Neg"), Trait.PICKS),
    **dict.fromkeys(("Sigmoid", "HardSigmoid"), Trait.PROBABILITIES),
    **dict.fromkeys(("TanH", "Erf", "Atan", "Asinh"), Trait.NONE),
    **dict.fromkeys(("Square", "Exp", "Expm1", "Sinh", "Cosh"), Trait.CARRIES | Trait.GROWS),
    **dict.fromkeys(("Sqrt", "Log", "Log1p", "Asin", "Acos", "Acosh", "Atanh"), Trait.SINGULAR),
    **dict.fromkeys(("Floor", "Ceil", "Round"), Trait.CARRIES | Trait.ABSOLUTE),
    **dict.fromkeys(("Sin", "Cos", "Tan"), Trait.ABSOLUTE),
    "Rsqrt": Trait.SINGULAR | Trait.INVERTS,
    "Sign": Trait.COMPARES,
}
_EXACT = {"Abs", "Neg", "ReLu", "Square"}
_LONG = {"Erf", "Gelu", "SoftReLu", "Expm1", "Log1p"}
_LONG |= {"Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"}


def _traits_of(function: str) -> Trait:
    return _TRAITS.get(function, Trait.CARRIES) | (Trait.NONE if function in _EXACT else Trait.APPROXIMATES)


@dataclass(frozen=True, kw_only=True)
class Activation(Unary):
    """BoundedReLu clamps to [b, a]; TanH is a * tanh(b * x); Linear is a * x + b; LeakyReLu and Elu scale by a below 0.

    ApproximateGelu is Gelu with a tanh in the place of erf. HardSigmoid clamps a * x + b to [0, 1].
    Swish is x * sigmoid(a * x).
    """

    operation: Literal[
        "Sigmoid", "TanH", "Linear", "ReLu", "BoundedReLu", "SoftReLu", "LeakyReLu", "Abs", "Sqrt", "Square", "Elu",
        "HardSwish", "Gelu", "ApproximateGelu", "HardSigmoid", "Swish",
    ] = "ReLu"  # fmt: skip
    a: float | None = None
    b: float | None = None

    def traits(self, node: Node) -> Trait:
        return _traits_of(self.operation)

    def has_long_code(self, node: Node) -> bool:
        return self.operation in _LONG

    def quantizes_floats(self, node: Node) -> bool:
        return self.operation == "Gelu" and node.inputs[0].dtype.itemsize > 1

    def numbers(self) -> tuple[float, ...]:
        return self.parameters if self.operation == "Linear" else ()

    @property
    def parameters(self) -> tuple[float, float]:
        """(a, b), with the usual values for those that are not given."""
        a, b = _USUAL_PARAMETERS.get(self.operation, (1.0, 0.0))
        return a if self.a is None else float(self.a), b if self.b is None else float(self.b)

    @property
    def clamp(self) -> Clamp | None:
        """The limits, if the function is only a clamp."""
        a, b = self.parameters
        return {"ReLu": (0.0, np.inf), "BoundedReLu": (b, a)}.get(self.operation)

    def apply(self, node: Node, values: Array) -> Array:
        source, result = node.inputs[0], node.output
        if not source.quantized:
            return convert(np.asarray(self._function(real(values, source))), result.dtype)
        steps, operation = steps_of(values, source), self.operation
        if self.clamp:
            return saturate(quantized.rescaled(steps, source, result), result, self.clamp)
        if operation == "LeakyReLu":
            return saturate(quantized.leaky_relu(steps, source, result, self.parameters[0]), result)
        if operation == "HardSwish" and source.dtype.itemsize == 1 and scale_of(source) < 128 * scale_of(result):
            return saturate(quantized.hard_swish(steps, source, result), result)
        if _is_symmetric16(source, result):
            plain = operation == "Sigmoid" or (operation == "TanH" and self.parameters == (1, 1))
            if plain and result.quantization == Quantization(2**-15):
                return saturate(quantized.sigmoid16(steps, source, tanh=operation == "TanH"), result)
            if operation in ("Gelu", "ApproximateGelu"):
                return saturate(quantized.interpolated(self._function, steps, source, result), result)
        return _rounded(self._function(real(values, source)), result)

    def _function(self, values: Array) -> Array:
        return _ACTIVATIONS[self.operation](values, *self.parameters)


_EXACT_FOR_INTEGERS: dict[str, Function] = {
    "Abs": np.abs,
    "Neg": np.negative,
    "Sign": np.sign,
    "LogicalNot": np.logical_not,
}
_FUNCTIONS: dict[str, Function] = _EXACT_FOR_INTEGERS | {
    "Exp": np.exp,
    "Sqrt": np.sqrt,
    "Rsqrt": lambda x: 1 / np.sqrt(x),
    "Log": np.log,
    "Sin": np.sin,
    "Cos": np.cos,
    "Tan": np.tan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
    "Expm1": np.expm1,
    "Log1p": np.log1p,
    "Ceil": np.ceil,
    "Floor": np.floor,
    "Round": np.rint,
    "Erf": _erf,
}


@dataclass(frozen=True, kw_only=True)
class ElementwiseUnary(Unary):
    """A function without parameters. Round takes ties to even. Integer results, and a quantized Sqrt, are truncated."""

    operation: Literal[
        "Abs", "Exp", "Sqrt", "Rsqrt", "Neg", "LogicalNot", "Log", "Sin", "Cos", "Ceil", "Floor", "Round", "Sign",
        "Erf", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "Expm1", "Log1p",
    ]  # fmt: skip

    def traits(self, node: Node) -> Trait:
        return _traits_of(self.operation)

    def has_long_code(self, node: Node) -> bool:
        return self.operation in _LONG

    def apply(self, node: Node, values: Array) -> Array:
        source, result, operation = node.inputs[0], node.output, self.operation
        function = _FUNCTIONS[operation]
        if is_integer(source) and operation in _EXACT_FOR_INTEGERS:
            return function(values)
        if not source.quantized:
            return convert(np.asarray(function(real(values, source))), result.dtype)
        steps = steps_of(values, source)
        if operation == "Abs":
            return saturate(quantized.rescaled(np.abs(steps), source, result), result)
        if operation == "Sqrt":
            return saturate(np.trunc(quantized.bounded(np.sqrt(real(values, source)) / scale_of(result))), result)
        if operation == "Rsqrt" and source.dtype.itemsize == 1:
            return saturate(quantized.inverse_root(steps, source, result), result)
        if operation in ("Exp", "Log", "Rsqrt") and _is_symmetric16(source, result):
            knots = functools.partial(self._at_knots, scale=scale_of(result))
            return saturate(quantized.interpolated(knots, steps, source, result), result)
        return _rounded(function(real(values, source)), result)

    def _at_knots(self, x: Array, scale: np.float32) -> Array:
        """Correctly rounded, since 16 bits show a last place. Outside its domain, the result's nearest end."""
        if self.operation == "Rsqrt":
            return np.where(x > 0, _FUNCTIONS["Rsqrt"](x), np.float32(32767) * scale)
        values = _FUNCTIONS[self.operation](x.astype(np.float64)).astype(np.float32)
        return np.where(x > 0, values, np.float32(-32768) * scale) if self.operation == "Log" else values


def _is_symmetric16(*tensors: Tensor) -> bool:
    return all(tensor.dtype == np.int16 and tensor.quantization.zero_point == 0 for tensor in tensors)


def _rounded(values: Array, result: Tensor) -> Array:
    if result.dtype.itemsize > 1:
        return quantize(np.asarray(values), result)
    return saturate(quantized.nearest(values, result), result)


@alias(ElementwiseUnary, "Floor")
def Floor() -> ElementwiseUnary:
    """Rounds down."""
    return ElementwiseUnary(operation="Floor")
