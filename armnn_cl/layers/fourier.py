"""The layers that audio models make their spectrograms with."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from armnn_cl.ir.graph import Layer, Node, Trait, require
from armnn_cl.ir.sizes import typical
from armnn_cl.ir.tensor import Array, DataType, Shape, Tensor, TensorInfo
from armnn_cl.layers.geometry import checked_axis, require_rank


@dataclass(frozen=True, kw_only=True)
class RealDft(Layer):
    """The Fourier transform of real values over the last axes, which are first cut or padded with zeros to `lengths`.

    Along the very last axis only the frequencies from 0 to half the length are kept, since the rest mirror them.
    """

    lengths: Shape

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        shape, lengths = inputs[0].shape, self.lengths
        fits = 0 < len(lengths) <= len(shape) and all(length > 0 for length in lengths)
        require(fits, f"lengths is {lengths}; must be positive sizes for the last axes of the shape {shape}")
        return [TensorInfo((*shape[: -len(lengths)], *lengths[:-1], lengths[-1] // 2 + 1), DataType.Complex64)]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        axes = range(-len(self.lengths), 0)
        return [np.fft.rfftn(arrays[0].astype(np.float64), self.lengths, axes).astype(np.complex64)]

    def flops(self, node: Node) -> int:
        return 5 * node.output.size * typical(math.prod(self.lengths)).bit_length()


@dataclass(frozen=True, kw_only=True)
class Dft(Layer):
    """The Fourier transform along an axis, cut or padded to `length`. The last axis holds real and imaginary parts.

    A signal may lack the imaginary part. With `onesided` it does, and its spectrum stops at half the length.
    """

    length: int
    axis: int = -2
    inverse: bool = False
    onesided: bool = False

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source = inputs[0]
        shape, axis = source.shape, checked_axis(self.axis, source)
        parts = (1,) if self.onesided and not self.inverse else (1, 2)
        require(axis < len(shape) - 1, f"axis is {self.axis}; must not be the last")
        require(shape[-1] in parts, f"input has the shape {shape}; its last size must be one of {parts}")
        require(self.length > 0 and shape[axis] > 0, f"length is {self.length}, of {shape[axis]}; must be positive")
        size = self.length // 2 + 1 if self.onesided and not self.inverse else self.length
        return [source.resized((*shape[:axis], size, *shape[axis + 1 : -1], 2 - (self.onesided and self.inverse)))]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        forward, backward = (np.fft.rfft, np.fft.irfft) if self.onesided else (np.fft.fft, np.fft.ifft)
        result = (backward if self.inverse else forward)(_numbers(arrays[0]), self.length, self.axis)
        return [_parts(result, node.output)]

    def flops(self, node: Node) -> int:
        return 3 * node.output.size * typical(self.length).bit_length()


@dataclass(frozen=True, kw_only=True)
class Stft(Layer):
    """The Fourier transforms of a signal's frames, which have `length` samples and begin `step` apart.

    The signal's axes are (batch, sample, part), and the result's (batch, frame, frequency, part), with the parts and
    `onesided` as in Dft. Each frame is first multiplied by the window, if there is one.
    """

    operands = ("input", "window")
    optional = 1
    takes_epilogue = False

    length: int
    step: int
    onesided: bool = True

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        require_rank("input", inputs[0], 3)
        (batch, samples, parts), length, step = inputs[0].shape, self.length, self.step
        allowed = (1,) if self.onesided else (1, 2)
        require(parts in allowed, f"input has the shape {inputs[0].shape}; its last size must be one of {allowed}")
        require(step > 0 and 0 < length <= samples, f"frames of {length}, {step} apart, do not fit {samples} samples")
        require(all(x.shape == (length,) for x in inputs[1:]), f"the window must have the shape {(length,)}")
        bins = length // 2 + 1 if self.onesided else length
        return [inputs[0].resized((batch, (samples - length) // step + 1, bins, 2))]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        frames = np.lib.stride_tricks.sliding_window_view(_numbers(arrays[0])[..., 0], self.length, 1)[:, :: self.step]
        if arrays[1:]:
            frames = frames * arrays[1].astype(frames.real.dtype)
        return [_parts((np.fft.rfft if self.onesided else np.fft.fft)(frames)[..., None], node.output)]

    def flops(self, node: Node) -> int:
        return 3 * node.output.size * typical(self.length).bit_length()

    def traits(self, node: Node) -> Trait:
        return Trait.ABSOLUTE | Trait.ACCUMULATES | Trait.SUMS


def _numbers(parts: Array) -> Array:
    """Return the real or complex numbers whose parts lie along the last axis, which then has the size 1."""
    values = np.ascontiguousarray(parts, np.float64 if parts.dtype == np.float64 else np.float32)
    return values.view(f"c{2 * values.itemsize}") if values.shape[-1] == 2 else values


def _parts(numbers: Array, result: Tensor) -> Array:
    return np.ascontiguousarray(numbers).view(numbers.real.dtype).astype(result.dtype)


@dataclass(frozen=True, kw_only=True)
class ComplexPart(Layer):
    """The real part, the imaginary part or the magnitude of complex numbers."""

    operation: Literal["Real", "Imaginary", "Abs"]

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        return [TensorInfo(inputs[0].shape, DataType.Float32)]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        values = arrays[0]
        return [abs(values) if self.operation == "Abs" else values.real if self.operation == "Real" else values.imag]
