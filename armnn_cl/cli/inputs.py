"""Turns the files that a user names into a model's inputs, and a labels file into names."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from armnn_cl.api import Executor, assumed_shapes
from armnn_cl.errors import InputError
from armnn_cl.tensor import Array, TensorInfo

Inputs = Annotated[
    list[Path] | None,
    typer.Argument(help="A picture or a .npy file for each input; seeded random data without any.", show_default=False),
]
_IMAGE_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def random_input(info: TensorInfo, seed: int = 0) -> Array:
    """Seeded values: floats in [0, 1), 8-bit values over their range, and other integers small enough for indices."""
    generator, shape = np.random.default_rng(seed), [1 if size is None else size for size in info.shape]
    if info.dtype.kind == "f":
        return np.asarray(generator.random(shape), info.dtype)
    return np.asarray(generator.integers(0, 256 if info.quantization else 2, shape)).astype(info.dtype)


def read_feed(files: Sequence[Path], executor: Executor) -> dict[str, Array]:
    """One file for each input, in order; or, if there is none, random data of the sizes that the report assumes."""
    inputs = executor.inputs
    if not files:
        sized = {name: replace(inputs[name], shape=shape) for name, shape in assumed_shapes(executor).items()}
        return {name: random_input(info, seed) for seed, (name, info) in enumerate(sized.items())}
    if len(files) != len(inputs):
        raise InputError(f"{len(files)} files are given, but the model's inputs are {', '.join(map(repr, inputs))}")
    return {name: _read(file, info) for file, (name, info) in zip(files, inputs.items(), strict=True)}


def read_labels(file: Path) -> dict[int, str]:
    """Class names by index: one on each line, or each after its index."""
    try:
        lines = file.read_text(encoding="utf-8-sig").rstrip().splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read the labels {str(file)!r}: {_cause(error)}") from None
    indexed = [re.fullmatch(r"\s*(\d+)[\s:,]+(\S.*)", line) for line in lines if line.strip()]
    if all(indexed):
        return {int(match[1]): match[2].strip() for match in indexed if match}
    return {index: line.strip() for index, line in enumerate(lines)}


def _read(file: Path, info: TensorInfo) -> Array:
    from PIL import Image

    try:
        return np.asarray(np.load(file)) if file.suffix.lower() == ".npy" else _picture(file, info)
    except (OSError, ValueError, EOFError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read {str(file)!r}: {_cause(error)}") from None


def _picture(file: Path, info: TensorInfo) -> Array:
    """The picture at the input's size. Floats get pixels from -1 to 1, and 8-bit types their whole range."""
    from PIL import Image, ImageOps

    shape = (*info.shape, 1) if len(info.shape) == 3 else info.shape
    channels_first = len(shape) == 4 and shape[3] not in _IMAGE_MODES
    if channels_first:
        shape = (shape[0], *shape[2:], shape[1])
    if len(shape) != 4 or shape[3] not in _IMAGE_MODES or not (info.dtype.kind == "f" or info.dtype.itemsize == 1):
        raise InputError(f"the input is {info}, which is no picture with 1, 3 or 4 channels; give a .npy file")
    with Image.open(file) as opened:
        picture = ImageOps.exif_transpose(opened) or opened
        if picture.mode.startswith("I"):  # pillow would clip 16-bit pixels, not scale them
            picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        size = (shape[2] or picture.width, shape[1] or picture.height)
        pixels = np.asarray(picture.convert(_IMAGE_MODES[shape[3] or 0]).resize(size), np.float32)
    pixels = pixels / 127.5 - 1 if info.dtype.kind == "f" else pixels - 128 * (info.dtype.kind == "i")
    pixels = pixels.reshape(1, size[1], size[0], -1).astype(info.dtype)
    return pixels.transpose(0, 3, 1, 2) if channels_first else pixels.reshape(pixels.shape[: len(info.shape)])


def _cause(error: Exception) -> object:
    return getattr(error, "strerror", None) or error
