"""Fits a picture to an input's layout, size and type."""

import contextlib
import math
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from armnn_cl.cli.files import file_errors
from armnn_cl.errors import InputError
from armnn_cl.ir.rounding import along_axis, quantize
from armnn_cl.ir.tensor import Array, DataType, Tensor, TensorInfo

if TYPE_CHECKING:
    from PIL import Image

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_LAYOUTS = ("NHWC", "NCHW", "HWC", "CHW", "NHW", "HW")  # in order of preference
_MOST_JPEG_PIXELS = 1 << 28  # of a JPEG that is shrunk as it is decoded; phones take 200 million
_SHRUNK_FROM = 1 << 24  # pixels
_OVERSAMPLING = 3  # a picture this many times the input's size resizes as the whole one does
_OVERSHOOT = 0.25  # how far filters and sharpening may have pushed a float picture past black and white


@dataclass(frozen=True)
class Scaling:
    """The model gets (pixel - mean) / std of pixels from 0 to 255. Each has one number, or one for each channel."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __str__(self) -> str:
        mean, std = (",".join(f"{number:g}" for number in numbers) for numbers in (self.mean, self.std))
        return f"--mean {mean} --std {std}"


_AROUND_ZERO = Scaling((127.5,), (127.5,))


def parse_scaling(mean: str | None, std: str | None) -> Scaling | None:
    """The values of --mean and --std. One that is left out changes nothing."""
    if mean is None and std is None:
        return None
    scaling = Scaling(_numbers("--mean", mean, 0), _numbers("--std", std, 1))
    if min(scaling.std) <= 0:
        raise InputError(f"--std is {std!r}; must be above 0")
    if max(scaling.std) < 1 and max(scaling.mean) < 1:
        warnings.warn("--mean and --std are for pixels from 0 to 255; multiply those for 0 to 1 by 255", stacklevel=1)
    return scaling


def picture_suffixes() -> set[str]:
    """The suffixes of the formats that pillow opens."""
    from PIL import Image

    return {suffix for suffix, name in Image.registered_extensions().items() if name in Image.OPEN}


def read_picture(file: Path, info: TensorInfo, scaling: Scaling | None = None) -> Array:
    """The picture as a viewer shows it, or an animation's first frame, as an array for the input."""
    from PIL import ExifTags, Image, ImageOps

    with file_errors("read", file), _open(file) as opened:
        layout = _layout(info)
        sizes = dict(zip(layout, info.shape, strict=True))
        channels = sizes.get("C", 1) or 3
        size = None
        if opened.format in ("JPEG", "MPO") and math.prod(opened.size) > _SHRUNK_FROM:
            order = -1 if opened.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8) else 1  # on its side
            width, height = opened.size[::order]
            size = _size((width, height), sizes["W"], sizes["H"])
            width, height = size[::order]
            opened.draft(None, (_OVERSAMPLING * width, _OVERSAMPLING * height))
        if Image.MAX_IMAGE_PIXELS and math.prod(opened.size) > 2 * Image.MAX_IMAGE_PIXELS:
            raise InputError(f"it has {math.prod(opened.size)} pixels; choose a smaller size of input with --shape")
        picture = ImageOps.exif_transpose(opened) or opened
        if picture.mode[0] in "IF":  # pillow would clip these pixels, not scale them
            picture = Image.fromarray(_deep_grey(picture, opened.format, file))
        else:
            picture = _in_mode(picture, _MODES[channels])
        size = size or _size(picture.size, sizes["W"], sizes["H"])
        pixels = np.asarray(picture.resize(size), np.float32).clip(0, 255).reshape(size[1], size[0], -1)
    if pixels.shape[2] != channels:
        pixels = np.dstack([pixels] * 3 + [np.full_like(pixels, 255)] * (channels - 3))
    values = _scaled(pixels, info, scaling)[None]
    values = values.transpose(0, 3, 1, 2) if "CH" in layout else values
    lengths = {"N": 1, "H": size[1], "W": size[0], "C": channels}
    return _stored(values.reshape([lengths[axis] for axis in layout]), info, scaling)


def default_scaling(name: str, info: TensorInfo, carried: Scaling | None) -> tuple[Scaling | None, str]:
    """Return the model's own scaling if the input can hold it. Otherwise return None, and a note of what is assumed."""
    if carried and _holds(info, carried):
        return carried, ""
    cause = f"the model's own scaling, {carried}, does not fit" if carried else "the model gives no scaling for"
    assumed = "keep their 256 levels" if _takes_pixels(info) else f"are scaled to -1 to 1 ({_AROUND_ZERO})"
    return None, f"{cause} input {name!r}, so pixels {assumed}; --mean and --std choose another"


def _holds(info: TensorInfo, scaling: Scaling) -> bool:
    """Say whether the scaling suits the input's channels, and keeps black and white within its type."""
    try:
        channels = dict(zip(_layout(info), info.shape, strict=True)).get("C", 1) or 3
        ends = _scaled(np.full((2, 1, channels), [[[0]], [[255]]]), info, scaling)
    except InputError:
        return False
    if _is_float(info):
        return True
    if info.quantization is None:  # rounding to whole numbers must not merge the levels
        return max(scaling.std) <= 1 and _within(ends, info, 0.5)
    return _within(ends / info.quantization.scales[0] + info.quantization.zero_points[0], info, None)


def _within(steps: Array, info: TensorInfo, slack: float | None) -> bool:
    """Say whether the type holds these. Without `slack`, allow for a calibrated range, which ends near the extremes."""
    limits = np.iinfo(info.dtype)
    slack = slack or (limits.max - limits.min) / 100
    return bool(limits.min - slack <= steps.min() and steps.max() <= limits.max + slack)


def _open(file: Path) -> "Image.Image":
    """Open a picture. Pillow's limit on pixels holds, except for a JPEG that can be decoded at a part of its size."""
    from PIL import Image, JpegImagePlugin

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # which a phone's 108 megapixels get
            return Image.open(file)
    except Image.DecompressionBombError:
        with contextlib.suppress(SyntaxError):  # it is no JPEG
            if file.is_file():
                jpeg = JpegImagePlugin.JpegImageFile(file)
                # A progressive one is held whole while it is decoded, at any scale.
                if math.prod(jpeg.size) <= _MOST_JPEG_PIXELS and not jpeg.info.get("progressive"):
                    return jpeg
                jpeg.close()
        raise


def _numbers(option: str, text: str | None, default: float) -> tuple[float, ...]:
    try:
        numbers = (default,) if text is None else tuple(map(float, text.split(",")))
    except ValueError:
        numbers = (math.nan,)
    if not all(map(math.isfinite, numbers)):
        raise InputError(f"{option} is {text!r}; must be a number, or one for each channel, as in 123.7,116.3,103.5")
    return numbers


def _layout(info: TensorInfo) -> str:
    """The meaning of the input's axes. An open axis is taken for the channels only if no fixed one can be."""
    for layouts, channels in (_LAYOUTS, _MODES), (("NCHW", "NHWC"), [None]):
        for layout in layouts:
            sizes = dict(zip(layout, info.shape, strict=False))
            if (
                len(layout) == len(info.shape)
                and info.dtype.kind not in "bc"
                and sizes.get("N") in (1, None)
                and sizes.get("C", 1) in channels
                and not {sizes["H"], sizes["W"]} & {0, 1}
                and (layout != "HW" or None not in info.shape)  # that is a batch of vectors or of texts
            ):
                return layout
    raise InputError(f"the input is {info}, which is not one picture with 1, 3 or 4 channels; give a .npy file")


def _size(own: tuple[int, int], width: int | None, height: int | None) -> tuple[int, int]:
    """The input's width and height. An open one keeps the picture's proportions."""
    factor = width / own[0] if width else height / own[1] if height else 1
    return width or max(1, round(own[0] * factor)), height or max(1, round(own[1] * factor))


def _in_mode(picture: "Image.Image", mode: str) -> "Image.Image":
    """What lies under transparent pixels is arbitrary, so an input without alpha sees the picture on white."""
    from PIL import Image

    if not picture.has_transparency_data:
        return picture.convert("RGB").convert(mode)
    picture = picture.convert("RGBA")
    if mode != "RGBA":
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    return picture.convert(mode)


def _deep_grey(picture: "Image.Image", file_format: str | None, file: Path) -> Array:
    """Pixels of more than 8 bits as floats from 0 to 255. Floats and 32-bit integers have no agreed white."""
    pixels = np.asarray(picture).astype(np.float32)
    white = 65535
    if picture.mode == "F" or (picture.mode == "I" and file_format not in ("PNG", "PPM")):
        low, high = pixels.min(), pixels.max()
        whites = [white for white in (1, 255, 65535) if -_OVERSHOOT <= low / white <= high / white <= 1 + _OVERSHOOT]
        if not whites:
            raise InputError(f"its values, from {low:g} to {high:g}, are no shades of grey; give a .npy file")
        if (white := whites[0]) != 1:
            warnings.warn(f"{str(file)!r} has values up to {high:g}, so {white} is taken for white", stacklevel=1)
    if "transparency" in picture.info:
        pixels[pixels == picture.info["transparency"]] = white
    return np.asarray(pixels * 255 / white, np.float32)


def _is_float(info: TensorInfo) -> bool:
    return info.dtype.kind == "f" or info.data_type is DataType.BFloat16


def _takes_pixels(info: TensorInfo) -> bool:
    """Whether the stored numbers are the pixels themselves, unless the user says otherwise."""
    return not _is_float(info) and (info.dtype.itemsize == 1 or info.quantization is None)


def _scaled(pixels: Array, info: TensorInfo, scaling: Scaling | None) -> Array:
    if scaling is None and _takes_pixels(info):
        return pixels - 128 if info.dtype == np.int8 else pixels
    scaling = scaling or _AROUND_ZERO
    for option, numbers in ("--mean", scaling.mean), ("--std", scaling.std):
        if len(numbers) not in (1, pixels.shape[2]):
            raise InputError(f"{option} has {len(numbers)} numbers; must have 1, or one for each channel of {info}")
    return np.asarray((pixels - np.array(scaling.mean)) / np.array(scaling.std), np.float32)


def _stored(values: Array, info: TensorInfo, scaling: Scaling | None) -> Array:
    if _is_float(info):
        return values.astype(info.dtype)
    tensor, limits = Tensor("picture", replace(info, shape=values.shape)), np.iinfo(info.dtype)
    quantized = tensor.quantized and not (scaling is None and _takes_pixels(info))
    scales, zero_points = along_axis(tensor) if quantized else (1, 0)
    steps = values / scales + zero_points
    if not _within(steps, info, None if quantized else 0.5):
        warnings.warn(f"scaled pixels are cut off to fit the input, {info}; check --mean and --std", stacklevel=1)
    if quantized:
        return quantize(values, tensor)
    return np.asarray(np.rint(steps).clip(limits.min, limits.max), info.dtype)
