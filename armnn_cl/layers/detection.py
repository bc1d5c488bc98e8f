"""The suppression of overlapping boxes, and the decoding of an SSD detector's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cl.ir.graph import Layer, Node, require
from armnn_cl.ir.rounding import dequantize
from armnn_cl.ir.tensor import Array, DataType, Tensor, TensorInfo
from armnn_cl.layers.geometry import require_rank

_BLOCK = 128  # boxes that are compared at once: a numpy call for each box would cost more than its arithmetic


def _overlapping(boxes: Array, others: Array, threshold: float) -> Array:
    """For each box and each other one, whether intersection over union is above the threshold."""
    (top, left, bottom, right), other = boxes.T[..., None], np.ascontiguousarray(others.T)
    height = np.maximum(np.minimum(bottom, other[2]) - np.maximum(top, other[0]), 0)
    shared = height * np.maximum(np.minimum(right, other[3]) - np.maximum(left, other[1]), 0)
    areas = (bottom - top) * (right - left) + (other[2] - other[0]) * (other[3] - other[1])
    return np.asarray(shared / (areas - shared) > np.float32(threshold))


def suppress(boxes: Array, scores: Array, eligible: Array, threshold: float, limit: int) -> list[int]:
    """The best eligible boxes that overlap no better one too much. Of equal scores, the earlier box wins."""
    waiting = np.flatnonzero(eligible)
    waiting = waiting[np.argsort(-scores[waiting], kind="stable")]
    kept: list[int] = []
    for start in range(0, len(waiting), _BLOCK):
        if len(kept) >= limit:
            break
        block = waiting[start : start + _BLOCK]
        block = block[~_overlapping(boxes[kept], boxes[block], threshold).any(0)]
        hides = np.triu(_overlapping(boxes[block], boxes[block], threshold), 1)
        visible = np.ones(len(block), bool)
        for place in np.flatnonzero(hides.any(1)):
            if visible[place]:
                visible[hides[place]] = False
        kept += block[visible].tolist()
    return kept[:limit]


@dataclass(frozen=True, kw_only=True)
class DetectionPostProcess(Layer):
    """Gives boxes (top, left, bottom, right), classes, scores and their count. Unused entries are zero."""

    operands = ("input", "scores", "anchors")
    computes_stepwise = True

    classes: int
    max_detections: int
    max_classes_per_detection: int = 1
    detections_per_class: int = 100
    regular_suppression: bool = False  # suppress within each class, not once by each box's best class
    score_threshold: float = 0.0
    overlap_threshold: float = 0.5
    scales: tuple[float, float, float, float] = (10.0, 10.0, 5.0, 5.0)  # of y, x, height and width

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        boxes, scores, anchors = inputs
        require_rank("input", boxes, 3)
        count = boxes.shape[1]
        require(
            boxes.shape[0] == 1 and boxes.shape[2] >= 4, f"input has the shape {boxes.shape}; must be (1, boxes, 4)"
        )
        allowed = [(1, count, self.classes), (1, count, self.classes + 1)]
        require(scores.shape in allowed, f"scores has the shape {scores.shape}; must be one of {allowed}")
        require(anchors.shape == (count, 4), f"anchors has the shape {anchors.shape}; must be ({count}, 4)")
        counts = (self.classes, self.max_detections, self.max_classes_per_detection)
        require(
            min(counts) > 0, f"classes, max_detections and max_classes_per_detection are {counts}; must be positive"
        )
        require(0 < self.overlap_threshold <= 1, f"overlap_threshold is {self.overlap_threshold}; must be in (0, 1]")
        entries = self.max_detections * self.max_classes_per_detection
        return [TensorInfo(shape, DataType.Float32) for shape in ((1, entries, 4), (1, entries), (1, entries), (1,))]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        encodings, scores, anchors = (dequantize(x, tensor) for x, tensor in zip(arrays, node.inputs, strict=True))
        boxes, scores = self._decode(encodings[0, :, :4], anchors), scores[0, :, -self.classes :]
        if self.regular_suppression:
            limit = min(self.detections_per_class, self.max_detections)
            found = [
                (box, label) for label in range(self.classes) for box in self._suppress(boxes, scores[:, label], limit)
            ]
            found = sorted(found, key=lambda entry: -scores[entry])[: self.max_detections]
            entries = dict(enumerate(found))
            count = len(found)
        else:
            kept, each = self._suppress(boxes, scores.max(1), self.max_detections), self.max_classes_per_detection
            entries = {
                place * each + rank: (box, label)
                for place, box in enumerate(kept)
                for rank, label in enumerate(np.argsort(-scores[box], kind="stable")[:each])
            }
            count = len(kept)
        results = [np.zeros(tensor.shape, np.float32) for tensor in node.outputs]
        for place, (box, label) in entries.items():
            results[0][0, place], results[1][0, place], results[2][0, place] = boxes[box], label, scores[box, label]
        results[3][0] = count
        return results

    def flops(self, node: Node) -> int:
        return node.inputs[0].size + node.inputs[1].size

    def _decode(self, encodings: Array, anchors: Array) -> Array:
        offsets = encodings.astype(np.float64) / np.array(self.scales, np.float32)
        centres = (offsets[:, :2] * anchors[:, 2:] + anchors[:, :2]).astype(np.float32)
        halves = (np.exp(offsets[:, 2:]) * anchors[:, 2:] / 2).astype(np.float32)
        return np.hstack([centres - halves, centres + halves])

    def _suppress(self, boxes: Array, scores: Array, limit: int) -> list[int]:
        return suppress(boxes, scores, scores >= np.float32(self.score_threshold), self.overlap_threshold, limit)
