"""Layers that combine or rank the elements along axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from armnn_cl.ir.graph import Layer, Node, Trait, require
from armnn_cl.ir.rounding import Rescaler, centred, fixed_point, mean_fixed_point, quantize, round_away, saturate
from armnn_cl.ir.sizes import maximum
from armnn_cl.ir.tensor import Array, DataType, Shape, Tensor, TensorInfo
from armnn_cl.layers.aliases import alias
from armnn_cl.layers.geometry import checked_axis

_INT32 = np.iinfo(np.int32)


def _widened(values: Array) -> Array:
    """Floats of 16 bits as float32. numpy does not count bfloat16 among the floats."""
    return values.astype(np.float32) if values.dtype.name in ("float16", "bfloat16") else values


def _reduced_shape(source: Tensor, axes: Shape, keep: bool) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(source.shape) if keep or axis not in axes)


@dataclass(frozen=True, kw_only=True)
class Reduce(Layer):
    """Reduces the given axes, or all of them. The Mean of plain integers is truncated.

    Max and Min skip NaNs, unless there is nothing else.
    """

    axis_field = "axes"

    operation: Literal["Sum", "Mean", "Max", "Min", "Prod", "Any", "All"]
    axes: Shape | None = None
    keep_dimensions: bool = False

    def traits(self, node: Node) -> Trait:
        if self.operation in ("Sum", "Prod"):
            return Trait.CARRIES | Trait.ACCUMULATES | Trait.SUMS
        return Trait.CARRIES | Trait.SUMS if self.operation == "Mean" else Trait.PICKS

    def reduced_axes(self, source: Tensor) -> Shape:
        """The axes in order, each once and counted from the front."""
        axes = range(len(source.shape)) if self.axes is None else self.axes
        return tuple(sorted({checked_axis(axis, source) for axis in axes}))

    def count(self, source: Tensor) -> int:
        """How many elements go into one result."""
        return math.prod(source.shape[axis] for axis in self.reduced_axes(source))

    def zero(self, source: Tensor) -> int:
        """The sum or the extreme of stored values that all stand for zero."""
        return source.quantization.zero_point * (self.count(source) if self.operation in ("Sum", "Mean") else 1)

    def scale(self, node: Node) -> tuple[int, int]:
        """The fixed-point factor from a sum or an extreme of the input's steps to the result's steps."""
        source = node.inputs[0]
        divisor = maximum(self.count(source), 1) if self.operation == "Mean" else 1
        return mean_fixed_point(source.quantization.scale / node.output.quantization.scale, divisor)

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source = inputs[0]
        return [source.resized(_reduced_shape(source, self.reduced_axes(source), self.keep_dimensions))]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        source, result = node.inputs[0], node.output
        if source.quantized:
            return [self._quantized(node, arrays[0]).reshape(result.shape)]
        reduced, count = self._combined(_widened(arrays[0]), source), self.count(source)
        if self.operation == "Mean":
            reduced = reduced / count if reduced.dtype.kind == "f" else np.sign(reduced) * (abs(reduced) // count)
        return [np.asarray(reduced).astype(result.dtype).reshape(result.shape)]

    def flops(self, node: Node) -> int:
        return node.inputs[0].size

    def _combined(self, values: Array, source: Tensor) -> Array:
        axes, kind = self.reduced_axes(source), values.dtype.kind
        if self.operation in ("Sum", "Mean", "Prod"):
            combine = np.prod if self.operation == "Prod" else np.sum
            return np.asarray(combine(values, axes, f"{kind}8"))
        low, high = (-np.inf, np.inf) if kind == "f" else (False, True) if kind == "b" else _limits(values)
        extreme, initial = (np.fmax, low) if self.operation in ("Max", "Any") else (np.fmin, high)
        return np.asarray(
            extreme.reduce(values, axes) if values.size else extreme.reduce(values, axes, initial=initial)
        )

    def _quantized(self, node: Node, values: Array) -> Array:
        source, result = node.inputs[0], node.output
        if self.operation == "Prod":
            axes, count = self.reduced_axes(source), self.count(source)
            factors = np.moveaxis(centred(values, source), axes, range(len(axes))).reshape(count, result.size)
            return _quantized_product(factors.astype(np.int64), source, result)
        steps = self._combined(values, source).astype(np.int64).ravel() - self.zero(source)
        multiplier, exponent = np.array(self.scale(node))
        exact = Rescaler(multiplier, exponent)(steps.astype(np.int32))
        # A long sum of 16-bit values can leave the 32 bits that fixed point is defined for.
        wide = round_away(steps * np.ldexp(multiplier, exponent - 31))
        return saturate(np.where(abs(steps) <= _INT32.max, exact, wide), result)


def _limits(values: Array) -> tuple[int, int]:
    return np.iinfo(values.dtype).min, np.iinfo(values.dtype).max


def factor_scale(count: int, source: Tensor, result: Tensor) -> tuple[int, int]:
    """(multiplier, shift) for each factor of a quantized product. Equal shares of the rescaling keep it in 32 bits."""
    multiplier, exponent = map(int, fixed_point(source.quantization.scale / result.quantization.scale ** (1 / count)))
    return min(multiplier + (1 << 15) >> 16, 0x7FFF) << max(exponent - 14, 0), max(15 - exponent, 1)


def _quantized_product(factors: Array, source: Tensor, result: Tensor) -> Array:
    if not len(factors):
        return quantize(np.ones(result.size, np.float32), result)
    (multiplier, shift), product = factor_scale(len(factors), source, result), factors[0]
    for factor in (*factors[1:], 1):
        product = np.clip(product * factor * multiplier + (1 << shift - 1) >> shift, _INT32.min, _INT32.max)
    return saturate(product, result)


@alias(Reduce, "Mean")
def Mean(*, axes: Shape | None = None, keep_dimensions: bool = False) -> Reduce:
    """The average over the given axes, or all of them."""
    return Reduce(operation="Mean", axes=axes, keep_dimensions=keep_dimensions)


def _keys(values: Array, largest: bool) -> Array:
    """Numbers whose ascending order puts the wanted elements first."""
    if not largest:
        return values
    return np.asarray(-values if values.dtype.kind == "f" else ~values)


@dataclass(frozen=True, kw_only=True)
class ArgMinMax(Layer):
    """The index of the extreme along an axis: the first of equal ones, and a NaN's only if there is nothing else."""

    selects = True

    operation: Literal["Min", "Max"]
    axis: int = -1
    keep_dimensions: bool = False

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source = inputs[0]
        axis = checked_axis(self.axis, source)
        require(source.shape[axis], f"axis {self.axis} of the shape {source.shape} is empty")
        return [TensorInfo(_reduced_shape(source, (axis,), self.keep_dimensions), DataType.Signed32)]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        extreme = (np.fmax if self.operation == "Max" else np.fmin).reduce(arrays[0], self.axis, keepdims=True)
        return [np.asarray(np.argmax(arrays[0] == extreme, self.axis), node.output.dtype).reshape(node.output.shape)]

    def flops(self, node: Node) -> int:
        return node.inputs[0].size


@dataclass(frozen=True, kw_only=True)
class TopK(Layer):
    """The k largest or smallest along an axis, and their indices. Equal ones keep their order; NaNs go last."""

    results = ("output", "indices")
    selects = True

    k: int
    axis: int = -1
    largest: bool = True

    def traits(self, node: Node) -> Trait:
        return Trait.PICKS

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source = inputs[0]
        axis = checked_axis(self.axis, source)
        require(0 <= self.k <= source.shape[axis], f"k is {self.k}; must be from 0 to {source.shape[axis]}")
        shape = (*source.shape[:axis], self.k, *source.shape[axis + 1 :])
        return [source.resized(shape), TensorInfo(shape, DataType.Signed32)]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        order = np.argsort(_keys(_widened(arrays[0]), self.largest), self.axis, kind="stable")
        indices = order.take(np.arange(self.k), self.axis)
        return [np.take_along_axis(arrays[0], indices, self.axis), indices.astype(node.outputs[1].dtype)]

    def flops(self, node: Node) -> int:
        return node.inputs[0].size


@dataclass(frozen=True, kw_only=True)
class _Cumulative(Layer):
    combine: ClassVar[np.ufunc]

    axis: int = -1
    exclusive: bool = False
    reverse: bool = False

    def traits(self, node: Node) -> Trait:
        return Trait.CARRIES | Trait.ACCUMULATES

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        checked_axis(self.axis, inputs[0])
        return [inputs[0].info]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        direction = -1 if self.reverse else 1
        values = np.moveaxis(_widened(arrays[0]), self.axis, 0)[::direction]
        if self.exclusive:
            values = np.concatenate([np.full_like(values[:1], self.combine.identity), values[:-1]])
        running = self.combine.accumulate(values, 0, values.dtype)
        return [np.moveaxis(running[::direction], 0, self.axis).astype(node.output.dtype, copy=False)]


@dataclass(frozen=True, kw_only=True)
class CumSum(_Cumulative):
    """Running sums along an axis. `exclusive` leaves out each element's own value; `reverse` starts at the end."""

    combine = np.add

    def traits(self, node: Node) -> Trait:
        return super().traits(node) | Trait.SUMS


@dataclass(frozen=True, kw_only=True)
class CumProd(_Cumulative):
    """Running products along an axis, with `exclusive` and `reverse` as in CumSum."""

    combine = np.multiply
