"""Camera frames: their formats, and where a frame lies in a model's input. Sizes may be open."""

import copy
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from armnn_cl.errors import InputError, UnsupportedError
from armnn_cl.ir.pixels import Scaling, channels_of, picture_axes, scaled, stored
from armnn_cl.ir.sizes import maximum, minimum
from armnn_cl.ir.tensor import Array, Shape, TensorInfo

Format = Literal["rgb", "bgr", "grey", "nv12"]
Fit = Literal["stretch", "letterbox", "crop"]
Sides = tuple[int, int]  # a height and a width
OpenSides = tuple[int | None, int | None]

LEVELS = 256
LONGEST_SIDE = 32767  # of a frame and of an input, so that the one can be enlarged to cover the other within 32 bits
_EXPECTED = {
    "rgb": "(height, width, 3)",
    "bgr": "(height, width, 3)",
    "grey": "(height, width)",
    "nv12": "(height * 3 / 2, width), with an even height and width",
}


class Span(NamedTuple):
    """Where a resized frame lies along an axis of the input. One that is cropped starts before 0."""

    start: int
    length: int


@dataclass(frozen=True, kw_only=True)
class Picture:
    """Makes an input take uint8 frames of any size. docs/api.md describes the fields.

    `size` is the height and width of the model's input, with None where open. Only an executor's pictures have it.
    """

    format: Format = "rgb"
    fit: Fit = "stretch"
    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None
    size: OpenSides | None = field(default=None, init=False, compare=False)

    def __post_init__(self) -> None:
        for name, kind in ("format", Format), ("fit", Fit):
            if not isinstance(value := getattr(self, name), str) or value not in typing.get_args(kind):
                raise InputError(f"{name} is {value!r}; must be one of {', '.join(typing.get_args(kind))}")
        for name in ("mean", "std"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, _numbers(name, value))
        if self.std is not None and np.min(self.std) <= 0:
            raise InputError(f"std is {self.std}; must be above 0")

    def to_frame(
        self,
        points: ArrayLike,
        frame_shape: Sequence[int],
        size: Sequence[int] | None = None,
        *,
        normalized: bool = False,
    ) -> Array:
        """Return the pixel coordinates in a frame of the model's coordinates. The last axis holds pairs of x and y.

        They count pixels of an input of this height and width, or if `normalized` run from 0 to 1 across it.
        """
        wanted, values = (
            self.size if size is None else tuple(x and int(x) for x in size),
            np.asarray(points, np.float64),
        )
        if wanted is None or len(wanted) != 2 or not all(x is None or x > 0 for x in wanted):
            raise InputError(f"size is {size}; give the input's height and width, or use one of executor.pictures")
        if not values.ndim or values.shape[-1] % 2:
            raise InputError(f"the points have the shape {values.shape}; their last axis must hold pairs of x and y")
        frame = frame_sides(self.format, frames_shape(self, "the frame", tuple(frame_shape), None))
        sides, fit = fitting(frame, (wanted[0], wanted[1]), self.fit)
        starts, lengths = np.array(spans(frame, sides, fit))[::-1].T
        pairs = values.reshape(-1, 2) * (sides[::-1] if normalized else 1)
        return np.reshape((pairs - starts) * frame[::-1] / lengths, values.shape)


def checked_pictures(pictures: Any) -> dict[str, Picture]:
    """Return the `pictures` option as a dict of its own."""
    if not isinstance(pictures, Mapping | None) or not all(isinstance(x, Picture) for x in (pictures or {}).values()):
        raise InputError(f"pictures is {pictures!r}; must be a dict from inputs' names to armnn_cl.Picture")
    return dict(pictures or {})


def sized(picture: Picture, info: TensorInfo) -> Picture:
    """Return a picture that knows the size of this input."""
    axes, other = picture_axes(info, any_batch=True), copy.copy(picture)
    object.__setattr__(other, "size", (axes["H"], axes["W"]))
    return other


def scaling_of(picture: Picture) -> Scaling | None:
    """Return a picture's scaling, if it has one. A mean or a deviation that is left out changes nothing."""
    if picture.mean is None and picture.std is None:
        return None
    mean, std = (tuple(np.ravel(x).tolist()) for x in (picture.mean or 0.0, picture.std or 1.0))
    return Scaling(mean, std)


def level_table(info: TensorInfo, scaling: Scaling | None) -> tuple[Array, bool]:
    """Return what an input stores for each channel and level, and whether some of that is cut off."""
    if info.quantization and info.quantization.axis is not None:
        raise UnsupportedError(f"a picture cannot go to {info}, which has a scale for each index of an axis")
    levels = np.tile(np.arange(LEVELS, dtype=np.float32)[:, None], channels_of(picture_axes(info, any_batch=True)))
    table, is_cut_off = stored(scaled(levels, info, scaling), info, scaling)
    return table.T, is_cut_off


def depth_of(format: str) -> int:
    """Return the size of a frame's last axis."""
    return 3 if format in ("rgb", "bgr") else 1


def frames_shape(picture: Picture, label: str, shape: Shape, batch: int | None) -> Shape:
    """Return the shape of one frame or of several with all four axes: the batch, the rows, the width and the depth."""
    depth = depth_of(picture.format)
    whole = (1, *shape, 1) if len(shape) == 2 else (1, *shape) if len(shape) == 3 else shape
    expected = f"{picture.format} frames have the shape {_EXPECTED[picture.format]}"
    is_nv12 = picture.format == "nv12"
    if len(whole) != 4 or whole[3] != depth or min(whole) < 1 or (is_nv12 and (whole[1] % 3 or whole[2] % 2)):
        raise InputError(f"{label} has the shape {shape}, but {expected}")
    if batch not in (None, whole[0]):
        raise InputError(
            f"{label} has {whole[0]} frames, but the model takes {batch}, as ({batch}, rows, width, {depth})"
        )
    if max(frame_sides(picture.format, whole)) > LONGEST_SIDE:
        raise InputError(f"{label} has the shape {shape}, but a frame's sides may have at most {LONGEST_SIDE} pixels")
    return whole


def frame_sides(format: str, shape: Shape) -> Sides:
    """Return the height and width of frames with all four axes. NV12 has a row of colours below for two of pixels."""
    return shape[1] // 3 * 2 if format == "nv12" else shape[1], shape[2]


def fitting(frame: Sides, size: OpenSides, fit: Fit) -> tuple[Sides, Fit]:
    """Return an input's height and width for a frame, and how it fits. Open sides keep the frame's proportions."""
    match size:
        case int(height), int(width):
            return (height, width), fit
        case int(height), None:
            return (height, _in_proportion(frame[1], height, frame[0])), "stretch"
        case None, int(width):
            return (_in_proportion(frame[0], width, frame[1]), width), "stretch"
    return frame, "stretch"


def spans(frame: Sides, size: Sides, fit: str) -> tuple[Span, Span]:
    """Return where a frame lies down and across an input. It is centred, with an odd pixel after it."""

    def span(axis: int) -> Span:
        if fit == "stretch":
            return Span(0, size[axis])
        length = _in_proportion(frame[axis], size[1 - axis], frame[1 - axis])
        if fit == "letterbox":
            length = minimum(length, size[axis])
            return Span((size[axis] - length) // 2, length)
        length = maximum(length, size[axis])
        return Span(-((length - size[axis]) // 2), length)

    return span(0), span(1)


def _in_proportion(side: int, new: int, old: int) -> int:
    """Return `round(side * new / old)`, and at least 1, without a guard on open sizes."""
    nearest, rest = divmod(2 * side * new + old, 2 * old)
    return maximum(nearest - (1 - minimum(rest, 1)) * (nearest % 2), 1)


def _numbers(name: str, value: Any) -> float | tuple[float, ...]:
    try:
        array = np.array(value, np.float64)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if array.ndim > 1 or not array.size or not np.isfinite(array).all():
        raise InputError(f"{name} is {value!r}; must be a number, or one for each channel")
    return tuple(array.tolist()) if array.ndim else float(array)
