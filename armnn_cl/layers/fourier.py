"""The layers that audio models make their spectrograms with."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from armnn_cl.graph import Layer, Node, require
from armnn_cl.tensor import Array, DataType, Shape, Tensor, TensorInfo


@dataclass(frozen=True, kw_only=True)
class RealDft(Layer):
    """The Fourier transform of real values over the last axes, which are first cut or padded with zeros to `lengths`.

    Along the very last axis only the frequencies from 0 to half the length are kept, since the rest mirror them.
    """

    lengths: Shape

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        shape, lengths = inputs[0].shape, self.lengths
        fits = 0 < len(lengths) <= len(shape) and min(lengths) > 0
        require(fits, f"lengths is {lengths}; must be positive sizes for the last axes of the shape {shape}")
        return [TensorInfo((*shape[: -len(lengths)], *lengths[:-1], lengths[-1] // 2 + 1), DataType.Complex64)]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        axes = range(-len(self.lengths), 0)
        return [np.fft.rfftn(arrays[0].astype(np.float64), self.lengths, axes).astype(np.complex64)]

    def flops(self, node: Node) -> int:
        return 5 * node.output.size * math.prod(self.lengths).bit_length()


@dataclass(frozen=True, kw_only=True)
class ComplexPart(Layer):
    """The real part, the imaginary part or the magnitude of complex numbers."""

    operation: Literal["Real", "Imaginary", "Abs"]

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        return [TensorInfo(inputs[0].shape, DataType.Float32)]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        values = arrays[0]
        return [abs(values) if self.operation == "Abs" else values.real if self.operation == "Real" else values.imag]
