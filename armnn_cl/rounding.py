"""Quantized arithmetic on the host. docs/numerics.md gives the formulas and where they come from."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from armnn_cl.tensor import Array, Tensor

Rounding = Literal["FixedPoint", "Float64"]
Clamp = tuple[float, float]
UNCLAMPED: Clamp = (-np.inf, np.inf)
ADDITION_HEADROOM = 20  # bits by which 8-bit addends are shifted before they are brought to one scale


def round_away(values: Array) -> Array:
    """Round to the nearest integer, ties away from zero."""
    whole = np.trunc(values)
    return np.asarray(whole + np.copysign(np.abs(values - whole) >= 0.5, values))


def fixed_point(scale: ArrayLike) -> tuple[Array, Array]:
    """(multiplier, exponent) with scale = multiplier * 2 ** (exponent - 31)."""
    fraction, exponent = np.frexp(np.asarray(scale, np.float64))
    multiplier = round_away(fraction * 2.0**31).astype(np.int64)
    carried = multiplier >> 31
    multiplier, exponent = multiplier >> carried, exponent + carried
    vanishes = exponent < -31
    return np.where(vanishes, 0, multiplier), np.where(vanishes, 0, np.minimum(exponent, 30))


def mean_fixed_point(scale: float, count: int) -> tuple[Array, Array]:
    """The fixed-point form of scale / count, divided in integers."""
    multiplier, exponent = fixed_point(scale)
    shift = min(count.bit_length() - 1, 32, 31 + int(exponent))
    return (multiplier << shift) // count, exponent - shift


def rescale(values: Array, multiplier: Array, exponent: Array) -> Array:
    """Multiply 32-bit integers by a fixed-point scale, rounding twice: first ties up, then ties away from zero."""
    values = np.asarray(values, np.int32)
    if np.any(exponent > 0):
        values = values << np.maximum(exponent, 0).astype(np.int32)
    right = np.maximum(-exponent, 0)
    product = values * np.atleast_1d(multiplier)
    product += (1 << 30) + (((1 << right) >> 1) << 31)
    product >>= 31
    product -= (values < 0) & (right > 0)
    product >>= right
    return product.reshape(values.shape)


def accumulator_scales(source: Tensor, weights: Tensor, result: Tensor) -> Array:
    """What one step of a sum of products is worth in steps of the result, for each output channel."""
    products = source.quantization.scale * np.array(weights.quantization.scales)
    return np.broadcast_to(products / result.quantization.scale, result.shape[-1:])


def addition_scales(first: Tensor, second: Tensor, result: Tensor) -> tuple[float, float, float]:
    """The factors that bring two addends to a common scale, and their sum to the result's."""
    common = 2 * max(first.quantization.scale, second.quantization.scale)
    last = common / (2**ADDITION_HEADROOM * result.quantization.scale)
    return first.quantization.scale / common, second.quantization.scale / common, last


def product_scale(first: Tensor, second: Tensor, result: Tensor) -> float:
    """What one step of an elementwise product is worth in steps of the result."""
    scales = np.array([tensor.quantization.scale for tensor in (first, second, result)], np.float32)
    return float(scales[0] * scales[1] / scales[2])


def along_axis(tensor: Tensor) -> tuple[Array, Array]:
    """Scales and zero points, shaped to broadcast against the tensor."""
    quantization = tensor.quantization
    shape = [-1 if axis == quantization.axis else 1 for axis in range(len(tensor.shape))]
    scales, zero_points = np.array(quantization.scales, np.float32), np.array(quantization.zero_points, np.int32)
    return (
        (scales[0], zero_points[0])
        if quantization.axis is None
        else (scales.reshape(shape), zero_points.reshape(shape))
    )


def centred(values: Array, tensor: Tensor) -> Array:
    """Stored values less their zero point, as float32."""
    return np.asarray(np.subtract(values, along_axis(tensor)[1].astype(np.float32), dtype=np.float32))


def dequantize(values: Array, tensor: Tensor) -> Array:
    """The real numbers that a tensor's values stand for."""
    if not tensor.quantized:
        return values.astype(np.float32, copy=False)
    return np.asarray(centred(values, tensor) * along_axis(tensor)[0])


def quantize(values: Array, tensor: Tensor) -> Array:
    """Store real numbers in a tensor's type. NaN becomes the lowest value."""
    if not tensor.quantized:
        return values.astype(tensor.dtype, copy=False)
    scales, zero_points = along_axis(tensor)
    limits = np.iinfo(tensor.dtype)
    steps = np.fmin(np.fmax(values.astype(np.float32) / scales, limits.min - zero_points), limits.max - zero_points)
    return np.asarray(round_away(steps) + zero_points, tensor.dtype)


def stored_limits(tensor: Tensor, clamp: Clamp) -> tuple[int, int]:
    """The stored values at the two ends of a clamp."""
    low, high = quantize(np.array(clamp, np.float32), tensor).tolist()
    return low, high


def saturate(steps: Array, tensor: Tensor, clamp: Clamp = UNCLAMPED) -> Array:
    """Store steps that count from the zero point, within the clamp."""
    low, high = stored_limits(tensor, clamp)
    zero_point = tensor.quantization.zero_point
    return np.asarray(np.clip(steps, low - zero_point, high - zero_point) + zero_point, tensor.dtype)
