"""What a timed or watched run reports of each step."""

from collections.abc import Callable
from dataclasses import dataclass

from armnn_cl.ir.graph import Node
from armnn_cl.ir.tensor import Array, Tensor
from armnn_cl.plan.format import Arithmetic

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
    tuning_key: str | None = None
    launches: tuple[tuple[Arithmetic, int], ...] = ()  # the type of each one's products, and its flops in all turns


Watch = Callable[[Timing, Values], None]  # sees each step after it ran, with its inputs and outputs as they are stored
