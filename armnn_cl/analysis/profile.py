"""Times each step of a plan."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

from armnn_cl.backends import Timing
from armnn_cl.errors import InputError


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


def profile(run: Callable[[list[Timing] | None], object], runs: int, device: str | None) -> Profile:
    """Alternate timed and plain runs, so that both see the same clock speeds."""
    if runs < 1:
        raise InputError(f"runs is {runs}; must be at least 1")
    run([])  # some drivers finish compiling at the first launch
    walls, samples = [], []
    for _ in range(runs):
        timings: list[Timing] = []
        run(timings)
        samples.append(timings)
        start = time.perf_counter()
        run(None)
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
    return Profile(1, device, runs, 1e3 * statistics.median(walls), steps)
