"""Layers that move blocks of a channels-last tensor between its batch, its space and its channels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cl.ir.graph import Node, require
from armnn_cl.ir.rounding import quantize
from armnn_cl.ir.tensor import Array, Shape, Tensor, TensorInfo
from armnn_cl.layers.geometry import Padding, checked_axis, checked_padding, require_rank
from armnn_cl.layers.movement import Movement, inverse


@dataclass(frozen=True, kw_only=True)
class Shuffle(Movement):
    """A transpose of the input seen in a finer shape."""

    def parts(self, shape: Shape) -> tuple[Shape, Shape]:
        """The finer shape of an input, and the permutation of its axes."""
        raise NotImplementedError

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        finer, permutation = self.parts(arrays[0].shape)
        return [arrays[0].reshape(finer).transpose(permutation).reshape(node.output.shape)]


@dataclass(frozen=True, kw_only=True)
class DepthToSpace(Shuffle):
    """Spreads each pixel's channels over a square, row by row."""

    block_size: int

    def parts(self, shape: Shape) -> tuple[Shape, Shape]:
        return (*shape[:3], self.block_size, self.block_size, shape[3] // self.block_size**2), (0, 1, 3, 2, 4, 5)

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source, side = inputs[0], self.block_size
        require_rank("input", source, 4)
        batch, height, width, channels = source.shape
        require(side > 0 and channels % side**2 == 0, f"{channels} channels do not fill squares of side {side}")
        return [source.resized((batch, height * side, width * side, channels // side**2))]


@dataclass(frozen=True, kw_only=True)
class SpaceToDepth(Shuffle):
    """Gathers each square of pixels into the channels of one, row by row."""

    block_size: int

    def parts(self, shape: Shape) -> tuple[Shape, Shape]:
        (batch, height, width, channels), side = shape, self.block_size
        return (batch, height // side, side, width // side, side, channels), (0, 1, 3, 2, 4, 5)

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source, side = inputs[0], self.block_size
        require_rank("input", source, 4)
        batch, height, width, channels = source.shape
        fits = side > 0 and height % side == width % side == 0
        require(fits, f"{height} by {width} pixels cannot be cut into squares of side {side}")
        return [source.resized((batch, height // side, width // side, channels * side**2))]


@dataclass(frozen=True, kw_only=True)
class ChannelShuffle(Shuffle):
    """Interleaves equal groups of channels: the first of each group, then the second of each, and so on."""

    axis_field = "axis"

    groups: int
    axis: int = -1

    def parts(self, shape: Shape) -> tuple[Shape, Shape]:
        axis = self.axis % len(shape)
        finer = (math.prod(shape[:axis]), self.groups, shape[axis] // self.groups, math.prod(shape[axis + 1 :]))
        return finer, (0, 2, 1, 3)

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        channels = inputs[0].shape[checked_axis(self.axis, inputs[0])]
        require(self.groups > 0 and channels % self.groups == 0, f"{channels} channels make no {self.groups} groups")
        return [inputs[0].info]


@dataclass(frozen=True, kw_only=True)
class SpaceToBatchNd(Movement):
    """Pads the axes after the first with zeros, then makes a batch of each place within a block."""

    block_shape: Shape
    padding: Padding

    def fill(self, result: Tensor) -> Array:
        """Zero as it is stored."""
        return quantize(np.array(0), result)

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source = inputs[0]
        axes = _spatial_axes(source, self.block_shape, self.padding)
        fits = all((size + margin) % side == 0 for size, side, margin in axes)
        require(fits, f"the shape {source.shape}, padded by {self.padding}, is not whole blocks of {self.block_shape}")
        space = [(size + margin) // side for size, side, margin in axes]
        batch = source.shape[0] * math.prod(self.block_shape)
        return [source.resized((batch, *space, *source.shape[len(axes) + 1 :]))]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        result, count = node.output, len(self.block_shape)
        padding = [(0, 0), *self.padding, *[(0, 0)] * (len(result.shape) - count - 1)]
        padded = np.pad(arrays[0], padding, constant_values=self.fill(result))
        pairs = (size for pair in zip(result.shape[1:], self.block_shape, strict=False) for size in pair)
        finer = padded.reshape(len(padded), *pairs, math.prod(result.shape[count + 1 :]))
        return [finer.transpose(_blocks_first(count)).reshape(result.shape)]


@dataclass(frozen=True, kw_only=True)
class BatchToSpaceNd(Movement):
    """Undoes SpaceToBatchNd."""

    block_shape: Shape
    crops: Padding

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source = inputs[0]
        space = [size * side - margin for size, side, margin in _spatial_axes(source, self.block_shape, self.crops)]
        batch, rest = divmod(source.shape[0], math.prod(self.block_shape))
        require(not rest, f"a batch of {source.shape[0]} is not whole blocks of {self.block_shape}")
        require(all(size >= 0 for size in space), f"the crops {self.crops} leave the sizes {space}")
        return [source.resized((batch, *space, *source.shape[len(space) + 1 :]))]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        shape, count = node.output.shape, len(self.block_shape)
        space, rest = arrays[0].shape[1 : count + 1], shape[count + 1 :]
        finer = arrays[0].reshape(*self.block_shape, shape[0], *space, math.prod(rest))
        whole = (size * side for size, side in zip(space, self.block_shape, strict=True))
        uncropped = finer.transpose(inverse(_blocks_first(count))).reshape(shape[0], *whole, *rest)
        box = (slice(before, before + size) for (before, _), size in zip(self.crops, shape[1:], strict=False))
        return [uncropped[(slice(None), *box)]]


def _spatial_axes(source: Tensor, block_shape: Shape, margins: Padding) -> list[tuple[int, int, int]]:
    """(size, side of a block, sum of the margins) of each axis that has blocks."""
    fits = len(block_shape) < len(source.shape) and min(block_shape, default=1) > 0
    require(fits, f"block_shape is {block_shape}; must be positive sizes for axes of {source.shape} after the first")
    sums = map(sum, checked_padding(margins, len(block_shape)))
    return list(zip(source.shape[1:], block_shape, sums, strict=False))


def _blocks_first(count: int) -> Shape:
    """Turns (batch, block, place, block, place..., rest) into (places..., batch, blocks..., rest)."""
    return (*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2))
