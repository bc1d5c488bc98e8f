"""Lists a plan's launches as `armnn-cl kernels` reports them, with all that it takes to replay or to count them."""

import math
from collections.abc import Iterator

from armnn_cl.plan.format import Argument, Plan
from armnn_cl.plan.sizes import Numbers


def launch_rows(plan: Plan, numbers: Numbers, most_work: int) -> Iterator[dict[str, object]]:
    """Yield a row for each launch of a run. Each part of a split launch has one, with its share of the cost."""
    for step in plan.steps:
        looped = [(launch, turn) for turn in range(numbers[step.turns]) for launch in step.loop]
        for launch, turn in [*((launch, 0) for launch in step.launches), *looped]:
            items = [numbers[register] for register in launch.items]
            for offset, size in launch.ranges(numbers, launch.group, most_work):
                own = [min(count - start, length) for count, start, length in zip(items, offset, size, strict=True)]
                yield {
                    "kernel": plan.kernels[launch.kernel].name,
                    "layers": [plan.nodes[index].name for index in step.nodes],
                    "global_size": size,
                    "local_size": launch.group,
                    "work_items": math.prod(own),
                    "flops": numbers[launch.flops] * math.prod(own) // math.prod(items),
                    "bytes": numbers[launch.moved_bytes] * math.prod(own) // math.prod(items),
                    "arguments": [_argument(plan, numbers, argument, turn) for argument in launch.arguments],
                }


def _argument(plan: Plan, numbers: Numbers, argument: Argument, turn: int) -> dict[str, int]:
    kind, number = argument
    if kind in ("scalar", "turn"):
        return {"bits": (turn if kind == "turn" else numbers[number]) & 0xFFFFFFFF}
    return {"bytes": numbers[plan.buffers[number]] if kind == "buffer" else plan.constants[number].nbytes}
