"""Judges what one step wrote by what the reference makes of the very same inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cl.checking.tolerance import Expected, distance, expect, is_float, largest
from armnn_cl.ir.graph import Node
from armnn_cl.ir.tensor import Array, Tensor

UNBOUNDED = float(np.finfo(np.float32).max)  # the error of a NaN or an infinity, for which JSON has no number


@dataclass(frozen=True)
class Comparison:
    """One of a step's results beside the reference's."""

    ours: Array
    expected: Expected
    wrong: Array  # flat indices

    @property
    def judged(self) -> Array:
        """Return which elements have a right answer. Those that are made from NaNs have none."""
        return np.broadcast_to(np.isfinite(self.expected.slack), self.ours.shape)

    @property
    def error(self) -> float:
        """Return the error of those elements."""
        return error_of(self.ours[self.judged], self.expected.value[self.judged])

    @property
    def telling(self) -> bool:
        """Return whether a wrong kernel would show."""
        return is_telling(self.expected)


def is_telling(expected: Expected) -> bool:
    """Return whether a wrong kernel would show. It need not if the data is all zero, saturated or undefined."""
    value = expected.value
    slack = np.broadcast_to(expected.slack, value.shape)
    if value.size <= 1:
        return bool(np.all(np.abs(value.astype(np.float64)) > slack))
    low, high = np.min(value), np.max(value)
    between = (distance(value, low) > slack) & (distance(value, high) > slack)
    few = value.dtype == bool or value.size < 8  # then there may be nothing between the extremes
    return bool(np.any(distance(value, low) > slack) if few else between.mean() >= 0.02)


def compare(nodes: Sequence[Node], stored: Mapping[Tensor, Array]) -> dict[Tensor, Comparison]:
    """Return each result of a step, from its inputs and outputs as they lay on the device."""
    return {tensor: judge(stored[tensor], expected) for tensor, expected in expect(nodes, stored).items()}


def judge(ours: Array, expected: Expected) -> Comparison:
    """Find the elements of a result that lie outside their slack."""
    return Comparison(ours, expected, np.flatnonzero(distance(ours, expected.value) > expected.slack))


def problem_of(tensor: Tensor, result: Comparison) -> str | None:
    """Say how many of a result's values are wrong, if any, and which is the worst."""
    if not result.wrong.size:
        return None
    ours, right = result.ours.flat[result.wrong], result.expected.value.flat[result.wrong]
    worst = int(np.argmax(distance(ours, right)))
    place = [int(index) for index in np.unravel_index(result.wrong[worst], tensor.shape)]
    found, wanted = (f"{x[worst].item():.7g}" if is_float(tensor) else x[worst].item() for x in (ours, right))
    overflow = ours.dtype != tensor.dtype and np.isinf(ours[worst]) and np.isfinite(right[worst])
    verb = "overflow fp16" if overflow else "are wrong"
    return f"{ours.size} of {tensor.size} values {verb}; at {place} it gives {found}, and the reference {wanted}"


def error_of(ours: Array, right: Array, least: float = 0) -> float:
    """Return the largest difference: in steps for integers, else over the largest right value or over `least`."""
    apart = float(distance(ours, right).max(initial=0))
    if apart and is_float(right):
        apart /= max(largest(right), least) or largest(ours) or 1
    return min(apart, UNBOUNDED)
