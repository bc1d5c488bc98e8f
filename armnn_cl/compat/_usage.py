"""What each process under `armnn-cl exec` did with each model, and the sum over all of them.

A process rewrites its record after every run, so that nothing is lost when it is killed.
"""

import contextlib
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
import xxhash

from armnn_cl.api import Executor, latest_graphs
from armnn_cl.errors import printable
from armnn_cl.placement.policy import GPU, REFERENCE
from armnn_cl.plan.layers import SizedGraph

FOLDER = "ARMNN_CL_EXEC_RECORDS"
_MOST_CAUSES = 20  # of one model's layers in one process, since a cause may name the sizes of a run


class Usage(msgspec.Struct):
    """One model's runs. `fallbacks` says why layers, or the whole model, did not run on the GPU."""

    model: str
    runs: int = 0
    ms: float = 0.0
    gpu_flops: int = 0
    other_flops: int = 0
    real_runs: int = 0  # those that the real package made, whose arithmetic is not known
    processes: int = 1
    fallbacks: list[str] = []

    @property
    def gpu_share(self) -> float:
        """GpuAcc's part of the arithmetic. A run of the real package counts as much as an average one of ours."""
        flops = self.gpu_flops + self.other_flops
        return self.gpu_flops / flops * (1 - self.real_runs / self.runs) if flops else 0.0


def model_name(source: str | os.PathLike[str] | bytes) -> str:
    """Return a name that is the same in every process that loads this model."""
    if isinstance(source, str | os.PathLike):
        return os.fsencode(Path(source).absolute()).decode(errors="backslashreplace")
    return f"{len(source)} bytes ({xxhash.xxh3_64_hexdigest(source)[:8]})"


def note(model: str, cause: str) -> None:
    """Record why a model left the GPU, or never got there."""
    _add(Usage(model, fallbacks=[printable(cause)]))


@contextlib.contextmanager
def counting(model: str, executor: Executor | None) -> Iterator[None]:
    """Record a block as a run of this executor, or else of the real package, unless it fails."""
    start = time.perf_counter()
    yield
    if FOLDER in os.environ:
        run = Usage(model, runs=1, ms=1000 * (time.perf_counter() - start), real_runs=int(executor is None))
        for graph in latest_graphs(executor) if executor else ():
            _count_arithmetic(graph, run)
        _add(run)


def total(folder: Path) -> list[Usage]:
    """Return the sum of a folder's records for each model, the one that took longest first."""
    models: dict[str, Usage] = {}
    for path in sorted(folder.glob("*.json")):
        with contextlib.suppress(OSError, msgspec.DecodeError):  # the disk may have been full
            usage = msgspec.json.decode(path.read_bytes(), type=Usage)
            summed = models.setdefault(usage.model, Usage(usage.model, processes=0))
            _merge(usage, summed)
            summed.processes += 1
    return sorted(models.values(), key=lambda usage: (-usage.ms, usage.model))


def _count_arithmetic(graph: SizedGraph, run: Usage) -> None:
    """Take a lone launch's count from the plan: making every node anew would cost a decoder more than its token."""

    def flops(index: int) -> int:
        node = graph.node(index)
        return int(node.layer.flops(node))

    for segment in graph.plan.segments:
        if segment.backend == GPU:
            counts = (
                graph.numbers[step.launches[0].flops]
                if len(step.launches) == 1 and not step.loop
                else sum(map(flops, step.nodes))
                for step in segment.steps
                if step.launches or step.loop
            )
            run.gpu_flops += max(int(sum(counts)), 1)  # even one that only moves data has run there
            continue
        run.other_flops += sum(map(flops, segment.nodes))
        for index in segment.nodes:
            reasons = graph.plan.nodes[index].reasons
            run.fallbacks.append(f"{graph.node(index).type} on {REFERENCE}" + "".join(f": {x}" for x in reasons[:1]))


def _merge(part: Usage, into: Usage) -> None:
    for field in ("runs", "ms", "gpu_flops", "other_flops", "real_runs"):
        setattr(into, field, getattr(into, field) + getattr(part, field))
    into.fallbacks = list(dict.fromkeys([*into.fallbacks, *part.fallbacks]))


class _Records:
    """The records of this process, each with its file."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.models: dict[str, tuple[Usage, str]] = {}


def _add(part: Usage) -> None:
    if not (folder := os.environ.get(FOLDER)):
        return
    # No file stays open, since a daemon closes them all. The folder is gone if the process outlives the command.
    with _records.lock, contextlib.suppress(OSError):
        if part.model not in _records.models:
            descriptor, path = tempfile.mkstemp(".json", dir=folder)
            os.fchmod(descriptor, 0o644)  # a worker may run as another user
            os.close(descriptor)
            _records.models[part.model] = Usage(part.model), path
        usage, path = _records.models[part.model]
        known = len(usage.fallbacks)
        _merge(part, usage)
        if part.runs:
            del usage.fallbacks[max(known, _MOST_CAUSES) :]
        with Path(path).open("r+b", buffering=0) as file:
            file.write(msgspec.json.encode(usage).ljust(os.fstat(file.fileno()).st_size))


_records = _Records()
if hasattr(os, "register_at_fork"):  # a child counts only its own runs
    os.register_at_fork(after_in_child=lambda: _Records.__init__(_records))
