"""Writes out a model's own functions, once their size is known to be bounded."""

from collections.abc import Iterable

import onnx

from armnn_cl.errors import UnsupportedError
from armnn_cl.importers.onnx.ordering import needed_in_order
from armnn_cl.ir.graph import require
from armnn_cl.ir.limits import MAX_NESTING, Budget, check_operators

_Name = tuple[str, str, str]
_Size = tuple[int, int, int]  # nodes, bytes, and levels of calls


def with_functions_inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model without calls. Functions that each call the next twice would double its size at every level."""
    from onnx import inliner

    functions = {_name(function.domain, function.name, function.overload): function for function in model.functions}
    require(len(functions) == len(model.functions), "two functions have the same name")
    sizes: dict[_Name, _Size] = {}

    def called(name: _Name, path: tuple[_Name, ...], depth: int) -> _Size:
        require(name not in path, f"the function {name[1]!r} calls itself")
        if name not in sizes:
            nodes, stored, levels = measured(functions[name].node, (*path, name), depth + 1)
            defaults = attributes(functions[name].attribute_proto, (*path, name), depth + 1)
            sizes[name] = nodes * (1 + defaults[0]), stored + nodes * defaults[1], levels + defaults[2] + 1
        return sizes[name]

    def attributes(given: Iterable[onnx.AttributeProto], path: tuple[_Name, ...], depth: int) -> _Size:
        graphs = [graph for entry in given for graph in (entry.g, *entry.graphs) if graph.node]
        nodes, stored, levels = measured([node for graph in graphs for node in graph.node], path, depth + bool(graphs))
        return nodes, stored + sum(entry.ByteSize() for entry in given), levels + bool(graphs)

    def measured(body: Iterable[onnx.NodeProto], path: tuple[_Name, ...], depth: int) -> _Size:
        nodes = stored = levels = 0
        for node in body:
            _check_depth(depth)
            own, name = attributes(node.attribute, path, depth), _name(node.domain, node.op_type, node.overload)
            inner = called(name, path, depth) if name in functions else (1, 0, 0)
            # At worst, each of a function's nodes takes the attributes of the call.
            nodes, stored = nodes + inner[0] * (1 + own[0]), stored + inner[1] + inner[0] * own[1]
            stored += sum(map(len, (node.name, node.doc_string, *node.input, *node.output)))
            levels = max(levels, inner[2] + own[2])
        return nodes, stored, levels

    for name in functions:  # the inliner looks at those that nothing calls too
        called(name, (), 0)
    nodes, stored, levels = measured(model.graph.node, (), 0)
    _check_depth(levels)
    check_operators(nodes, "with its functions written out, the model")
    budget = Budget()
    budget.allow_for(sum(part.ByteSize() for part in (*model.functions, *model.graph.node)))
    budget.reserve(stored, "the functions' attributes")
    for function in model.functions:
        _sort(function, list(function.output))
    _sort(model.graph, [value.name for value in model.graph.output])
    return inliner.inline_local_functions(model, convert_version=True)


def _sort(owner: onnx.GraphProto | onnx.FunctionProto, outputs: list[str]) -> set[str]:
    """Sort nodes in place, as the inliner needs them. Returns the names that they read and none of them writes."""
    nodes, reads = list(owner.node), []
    for node in nodes:
        names = list(node.input)
        for graph in (graph for entry in node.attribute for graph in (entry.g, *entry.graphs) if graph.output):
            own = {value.name for value in graph.input} | {tensor.name for tensor in graph.initializer}
            names += sorted(_sort(graph, [value.name for value in graph.output]) - own, key=str)
        reads.append(names)
    writes = [list(node.output) for node in nodes]
    order = needed_in_order(reads, writes, outputs)
    if order != list(range(len(nodes))):
        arranged = onnx.GraphProto(node=[nodes[index] for index in order])
        del owner.node[:]
        owner.node.extend(arranged.node)
    return set(outputs).union(*(reads[index] for index in order)).difference(*writes)


def _name(domain: str, name: str, overload: str) -> _Name:
    return "" if domain == "ai.onnx" else domain, name, overload


def _check_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise UnsupportedError(f"the model's functions and graphs are nested over {MAX_NESTING} deep, the limit")
