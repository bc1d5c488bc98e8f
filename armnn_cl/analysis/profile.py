"""Times each step of a plan."""

import statistics
import time
from collections.abc import Mapping
from dataclasses import dataclass

from armnn_cl.backends import Timing
from armnn_cl.errors import InputError
from armnn_cl.options import Setup
from armnn_cl.plans import Plans
from armnn_cl.tensor import Array


@dataclass(frozen=True)
class StepProfile:
    """A step's median time, its arithmetic, and the size of what it reads and writes."""

    kernel: str
    layers: list[str]
    backend: str
    ms: float
    flops: int
    bytes: int


@dataclass(frozen=True)
class Profile:
    """`wall_ms` is the median of whole runs, copies included, with the device's timers off."""

    version: int
    device: str | None
    runs: int
    wall_ms: float
    steps: list[StepProfile]


def profile(setup: Setup, plans: Plans, feed: Mapping[str, Array], runs: int) -> Profile:
    """Alternate timed and plain runs, so that both see the same clock speeds."""
    if runs < 1:
        raise InputError(f"runs is {runs}; must be at least 1")
    plans.run(feed, {}, [])  # some drivers finish compiling at the first launch
    walls, samples = [], []
    for _ in range(runs):
        timings: list[Timing] = []
        plans.run(feed, {}, timings)
        samples.append(timings)
        start = time.perf_counter()
        plans.run(feed, {})
        walls.append(time.perf_counter() - start)
    steps = [
        StepProfile(
            kernel=step.kernel,
            layers=[node.name for node in step.nodes],
            backend=step.backend,
            ms=1e3 * statistics.median(sample[index].seconds for sample in samples),
            flops=sum(node.layer.flops(node) for node in step.nodes),
            bytes=step.bytes,
        )
        for index, step in enumerate(samples[0])
    ]
    return Profile(1, setup.device, runs, 1e3 * statistics.median(walls), steps)
