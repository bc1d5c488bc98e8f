"""Launches in which a team of work-items shares one long walk."""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from armnn_cl.compiler.kernel import Candidate, Context, Launch, Parameters, generate
from armnn_cl.ir.sizes import (
    typical,
)

MIN_SHARE = 4  # loads for each member, below which a team costs more in barriers than it gains
LINE_VECTORS = 16  # the most vectors in a cache line


def team_sizes(context: Context, walks: int, loads: int) -> list[int]:
    """The best first. Working alone needs no local memory, and is always among them."""
    target = context.target
    idle = 4 * target.busy_items * target.compute_units // typical(walks)
    useful = min(typical(loads) // MIN_SHARE, idle)
    most = min(target.team, target.limits.group_size, target.limits.group_sides[0], useful)
    return [1 << most.bit_length() - 1, 1] if most > 1 else [1]


def in_teams(template: str, parameters: Parameters, team: int, walks: int, work: int, **fields: Any) -> tuple[Launch]:
    """The launch with a team for each walk."""
    return (generate(template, parameters, (team, walks), work, (team, 1) if team > 1 else None, team=team, **fields),)


def by_teams(
    template: str, parameters: Parameters, walks: int, loads: int, work: int, **fields: Any
) -> Iterator[Candidate]:
    """A candidate for each team size."""
    for team in team_sizes(parameters.context, walks, loads):
        yield Candidate(
            f"team of {team}", functools.partial(in_teams, template, parameters, team, walks, work, **fields)
        )


def in_rows(context: Context) -> Context:
    """Return the context for a kernel whose work-items lie side by side in memory: a warp goes along one row."""
    target = context.target
    if target.serial:
        return context
    size = math.prod(target.group)
    across = min(max(target.warp, LINE_VECTORS), size)
    return replace(context, target=replace(target, group=(across, size // across)))
