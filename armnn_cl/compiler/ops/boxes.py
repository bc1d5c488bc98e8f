"""Describes each layer that only moves elements as copies of strided boxes."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from armnn_cl import layers
from armnn_cl.compiler.caches import Appending
from armnn_cl.compiler.fusion import Interleaved, Strided
from armnn_cl.compiler.registry import Registry
from armnn_cl.compiler.strides import broadcast_strides, row_major
from armnn_cl.ir.graph import Layer, Node
from armnn_cl.ir.sizes import (
    known_alike,
    known_equal,
)
from armnn_cl.ir.tensor import Array, Shape, Tensor
from armnn_cl.layers.blocks import Shuffle
from armnn_cl.layers.movement import checked_axes
from armnn_cl.layers.shapes import Description


@dataclass(frozen=True)
class Blocks:
    """In place of a stride: index i lies at i / side * stride + i % side * place_stride."""

    side: int
    stride: int
    place_stride: int


def is_stride(stride: int | Blocks, size: int) -> bool:
    """Return whether it is certain to be a plain stride of this size."""
    return not isinstance(stride, Blocks) and known_equal(stride, size)


@dataclass(frozen=True)
class Axis:
    """An axis of a box. Index i is written at i, and read at i - before if that lies within `inside` elements."""

    size: int
    source_stride: int | Blocks
    result_stride: int | Blocks
    before: int = 0
    inside: int | None = None  # None where every index does
    mode: str = "Constant"  # what lies outside, as in Pad


@dataclass(frozen=True)
class Box:
    """One copy. Its starts and strides count elements."""

    source: Tensor
    result: Tensor
    axes: Sequence[Axis]
    source_start: int = 0
    result_start: int = 0
    fill: Array | Tensor | None = None
    table: Array | None = None  # what each byte becomes


def _axes(shape: Shape, source_strides: Iterable[int], result_strides: Iterable[int]) -> list[Axis]:
    return list(itertools.starmap(Axis, zip(shape, source_strides, result_strides, strict=True)))


def _whole_result(node: Node, shape: Shape, strides: Iterable[int], start: int = 0) -> Box:
    """Writes the result in its own order, seen in this shape."""
    return Box(node.inputs[0], node.output, _axes(shape, strides, row_major(shape)), start)


def _parts(whole: Tensor, axis: int, parts: Sequence[Tensor]) -> Iterator[tuple[Tensor, Shape, Shape, int]]:
    """Tensors that lie side by side along an axis of a whole: each as rows, with their strides and start in it."""
    rows, start = math.prod(whole.shape[: axis % len(whole.shape)]), 0
    for part in parts:
        yield part, (rows, part.size // rows), (math.prod(whole.shape[axis:]), 1), start
        start += part.size // rows


def _spread(batched: Tensor, block_shape: Shape) -> list[int | Blocks]:
    """The strides at which a tensor whose batch holds the places within blocks has the axes of the plain one."""
    strides, places = row_major(batched.shape), row_major(block_shape)
    place_size = batched.size // math.prod(block_shape)
    spatial = zip(block_shape, strides[1:], places, strict=False)
    blocks = (Blocks(side, stride, place * place_size) for side, stride, place in spatial)
    return [strides[0], *blocks, *strides[len(block_shape) + 1 :]]


def _padded(source: Tensor, padding: Iterable[Sequence[int]], strides: Iterable[int | Blocks]) -> list[Axis]:
    pairs = itertools.chain(padding, itertools.repeat((0, 0)))
    return [
        Axis(
            before + size + after, source_stride, stride, before, None if known_alike((before, after), (0, 0)) else size
        )
        for size, source_stride, stride, (before, after) in zip(
            source.shape, row_major(source.shape), strides, pairs, strict=False
        )
    ]


_BOXES: Registry[Callable[[Any, Node], Iterator[Box]]] = Registry("copies")
copies = _BOXES.register


def boxes(node: Node) -> Iterator[Box]:
    """Return the copies that together write each element of the node's results once."""
    return _BOXES.require(node)(node.layer, node)


@copies(layers.Transpose, layers.Slice, layers.StridedSlice, Strided)
def _select(layer: Layer, node: Node) -> Iterator[Box]:
    view = Strided.dense(node.inputs[0].shape).then(node)
    assert view is not None
    yield _whole_result(node, view.shape, view.strides, view.start)


@copies(Interleaved)
def _interleave(layer: Interleaved, node: Node) -> Iterator[Box]:
    shape, strides = zip(*itertools.chain(*layer.axes), strict=True)
    yield _whole_result(node, shape, strides, layer.start)


@copies(Shuffle)
def _shuffle(layer: Shuffle, node: Node) -> Iterator[Box]:
    shape, order = layer.parts(node.inputs[0].shape)
    yield _whole_result(node, tuple(shape[axis] for axis in order), (row_major(shape)[axis] for axis in order))


@copies(layers.ReverseV2)
def _reverse(layer: layers.ReverseV2, node: Node) -> Iterator[Box]:
    shape, axes = node.output.shape, checked_axes(layer.axes, node.output)
    strides = [-stride if axis in axes else stride for axis, stride in enumerate(row_major(shape))]
    yield _whole_result(node, shape, strides, sum((1 - shape[axis]) * strides[axis] for axis in axes))


@copies(layers.Tile)
def _tile(layer: layers.Tile, node: Node) -> Iterator[Box]:
    shape = node.inputs[0].shape
    sizes = tuple(size for pair in zip(layer.multiples, shape, strict=True) for size in pair)
    yield _whole_result(node, sizes, (step for stride in row_major(shape) for step in (0, stride)))


@copies(layers.BroadcastTo)
def _broadcast(layer: layers.BroadcastTo, node: Node) -> Iterator[Box]:
    yield _whole_result(node, node.output.shape, broadcast_strides(node.inputs[0].shape, node.output.shape))


@copies(Description)
def _description(layer: Description, node: Node) -> Iterator[Box]:
    result = node.output
    value = Tensor(node.name, result.info, layer.value(node.inputs[0]).astype(result.dtype))
    yield Box(value, result, [Axis(result.size, 1, 1)])


@copies(layers.Concat, layers.Stack)
def _join(layer: layers.Concat | layers.Stack, node: Node) -> Iterator[Box]:
    for part, shape, strides, start in _parts(node.output, layer.axis, node.inputs):
        table = layer.table(part, node.output) if isinstance(layer, layers.Concat) else None
        yield Box(part, node.output, _axes(shape, row_major(shape), strides), result_start=start, table=table)


@copies(Appending)
def _append(layer: Appending, node: Node) -> Iterator[Box]:
    start = 0
    outer, inner = math.prod(node.output.shape[: layer.axis]), math.prod(node.output.shape[layer.axis + 1 :])
    for part in node.inputs:
        shape = (outer, part.shape[layer.axis], inner)
        axes = _axes(shape, row_major(shape), (inner, outer * inner, 1))
        yield Box(part, node.output, axes, result_start=start, table=layer.table(part, node.output))
        start += part.size


@copies(layers.Splitter)
def _split(layer: layers.Splitter, node: Node) -> Iterator[Box]:
    for part, shape, strides, start in _parts(node.inputs[0], layer.axis, node.outputs):
        yield Box(node.inputs[0], part, _axes(shape, strides, row_major(shape)), start)


@copies(layers.Pad)
def _pad(layer: layers.Pad, node: Node) -> Iterator[Box]:
    source, result = node.inputs[0], node.output
    axes = _padded(source, layer.padding, row_major(result.shape))
    if layer.mode == "Constant":
        yield Box(source, result, axes, fill=node.inputs[1] if node.inputs[1:] else layer.fill(result))
    else:
        yield Box(source, result, [axis if axis.inside is None else replace(axis, mode=layer.mode) for axis in axes])


@copies(layers.SpaceToBatchNd)
def _space_to_batch(layer: layers.SpaceToBatchNd, node: Node) -> Iterator[Box]:
    source, result = node.inputs[0], node.output
    axes = _padded(source, [(0, 0), *layer.padding], _spread(result, layer.block_shape))
    yield Box(source, result, axes, fill=layer.fill(result))


@copies(layers.BatchToSpaceNd)
def _batch_to_space(layer: layers.BatchToSpaceNd, node: Node) -> Iterator[Box]:
    source, result = node.inputs[0], node.output
    befores = itertools.chain([0], (-before for before, _ in layer.crops), itertools.repeat(0))
    axes = zip(result.shape, _spread(source, layer.block_shape), row_major(result.shape), befores, strict=False)
    yield Box(source, result, list(itertools.starmap(Axis, axes)))
