"""Gives each node a backend, and cuts the network into as few segments as it can find."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from armnn_cl import layers
from armnn_cl.errors import InputError, UnsupportedError
from armnn_cl.ir.graph import Node
from armnn_cl.ir.tensor import Tensor
from armnn_cl.placement.policy import GPU, REFERENCE, Policy
from armnn_cl.placement.rules import refusals
from armnn_cl.placement.targets import Target


class Graph(Protocol):
    """A stage as reports see it: a network, or a plan at the sizes of a run."""

    @property
    def nodes(self) -> list[Node]:
        """Return the nodes, in dependency order."""

    @property
    def inputs(self) -> Mapping[str, Tensor]:
        """Return the stage's inputs."""

    @property
    def outputs(self) -> Mapping[str, Tensor]:
        """Return the stage's outputs."""

    @property
    def results(self) -> list[Tensor]:
        """Return what a run must leave: the outputs and the next states."""


@dataclass(frozen=True)
class Placement:
    """Where a node runs, if anywhere, and why the backends listed before that one refused it."""

    backend: str | None
    reasons: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Segment:
    """Nodes that run on one backend without a break. `imports` and `exports` cross to or from the host."""

    backend: str
    nodes: tuple[Node, ...]
    imports: tuple[Tensor, ...]
    exports: tuple[Tensor, ...]
    read: frozenset[Tensor]  # its results that any node reads


def place(nodes: Iterable[Node], policy: Policy, target: Target | None) -> dict[Node, Placement]:
    """Give each node to the first backend that accepts it. Without a target there is no device for GpuAcc."""
    return {node: _place(node, policy, target) for node in nodes}


def place_on_host(nodes: Iterable[Node], policy: Policy, target: Target | None) -> dict[Node, Placement]:
    """Place nodes on CpuRef if they are too little work to be worth going back to the device for."""
    on_host = Placement(REFERENCE, (f"{GPU}: so little work follows a size that the host decided that it stays there",))
    placements = place(nodes, policy, target).items()
    return {node: on_host if x.backend == GPU and not refusals(REFERENCE, node) else x for node, x in placements}


def check_overrides(policy: Policy, nodes: Iterable[Node]) -> None:
    """Reject an override that can match nothing."""
    known = {*layers.__all__, *(node.name for node in nodes)}
    if unknown := [key for key in policy.overrides if key not in known]:
        raise InputError(f"an override names {unknown[0]!r}, which is neither a layer of the model nor a layer type")


def require_placed(unplaced: Iterable[tuple[str, str, Sequence[str]]]) -> None:
    """Name every layer that has no backend, from its type, its name and the reasons."""
    if lines := [f"  {kind} {name!r}: {'; '.join(reasons)}" for kind, name, reasons in unplaced]:
        raise UnsupportedError("\n".join([f"no listed backend runs {len(lines)} of the layers:", *lines]))


def _place(node: Node, policy: Policy, target: Target | None) -> Placement:
    reasons: list[str] = []
    for backend in policy.backends:
        if backend == GPU and target is None:
            refused = ["there is no OpenCL device"]
        elif backend == GPU and policy.override(node) == REFERENCE:
            refused = [f"an override keeps it on {REFERENCE}"]
        elif backend == REFERENCE and isinstance(node.layer, layers.StandIn) and node.operation in policy.stand_ins:
            refused = []
        else:
            refused = refusals(backend, node, target)
        if not refused:
            return Placement(backend, tuple(reasons))
        reasons += [f"{backend}: {reason}" for reason in refused]
    return Placement(None, tuple(reasons))


def segment(network: Graph, placements: Mapping[Node, Placement]) -> list[Segment]:
    """Return the segments in the order in which they run. A tensor crosses only where its reader's backend lacks it.

    Layers without a backend form segments of their own, with the backend "".
    """
    backends = {node: placement.backend or "" for node, placement in placements.items()}
    leaving = set(network.results)
    homes = {tensor: backend for node, backend in backends.items() for tensor in node.outputs}
    for node, backend in backends.items():
        leaving.update(tensor for tensor in node.inputs if homes.get(tensor) != backend)

    segments, read_anywhere = [], {tensor for node in backends for tensor in node.inputs}
    held = {(backend, tensor) for tensor, backend in homes.items()}
    for backend, nodes in _runs([node for node in network.nodes if node in backends], backends):
        read = dict.fromkeys(tensor for node in nodes for tensor in node.inputs if tensor.value is None)
        imports = tuple(tensor for tensor in read if (backend, tensor) not in held)
        held.update((backend, tensor) for tensor in imports)
        made = [tensor for node in nodes for tensor in node.outputs]
        exports = tuple(tensor for tensor in made if tensor in leaving)
        segments.append(Segment(backend, tuple(nodes), imports, exports, frozenset(read_anywhere.intersection(made))))
    return segments


def _runs(nodes: Sequence[Node], backends: Mapping[Node, str]) -> Iterator[tuple[str, list[Node]]]:
    """Stay on a backend for as long as it has a node whose inputs are ready."""
    computed = {tensor for node in nodes for tensor in node.outputs}
    missing = [len(computed.intersection(node.inputs)) for node in nodes]
    readers: dict[Tensor, list[int]] = defaultdict(list)
    ready: dict[str, list[int]] = {backend: [] for backend in backends.values()}
    for index, node in enumerate(nodes):
        for tensor in set(node.inputs):
            readers[tensor].append(index)
        if not missing[index]:
            ready[backends[node]].append(index)

    while waiting := [(queue[0], backend) for backend, queue in ready.items() if queue]:
        backend, run = min(waiting)[1], []
        while ready[backend]:
            run.append(nodes[heapq.heappop(ready[backend])])
            for index in (index for tensor in run[-1].outputs for index in readers[tensor]):
                missing[index] -= 1
                if not missing[index]:
                    heapq.heappush(ready[backends[nodes[index]]], index)
        yield backend, run
