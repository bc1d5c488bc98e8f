"""Quantized arithmetic on the host. docs/numerics.md gives the formulas and where they come from."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from armnn_cl.ir.sizes import indicator
from armnn_cl.ir.tensor import Array, Tensor

Rounding = Literal["FixedPoint", "Float64", "Float32"]
Ties = Literal["TiesAway", "TiesToEven"]
Clamp = tuple[float, float]
UNCLAMPED: Clamp = (-np.inf, np.inf)
_BLOCK = 1 << 13
_VAST = 2.0**1000  # stands for a quotient of scales that overflowed


def round_away(values: Array) -> Array:
    """Round to the nearest integer, ties away from zero."""
    whole = np.trunc(values)
    return np.asarray(whole + np.copysign(np.abs(values - whole) >= 0.5, values))


def fixed_point(scale: ArrayLike) -> tuple[Array, Array]:
    """Return (multiplier, exponent) with scale = multiplier * 2 ** (exponent - 31)."""
    fraction, exponent = np.frexp(np.clip(np.asarray(scale, np.float64), -_VAST, _VAST))
    multiplier = round_away(fraction * 2.0**31).astype(np.int64)
    carried = multiplier >> 31
    multiplier, exponent = multiplier >> carried, exponent + carried
    vanishes = exponent < -31
    return np.where(vanishes, 0, multiplier), np.where(vanishes, 0, np.minimum(exponent, 30))


def mean_fixed_point(scale: float, count: int) -> tuple[int, int]:
    """Return the fixed-point form of scale / count, divided in integers. An open count stays open."""
    multiplier, exponent = map(int, fixed_point(scale))
    # The multiplier is doubled once for each power of two that the count reaches, as far as the exponent can fall.
    reached = [indicator(count, 2 << bit) for bit in range(min(30, 31 + exponent))]
    power = 1 + sum(step << bit for bit, step in enumerate(reached))
    return multiplier * power // count, exponent - sum(reached)


class Rescaler:
    """Multiplies 32-bit integers by a fixed-point scale, rounding twice: first ties up, then ties away from zero.

    Without `negatives`, a negative result may be a step too high. That saves passes where a clamp discards them.
    """

    def __init__(self, multiplier: Array, exponent: Array, negatives: bool = True) -> None:
        right = np.maximum(-exponent, 0).astype(np.int64)
        self._left = np.maximum(exponent, 0).astype(np.int32) if np.any(exponent > 0) else None
        self._multiplier, self._shift = multiplier, right + 31
        self._halves = (1 << 30) + ((1 << right) >> 1 << 31)
        self._away = np.where(right > 0, np.int64(1 << 31), 0) if negatives else None

    def __call__(self, values: Array) -> Array:
        product = np.array(values if self._left is None else values << self._left, np.int64)
        product *= self._multiplier
        if self._away is not None:
            product -= (product >> 63) & self._away
        product += self._halves
        product >>= self._shift
        return product


def rescale(values: Array, scale: ArrayLike) -> Array:
    """Multiply 32-bit integers by the fixed-point form of a scale."""
    return Rescaler(*fixed_point(scale))(values.astype(np.int32, copy=False))


def rescale_wide(values: Array, scale: ArrayLike) -> Array:
    """Multiply 64-bit integers by a fixed-point scale that is cut to 15 bits, rounding once, ties up."""
    multiplier, exponent = fixed_point(scale)
    short = np.minimum((multiplier + (1 << 15)) >> 16, (1 << 15) - 1)
    shift = 15 - np.minimum(exponent, 16).astype(np.int64)  # a larger scale saturates 16 bits as well
    right = np.maximum(shift, 0)
    return np.asarray(values * (short << right - shift) + (1 << right >> 1) >> right)


class Requantizer:
    """Turns whole-numbered sums into a tensor's stored values, with a bias and a scale for each of its channels."""

    def __init__(self, bias: Array, scales: Array, result: Tensor, clamp: Clamp) -> None:
        # Blocks that stay in cache, with constants of the same length, keep numpy in its fastest loops.
        rows = result.size // len(scales)
        repeats = max(count for count in range(1, _BLOCK // len(scales) + 2) if rows % count == 0)
        (low, high), zero_point = stored_limits(result, clamp), result.quantization.zero_point
        multiplier, exponent, self._bias = (np.tile(part, repeats) for part in (*fixed_point(scales), bias))
        self._rescale = Rescaler(multiplier, exponent, negatives=low < zero_point)
        self._low, self._high = (np.full_like(self._bias, limit - zero_point) for limit in (low, high))
        self._zero_point = result.dtype.type(zero_point)

    def __call__(self, sums: Array) -> Array:
        blocks = sums.reshape(-1, len(self._bias))
        stored = np.empty(blocks.shape, self._zero_point.dtype)
        for block, destination in zip(blocks, stored, strict=True):
            steps = block.astype(np.int32)
            steps += self._bias
            steps[:] = self._rescale(steps)
            destination[:] = np.minimum(np.maximum(steps, self._low, out=steps), self._high, out=steps)
        stored += self._zero_point  # wraps back into the range that the narrowing left
        return stored.reshape(sums.shape)


def accumulator_scales(source: Tensor, weights: Tensor, result: Tensor) -> Array:
    """Return what one step of a sum of products is worth in steps of the result, for each output channel."""
    products = source.quantization.scale * np.array(weights.quantization.scales)
    return np.broadcast_to(products / result.quantization.scale, result.shape[-1:])


def float32_scales(source: Tensor, weights: Tensor, result: Tensor) -> Array:
    """Return `accumulator_scales`, with the product and the quotient each rounded to float32."""
    with np.errstate(over="ignore"):
        products = np.float32(source.quantization.scale) * np.array(weights.quantization.scales, np.float32)
        factors = products / np.float32(result.quantization.scale)
    # An infinite factor would turn a sum of zero into NaN. The largest saturates all others as well.
    return np.broadcast_to(np.minimum(factors, np.finfo(np.float32).max), result.shape[-1:])


def along_axis(tensor: Tensor) -> tuple[Array, Array]:
    """Return the scales and zero points, shaped to broadcast against the tensor."""
    quantization = tensor.quantization
    shape = [-1 if axis == quantization.axis else 1 for axis in range(len(tensor.shape))]
    scales, zero_points = np.array(quantization.scales, np.float32), np.array(quantization.zero_points, np.int32)
    return (
        (scales[0], zero_points[0])
        if quantization.axis is None
        else (scales.reshape(shape), zero_points.reshape(shape))
    )


def centred(values: Array, tensor: Tensor) -> Array:
    """Return the stored values less their zero point, as float32."""
    steps = np.array(values, np.float32)
    if any(tensor.quantization.zero_points):
        steps -= along_axis(tensor)[1].astype(np.float32)
    return steps


def dequantize(values: Array, tensor: Tensor) -> Array:
    """Return the real numbers that a tensor's values stand for."""
    if not tensor.quantized:
        return values.astype(np.float32, copy=False)
    return np.asarray(centred(values, tensor) * along_axis(tensor)[0])


def quantize(values: Array, tensor: Tensor, ties: Ties = "TiesAway") -> Array:
    """Store real numbers in a tensor's type. NaN becomes the lowest value."""
    if not tensor.quantized:
        return values.astype(tensor.dtype, copy=False)
    scales, zero_points = along_axis(tensor)
    limits = np.iinfo(tensor.dtype)
    steps = np.fmin(np.fmax(values.astype(np.float32) / scales, limits.min - zero_points), limits.max - zero_points)
    return np.asarray((round_away(steps) if ties == "TiesAway" else np.rint(steps)) + zero_points, tensor.dtype)


def stored_limits(tensor: Tensor, clamp: Clamp) -> tuple[int, int]:
    """Return the stored values at the two ends of a clamp."""
    low, high = quantize(np.array(clamp, np.float32), tensor).tolist()
    return low, high


def saturate(steps: Array, tensor: Tensor, clamp: Clamp = UNCLAMPED) -> Array:
    """Store steps that count from the zero point, within the clamp."""
    low, high = stored_limits(tensor, clamp)
    zero_point = tensor.quantization.zero_point
    return np.asarray(np.clip(steps, low - zero_point, high - zero_point) + zero_point, tensor.dtype)
