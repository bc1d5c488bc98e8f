"""Where each layer runs, why, and what that costs."""

from collections.abc import Mapping
from dataclasses import dataclass

from armnn_cl.ir.tensor import Array


@dataclass(frozen=True)
class LayerReport:
    """One layer. `reasons` says why the backends listed before `backend` refused it; `reads` names layers."""

    name: str
    type: str
    operation: str | None
    backend: str | None
    reasons: list[str]
    flops: int
    reads: list[str]


@dataclass(frozen=True)
class Share:
    """How many layers a backend has, their arithmetic, and both as fractions of the whole."""

    backend: str | None
    layers: int
    flops: int
    layer_share: float
    flop_share: float


@dataclass(frozen=True)
class SegmentReport:
    """Layers that run on one backend without a break. `crossing_bytes` come to it from earlier segments."""

    backend: str | None
    layers: list[str]
    crossing_bytes: int


@dataclass(frozen=True)
class Cause:
    """The reasons that differ only in the values seen, and the layers that have one of them."""

    cause: str
    advice: str | None
    layers: list[str]
    reasons: list[str]


@dataclass(frozen=True)
class Report:
    """The layers that do work at run time. `device` is what GpuAcc runs on, and `target` its kernels' profile."""

    device: str | None
    target: str | None
    precision: str
    notes: list[str]
    layers: list[LayerReport]
    shares: list[Share]
    segments: list[SegmentReport]
    causes: list[Cause]


def guess_notes(guesses: Mapping[str, Array]) -> list[str]:
    """Return a note on each value that a report had to assume. A stage's outputs have a number before their names."""
    return [
        f"{name.partition(':')[2]!r} decides what follows; this is for {guess.ravel()[:8].tolist()}"
        for name, guess in guesses.items()
    ]
