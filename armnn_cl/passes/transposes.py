"""Cancels the transposes that converters scatter.

Every tensor is seen as a root, which no transpose made, with its axes in some order. A root is stored in one order, and
costs a transpose for each other order in which it is read. Connected layers that work in any order form a region, and
each region in turn takes the order that costs least. No turn raises the cost, so there are never more than before.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from armnn_cl import layers
from armnn_cl.ir.graph import Layer, Network, Node, infer, unique
from armnn_cl.ir.sizes import known_alike, known_equal, terms_of, typical
from armnn_cl.ir.tensor import Shape, Tensor
from armnn_cl.layers.elementwise import Binary, Unary
from armnn_cl.passes.folding import Copy, add_or_fold

CANDIDATES = 3  # orders that a region tries: a fixed number keeps the time linear


def cancel_transposes(network: Network) -> Network:
    """A network with the same results."""
    if not any(map(_only_reorders, network.nodes)):
        return network
    plan = _Plan(network)
    for region in plan.regions():
        plan.improve(region)
    return _Rebuilding(network, plan).finish()


def _has_one_scale(node: Node) -> bool:
    infos = (tensor.info for tensor in (*node.inputs, *node.outputs))
    return all(info.quantization is None or info.quantization.axis is None for info in infos)


def _only_reorders(node: Node) -> bool:
    is_transpose = isinstance(node.layer, layers.Transpose) and _has_one_scale(node)
    return is_transpose and node.output.info == node.inputs[0].resized(node.output.shape)


def _takes_any_order(node: Node) -> bool:
    layer = node.layer
    if isinstance(layer, Unary | Binary | layers.Where | layers.DynamicQuantizeLinear):
        return _has_one_scale(node)
    known = bool(layer.per_axis_fields or layer.axis_field)
    return known and len(node.inputs[0].shape) == len(node.output.shape) and _has_one_scale(node)


def _reordered(layer: Layer, order: Shape) -> Layer:
    """The layer that does the same to tensors that are transposed by `order`."""
    changes: dict[str, Any] = {name: _picked(getattr(layer, name), order) for name in layer.per_axis_fields}
    if (name := layer.axis_field) and (axes := getattr(layer, name)) is not None:
        moved = tuple(order.index(axis % len(order)) for axis in np.ravel(axes))
        changes[name] = moved if isinstance(axes, tuple) else moved[0]
    return replace(layer, **changes)


def _picked(values: Sequence[Any], order: Shape) -> tuple[Any, ...]:
    return tuple(values[axis] for axis in order)


def _plain(tensor: Tensor) -> Shape:
    return tuple(range(len(tensor.shape)))


@dataclass(eq=False)
class _Root:
    """A tensor that no transpose made, and the orders of its axes in which it is stored and read."""

    tensor: Tensor
    position: int
    stored: Shape
    orders: Counter[Shape] = field(default_factory=Counter)
    layouts: Counter[Shape] = field(default_factory=Counter)

    def layout(self, order: Shape) -> Shape:
        """Orders that differ only in axes of size 1 lie alike in memory."""
        return tuple(axis for axis in order if not known_equal(self.tensor.shape[axis], 1))

    def count(self, order: Shape, readers: int) -> None:
        for counts, key in ((self.orders, order), (self.layouts, self.layout(order))):
            counts[key] += readers
            if not counts[key]:
                del counts[key]

    def cost(self) -> Shape:
        """Transposes, their bytes, reshapes, and how early they come: each keeps the next layer from fusing."""
        moves = len(self.layouts) - (self.layout(self.stored) in self.layouts)
        changes = len(self.orders) - (self.stored in self.orders)
        cost = (moves, moves * typical(self.tensor.nbytes), changes, -changes * self.position)
        return cost if self.tensor.value is None else (0,) * len(cost)


class _Plan:
    """The order in which each node works. One that has none in `orders` works as it did."""

    def __init__(self, network: Network) -> None:
        self.nodes: list[Node] = []  # all but the transposes
        self.orders: dict[Node, Shape] = {}
        self._origins: dict[Tensor, tuple[_Root, Shape]] = {}
        for node in network.nodes:
            if _only_reorders(node):
                assert isinstance(node.layer, layers.Transpose)
                root, order = self.origin(node.inputs[0])
                self._origins[node.output] = root, _picked(order, node.layer.permutation)
                continue
            self.nodes.append(node)
            self._count(node, 1)
            for tensor in node.outputs:
                self.origin(tensor)
        for root, order in map(self.origin, network.results):
            root.count(order, 1)

    def origin(self, tensor: Tensor) -> tuple[_Root, Shape]:
        """The root of a tensor, and which of the root's axes each of its own is."""
        if tensor not in self._origins:
            self._origins[tensor] = _Root(tensor, len(self._origins), _plain(tensor)), _plain(tensor)
        return self._origins[tensor]

    def reading(self, tensor: Tensor, order: Shape | None) -> tuple[_Root, Shape]:
        """Like `origin`, for a reader that works in this order, and may broadcast the tensor to a higher rank."""
        root, own = self.origin(tensor)
        if order is None:
            return root, own
        added = len(order) - len(own)
        return root, tuple(own[axis - added] for axis in order if axis >= added)

    def regions(self) -> Iterator[list[Node]]:
        """Nodes that take any order, joined wherever one reads another's result in its order and rank."""
        free = [node for node in self.nodes if _takes_any_order(node)]
        makers = {tensor: node for node in free for tensor in node.outputs}
        neighbours: dict[Node, list[Node]] = defaultdict(list)
        for node in free:
            for root, order in map(self.origin, node.inputs):
                if root.tensor in makers and order == _plain(node.output):
                    neighbours[node].append(makers[root.tensor])
                    neighbours[makers[root.tensor]].append(node)
        seen: set[Node] = set()
        for first in (node for node in free if node not in seen):
            seen.add(first)
            region = [first]
            for node in region:
                found = [other for other in dict.fromkeys(neighbours[node]) if other not in seen]
                seen.update(found)
                region += found
            yield region

    def improve(self, region: Sequence[Node]) -> None:
        """Give a region the cheapest of its present order and those that would spare most of its transposes."""
        plain, votes = _plain(region[0].output), Counter[Shape]()
        inputs = [self.origin(tensor) for node in region for tensor in node.inputs]
        outputs = [self.origin(tensor)[0] for node in region for tensor in node.outputs]
        votes.update(tuple(map(order.index, root.stored)) for root, order in inputs if len(order) == len(plain))
        votes.update(order for root in outputs for order in root.orders)
        del votes[plain]
        roots = {*outputs, *(root for root, _ in inputs)}

        def cost(order: Shape) -> list[int]:
            self._assign(region, order)
            return [sum(parts) for parts in zip(*(root.cost() for root in roots), strict=True)]

        self._assign(region, min([plain, *(order for order, _ in votes.most_common(CANDIDATES))], key=cost))

    def _assign(self, region: Sequence[Node], order: Shape) -> None:
        for node in region:
            self._count(node, -1)
            self.orders[node] = order
            if order == _plain(node.output):
                del self.orders[node]
            self._count(node, 1)
            for tensor in node.outputs:
                self.origin(tensor)[0].stored = order

    def _count(self, node: Node, readers: int) -> None:
        for tensor in node.inputs:
            root, order = self.reading(tensor, self.orders.get(node))
            root.count(order, readers)


class _Rebuilding:
    """Builds the network that a plan describes. A transpose or reshape is added where it is first needed."""

    def __init__(self, old: Network, plan: _Plan) -> None:
        self._old, self._plan, self._copy = old, plan, Copy(old)
        self._names = {node.name for node in old.nodes}
        self._spare_names = {node.output: node.name for node in old.nodes if _only_reorders(node)}
        self._transposed: dict[tuple[_Root, Shape], Tensor] = {}  # by layout
        self._reshaped: dict[tuple[object, ...], Tensor] = {}  # by source and shape

    def finish(self) -> Network:
        for node in self._plan.nodes:
            layer, outputs = node.layer, [tensor.info for tensor in node.outputs]
            order = self._plan.orders.get(node)
            if order is not None:
                layer = _reordered(layer, order)
                outputs = [tensor.resized(_picked(tensor.shape, order)) for tensor in node.outputs]
            inputs = [self._read(tensor, order) for tensor in node.inputs]
            results = add_or_fold(self._copy.network, layer, inputs, outputs, node.name)
            self._copy.tensors.update(zip(node.outputs, results, strict=True))
        self._copy.tensors.update({tensor: self._read(tensor, None) for tensor in self._old.results})
        return self._copy.finish()

    def _read(self, tensor: Tensor, order: Shape | None) -> Tensor:
        """What an old tensor is to a reader that works in this order."""
        root, wanted = self._plan.reading(tensor, order)
        source, layout, shape = self._copy[root.tensor], root.layout(wanted), tensor.shape
        if layout != root.layout(root.stored):
            if (root, layout) not in self._transposed:
                transpose = layers.Transpose(permutation=tuple(map(root.stored.index, wanted)))
                self._transposed[root, layout] = self._add(transpose, source, tensor)
            source = self._transposed[root, layout]
        if order is not None:
            shape = _picked((1,) * (len(order) - len(shape)) + shape, order)
            if len(tensor.shape) < len(order) and known_alike(
                shape, (1,) * (len(shape) - len(source.shape)) + source.shape
            ):
                return source  # broadcasting adds the rest
        if known_alike(source.shape, shape):
            return source
        if (key := (source, *map(terms_of, shape))) not in self._reshaped:
            self._reshaped[key] = self._add(layers.Reshape(shape=shape), source, tensor)
        return self._reshaped[key]

    def _add(self, layer: Layer, source: Tensor, old: Tensor) -> Tensor:
        """A node that takes the place of a transpose keeps its name. No other takes a name of the old network."""
        name = self._spare_names.pop(old, None) or unique(f"{old.name}/{type(layer).__name__}", self._names)
        self._names.add(name)
        return add_or_fold(self._copy.network, layer, [source], infer(layer, [source], name), name)[0]
