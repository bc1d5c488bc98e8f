"""Puts a graph's nodes in an order in which they can be converted, and leaves out those that no output needs."""

from collections.abc import Iterable, Sequence

from armnn_cl.ir.graph import require


def needed_in_order(
    reads: Sequence[Sequence[str]], writes: Sequence[Sequence[str]], outputs: Iterable[str]
) -> list[int]:
    """Return the numbers of the nodes that lead to the outputs, each behind those that it reads.

    `reads` and `writes` give each node's names. An order that is already valid is kept.
    """
    writers = {name: node for node, names in enumerate(writes) for name in names if name}
    needed: set[int] = set()
    wanted = list(outputs)
    while wanted:
        if (writer := writers.get(wanted.pop())) is not None and writer not in needed:
            needed.add(writer)
            wanted += reads[writer]

    # The depth-first search keeps its own stack, since a chain of nodes may be longer than Python's.
    ordered: dict[int, None] = {}
    for start in sorted(needed):
        path, entered = [(start, iter(reads[start]))], {start}
        while path:
            node, names = path[-1]
            name = next((name for name in names if name in writers and writers[name] not in ordered), None)
            if name is None:
                ordered[node] = None
                path.pop()
                continue
            require(writers[name] not in entered, f"its nodes form a cycle: {name!r} is computed from itself")
            entered.add(writers[name])
            path.append((writers[name], iter(reads[writers[name]])))
    return list(ordered)
