"""The backends, and what the runtime asks of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from armnn_cl.ir.graph import Node
from armnn_cl.ir.tensor import Array, Tensor
from armnn_cl.layers.indexing import Gathering
from armnn_cl.layers.movement import BitCast, Slice, StridedSlice, View
from armnn_cl.placement.scheduler import Segment

Values = dict[Tensor, Array]


@dataclass(frozen=True)
class Timing:
    """One step of one run; or, without nodes, a copy, whose `kernel` is "upload" or "download"."""

    kernel: str
    nodes: tuple[Node, ...]
    backend: str
    seconds: float
    bytes: int
    label: str = ""  # of the candidate that ran
    source: str = ""
    start: float = 0.0  # by `time.perf_counter`
    timer_fault: str = ""  # why the wall clock took the place of the device's timers, if it did


Watch = Callable[[Timing, Values], None]  # sees each step after it ran, with its inputs and outputs as they are stored


def moved_bytes(
    first: Node, inputs: Sequence[Tensor], outputs: Sequence[Tensor], stored: Callable[[Tensor], np.dtype[Any]]
) -> int:
    """What a step must read and write. A view moves nothing, and a gather or a slice reads only what it picks."""
    if isinstance(first.layer, View | BitCast):
        return 0
    sizes = {tensor: tensor.size for tensor in (*inputs, *outputs)}
    if isinstance(first.layer, Gathering | Slice | StridedSlice):
        sizes[first.inputs[0]] = min(first.inputs[0].size, first.output.size)
    return sum(size * stored(tensor).itemsize for tensor, size in sizes.items())


class Program(Protocol):
    """A backend's segments of one plan, ready to run."""

    @property
    def held_bytes(self) -> int:
        """What it holds on a device."""

    @property
    def faults(self) -> Sequence[str]:
        """The faults of a driver that it works around."""

    def run(self, segment: Segment, values: Values, timings: list[Timing] | None, watch: Watch | None) -> None:
        """Read the segment's imports from `values`, and add its exports. Time each step if a list is given."""

    def close(self) -> None:
        """Free what the program holds."""


class Backend(Protocol):
    """Runs the nodes that its rules accept."""

    def load(self, segments: Sequence[Segment]) -> Program:
        """Prepare all of a plan's segments for this backend. What one leaves for a later one stays where it is."""
