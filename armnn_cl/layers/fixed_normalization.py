"""Softmax and L2 normalization in the integer arithmetic of TFLite's quantized models.

Numbers are int64 arrays that hold 32-bit fixed point. Qm has m integer bits and 31 - m fractional ones.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from armnn_cl.rounding import Rescaler, fixed_point, rescale, round_away
from armnn_cl.tensor import Array

_ONE = 2**31 - 1  # the nearest that Q0 has


def _times(first: Array, second: Array | int) -> Array:
    """The product of a Qm and a Qn, as Q(m + n)."""
    return np.asarray(first * second + (1 << 30), np.int64) >> 31


def _halved(values: Array, times: Array | int) -> Array:
    """values / 2^times, with ties away from zero."""
    return np.asarray(np.sign(values) * (abs(values) + (1 << times >> 1) >> times))


def _bits(values: Array) -> Array:
    return np.asarray(np.frexp(values)[1], np.int64)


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
    square = _times(x, x)
    higher = _times(_halved(_times(square, square), 2) + _times(square, x), _q0(1 / 3))
    powers = _q0(math.exp(-1 / 8)) + _times(x + _halved(higher + square, 1), _q0(math.exp(-1 / 8)))
    for bit in range(24, 31):
        factor = _q0(math.exp(-(2.0 ** (bit - 26))))
        powers = np.where((last_quarter - exponents) >> bit & 1, _times(powers, factor), powers)
    return np.where(distances > reach, 0, np.where(exponents == 0, _ONE, powers))


def softmax_of_bytes(distances: Array, scale: float, axis: int, bits: int) -> Array:
    """Probabilities in steps of 2^-bits, from each 8-bit value's distance to the largest."""
    powers = powers_of_bytes(scale)[distances]
    sums = _halved(powers, 12).sum(axis, keepdims=True)  # Q12
    half = sums << 31 - _bits(sums)  # from 1/2 to 1
    inverse = round(48 / 17 * 2**29) + _times(half, round(-32 / 17 * 2**29))  # Q2
    for _ in range(3):  # Newton's method
        inverse = inverse + (_times(inverse, (1 << 29) - _times(half, inverse)) << 2)
    return _halved(_times(powers, np.minimum(inverse << 1, _ONE)), _bits(sums) + 11 - bits)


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
    fraction = _halved(sums << 31 - _bits(sums), 14) - (1 << 16)
    return _halved(powers * inverses[np.minimum(fraction, last)], _bits(sums) - 1)


def unit_vectors(steps: Array, axis: int, signed: bool) -> Array:
    """Vectors of 8-bit steps, brought to a length of 128. Their squares must add up to less than 2^29."""
    squares = np.maximum(np.square(steps).sum(axis, keepdims=True), 1)
    pairs = (29 - _bits(squares)) // 2
    half = _halved(squares << 2 * pairs >> 1, 1)  # Q3
    root = np.full_like(half, 1 << 28)
    for _ in range(5):  # Newton's method, for the inverse of the root
        cube = np.minimum(_times(_times(root, root), root) << 6, _ONE)
        root = _times(root, 3 << 27) - _times(half, cube) << 3
    multiplier = np.where(squares > 1, _times(root, _q0(math.sqrt(0.5))) << np.maximum(pairs - 11, 0), _ONE)
    right = np.maximum(11 - pairs, 0)
    cancelled = np.minimum(right, 7) if signed else 0  # only the signed kind nets its two shifts before it rounds
    return _halved(_times(steps << 7 - cancelled, multiplier), right - cancelled)
