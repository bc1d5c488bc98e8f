"""Softmax and L2 normalization in the integer arithmetic of TFLite's quantized models.

Numbers are int64 arrays that hold 32-bit fixed point. Qm has m integer bits and 31 - m fractional ones.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from armnn_cl.ir.rounding import Rescaler, fixed_point, rescale, round_away
from armnn_cl.ir.tensor import Array
from armnn_cl.layers.fixed_point import bit_lengths, inverse_root, product, reciprocal, shifted

_ONE = 2**31 - 1  # the nearest that Q0 has


def _q0(value: float) -> int:
    return round(value * 2**31)


@functools.lru_cache(maxsize=64)
def powers_of_bytes(scale: float) -> Array:
    """exp(-scale * distance) as Q0, for each distance from the largest of some 8-bit values."""
    distances = np.arange(256, dtype=np.int64)
    reach = 31 << 26 >> math.frexp(scale * 2**26)[1]
    exponents = rescale(-np.minimum(distances, reach), scale * 2**26)  # Q5
    # A polynomial around -1/8 covers the last quarter, and each whole bit of the rest is a constant factor.
    last_quarter = exponents % (1 << 24) - (1 << 24)
    x = (last_quarter << 5) + (1 << 28)
    square = product(x, x)
    higher = product(shifted(product(square, square), 2) + product(square, x), _q0(1 / 3))
    powers = _q0(math.exp(-1 / 8)) + product(x + shifted(higher + square, 1), _q0(math.exp(-1 / 8)))
    for bit in range(24, 31):
        factor = _q0(math.exp(-(2.0 ** (bit - 26))))
        powers = np.where((last_quarter - exponents) >> bit & 1, product(powers, factor), powers)
    return np.where(distances > reach, 0, np.where(exponents == 0, _ONE, powers))


def softmax_of_bytes(distances: Array, scale: float, axis: int, bits: int) -> Array:
    """Probabilities in steps of 2^-bits, from each 8-bit value's distance to the largest."""
    powers = powers_of_bytes(scale)[distances]
    sums = shifted(powers, 12).sum(axis, keepdims=True)  # Q12
    inverse = reciprocal(sums << 31 - bit_lengths(sums))
    return shifted(product(powers, inverse), bit_lengths(sums) + 11 - bits)


def _interpolated(function: Callable[[Array], Array], low: float, high: float) -> Array:
    """A function in steps of 2^-15 at 65,536 points, through 512 chords that are moved to halve their error."""
    exact = function(np.linspace(low, high, 1025)) * 2**15
    corners, middles = round_away(exact[::2]), round_away(exact[1::2])
    corners[:-1] -= round_away((round_away((corners[:-1] + exact[2::2]) / 2) - middles) / 2)
    table = np.minimum(corners, 2**15 - 1).astype(np.int64)
    return np.ravel(table[:-1, None] + (np.diff(table)[:, None] * np.arange(128) + 64 >> 7))


@functools.cache
def _tables_for_shorts() -> tuple[Array, Array]:
    return _interpolated(np.exp, -10, 0)[::-1], _interpolated(np.reciprocal, 1, 2)


def softmax_of_shorts(distances: Array, scale: float, axis: int) -> Array:
    """Probabilities in steps of 2^-15, from each 16-bit value's distance to the largest."""
    exponentials, inverses = _tables_for_shorts()
    last = len(exponentials) - 1
    powers = exponentials[np.minimum(-Rescaler(*fixed_point(scale / (10 / last)))(-distances), last)]
    sums = powers.sum(axis, keepdims=True)
    fraction = shifted(sums << 31 - bit_lengths(sums), 14) - (1 << 16)
    return shifted(powers * inverses[np.minimum(fraction, last)], bit_lengths(sums) - 1)


def unit_vectors(steps: Array, axis: int, signed: bool) -> Array:
    """Vectors of 8-bit steps, brought to a length of 128. Their squares must add up to less than 2^29."""
    squares = np.maximum(np.square(steps).sum(axis, keepdims=True), 1)
    multiplier, exponent = inverse_root(squares.astype(np.int64))
    right = -exponent
    cancelled = np.minimum(right, 7) if signed else 0  # only the signed kind nets its two shifts before it rounds
    return shifted(product(steps << 7 - cancelled, multiplier), right - cancelled)
