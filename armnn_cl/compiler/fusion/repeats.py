"""Reads repeated matrices through strides, such as the keys and values that several heads of attention share."""

import itertools
import math

from armnn_cl import layers
from armnn_cl.compiler.fusion.moves import Selecting, Strided, strided_view
from armnn_cl.compiler.strides import aligned_shape
from armnn_cl.ir.graph import Node
from armnn_cl.ir.sizes import known_equal
from armnn_cl.ir.tensor import Shape, Tensor

Repeating = layers.BroadcastTo | layers.Tile
Axis = list[tuple[int, int]]  # the sizes and strides of the axes that were merged into it, but for those of size 1


def repeated_view(path: list[Node], count: int, batches: Shape) -> tuple[Tensor, Strided, list[Node]] | None:
    """Return what `strided_view` does, for a path that has `count` nodes behind one that repeats.

    The view has one matrix for each of `batches`, but a merged axis stays split in it, since no stride describes that.
    """
    repeat = path[count]
    earlier = list(itertools.takewhile(lambda node: not isinstance(node.layer, Repeating), path[count + 1 :]))
    source, view, absorbed = strided_view(repeat.inputs[0], earlier)
    axes: list[Axis] | None = [_axis(*pair) for pair in zip(view.shape, view.strides, strict=True)]
    for node in reversed(path[: count + 1]):
        axes = None if axes is None else _moved(axes, node)
    if axes is None or any(len(axis) > 1 for axis in axes[-2:]):
        return None
    *outer, rows, columns = _broadcast(axes, (*batches, *path[0].output.shape[-2:]))
    shape, strides = zip(*itertools.chain(*outer, rows or [(1, 0)], columns or [(1, 1)]), strict=True)
    return source, Strided(shape=shape, strides=strides, start=view.start), path[: count + 1] + absorbed


def _axis(size: int, stride: int) -> Axis:
    return [] if known_equal(size, 1) else [(size, stride)]


def _size(axis: Axis) -> int:
    return math.prod(size for size, _ in axis)


def _broadcast(axes: list[Axis], shape: Shape) -> list[Axis]:
    own = aligned_shape(tuple(map(_size, axes)), shape)
    padded: list[Axis] = [*([] for _ in shape[len(axes) :]), *axes]
    return [_axis(whole, 0) if known_equal(size, 1) else x for x, size, whole in zip(padded, own, shape, strict=True)]


def _moved(axes: list[Axis], node: Node) -> list[Axis] | None:
    """Return the axes of a node's result, unless it slices or splits one. A node that scales counts as a reshape."""
    layer = node.layer
    if isinstance(layer, layers.BroadcastTo):
        return _broadcast(axes, node.output.shape)
    if isinstance(layer, layers.Tile):
        return [_axis(count, 0) + axis for count, axis in zip(layer.multiples, axes, strict=True)]
    if isinstance(layer, layers.Transpose):
        return [axes[axis] for axis in layer.permutation]
    if isinstance(layer, Selecting):
        return None
    left, regrouped = list(itertools.chain(*axes)), []
    for size in node.output.shape:
        count = next((n for n in range(len(left) + 1) if known_equal(_size(left[:n]), size)), None)
        if count is None:
            return None
        regrouped.append(left[:count])
        del left[:count]
    return regrouped
