"""What a run observes when it leaves a loop, and what is assumed of that before there is a run."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from armnn_cl.errors import ModelError, UnsupportedError
from armnn_cl.ir.graph import Loop
from armnn_cl.ir.tensor import Shape, Tensor, TensorInfo, describe
from armnn_cl.plan.observations import Observation

LIKELY_TURNS = 2  # of a loop that data ends. It is the least number that no kernel treats as a special case.


class Turn(NamedTuple):
    """The outputs at the end of a turn: their shapes, and their descriptions with None for each open size."""

    shapes: Mapping[str, Shape]
    infos: Mapping[str, TensorInfo]
    is_counted: bool  # whether the condition is always true, so that only the count ends the loop


def is_always_true(condition: Tensor) -> bool:
    """Return whether a condition is a true constant."""
    return condition.value is not None and bool(condition.value.all())


def check_turn(loop: Loop, entry: Mapping[str, TensorInfo], turn: Turn) -> None:
    """Reject a body whose results cannot start another turn. `entry` describes the outputs before the loop."""
    if math.prod(shape := turn.shapes[loop.condition]) != 1:
        raise ModelError(f"the condition of the loop {loop.name!r} has the shape {shape}; must be one value")
    for name in loop.carried:
        if (before := entry[name].dtype) != (after := turn.infos[name].dtype):
            raise ModelError(f"the loop {loop.name!r} takes {before}, but its body gives {after}")


def at_exit(
    loop: Loop, carried: Mapping[str, Shape], last: Turn | None, turns: int, has_fixed_count: bool
) -> Observation:
    """Return the observation behind a loop, from the shapes of what it carries and from its last turn, if any."""
    shapes, gathered = dict(carried), {}
    for name, axis, _ in loop.gathered:
        if (part := last.infos[name] if last else loop.declared.get(name)) is None:
            raise UnsupportedError(f"the loop {loop.name!r} makes no turn, and does not declare its scan outputs")
        shape = list(last.shapes[name]) if last else [size or 0 for size in part.shape]
        if not -len(shape) - 1 <= axis <= len(shape):
            raise ModelError(f"the loop {loop.name!r} cannot add axis {axis} to the shape {tuple(shape)}")
        place, known = axis % (len(shape) + 1), list(part.shape)
        shape.insert(place, turns)
        known.insert(place, turns if last and last.is_counted and has_fixed_count else None)
        shapes[name], gathered[name] = tuple(shape), describe(known, part.dtype)
    return Observation(shapes, gathered=gathered)


def likely_turns(count: int | None, first: Turn) -> int:
    """Return how many turns to assume of a loop. `count` is its limit, if no data decides that."""
    return LIKELY_TURNS if count is None else max(count if first.is_counted else min(count, LIKELY_TURNS), 0)


def guessed_exit(loop: Loop, entry: Mapping[str, Shape], first: Turn, turns: int, has_fixed_count: bool) -> Observation:
    """Return the observation behind so many turns, if each changes the carried shapes as much as the first did."""
    carried = dict(entry)
    for name, before in entry.items() if turns else ():
        carried[name] = after = first.shapes[name]
        if len(before) == len(after):
            carried[name] = tuple(max(old + turns * (new - old), 0) for old, new in zip(before, after, strict=True))
    if not turns and all(name in loop.declared for name, _, _ in loop.gathered):
        return at_exit(loop, carried, None, 0, has_fixed_count)
    return at_exit(loop, carried, first, turns, has_fixed_count)
