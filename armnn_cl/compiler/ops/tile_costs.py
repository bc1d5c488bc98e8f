"""Estimates what a tile costs a GPU, and shapes the work-group so that a warp's loads touch few cache lines."""

import functools
import math
from dataclasses import dataclass

from armnn_cl.ir.sizes import ceiling
from armnn_cl.placement.targets import Target
from armnn_cl.plan.format import Sides

LINE = 64  # bytes that the load/store unit moves in a cycle
LANES_PER_CYCLE = 64  # that a core's arithmetic units serve meanwhile
LOAD_INSTRUCTIONS = 6  # with its address
LOOP_INSTRUCTIONS = 6
TRAFFIC_COST = 0.1  # in instructions, of a byte that a work-group brings into its core's cache for each work-item
ODD_GROUP_COST = 1.04  # of a width that is no power of two, whose warps straddle cache lines


@dataclass(frozen=True)
class StepCost:
    """What a work-item does in one step along the depth. Work-items share inputs across, and weights down."""

    arithmetic: int
    input_loads: int
    input_bytes: int  # of each load
    weight_loads: int
    weight_bytes: int

    def of_warp(self, warp: int, across: int) -> float:
        """Return a warp's time in instructions, if its rows have so many work-items. Loads overlap the arithmetic."""
        rows, columns = max(warp / across, 1) + (warp % across > 0), min(across, warp)
        input_lines = max(rows, warp * self.input_bytes / LINE)
        weight_lines = max(ceiling(columns * self.weight_bytes, LINE), warp * self.weight_bytes / LINE)
        lines = self.input_loads * input_lines + self.weight_loads * weight_lines
        issued = self.arithmetic + LOAD_INSTRUCTIONS * (self.input_loads + self.weight_loads) + LOOP_INSTRUCTIONS
        return max(issued, lines * LANES_PER_CYCLE / warp)

    def traffic(self, group: Sides) -> float:
        """Return a work-item's share of the bytes that its work-group reads."""
        return self.input_loads * self.input_bytes / group[0] + self.weight_loads * self.weight_bytes / group[1]


def cheapest_group(step: StepCost, items: Sides, target: Target) -> tuple[float, Sides]:
    """Return the cost of a step of the whole launch in the best work-group, and that group."""
    size = min(target.group[0] * target.group[1] * 3 // 2, target.limits.group_size)
    busy = target.busy_items * target.compute_units
    return _cheapest(step, items, min(target.warp, size), size, target.limits.group_sides, busy, target.compute_units)


@functools.lru_cache(maxsize=4096)
def _cheapest(
    step: StepCost, items: Sides, warp: int, size: int, sides: Sides, busy: int, cores: int
) -> tuple[float, Sides]:
    def cost(group: Sides) -> float:
        (across, down), (whole, rest) = group, divmod(items[1], group[1])
        columns = ceiling(items[0], across)
        warps = columns * (whole * ceiling(across * down, warp) + ceiling(across * rest, warp))
        each = step.of_warp(warp, across) + TRAFFIC_COST * step.traffic((min(across, items[0]), min(down, items[1])))
        each *= 1 if across.bit_count() == 1 else ODD_GROUP_COST
        groups = columns * ceiling(items[1], down)
        # A launch that leaves the device idle takes as long as one that just fills it, and cores take whole groups.
        return each * max(warps * warp, busy) * math.sqrt(ceiling(groups, cores) * cores / groups)

    downs = [down for down in (1, 2, 4, 8, 16, 32) if down <= sides[1]]
    groups = [(across, down) for across in range(1, min(max(warp, 4), sides[0]) + 1) for down in downs]
    whole_warps = [group for group in groups if group[0] * group[1] <= size and group[0] * group[1] % warp == 0]
    return min((cost(group), group) for group in whole_warps or [(1, 1)])
