"""TensorFlow's non-max suppression, which can lower the score of an overlapping box instead of dropping it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cl.errors import InputError
from armnn_cl.ir.graph import Layer, Node, require
from armnn_cl.ir.sizes import minimum
from armnn_cl.ir.tensor import Array, DataType, Tensor, TensorInfo
from armnn_cl.layers.geometry import require_rank


@dataclass(frozen=True, kw_only=True)
class SoftNonMaxSuppression(Layer):
    """Gives the indices of the best boxes of one class, their scores and their count. Unused entries are zero.

    A box is two opposite corners. Each box that is chosen drops those that it overlaps by `overlap_threshold` or more,
    and with a positive `sigma` multiplies the others' scores by exp(-overlap^2 / (2 sigma)). Only scores above their
    threshold count. Of equal scores, the earlier box wins.
    """

    operands = ("input", "scores", "overlap_threshold", "score_threshold", "sigma")
    optional = 1
    results = ("output", "output_scores", "count")
    foldable = False  # it loops in Python

    max_detections: int

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        boxes, scores, *numbers = inputs
        require_rank("scores", scores, 1)
        require(boxes.shape == (scores.size, 4), f"input has the shape {boxes.shape}; must be ({scores.size}, 4)")
        require(all(tensor.size == 1 for tensor in numbers), "each threshold, and sigma, must be one number")
        require(self.max_detections >= 0, f"max_detections is {self.max_detections}; must not be negative")
        shape = (self.max_detections,)
        return [TensorInfo(shape, DataType.Signed32), scores.resized(shape), TensorInfo((), DataType.Signed32)]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        boxes, scores = arrays[:2]
        limit, lowest, sigma, *_ = (*(array.ravel()[0] for array in arrays[2:]), 0)
        if sigma < 0:
            raise InputError(f"{node.type} {node.name!r}: sigma is {sigma}; must not be negative")
        indices, kept, count = (np.zeros(tensor.shape, tensor.dtype) for tensor in node.outputs)
        low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
        areas, waiting = (high - low).prod(1), np.flatnonzero(scores > lowest)
        scores = scores[waiting]
        while count < len(indices) and len(waiting):
            place = scores.argmax()
            best = indices[count] = waiting[place]
            kept[count] = scores[place]
            count += 1
            sides = np.minimum(high[waiting], high[best]) - np.maximum(low[waiting], low[best])
            shared = np.maximum(sides, 0).prod(1)
            overlap = np.divide(shared, areas[waiting] + areas[best] - shared, np.zeros_like(shared), where=shared > 0)
            if sigma > 0:
                scores = scores * np.exp(np.float32(-0.5) / sigma * overlap * overlap)
            stays = (waiting != best) & ~(overlap >= limit) & (scores > lowest)
            waiting, scores = waiting[stays], scores[stays]
        return [indices, kept, count]

    def flops(self, node: Node) -> int:
        return node.inputs[0].size * minimum(self.max_detections, node.inputs[1].size)
