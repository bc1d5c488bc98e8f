"""Joins a plan's launches into one kernel, for CPU runtimes.

PoCL's threads sleep between launches, and waking them takes as long as a small layer. Here they stay awake, and meet
after each launch on a counter. That relies on the processor's memory model, so it is never used on a GPU.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from armnn_cl.codegen.kernel import Launch, Parameter, ceiling, render
from armnn_cl.codegen.memory import MemoryPlan
from armnn_cl.support.targets import Target
from armnn_cl.tensor import Tensor

MAX_BUFFERS = 120  # arguments take at most 1,024 bytes
CACHE_LINE = 64
PARTS_PER_WORKER = 8  # at least, so that a late worker can be helped
PART_WORK = 1 << 22  # operations at most, so that nobody waits long for the last part
PATIENCE = 1 << 18  # spins: some milliseconds


@dataclass(frozen=True)
class Joined:
    """The source of the kernel `sequence`, and the layout of the buffers that it takes before the plan's own."""

    source: str
    offsets: dict[Parameter, int]  # of each constant and scalar in one buffer
    constant_bytes: int
    counter_bytes: int  # for each launch; they must be zero at the start


def join(launches: Sequence[Launch], memory: MemoryPlan, target: Target) -> Joined | None:
    """The launches as one kernel, unless they need work-groups, or more memory or arguments than it can take."""
    offsets, size, workers = {}, 0, target.compute_units
    for parameter in (parameter for launch in launches for parameter in launch.parameters):
        if not isinstance(parameter.value, Tensor):
            offsets[parameter] = size
            size += ceiling(parameter.value.nbytes, CACHE_LINE) * CACHE_LINE
    if any(launch.fixed for launch in launches) or len(memory.sizes) > MAX_BUFFERS or size > target.limits.buffer_bytes:
        return None
    source = render(
        "sequence",
        launches=launches,
        distinct={launch.name: launch for launch in launches}.values(),
        part_sizes=[
            max(math.prod(launch.items) // max(workers * PARTS_PER_WORKER, launch.work // PART_WORK), 1)
            for launch in launches
        ],
        offsets=offsets,
        buffers=memory.buffers,
        buffer_count=len(memory.sizes),
        workers=workers,
        spacing=CACHE_LINE // 4,
        patience=PATIENCE,
    )
    return Joined(source, offsets, max(size, 1), (workers + 1) * CACHE_LINE)
