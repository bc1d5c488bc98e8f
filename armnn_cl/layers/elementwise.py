"""Layers that compute each element on its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from armnn_cl.errors import ModelError
from armnn_cl.graph import Layer, Node
from armnn_cl.rounding import (
    ADDITION_HEADROOM,
    UNCLAMPED,
    Clamp,
    addition_scales,
    dequantize,
    product_scale,
    quantize,
    rescale,
    saturate,
)
from armnn_cl.tensor import Array, Tensor, TensorInfo


def stored_values(tensor: Tensor) -> Array:
    """Every value of an 8-bit tensor, in the order of its byte."""
    return np.arange(256, dtype=np.uint8).view(tensor.dtype)


@dataclass(frozen=True, kw_only=True)
class Elementwise(Layer):
    """A layer that a kernel can apply to its results before it stores them."""


@dataclass(frozen=True, kw_only=True)
class Unary(Elementwise):
    """A function of one element. On 8-bit tensors it is a table."""

    def apply(self, node: Node, values: Array) -> Array:
        """The function, from stored values to stored values."""
        raise NotImplementedError

    def table(self, node: Node) -> Array:
        """The result for each byte of the input."""
        return self.apply(node, stored_values(node.inputs[0]))

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        if arrays[0].itemsize == 1 and node.inputs[0].quantization.axis is None:
            return [self.table(node).take(arrays[0].view(np.uint8))]
        return [self.apply(node, arrays[0])]


_ACTIVATIONS: dict[str, Callable[[Array, float, float], Array]] = {
    "Sigmoid": lambda x, a, b: 1 / (1 + np.exp(-x)),
    "TanH": lambda x, a, b: a * np.tanh(b * x),
}


@dataclass(frozen=True, kw_only=True)
class Activation(Unary):
    """BoundedReLu clamps to [b, a]; TanH is a * tanh(b * x)."""

    operation: Literal["ReLu", "BoundedReLu", "Sigmoid", "TanH"] = "ReLu"
    a: float | None = None
    b: float | None = None

    @property
    def parameters(self) -> tuple[float, float]:
        """(a, b), with the usual values for those that are not given."""
        a, b = {"BoundedReLu": (6.0, 0.0), "TanH": (1.0, 1.0)}.get(self.operation, (1.0, 0.0))
        return a if self.a is None else self.a, b if self.b is None else self.b

    @property
    def clamp(self) -> Clamp | None:
        """The limits, if the function is only a clamp."""
        a, b = self.parameters
        return {"ReLu": (0.0, np.inf), "BoundedReLu": (b, a)}.get(self.operation)

    def apply(self, node: Node, values: Array) -> Array:
        source, result = node.inputs[0], node.output
        if self.clamp is None:
            return quantize(_ACTIVATIONS[self.operation](dequantize(values, source), *self.parameters), result)
        if not source.quantized:
            return np.clip(values, *self.clamp)
        scale = np.float32(source.quantization.scale) / np.float32(result.quantization.scale)
        return saturate(rescale(_steps(values, source), scale), result, self.clamp)


_BINARY: dict[str, Callable[[Array, Array], Array]] = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}


@dataclass(frozen=True, kw_only=True)
class ElementwiseBinary(Elementwise):
    """Combines two tensors, which broadcast as in numpy."""

    operands = ("input", "other")

    operation: Literal["Add", "Sub", "Mul"]
    clamp: Clamp = UNCLAMPED

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        first, second = inputs
        try:
            return [first.resized(np.broadcast_shapes(first.shape, second.shape))]
        except ValueError:
            raise ModelError(f"the shapes {first.shape} and {second.shape} do not broadcast") from None

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        combine, result = _BINARY[self.operation], node.output
        if not result.quantized:
            values = combine(*arrays)
            return [values if self.clamp == UNCLAMPED else np.clip(values, *self.clamp).astype(result.dtype)]
        first, second = node.inputs
        if self.operation == "Mul":
            left, right = _steps(arrays[0], first), _steps(arrays[1], second)
            scale = product_scale(first, second, result)
        else:
            left_scale, right_scale, scale = addition_scales(first, second, result)
            left, right = _addend(arrays[0], first, left_scale), _addend(arrays[1], second, right_scale)
        return [saturate(rescale(combine(left, right), scale), result, self.clamp)]


def _steps(values: Array, tensor: Tensor) -> Array:
    return values.astype(np.int32) - np.int32(tensor.quantization.zero_point)


def _addend(values: Array, tensor: Tensor, scale: float) -> Array:
    table = rescale(_steps(stored_values(tensor), tensor) << ADDITION_HEADROOM, scale).astype(np.int32)
    return np.asarray(table.take(values.view(np.uint8)))
