"""Conversions to and from quantized types."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cl.graph import Node
from armnn_cl.layers.elementwise import Unary
from armnn_cl.rounding import centred, dequantize, quantize, rescale, saturate
from armnn_cl.tensor import Array, DataType, Tensor, TensorInfo


@dataclass(frozen=True, kw_only=True)
class Quantize(Unary):
    """Stores real or quantized numbers in the quantization of its result."""

    def apply(self, node: Node, values: Array) -> Array:
        source, result = node.inputs[0], node.output
        if not source.quantized:
            return quantize(values, result)
        scale = source.quantization.scale / result.quantization.scale
        return saturate(rescale(centred(values, source).astype(np.int32), scale), result)


@dataclass(frozen=True, kw_only=True)
class Dequantize(Unary):
    """Widens quantized or Float16 numbers to Float32."""

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        return [TensorInfo(inputs[0].shape, DataType.Float32)]

    def apply(self, node: Node, values: Array) -> Array:
        return dequantize(values, node.inputs[0])
