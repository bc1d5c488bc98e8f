"""Layers that interpolate an image at places that a tensor gives."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from armnn_cl.errors import InputError
from armnn_cl.ir.graph import Layer, Node, Trait, require
from armnn_cl.ir.tensor import Array, Tensor, TensorInfo
from armnn_cl.layers.geometry import Pair, require_rank, require_steps
from armnn_cl.layers.resize import cubic_weights

FAR = 2.0**30  # coordinates are cut off here, so that each has an integer index
MAX_SAMPLES = 4096  # along each side of a region, unless it has more bins: a box from data can have any size


def _bounded(positions: Array) -> Array:
    return np.asarray(np.fmin(np.fmax(positions, -FAR), FAR))


@dataclass(frozen=True, kw_only=True)
class GridSample(Layer):
    """Reads a (batch, ..., channel) tensor at the points of a (batch, ..., coordinate) grid.

    Coordinates run from -1 to 1, or count pixels if they are `in_pixels`; x comes first.
    `padding` says what lies outside the image.
    """

    operands = ("input", "grid")
    stores_rows = True

    operation: Literal["Linear", "Nearest", "Cubic"] = "Linear"
    padding: Literal["Zeros", "Border", "Reflection"] = "Zeros"
    align_corners: bool = False
    in_pixels: bool = False

    def traits(self, node: Node) -> Trait:
        return Trait.CARRIES | Trait.ABSOLUTE

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source, grid = inputs
        sizes = source.shape[1:-1]
        require(sizes and all(sizes), f"input has the shape {source.shape}; must have spatial axes, none empty")
        fits = len(grid.shape) > 1 and (grid.shape[0], grid.shape[-1]) == (source.shape[0], len(sizes))
        require(fits, f"grid has the shape {grid.shape}; must be ({source.shape[0]}, ..., {len(sizes)})")
        return [source.resized((*grid.shape[:-1], source.shape[-1]))]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        image, grid = (array if array.itemsize >= 4 else array.astype(np.float32) for array in arrays)
        batches = np.arange(len(image)).reshape(-1, *[1] * (grid.ndim - 2))
        axes = [self._taps(grid[..., -axis], image.shape[axis]) for axis in range(1, image.ndim - 1)]
        total = np.zeros(node.output.shape, image.dtype)
        for taps in itertools.product(*axes):
            places, weights = zip(*taps, strict=True)
            weight = np.prod(weights, 0)[..., None]
            total += np.where(weight, image[(batches, *places)], 0) * weight
        return [total.astype(node.output.dtype, copy=False)]

    def flops(self, node: Node) -> int:
        return 2 * node.output.size * int(len(self.offsets) ** (len(node.inputs[0].shape) - 2))

    @property
    def offsets(self) -> range:
        """The places along each axis that a point reads, counted from the last one at or before it."""
        return {"Nearest": range(1), "Linear": range(2), "Cubic": range(-1, 3)}[self.operation]

    def _taps(self, coordinates: Array, size: int) -> list[tuple[Array, Array]]:
        """The neighbours along one axis, each with its weights."""
        scaled = (coordinates + 1) / 2 * (size - 1) if self.align_corners else ((coordinates + 1) * size - 1) / 2
        scaled = coordinates if self.in_pixels else scaled
        positions = _bounded(np.rint(scaled) if self.operation == "Nearest" else scaled)
        taps = []
        for offset in self.offsets:
            places = np.floor(positions).astype(np.int64) + offset
            distances = np.abs(np.floor(positions) - positions + offset)
            weights = cubic_weights(distances, -0.75) if self.operation == "Cubic" else 1 - distances
            if self.padding == "Reflection":
                period = max(2 * (size - self.align_corners), 1)
                places = np.minimum(places % period, period - (not self.align_corners) - places % period)
            inside = np.clip(places, 0, size - 1)
            taps.append((inside, weights * (inside == places) if self.padding == "Zeros" else weights))
        return taps


@dataclass(frozen=True, kw_only=True)
class RoiAlign(Layer):
    """Pools bilinear samples of each box (x1, y1, x2, y2) of a (batch, height, width, channel) tensor into `size` bins.

    Max is ONNX's: the largest of the weighted neighbours. A box whose batch does not exist gives zeros.
    """

    operands = ("input", "boxes", "batches")
    computes_stepwise = True

    operation: Literal["Average", "Max"] = "Average"
    size: Pair
    scale: float = 1.0  # from the boxes' coordinates to pixels
    samples: int = 0  # along each side of a bin; 0 takes one for each pixel
    half_pixel_centers: bool = True

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source, boxes, batches = inputs
        require_rank("input", source, 4)
        require_steps(2, size=self.size)
        require(all(source.shape[1:3]), f"input has the empty shape {source.shape}")
        require(0 <= self.samples <= MAX_SAMPLES, f"samples is {self.samples}; must be from 0 to {MAX_SAMPLES}")
        fits = len(batches.shape) == 1 and boxes.shape == (*batches.shape, 4)
        require(fits, f"boxes and batches have the shapes {boxes.shape} and {batches.shape}; must be (n, 4) and (n,)")
        return [source.resized((*batches.shape, *self.size, source.shape[3]))]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        images, boxes = (array if array.itemsize >= 4 else array.astype(np.float32) for array in arrays[:2])
        boxes = _bounded(boxes * self.scale - self.half_pixel_centers / 2)
        if np.any((arrays[2] < 0) | (arrays[2] >= len(images))):
            raise InputError(f"RoiAlign {node.name!r}: an index is outside the batch, whose size is {len(images)}")
        result = np.zeros(node.output.shape, node.output.dtype)
        for pooled, (left, top, right, bottom), batch in zip(result, boxes, arrays[2], strict=True):
            rows = self._taps(top, bottom, self.size[0], images.shape[1])
            columns = self._taps(left, right, self.size[1], images.shape[2])
            if rows[0].size and columns[0].size:
                pooled[...] = self._pooled(self._pooled(images[batch], *rows), *columns)
        return [result]

    def _pooled(self, image: Array, places: Array, weights: Array) -> Array:
        """Pool the first axis, and swap it with the second. No weight is negative, so a maximum separates too."""
        terms = image[places] * weights[..., None, None]
        pooled = terms.max((0, 2)) if self.operation == "Max" else terms.sum(0).mean(1)
        return np.asarray(pooled.swapaxes(0, 1))

    def _taps(self, start: float, end: float, bins: int, size: int) -> tuple[Array, Array]:
        """Places and weights along one axis, as (neighbour, bin, sample)."""
        step = (end - start if self.half_pixel_centers else max(end - start, 1)) / bins
        count = self.samples or min(max(math.ceil(step), 0), max(MAX_SAMPLES // bins, 1))
        positions = start + step * (np.arange(bins)[:, None] + (np.arange(count) + 0.5) / max(count, 1))
        inside = np.clip(positions, 0, size - 1)
        lower = inside.astype(np.intp)
        weights = np.stack([1 - (inside - lower), inside - lower]) * ((positions >= -1) & (positions <= size))
        return np.stack([lower, np.minimum(lower + 1, size - 1)]), weights.astype(np.float32)
