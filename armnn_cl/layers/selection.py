"""Layers that find a number of things that depends on data, and Truncate, which keeps only those.

Their results have room for the most that there can be, with zeros in the unused entries. The last result is the count.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cl.ir.graph import Layer, Node, require
from armnn_cl.ir.sizes import minimum
from armnn_cl.ir.tensor import Array, DataType, Shape, Tensor, TensorInfo
from armnn_cl.layers.detection import suppress
from armnn_cl.layers.geometry import checked_axis, require_rank
from armnn_cl.layers.movement import Movement


def _integers(*shapes: Shape) -> list[TensorInfo]:
    return [TensorInfo(shape, DataType.Signed64) for shape in shapes]


def _filled(node: Node, parts: Iterable[Array], count: int) -> list[Array]:
    results = [np.zeros(tensor.shape, tensor.dtype) for tensor in node.outputs]
    for result, part in zip(results, [*parts, np.array(count)], strict=True):
        result[tuple(map(slice, part.shape))] = part
    return results


@dataclass(frozen=True, kw_only=True)
class NonZero(Layer):
    """The places of the elements that are not zero, in their order: a row for each axis, a column for each element."""

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        return _integers((len(inputs[0].shape), inputs[0].size), ())

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        places = np.argwhere(arrays[0].astype(bool, copy=False))
        return _filled(node, [places.T], len(places))


@dataclass(frozen=True, kw_only=True)
class Unique(Layer):
    """Finds the distinct slices along an axis, in ascending order or in the order in which they appear.

    Gives the index at which each first appears, which of them each slice of the input is, and how often each appears.
    """

    axis: int = 0
    ascending: bool = True

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        slices = (inputs[0].shape[checked_axis(self.axis, inputs[0])],)
        return _integers(slices, slices, slices, ())

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        slices = np.moveaxis(arrays[0], self.axis, 0)
        width = math.prod(slices.shape[1:])
        rows = slices.reshape(len(slices), width)
        if node.inputs[0].data_type is DataType.BFloat16:
            rows = rows.astype(np.float32)
        _, firsts, kinds, counts = np.unique(rows, True, True, True, axis=None if width == 1 else 0)
        if not self.ascending:
            order = np.argsort(firsts)
            firsts, kinds, counts = firsts[order], np.argsort(order)[kinds], counts[order]
        return _filled(node, [firsts, kinds.ravel(), counts], len(firsts))

    def flops(self, node: Node) -> int:
        return node.inputs[0].size


@dataclass(frozen=True, kw_only=True)
class NonMaxSuppression(Layer):
    """Gives (batch, class, box) for the best boxes of each class that overlap no better one by more than a threshold.

    A box is two opposite corners, or with `centred` its centre and its sides. The scores have the axes (batch, class,
    box), and only those above their threshold count.
    """

    operands = ("input", "scores", "overlap_threshold", "score_threshold")
    optional = 1
    computes_stepwise = True

    detections_per_class: int
    centred: bool = False

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        boxes, scores, *thresholds = inputs
        require_rank("scores", scores, 3)
        batch, classes, count = scores.shape
        require(boxes.shape == (batch, count, 4), f"input has the shape {boxes.shape}; must be ({batch}, {count}, 4)")
        require(all(tensor.size == 1 for tensor in thresholds), "each threshold must be one number")
        require(
            self.detections_per_class >= 0, f"detections_per_class is {self.detections_per_class}; must not be negative"
        )
        return _integers((batch * classes * minimum(self.detections_per_class, count), 3), ())

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        boxes, scores, overlap, *lowest = (array.astype(np.float32, copy=False) for array in arrays)
        first, second = boxes[..., :2], boxes[..., 2:]
        if self.centred:
            corners = np.concatenate([first - second / 2, first + second / 2], -1)
        else:
            corners = np.concatenate([np.minimum(first, second), np.maximum(first, second)], -1)
        eligible = scores > lowest[0].item() if lowest else np.ones(scores.shape, bool)
        found = [
            (batch, label, box)
            for batch, label in np.argwhere(eligible.any(-1)).tolist()
            for box in suppress(
                corners[batch], scores[batch, label], eligible[batch, label], overlap.item(), self.detections_per_class
            )
        ]
        return _filled(node, [np.array(found, np.int64).reshape(-1, 3)], len(found))

    def flops(self, node: Node) -> int:
        return node.inputs[0].size + node.inputs[1].size


@dataclass(frozen=True, kw_only=True)
class Truncate(Movement):
    """The first `count` entries along an axis. Unlike a Slice it stays on the host, so the rest is never uploaded."""

    count: int
    axis: int = 0

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        shape, axis = inputs[0].shape, checked_axis(self.axis, inputs[0])
        require(0 <= self.count <= shape[axis], f"count is {self.count}; must be from 0 to {shape[axis]}")
        return [inputs[0].resized((*shape[:axis], self.count, *shape[axis + 1 :]))]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        return [arrays[0][tuple(map(slice, node.output.shape))].copy()]
