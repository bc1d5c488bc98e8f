"""Elementwise functions of quantized numbers, rounded as LiteRT's reference kernels round them.

Unless it says otherwise, each takes and gives steps: integers that count from the zero point.
"""

from collections.abc import Callable

import numpy as np

from armnn_cl.ir.rounding import fixed_point, rescale, round_away
from armnn_cl.ir.tensor import Array, Tensor
from armnn_cl.layers.fixed_point import bit_lengths, product, reciprocal, shifted, times
from armnn_cl.layers.fixed_point import inverse_root as inverse_root_parts

Function = Callable[[Array], Array]
ADDITION_HEADROOM = {1: 20, 2: 15}  # by element size: bits by which addends are shifted before they get one scale
_SQUARE_HEADROOM, _COMPARISON_HEADROOM = 7, 8
_BEYOND = 2**17  # more steps than any quantized type has
_SHORT = np.iinfo(np.int16)


def steps_of(values: Array, tensor: Tensor) -> Array:
    """Stored values less their zero point."""
    return np.asarray(values.astype(np.int32) - np.int32(tensor.quantization.zero_point))


def scale_of(tensor: Tensor) -> np.float32:
    """The scale, for the factors that are worked out in float32."""
    return np.float32(tensor.quantization.scale)


def bounded(steps: Array) -> Array:
    """Floats that an integer type can hold, and that saturate as before. NaN becomes the lowest."""
    return np.asarray(np.fmin(np.fmax(steps, -_BEYOND), _BEYOND))


def nearest(values: Array, result: Tensor) -> Array:
    """The steps of real numbers in an 8-bit table, which multiplies by the scale's reciprocal."""
    return round_away(bounded(values * (np.float32(1) / scale_of(result))))


def addition_scales(first: Tensor, second: Tensor, result: Tensor) -> tuple[float, float, float]:
    """The factors that bring two addends to a common scale, and their sum to the result's."""
    common = _common_scale(first, second)
    last = common / (2 ** ADDITION_HEADROOM[first.dtype.itemsize] * result.quantization.scale)
    return first.quantization.scale / common, second.quantization.scale / common, last


def product_scale(first: Tensor, second: Tensor, result: Tensor) -> float:
    """What one step of an elementwise product is worth in steps of the result."""
    return first.quantization.scale * second.quantization.scale / result.quantization.scale


def add(left: Array, right: Array, first: Tensor, second: Tensor, result: Tensor, sign: int = 1) -> Array:
    """left + sign * right."""
    left_scale, right_scale, scale = addition_scales(first, second, result)
    headroom = ADDITION_HEADROOM[first.dtype.itemsize]
    return rescale(rescale(left << headroom, left_scale) + sign * rescale(right << headroom, right_scale), scale)


def multiply(left: Array, right: Array, first: Tensor, second: Tensor, result: Tensor) -> Array:
    """left * right."""
    return rescale(left * right, product_scale(first, second, result))


def squared_difference(left: Array, right: Array, first: Tensor, second: Tensor, result: Tensor) -> Array:
    """(left - right) ** 2, for 8-bit tensors."""
    common = _common_scale(first, second)
    left = rescale(left << _SQUARE_HEADROOM, first.quantization.scale / common)
    right = rescale(right << _SQUARE_HEADROOM, second.quantization.scale / common)
    return rescale((left - right) ** 2, common**2 / (4**_SQUARE_HEADROOM * result.quantization.scale))


def divide(left: Array, right: Array, first: Tensor, second: Tensor, result: Tensor) -> Array:
    """left / right, by a fixed-point reciprocal. A division by zero saturates."""
    numerator, divisor = np.where(right < 0, -left, left).astype(np.int64), np.maximum(np.abs(right), 1)
    divisor_bits, headroom = bit_lengths(divisor), 31 - bit_lengths(np.where(numerator < 0, ~numerator, numerator))
    quotient = product(numerator << headroom, reciprocal(divisor.astype(np.int64) << 31 - divisor_bits))
    multiplier, exponent = fixed_point(
        first.quantization.scale / (second.quantization.scale * result.quantization.scale)
    )
    steps = shifted(product(quotient, multiplier), np.clip(divisor_bits - 1 + headroom - exponent, 0, 62))
    return np.where(right == 0, np.sign(left) * _BEYOND, steps)


def comparable(steps: Array, tensor: Tensor) -> Array:
    """The real numbers in 256ths, which is all that a comparison sees."""
    return rescale(steps << _COMPARISON_HEADROOM, tensor.quantization.scale)


def rescaled(steps: Array, source: Tensor, result: Tensor, factor: float = 1.0) -> Array:
    """factor * steps."""
    return rescale(steps, source.quantization.scale * factor / result.quantization.scale)


def leaky_relu(steps: Array, source: Tensor, result: Tensor, slope: float) -> Array:
    """steps, or slope * steps below zero."""
    below = rescaled(steps, source, result, float(np.float32(abs(slope))))
    return np.where(steps >= 0, rescaled(steps, source, result), below if slope >= 0 else -below)


def hard_swish(steps: Array, source: Tensor, result: Tensor) -> Array:
    """In 16-bit fixed point, for 8-bit tensors whose result's scale is over 1/128 of the input's."""

    def short_fixed_point(scale: np.float32) -> tuple[int, int]:
        multiplier, exponent = fixed_point(scale)
        return min((int(multiplier) + 2**15) >> 16, _SHORT.max), int(exponent)

    def doubled(values: Array, times: int) -> Array:
        return np.asarray(np.clip(values << min(times, 16), _SHORT.min, _SHORT.max))

    fine, fine_scale = steps.astype(np.int64) << 7, scale_of(source) / np.float32(128)
    multiplier, exponent = short_fixed_point(fine_scale / np.float32(3 / 32768))
    if exponent > 0:
        gate = doubled(times(doubled(fine, exponent - 1), multiplier), 1)
    else:
        gate = shifted(times(fine, multiplier), -exponent)
    multiplier, exponent = short_fixed_point(fine_scale / scale_of(result))
    gated = ((gate + 2**15) >> 1) * times(fine, multiplier)
    return shifted(np.sign(gated) * (np.abs(gated) >> 15), -exponent)


def inverse_root(steps: Array, source: Tensor, result: Tensor) -> Array:
    """1 / sqrt, for 8-bit tensors."""
    fraction, shift = inverse_root_parts(np.maximum(steps, 1).astype(np.int64))
    root = product(fraction << 20 + shift, 1)
    multiplier, exponent = fixed_point(1 / float(np.sqrt(scale_of(source)) * scale_of(result)))
    return np.where(steps > 0, shifted(product(root, multiplier), np.clip(20 - exponent, 0, 62)), _BEYOND)


def interpolated(function: Function, steps: Array, source: Tensor, result: Tensor) -> Array:
    """A function of 16-bit tensors as 512 straight pieces, each moved by half of its error in the middle."""
    ends = np.array([_SHORT.min, _SHORT.max], np.float32)
    (low, high), (lowest, highest) = ends * scale_of(source), ends * scale_of(result)
    length, gain = (high - low) / np.float32(512), np.float32(65536) / (highest - lowest)
    points = low + np.arange(513, dtype=np.float32) * length

    def scaled(values: Array) -> Array:
        return np.asarray(np.clip(function(values) * gain, -(2.0**100), 2.0**100))

    exact = scaled(points)
    knots = round_away(exact[:-1])
    errors = round_away((exact[1:] + knots) / 2) - round_away(scaled(points[:-1] + length / np.float32(2)))
    knots = np.append(knots - round_away(errors / 2), round_away(scaled(np.array([high]))))
    table = np.clip(knots, _SHORT.min, _SHORT.max).astype(np.int32)
    piece = (steps >> 7) + 256
    return np.asarray(table[piece] + (((table[piece + 1] - table[piece]) * (steps & 127) + 64) >> 7))


def _sigmoid_knots() -> Array:
    """sigmoid(i / 24) in 65,536ths, raised where it bends so that straight pieces err to both sides."""
    curve = 65536 / (1 + np.exp(-np.arange(-1, 256) / 24))
    return np.append(np.rint(curve[1:-1] - 0.06 * np.diff(curve, 2)), 65535).astype(np.int64)


def sigmoid16(steps: Array, source: Tensor, tanh: bool) -> Array:
    """The sigmoid or tanh of a 16-bit tensor, in 32,768ths. One table serves both: tanh(x) = 2 * sigmoid(2x) - 1."""
    multiplier, shift = source.quantization.scale * 3 * 4096, 0
    while multiplier <= _SHORT.max / 2 and shift <= 30:
        multiplier, shift = 2 * multiplier, shift + 1
    position = (steps.astype(np.int64) * int(multiplier) + (1 << shift >> 1)) >> shift
    bits, knots = 8 if tanh else 9, _sigmoid_knots()
    piece, along = np.divmod(np.abs(position), 1 << bits)
    start, end = knots.take(piece, mode="clip"), knots.take(piece + 1, mode="clip")
    upper = np.where(piece < 255, (start << bits) + along * (end - start), (65535 if tanh else 65534) << bits)
    centre, shift = (1 << 23, 8) if tanh else (0, 10)
    return np.asarray((np.where(position < 0, (65536 << bits) - upper - 1, upper) - centre + 2 ** (shift - 1)) >> shift)


def _common_scale(first: Tensor, second: Tensor) -> float:
    return 2 * max(first.quantization.scale, second.quantization.scale)
