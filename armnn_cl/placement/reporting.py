"""Builds the report of a placement."""

from collections.abc import Iterator, Mapping, Sequence

from armnn_cl.ir.graph import Node
from armnn_cl.ir.guards import aside
from armnn_cl.ir.sizes import example
from armnn_cl.ir.tensor import Tensor
from armnn_cl.placement.advice import explain
from armnn_cl.placement.policy import BACKENDS, GPU
from armnn_cl.placement.report import Cause, LayerReport, Report, SegmentReport, Share
from armnn_cl.placement.scheduler import Graph, Placement, segment
from armnn_cl.placement.targets import Target


def make_report(
    stages: Sequence[Graph],
    placements: Mapping[Node, Placement],
    device: str | None,
    target: Target | None,
    precision: str,
    notes: list[str],
) -> Report:
    """Return the report of some stages at their present sizes. `placements` may hold nodes that none reaches."""
    makers = _makers(stages, placements)
    layers = [
        LayerReport(
            name=node.name,
            type=node.type,
            operation=node.operation,
            backend=placement.backend,
            reasons=list(placement.reasons),
            flops=_flops(node),
            reads=list(dict.fromkeys(makers[tensor].name for tensor in node.inputs if tensor in makers)),
        )
        for node, placement in placements.items()
    ]
    segments = list(_segments(stages, placements, makers))
    if target and target.guessed:
        notes = list(dict.fromkeys([*notes, f"no profile is made for this device; the nearest is {target.name}"]))
    return Report(
        device, target.name if target else None, precision, notes, layers, _shares(layers), segments, _causes(layers)
    )


def _flops(node: Node) -> int:
    with aside():
        return int(example(node.layer.flops(node)))


def _makers(stages: Sequence[Graph], placements: Mapping[Node, Placement]) -> dict[Tensor, Node]:
    """Return the node that computes each tensor, be it in an earlier stage."""
    makers = {tensor: node for node in placements for tensor in node.outputs}
    left: dict[str, Tensor] = {}  # a loop's body and the stage behind it both read what the stage before it left
    for stage in stages:
        makers |= {x: makers[left[name]] for name, x in stage.inputs.items() if name in left and left[name] in makers}
        left.update(stage.outputs)
    return makers


def _segments(
    stages: Sequence[Graph], placements: Mapping[Node, Placement], makers: Mapping[Tensor, Node]
) -> Iterator[SegmentReport]:
    for stage in stages:
        for part in segment(stage, {node: placements[node] for node in stage.nodes if node in placements}):
            crossing = (
                tensor
                for tensor in part.imports
                if tensor in makers and (part.backend == GPU) != (placements[makers[tensor]].backend == GPU)
            )
            names = [node.name for node in part.nodes]
            yield SegmentReport(part.backend or None, names, sum(example(tensor.nbytes) for tensor in crossing))


def _shares(layers: Sequence[LayerReport]) -> list[Share]:
    total = sum(layer.flops for layer in layers)
    return [
        Share(backend, len(own), sum(own), len(own) / len(layers), sum(own) / total if total else 0.0)
        for backend in (*BACKENDS, None)
        if (own := [layer.flops for layer in layers if layer.backend == backend])
    ]


def _causes(layers: Sequence[LayerReport]) -> list[Cause]:
    """Return the causes: first those that leave a layer without a backend, then by their arithmetic."""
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
