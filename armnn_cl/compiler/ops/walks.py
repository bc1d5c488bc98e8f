"""Shares the walks of reductions and normalizations out among the work-items of whole warps."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from armnn_cl.compiler.epilogue import Epilogue
from armnn_cl.compiler.kernel import Candidate, Context, Launch, Parameters, generate
from armnn_cl.compiler.ops.teams import MIN_SHARE, team_sizes
from armnn_cl.compiler.template_functions import digit
from armnn_cl.ir.sizes import ceiling, known_multiple, typical

LINE = 4  # vectors of floats in a cache line
WAVES = 4  # launches of `busy_items` that it takes to hide the latency of memory
HELD = 6  # vectors of a line that a work-item can keep in registers


@dataclass(frozen=True)
class Sharing:
    """Each of `count` walks has so many `members`, and a work-group takes `walks` of them.

    Neighbouring work-items read neighbouring memory. So they share a walk that goes `along` the last axis, and
    otherwise belong to neighbouring walks. The strings are C expressions in the global ids `item` and `group`.
    """

    count: int
    members: int = 1
    walks: int = 1
    along: bool = True

    @property
    def member(self) -> str:
        """A work-item's number within its walk."""
        return digit("item", 1 if self.along else self.walks, self.members)

    @property
    def slot(self) -> str:
        """The number of its walk within the work-group."""
        return digit("item", self.members if self.along else 1, self.walks)

    @property
    def has_spare(self) -> bool:
        """Whether the last work-group may have more walks than are left."""
        return not known_multiple(self.count, self.walks)


def sharings(context: Context, count: int, loads: int, along: bool) -> list[Sharing]:
    """Return the ways to share out walks of so many loads, the best first. The last needs no local memory."""
    target = context.target
    if target.serial:
        return [Sharing(count)]
    most = min(4 * target.team, target.limits.group_size, target.limits.group_sides[0])
    side_by_side = 1 if along else _rounded_down(min(typical(count) // target.compute_units, LINE, most))
    wanted = min(typical(loads) // MIN_SHARE, WAVES * target.busy_items * target.compute_units // typical(count))
    if along and typical(loads) > HELD:  # however many walks there are, each should read whole cache lines, and once
        wanted = max(wanted, LINE, min(2 * ceiling(typical(loads), HELD) - 1, 2 * target.team))

    def sharing(members: int) -> Sharing:
        walks = _rounded_down(min(max(side_by_side, target.warp // members), most // members))
        return Sharing(count, members, walks if members > 1 else 1, along)

    best = _rounded_down(min(wanted, most // side_by_side))
    return [sharing(members) for members in dict.fromkeys((best, *team_sizes(context, count, loads)))]


def _rounded_down(count: int) -> int:
    return 1 << max(count, 1).bit_length() - 1


def shared_walks(
    template: str,
    parameters: Parameters,
    ways: list[Sharing],
    work: int,
    kernel: Callable[[Sharing], object],
    epilogue: Epilogue,
) -> Iterator[Candidate]:
    """Yield a candidate for each way. `kernel` makes what the template takes."""

    def launches(sharing: Sharing) -> tuple[Launch]:
        size = sharing.members * sharing.walks
        items, group = (size, ceiling(sharing.count, sharing.walks)), (size, 1) if size > 1 else None
        return (generate(template, parameters, items, work, group, kernel=kernel(sharing), epilogue=epilogue),)

    return (Candidate(f"team of {sharing.members}", functools.partial(launches, sharing)) for sharing in ways)
