"""Conversions between types."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cl.ir.graph import Node, Trait, require
from armnn_cl.ir.rounding import Ties, dequantize, quantize, round_away, saturate
from armnn_cl.ir.tensor import Array, DataType, Tensor, TensorInfo
from armnn_cl.layers.aliases import alias
from armnn_cl.layers.elementwise import Unary, convert, is_per_axis
from armnn_cl.layers.quantized_functions import rescaled, steps_of


@dataclass(frozen=True, kw_only=True)
class Quantize(Unary):
    """Stores real or quantized numbers in the quantization of its result.

    With TiesAway, one scale is changed for another in fixed point. With TiesToEven, it is always done in float32.
    A Signed32 tensor counts in the quantization that its description has, or else in ones, and always in fixed point.
    """

    rounding: Ties = "TiesAway"

    def traits(self, node: Node) -> Trait:
        return super().traits(node) | Trait.ABSOLUTE | Trait.AMPLIFIES

    def quantizes_floats(self, node: Node) -> bool:
        return node.inputs[0].quantized and self.rounding == "TiesToEven"

    def apply(self, node: Node, values: Array) -> Array:
        source, result = node.inputs[0], node.output
        if result.data_type == DataType.Signed32:
            return np.asarray(
                rescaled(steps_of(values, source), source, result) + result.quantization.zero_point, np.int32
            )
        if source.data_type == DataType.Signed32:
            return saturate(rescaled(steps_of(values, source), source, result), result)
        if not source.quantized or is_per_axis(node) or self.rounding == "TiesToEven":
            return quantize(dequantize(values, source), result, self.rounding)
        return saturate(rescaled(steps_of(values, source), source, result), result)


@dataclass(frozen=True, kw_only=True)
class Dequantize(Unary):
    """Widens quantized or Float16 numbers to Float32, or to the float type of its result."""

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        return [TensorInfo(inputs[0].shape, DataType.Float32)]

    def apply(self, node: Node, values: Array) -> Array:
        return dequantize(values, node.inputs[0]).astype(node.output.dtype, copy=False)


@dataclass(frozen=True, kw_only=True)
class Cast(Unary):
    """Converts stored values, whatever their quantization, to `data_type` or to the type given for its result.

    Integers wrap. A float that becomes an integer is truncated and saturates, and NaN becomes the highest.
    """

    data_type: DataType | None = None

    def traits(self, node: Node) -> Trait:
        return Trait.PICKS if node.output.dtype.kind == "f" else Trait.ABSOLUTE

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source = inputs[0]
        if self.data_type is None:
            return [source.info]
        require(isinstance(self.data_type, DataType), f"data_type is {self.data_type!r}; must be a DataType")
        return [TensorInfo(source.shape, self.data_type)]

    def apply(self, node: Node, values: Array) -> Array:
        return convert(values, node.output.dtype)


@alias(Cast, dtypes=[DataType.Float16])
def ConvertFp16ToFp32() -> Cast:
    """Widens halves."""
    return Cast(data_type=DataType.Float32)


@alias(Cast, dtypes=[DataType.Float32])
def ConvertFp32ToFp16() -> Cast:
    """Rounds to halves, ties to even."""
    return Cast(data_type=DataType.Float16)


@dataclass(frozen=True, kw_only=True)
class FakeQuantization(Unary):
    """Rounds floats to 2 ** bits levels from minimum to maximum, after moving the levels so that zero is one."""

    minimum: float = -6.0
    maximum: float = 6.0
    bits: int = 8

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        require(self.minimum < self.maximum, f"minimum is {self.minimum}; must be below the maximum, {self.maximum}")
        require(1 <= self.bits <= 16, f"bits is {self.bits}; must be from 1 to 16")
        return [inputs[0].info]

    def apply(self, node: Node, values: Array) -> Array:
        last = np.float32(2**self.bits - 1)
        scale = (np.float32(self.maximum) - np.float32(self.minimum)) / last
        zero_point = np.float32(round_away(np.asarray(np.clip(-np.float32(self.minimum) / scale, 0, last))))
        low, high = -zero_point * scale, (last - zero_point) * scale
        levels = round_away((np.clip(values, low, high) - low) * (np.float32(1) / scale))
        return np.asarray(levels * scale + low, np.float32)
