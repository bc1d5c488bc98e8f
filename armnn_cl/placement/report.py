"""Where each layer runs, why, and what that costs."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from armnn_cl.ir.graph import Network, Node
from armnn_cl.ir.tensor import Tensor
from armnn_cl.placement.advice import explain
from armnn_cl.placement.rules import BACKENDS, GPU
from armnn_cl.placement.scheduler import Placement, Segment, segment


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


def make_report(
    stages: Sequence[Network],
    placements: Mapping[Node, Placement],
    *,
    device: str | None,
    target: str | None,
    precision: str,
    notes: list[str],
) -> Report:
    """The report of some stages. `placements` may also hold nodes that none of them reaches."""
    makers = _makers(stages, placements)
    layers = [
        LayerReport(
            name=node.name,
            type=node.type,
            operation=node.operation,
            backend=placement.backend,
            reasons=list(placement.reasons),
            flops=int(node.layer.flops(node)),
            reads=list(dict.fromkeys(makers[tensor].name for tensor in node.inputs if tensor in makers)),
        )
        for node, placement in placements.items()
    ]
    segments = list(_segments(stages, placements, makers))
    return Report(device, target, precision, notes, layers, _shares(layers), segments, _causes(layers))


def segments_of(stage: Network, placements: Mapping[Node, Placement]) -> list[Segment]:
    """A stage's segments, where the layers without a backend form some of their own, with the backend ""."""
    return segment(stage, {node: Placement(placements[node].backend or "", ()) for node in stage.nodes})


def _makers(stages: Sequence[Network], placements: Mapping[Node, Placement]) -> dict[Tensor, Node]:
    """The node that computes each tensor, be it in an earlier stage."""
    makers = {tensor: node for node in placements for tensor in node.outputs}
    for before, stage in itertools.pairwise(stages):
        for name, tensor in stage.inputs.items():
            if (left := before.outputs.get(name)) in makers:
                makers[tensor] = makers[left]
    return makers


def _segments(
    stages: Sequence[Network], placements: Mapping[Node, Placement], makers: Mapping[Tensor, Node]
) -> Iterator[SegmentReport]:
    for stage in stages:
        for part in segments_of(stage, placements):
            # From one stage to the next, even GpuAcc's own results go by way of the host.
            crossing = (
                tensor
                for tensor in part.imports
                if tensor in makers and GPU in (part.backend, placements[makers[tensor]].backend)
            )
            names = [node.name for node in part.nodes]
            yield SegmentReport(part.backend or None, names, sum(tensor.nbytes for tensor in crossing))


def _shares(layers: Sequence[LayerReport]) -> list[Share]:
    total = sum(layer.flops for layer in layers)
    return [
        Share(backend, len(own), sum(own), len(own) / len(layers), sum(own) / total if total else 0.0)
        for backend in (*BACKENDS, None)
        if (own := [layer.flops for layer in layers if layer.backend == backend])
    ]


def _causes(layers: Sequence[LayerReport]) -> list[Cause]:
    """First those that leave a layer without a backend, then those that keep the most arithmetic from its place."""
    found: dict[tuple[str, str | None], list[tuple[int, str]]] = {}
    for index, layer in enumerate(layers):
        for reason in layer.reasons:
            found.setdefault(explain(reason), []).append((index, reason))
    ranked = []
    for (cause, advice), pairs in found.items():
        own = [layers[index] for index in dict(pairs)]
        weight = (any(layer.backend is None for layer in own), sum(layer.flops for layer in own), len(own))
        reasons = list(dict.fromkeys(reason for _, reason in pairs))
        ranked.append((weight, Cause(cause, advice, [layer.name for layer in own], reasons)))
    return [cause for _, cause in sorted(ranked, key=lambda pair: pair[0], reverse=True)]
