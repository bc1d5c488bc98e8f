"""Fits a picture to an input's layout, size and type."""

import contextlib
import math
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from armnn_cl.cli.files import file_errors
from armnn_cl.errors import InputError
from armnn_cl.ir.pictures import Fit, Sides, fitting
from armnn_cl.ir.pixels import AROUND_ZERO, Scaling, channels_of, holds, picture_axes, scaled, stored, takes_pixels
from armnn_cl.ir.tensor import Array, TensorInfo

if TYPE_CHECKING:
    from PIL import Image

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_MOST_JPEG_PIXELS = 1 << 28  # of a JPEG that is shrunk as it is decoded; phones take 200 million
_SHRUNK_FROM = 1 << 24  # pixels
_OVERSAMPLING = 3  # a picture this many times the input's size resizes as the whole one does
_OVERSHOOT = 0.25  # how far filters and sharpening may have pushed a float picture past black and white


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


def read_picture(file: Path, info: TensorInfo, scaling: Scaling | None = None, fit: Fit | None = None) -> Array:
    """Return a picture as a viewer shows it, as an array for the input. Without `fit`, pillow stretches it."""
    from PIL import ExifTags, Image, ImageOps

    with file_errors("read", file), _open(file) as opened:
        axes = _axes(info)
        wanted, channels, found = (axes["H"], axes["W"]), channels_of(axes), None
        if opened.format in ("JPEG", "MPO") and math.prod(opened.size) > _SHRUNK_FROM:
            order = -1 if opened.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8) else 1  # on its side
            width, height = opened.size[::order]
            found = fitting((height, width), wanted, fit or "stretch")
            height, width = found[0][::order]
            opened.draft(None, (_OVERSAMPLING * width, _OVERSAMPLING * height))
        if Image.MAX_IMAGE_PIXELS and math.prod(opened.size) > 2 * Image.MAX_IMAGE_PIXELS:
            raise InputError(f"it has {math.prod(opened.size)} pixels; choose a smaller size of input with --shape")
        picture = ImageOps.exif_transpose(opened) or opened
        if picture.mode[0] in "IF":  # pillow would clip these pixels, not scale them
            picture = Image.fromarray(_deep_grey(picture, opened.format, file))
        else:
            picture = _in_mode(picture, _MODES[channels])
        (height, width), how = found or fitting((picture.height, picture.width), wanted, fit or "stretch")
        if fit:
            pixels = _fitted(picture, (height, width), how)
        else:
            pixels = np.atleast_3d(np.asarray(picture.resize((width, height)), np.float32).clip(0, 255))
    if pixels.shape[2] != channels:
        pixels = np.dstack([pixels] * 3 + [np.full_like(pixels, 255)] * (channels - 3))
    values = scaled(pixels, info, scaling)[None]
    values = values.transpose(0, 3, 1, 2) if "CH" in "".join(axes) else values
    lengths = {"N": 1, "H": height, "W": width, "C": channels}
    array, is_cut_off = stored(values.reshape([lengths[axis] for axis in axes]), info, scaling)
    if is_cut_off:
        warnings.warn(f"scaled pixels are cut off to fit the input, {info}; check --mean and --std", stacklevel=1)
    return array


def default_scaling(name: str, info: TensorInfo, carried: Scaling | None) -> tuple[Scaling | None, str]:
    """Return the model's own scaling if the input can hold it. Otherwise return None, and a note of what is assumed."""
    if carried and holds(info, carried):
        return carried, ""
    cause = f"the model's own scaling, {carried}, does not fit" if carried else "the model gives no scaling for"
    assumed = "keep their 256 levels" if takes_pixels(info) else f"are scaled to -1 to 1 ({AROUND_ZERO})"
    return None, f"{cause} input {name!r}, so pixels {assumed}; --mean and --std choose another"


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


def _axes(info: TensorInfo) -> dict[str, int | None]:
    try:
        return picture_axes(info)
    except InputError as error:
        raise InputError(f"{error}; give a .npy file") from None


def _fitted(picture: "Image.Image", size: Sides, fit: Fit) -> Array:
    """Return the levels that `pictures=` makes of a frame."""
    from armnn_cl.layers.pictures import resampled

    frame = np.atleast_3d(np.asarray(picture))
    frame = np.rint(frame.clip(0, 255)).astype(np.uint8) if picture.mode == "F" else frame
    return np.asarray(resampled(frame[None], "rgb", size, fit)[0], np.float32)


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
