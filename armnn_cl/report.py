"""Where each layer runs, and why."""

from collections.abc import Mapping
from dataclasses import dataclass

from armnn_cl.graph import Node
from armnn_cl.scheduler import Placement


@dataclass(frozen=True)
class LayerReport:
    """One layer. `reasons` says why the backends listed before `backend` refused it."""

    name: str
    type: str
    operation: str | None
    backend: str | None
    reasons: list[str]


@dataclass(frozen=True)
class Report:
    """The layers that do work at run time. `device` is what GpuAcc runs on, and `target` its kernels' profile."""

    device: str | None
    target: str | None
    precision: str
    notes: list[str]
    layers: list[LayerReport]


def layer_reports(placements: Mapping[Node, Placement]) -> list[LayerReport]:
    """A row for each node."""
    return [
        LayerReport(node.name, node.type, node.operation, placement.backend, list(placement.reasons))
        for node, placement in placements.items()
    ]
