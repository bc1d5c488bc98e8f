"""The fixed-point functions that integer layers are defined by. Every rounding in them shows in the result."""

import functools
import math

import numpy as np

from armnn_cl.ir.tensor import Array

ONE = 2**15 - 1  # the largest value with 15 fractional bits
GATE_BITS = 12  # fractional bits of what a gate's function is given


def saturated(values: Array, bits: int = 16) -> Array:
    """Clamp to a signed type."""
    return np.asarray(np.minimum(np.maximum(values, -(1 << bits - 1)), (1 << bits - 1) - 1))


def shifted(values: Array, right: Array | int) -> Array:
    """Divide by a power of two, with ties away from zero."""
    return np.asarray(np.sign(values) * (np.abs(values) + (np.int64(1) << right >> 1) >> right))


def times(first: Array, second: Array | int, bits: int = 16) -> Array:
    """The upper half of twice the product, with ties up."""
    return np.asarray(np.right_shift(first * second + (1 << bits - 2), bits - 1))


def product(first: Array, second: Array | int) -> Array:
    """`times` for 32-bit values: the product of a Qm and a Qn, as a Q(m + n)."""
    return times(first, second, 32)


def bit_lengths(values: Array) -> Array:
    """How many bits each positive integer has."""
    return np.asarray(np.frexp(values)[1], np.int64)


def reciprocal(half: Array) -> Array:
    """1 / (2 * half) for half in [0.5, 1), both with 31 fractional bits, by three of Newton's steps from a line."""
    estimate = round(48 / 17 * 2**29) + product(half, round(-32 / 17 * 2**29))
    for _ in range(3):
        estimate = estimate + (product(estimate, 2**29 - product(half, estimate)) << 2)
    return np.asarray(np.minimum(estimate << 1, 2**31 - 1))


@functools.cache
def sigmoid_table() -> Array:
    """The logistic function of each 16-bit value with 12 fractional bits, indexed by the value: it may be negative."""
    values = _every_value()
    upper = saturated(_reciprocal(_decay(np.abs(values), GATE_BITS)) << 1)
    return np.select([values > 0, values < 0], [upper, ONE - upper], 1 << 14)


@functools.cache
def tanh_table(fractional_bits: int) -> Array:
    """Like `sigmoid_table`, as 2 / (1 + exp(-2x)) - 1."""
    values = _every_value()
    inverse = _reciprocal(_decay(np.abs(values), fractional_bits - 1))
    return np.asarray(np.sign(values) * saturated(inverse - (1 << 13) << 2))


def inverse_root(values: Array) -> tuple[Array, Array]:
    """(multiplier, exponent) of 1 / sqrt(value), by five of Newton's steps with 28 fractional bits."""
    pairs = (29 - bit_lengths(values)) // 2  # of bits, which bring a value into [2^27, 2^29)
    half = shifted(values << 2 * (pairs + 1) >> 3, 1)
    root = np.full_like(values, 1 << 28)
    for _ in range(5):
        cube = saturated(product(product(root, root), root) << 6, 32)
        root = saturated(product(root, 3 << 27) - product(half, cube) << 3, 32)
    multiplier = product(root, round(2**30.5)) << np.maximum(pairs - 11, 0)
    return np.where(values > 1, multiplier, 2**31 - 1), np.minimum(pairs - 11, 0)


def _every_value() -> Array:
    return np.arange(1 << 16, dtype=np.uint16).view(np.int16).astype(np.int64)


def _decay(values: Array, fractional_bits: int) -> Array:
    """exp(-value): a series around -1/8 for the last quarter, times a factor for each bit of the whole quarters."""
    quarters, rest = np.divmod(values - 1, 1 << fractional_bits - 2)
    x = (1 << 12) - (rest + 1 << 15 - fractional_bits)
    square, centre = times(x, x), round(math.exp(-1 / 8) * 2**15)
    higher = times(shifted(times(square, square), 2) + times(square, x), round(2**15 / 3))
    result = saturated(centre + times(x + shifted(higher + square, 1), centre))
    for bit in range(17 - fractional_bits):
        result = np.where(quarters >> bit & 1, times(result, round(math.exp(-(2**bit) / 4) * 2**15)), result)
    return result


def _reciprocal(values: Array) -> Array:
    """2 / (1 + value) with 13 fractional bits, by three of Newton's steps."""
    half = (values + ONE + 1) >> 1
    estimate = round(48 / 17 * 2**13) + times(half, round(-32 / 17 * 2**13))
    for _ in range(3):
        estimate += saturated(times(estimate, (1 << 13) - times(half, estimate)) << 2)
    return estimate
