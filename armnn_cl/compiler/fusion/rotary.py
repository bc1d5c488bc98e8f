"""Recognizes a rotary position embedding: x * cosines + concatenation(-second half, first half) * sines."""

import itertools
from dataclasses import dataclass

from armnn_cl import layers
from armnn_cl.compiler.fusion.matcher import Match, Matcher
from armnn_cl.compiler.fusion.moves import MAX_PATH, Selecting, Strided, is_widening, strided_view
from armnn_cl.compiler.strides import row_major
from armnn_cl.ir.graph import Layer, Node
from armnn_cl.ir.rounding import UNCLAMPED
from armnn_cl.ir.sizes import is_open, known_alike, known_at_least, known_equal
from armnn_cl.ir.tensor import Tensor
from armnn_cl.layers.movement import View


@dataclass(frozen=True, kw_only=True)
class Rotary(Layer):
    """Rotates pairs along the last axis of a `view` of its input, by cosines and sines that broadcast against it.

    The two elements of a pair are `reach` apart: half of the axis, or 1 if the pairs are interleaved.
    """

    stores_rows = True

    view: Strided
    reach: int


def rotary(matcher: Matcher, node: Node) -> Match | None:
    """Match the pattern that ends in the sum."""
    if not _is_plain(node, "Add") or not node.output.shape or is_open(node.output.shape[-1]):
        return None
    terms = [term for x in node.inputs if (term := matcher.sole_producer(x, Layer)) and _is_plain(term, "Mul")]
    for straight, crossed in itertools.permutations(terms, 2):
        for (x, cosines), (turned, sines) in itertools.product(*(_both_ways(term) for term in (straight, crossed))):
            if not (found := _turning(matcher, turned, x)) or not known_alike(x.shape, node.output.shape):
                continue
            (reach, absorbed), path = found, _path_to(matcher, x)
            absorbed += [straight, crossed]
            if not matcher.serve_only(absorbed, node):
                return None
            source, view, moves = strided_view(x, path if matcher.serve_only([*absorbed, *path], node) else [])
            if not known_equal(view.strides[-1], 1) or not all(known_at_least(stride, 0) for stride in view.strides):
                source, view, moves = strided_view(x, [])
            if {x, turned}.isdisjoint((cosines, sines)):
                layer = Rotary(view=view, reach=reach)
                return Node(node.name, layer, (source, cosines, sines), node.outputs), absorbed + moves
    return None


def _is_plain(node: Node, operation: str) -> bool:
    plain = isinstance(node.layer, layers.ElementwiseBinary) and node.layer.clamp == UNCLAMPED
    return plain and node.operation == operation and all(x.dtype.kind == "f" for x in (*node.inputs, node.output))


def _both_ways(node: Node) -> list[tuple[Tensor, ...]]:
    return [node.inputs, node.inputs[::-1]]


def _path_to(matcher: Matcher, x: Tensor) -> list[Node]:
    """Return the moves that lead to a tensor, the last first. Only that one's result may have several readers."""
    path: list[Node] = []
    node = matcher.producer(x, Layer)
    while node and len(path) < MAX_PATH and (isinstance(node.layer, Selecting | View) or is_widening(node)):
        path.append(node)
        node = matcher.sole_producer(node.inputs[0], Layer)
    return path


def _turning(matcher: Matcher, turned: Tensor, x: Tensor) -> tuple[int, list[Node]] | None:
    """Return the reach and the nodes, if `turned` is x with the elements of each pair swapped and the first negated."""
    nodes = [view] if (view := matcher.sole_producer(turned, View)) else []
    joining = matcher.sole_producer(view.inputs[0] if view else turned, layers.Concat)
    if joining is None or len(joining.inputs) != 2 or not known_alike(turned.shape, x.shape):
        return None
    assert isinstance(joining.layer, layers.Concat)
    shape = joining.output.shape
    if joining.layer.axis % len(shape) != len(shape) - 1 or is_open(shape[-1]) or x.shape[-1] % shape[-1]:
        return None
    reach = shape[-1] // 2
    for part, start in zip(joining.inputs, (reach, 0), strict=True):
        path = _back_to(matcher, part, x)
        source, half, _ = strided_view(part, path)
        fits = source is x and part.shape[-1] == reach and half.has_strides(row_major(shape))
        if not fits or not known_equal(half.start, start) or sum(map(_is_negation, path)) != bool(start):
            return None
        nodes += path
    return reach, [*dict.fromkeys(nodes), joining]


def _back_to(matcher: Matcher, tensor: Tensor, x: Tensor) -> list[Node]:
    """Return the selections, views and negations that lead to a tensor, from x on if they reach that."""
    path: list[Node] = []
    while tensor is not x and len(path) < MAX_PATH and (node := matcher.producer(tensor, Layer)):
        if not (isinstance(node.layer, Selecting | View) or _is_negation(node)):
            break
        path.append(node)
        tensor = node.inputs[0]
    return path


def _is_negation(node: Node) -> bool:
    return isinstance(node.layer, layers.ElementwiseUnary) and node.operation == "Neg"
