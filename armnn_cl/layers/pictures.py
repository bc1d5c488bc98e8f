"""The layer that turns camera frames into a model's input. It computes in integers, so all backends agree exactly."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cl.ir.graph import Layer, Node, require
from armnn_cl.ir.pictures import LEVELS, LONGEST_SIDE, Fit, Format, Sides, Span, depth_of, frame_sides, spans
from armnn_cl.ir.tensor import Array, Tensor, TensorInfo

BORDER, OPAQUE = 114, 255
POSITION_BITS, WEIGHT_BITS = 31, 11  # after the binary point
# BT.601 with the limited range of video: the factors of Y - 16, U - 128 and V - 128 in red, green and blue.
COLOUR_BITS = 20
FROM_YUV = np.rint(np.array([[1.164, 0, 1.596], [1.164, -0.391, -0.813], [1.164, 2.018, 0]]) * 2**COLOUR_BITS).astype(
    int
)
TO_GREY = np.rint(np.array([0.299, 0.587, 0.114]) * 2**COLOUR_BITS).astype(int)


@dataclass(frozen=True, kw_only=True)
class FitPicture(Layer):
    """Converts frames (batch, rows, width, 3 or 1), and resizes them bilinearly to `size`, with the channels last.

    `table` has a row for grey, or rows for red, green, blue and perhaps alpha. Each gives the results for the 256
    levels. A letterbox's border has the level 114.
    """

    operands = ("input", "table")
    takes_epilogue = False

    size: Sides
    format: Format = "rgb"
    fit: Fit = "stretch"

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        (frames, table), depth = inputs, depth_of(self.format)
        fits = len(frames.shape) == 4 and frames.shape[3] == depth and frames.shape[1] > 0 and frames.shape[2] > 0
        require(fits, f"its frames have the shape {frames.shape}; must have (batch, rows, width, {depth})")
        if self.format == "nv12":
            require(frames.shape[1] % 3 == 0 and frames.shape[2] % 2 == 0, "its frames' height or width is odd")
        fits = table.shape in ((1, LEVELS), (3, LEVELS), (4, LEVELS))
        require(fits, f"its table has the shape {table.shape}; must have 1, 3 or 4 rows of {LEVELS}")
        require(len(self.size) == 2 and all(x > 0 for x in self.size), f"its size is {self.size}; must be two sides")
        sides = (*frame_sides(self.format, frames.shape), *self.size)
        require(all(x <= LONGEST_SIDE for x in sides), f"its sides are {sides}; must be at most {LONGEST_SIDE}")
        return [table.resized((frames.shape[0], *self.size, table.shape[0]))]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        frames, table = arrays
        levels = resampled(frames, self.format, self.size, self.fit)
        if len(table) == 1 and levels.shape[3] == 3:
            levels = _rounded(levels @ TO_GREY, COLOUR_BITS)[..., None]
        planes = [OPAQUE if channel == 3 else levels[..., channel % levels.shape[3]] for channel in range(len(table))]
        return [np.stack(np.broadcast_arrays(*(row[plane] for row, plane in zip(table, planes, strict=True))), -1)]

    def flops(self, node: Node) -> int:
        return (24 if self.format == "nv12" else 8) * node.output.size


def half_step(side: int, span: Span) -> int:
    """Return half the distance in a frame between two of the resized one's pixels, in fixed point."""
    return side * (1 << POSITION_BITS - 1) // span.length


def resampled(frames: Array, format: str, size: Sides, fit: str) -> Array:
    """Return the levels of frames at another size. Only the pixels that are blended are converted to RGB."""
    sides = frame_sides(format, frames.shape)
    (rows, row_weights, down), (columns, column_weights, across) = map(_taps, sides, size, spans(sides, size, fit))
    sums = sum(
        _colours(frames, format, y, x) * np.outer(y_weight, x_weight)[..., None]
        for y, y_weight in zip(rows, row_weights, strict=True)
        for x, x_weight in zip(columns, column_weights, strict=True)
    )
    levels = _rounded(np.asarray(sums), 2 * WEIGHT_BITS)
    return np.where(np.outer(down, across)[..., None], levels, [BORDER, BORDER, BORDER, OPAQUE][: levels.shape[3]])


def _taps(side: int, count: int, span: Span) -> tuple[Array, Array, Array]:
    """Return for each place along an axis its two pixels of the frame, their weights, and whether it has any."""
    places = np.arange(count, dtype=np.int64) - span.start
    centres = (2 * places + 1) * half_step(side, span) - 2 ** (POSITION_BITS - 1)
    first, weight = np.divmod(_rounded(centres, POSITION_BITS - WEIGHT_BITS), 2**WEIGHT_BITS)
    weights = np.array([2**WEIGHT_BITS - weight, weight], np.int32)
    return np.clip([first, first + 1], 0, side - 1), weights, (places >= 0) & (places < span.length)


def _colours(frames: Array, format: str, rows: Array, columns: Array) -> Array:
    pixels = frames[:, rows][:, :, columns]
    if format != "nv12":
        return pixels[..., ::-1] if format == "bgr" else pixels
    pairs = frames[:, frames.shape[1] * 2 // 3 :].reshape(len(frames), frames.shape[1] // 3, frames.shape[2] // 2, 2)
    yuv = np.concatenate([np.maximum(pixels, 16), pairs[:, rows // 2][:, :, columns // 2]], -1)
    rgb = (yuv - np.array([16, 128, 128], np.int32)) @ FROM_YUV.T.astype(np.int32)
    return _rounded(rgb, COLOUR_BITS).clip(0, 255)


def _rounded(numbers: Array, bits: int) -> Array:
    return np.asarray((numbers + (1 << bits - 1)) >> bits)
