"""Fits a requantization to 8 bits with 32-bit arithmetic, for GPUs, on which the high half of a product is slow.

A rounded product with a scale below one is a staircase, and only 255 of its steps can reach the result. A kernel
estimates the quotient q = trunc(x * scale) in floats, which is the result or one step nearer to zero. To tell which,
it takes the remainder x * numerator - q * denominator for a fraction that is very near the scale. That is small, so
it is exact although both products wrap around, and it passes a limit just where x passes the threshold of a step.
The limits are derived from the exact thresholds, every one of them, so a fit that exists is right for every sum.
"""

from dataclasses import dataclass

import numpy as np

from armnn_cl.ir.rounding import fixed_point
from armnn_cl.ir.tensor import Array

Bounds = tuple[Array, Array]  # the least and the greatest sum of each channel
_INT32 = np.iinfo(np.int32)
_LARGEST_SCALE = 1 - 2.0**-20  # the estimate must fit an int
_SMALLEST_SCALE = 2.0**-40  # any smaller one rounds every sum to zero as well
_LARGEST_DENOMINATOR = 2.0**30  # a remainder can be a little larger
_NEVER = 1 << 32  # a threshold that no sum reaches


@dataclass(frozen=True)
class Staircase:
    """The constants of each channel. The result is q + (remainder > up) - (remainder < down)."""

    scale: Array
    numerator: Array
    denominator: Array
    up: Array
    down: Array | None  # None where the clamp discards negative results


def fit_staircase(scales: Array, sums: Bounds, steps: tuple[int, int], as_float64: bool = False) -> Staircase | None:
    """Return the constants for sums within these bounds and results that are clamped to `steps`, if there are any.

    The rounding is that of `rounding.Rescaler`, or with `as_float64` that of a float64 product, ties away from zero.
    """
    scales = np.maximum(scales, _SMALLEST_SCALE)
    if not np.all(scales < _LARGEST_SCALE):
        return None
    if not as_float64:
        multiplier, exponent = fixed_point(scales)
        scales = np.maximum(np.ldexp(multiplier, exponent - 31), _SMALLEST_SCALE)
    wraps = (sums[0] < _INT32.min) | (sums[1] > _INT32.max)
    lowest, highest = np.where(wraps, _INT32.min, sums[0]), np.where(wraps, _INT32.max, sums[1])
    numerator, denominator = _fraction(scales)

    def limit(count: int, least: Array, most: Array, negative: bool) -> Array | None:
        """Return the largest remainder that does not round away from zero, for sums of these magnitudes."""
        quotients = np.arange(max(count, 1))[:, None]
        thresholds = (
            _float64_thresholds(scales, quotients) if as_float64 else _fixed_thresholds(scales, quotients, negative)
        )
        taken = quotients * denominator
        below = np.minimum(thresholds - 1, most) * numerator - taken
        above = np.maximum(thresholds, least) * numerator - taken
        # A sum of the other sign leaves remainders a little beyond zero, which must not pass the limit.
        first = np.maximum(below.max(0, where=thresholds > least, initial=0), denominator // 8)
        last = above.min(0, where=thresholds <= most, initial=_INT32.max + 1 + negative) - 1
        return np.asarray(first) if np.all(first <= last) else None

    up = limit(steps[1], lowest, highest, negative=False)
    down = limit(-steps[0], -highest, -lowest, negative=True) if steps[0] < 0 else None
    if up is None or (steps[0] < 0 and down is None):
        return None
    numerator, denominator, up = (part.astype(np.int32) for part in (numerator, denominator, up))
    down = None if down is None else (-down).astype(np.int32)
    return Staircase(scales.astype(np.float32), numerator, denominator, up, down)


def _fixed_thresholds(scales: Array, quotients: Array, negative: bool) -> Array:
    """Return the least magnitude of a sum whose result lies beyond each quotient. The first rounding's ties go up."""
    multiplier, exponent = fixed_point(scales)
    halves = np.minimum(((2 * quotients + 1) << -exponent) - (exponent < 0), _NEVER + 2)
    thresholds = ((halves << 30) - (not negative)) // np.maximum(multiplier, 1) + 1
    return np.where(multiplier > 0, np.minimum(thresholds, _NEVER), _NEVER)


def _float64_thresholds(scales: Array, quotients: Array) -> Array:
    """Return the same for a float64 product, whose own rounding can move a threshold by one."""
    ties = quotients + 0.5
    near = np.minimum(np.ceil(ties / scales), _NEVER)
    return np.asarray(near - ((near - 1) * scales >= ties) + (near * scales < ties), np.int64)


def _fraction(scales: Array) -> tuple[Array, Array]:
    """Return each scale's last convergent or semiconvergent whose denominator is not too large."""
    before = np.stack([np.ones_like(scales), np.zeros_like(scales)])
    fraction, dividend, divisor = before[::-1], np.ones_like(scales), scales
    going = np.ones(scales.shape, bool)
    while going.any():
        whole, rest = np.divmod(dividend, np.maximum(divisor, 2.0**-200))
        terms = np.minimum(whole, (_LARGEST_DENOMINATOR - before[1]) // fraction[1])
        going &= terms > 0
        before, fraction = np.where(going, [fraction, before + terms * fraction], [before, fraction])
        going &= terms == whole
        dividend, divisor = divisor, rest
    tiny = scales * _LARGEST_DENOMINATOR < 1
    denominator = np.where(tiny, np.minimum(1 / scales, _INT32.max), fraction[1])
    return fraction[0].astype(np.int64), denominator.astype(np.int64)
