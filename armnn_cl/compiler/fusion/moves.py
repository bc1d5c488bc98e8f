"""Fuses runs of transposes, slices and reshapes into one copy, and padding into the convolution behind it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from armnn_cl import layers
from armnn_cl.compiler.fusion.matcher import Match, Matcher
from armnn_cl.compiler.strides import row_major
from armnn_cl.ir.graph import Node
from armnn_cl.ir.sizes import (
    known_alike,
    known_equal,
    known_multiple,
)
from armnn_cl.ir.tensor import Shape, Tensor
from armnn_cl.layers.movement import Picking, Span, View
from armnn_cl.passes.fusions.weights import with_padding

MAX_PATH = 8  # nodes to look back over


@dataclass(frozen=True, kw_only=True)
class Strided(Picking):
    """The input's elements from `start` on, by these strides."""

    shape: Shape
    strides: Shape
    start: int = 0

    @classmethod
    def dense(cls, shape: Shape) -> "Strided":
        """Return a tensor as it is stored."""
        return cls(shape=shape, strides=tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))

    @property
    def is_dense(self) -> bool:
        """Return whether the elements are certain to lie as those of a tensor of this shape are stored."""
        return known_equal(self.start, 0) and known_alike(self.strides, row_major(self.shape))

    def has_strides(self, strides: Sequence[int]) -> bool:
        """Return whether these are certain to be its strides, along the axes that have more than one element."""
        axes = zip(self.shape, self.strides, strides, strict=True)
        return all(known_equal(size, 1) or known_equal(own, other) for size, own, other in axes)

    def is_all_of(self, source: Tensor) -> bool:
        """Return whether these are certain to be all of a tensor's elements, in their order."""
        row = self.reshaped((source.size,)) if known_equal(math.prod(self.shape), source.size) else None
        return row is not None and row.is_dense

    def then(self, node: Node) -> "Strided | None":
        """Return what a node of `Selecting` or a view makes of these elements, if strides can say it."""
        layer = node.layer
        if isinstance(layer, layers.Transpose):
            return replace(self, shape=node.output.shape, strides=tuple(self.strides[x] for x in layer.permutation))
        if isinstance(layer, layers.Slice):
            ranges = list(map(Span, layer.begin, node.output.shape))
        elif isinstance(layer, layers.StridedSlice):
            ranges = layer.ranges(node.inputs[0])
        elif isinstance(layer, Strided):
            return layer if self.is_dense else None
        else:
            return self.reshaped(node.output.shape)
        axes = list(zip(ranges, self.strides, strict=True))
        start = self.start + sum(kept.start * stride for kept, stride in axes)
        strides = tuple(kept.step * stride for kept, stride in axes)
        return Strided(shape=tuple(kept.length for kept in ranges), strides=strides, start=start).reshaped(
            node.output.shape
        )

    def reshaped(self, shape: Shape) -> "Strided | None":
        """Return the view in another shape, if each new axis lies within a run of old ones that are contiguous."""
        if known_alike(shape, self.shape):
            return replace(self, shape=shape)
        old = [
            (size, stride) for size, stride in zip(self.shape, self.strides, strict=True) if not known_equal(size, 1)
        ]
        strides, left, step = [], 1, 1
        for size in (1 if known_equal(size, 1) else size for size in reversed(shape)):  # a guard may have fixed it
            while not known_multiple(left, size):
                if not old:
                    return None
                count, stride = old.pop()
                if known_equal(left, 1):
                    step = stride
                elif not known_equal(stride, left * step):
                    return None
                left *= count
            strides.append(step)
            left, step = left // size, step * size
        return Strided(shape=shape, strides=tuple(reversed(strides)), start=self.start)


Selecting = layers.Transpose | layers.Slice | layers.StridedSlice | Strided


def is_widening(node: Node) -> bool:
    """Return whether a node only makes floats of halves, as a kernel's load does anyway."""
    return isinstance(node.layer, layers.Cast) and node.inputs[0].dtype == "float16" and node.output.dtype == "float32"


def strided_view(tensor: Tensor, path: list[Node]) -> tuple[Tensor, Strided, list[Node]]:
    """Return where a tensor's elements lie in the earliest input of `path` that strides reach, and the nodes between.

    The path leads back from the tensor. A node in it that does arithmetic counts as a view.
    """
    for count in range(len(path), 0, -1):
        inputs = path[count - 1].inputs
        source = next((x for x in inputs if x.value is None), inputs[0])  # folding may have left a constant's moves
        view: Strided | None = Strided.dense(source.shape)
        for node in reversed(path[:count]):
            view = view and view.then(node)
        if view:
            return source, view, path[:count]
    return tensor, Strided.dense(tensor.shape), []


def moves_before(matcher: Matcher, tensor: Tensor, shared: bool = False) -> list[Node]:
    """Return the path back from a tensor, through selections and views. Only if `shared` may others need them."""
    path: list[Node] = []
    producer = matcher.producer if shared else matcher.sole_producer
    while len(path) < MAX_PATH and (before := producer(tensor, Selecting | View)):
        path.append(before)
        tensor = before.inputs[0]
    return path


def moves(matcher: Matcher, node: Node) -> Match | None:
    """Match a node that selects elements and those before it. They become one copy, or none if they cancel."""
    if not isinstance(node.layer, Selecting):
        return None
    source, view, absorbed = strided_view(node.output, [node, *moves_before(matcher, node.inputs[0])])
    if not any(isinstance(earlier.layer, Selecting) for earlier in absorbed[1:]):
        return None
    layer = layers.Reshape(shape=view.shape) if view.is_all_of(source) else view
    return Node(node.name, layer, (source,), node.outputs), absorbed[1:]


def padding(matcher: Matcher, node: Node) -> Match | None:
    """Match zero padding before a convolution, which can pad as it reads."""
    windowed = isinstance(node.layer, layers.Convolution2d | layers.Convolution3d | layers.DepthwiseConvolution2d)
    before = matcher.sole_producer(node.inputs[0], layers.Pad) if windowed else None
    if before is None or (layer := with_padding(node, before)) is None:
        return None
    return Node(node.name, layer, (before.inputs[0], *node.inputs[1:]), node.outputs), [before]
