"""Puts a graph's nodes in an order in which they can be converted, and leaves out those that no output needs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from armnn_cl.graph import require

if TYPE_CHECKING:
    from armnn_cl.importers.onnx.file import NodeRecord


def needed_in_order(nodes: Sequence["NodeRecord"], outputs: Sequence[str]) -> list["NodeRecord"]:
    """Return the nodes that lead to the outputs, each behind those it reads. A file's own valid order is kept."""
    writers = {name: node for node in nodes for name in node.outputs if name}
    needed: set[NodeRecord] = set()
    wanted = list(outputs)
    while wanted:
        if (writer := writers.get(wanted.pop())) and writer not in needed:
            needed.add(writer)
            wanted += writer.read

    # The depth-first search keeps its own stack, since a chain of nodes may be longer than Python's.
    ordered: dict[NodeRecord, None] = {}
    for start in nodes:
        if start not in needed or start in ordered:
            continue
        path, entered = [(start, iter(start.read))], {start}
        while path:
            node, names = path[-1]
            name = next((name for name in names if name in writers and writers[name] not in ordered), None)
            if name is None:
                ordered[node] = None
                path.pop()
                continue
            require(writers[name] not in entered, f"its nodes form a cycle: {name!r} is computed from itself")
            entered.add(writers[name])
            path.append((writers[name], iter(writers[name].read)))
    return list(ordered)
