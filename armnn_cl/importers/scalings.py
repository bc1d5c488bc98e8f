"""Finds the scaling of pixels that a model's own file carries."""

import math
import re
from collections.abc import Iterable, Mapping

from armnn_cl.errors import InputError
from armnn_cl.ir.pixels import AROUND_ZERO, Scaling

# The values of Image.NominalPixelRange, from ONNX's own metadata.
_PIXEL_RANGES = {
    "nominalrange0255": Scaling((0,), (1,)),
    "normalized01": Scaling((0,), (255,)),
    "normalized11": AROUND_ZERO,
}


def text_scaling(metadata: Mapping[str, str]) -> Scaling | None:
    """Return the scaling that text entries give. Deviations below 1 are those of pixels from 0 to 1."""
    texts = {_plain(key): text for key, text in metadata.items()}
    for prefix in "image", "":
        if f"{prefix}mean" in texts and f"{prefix}std" in texts:
            mean, std = (tuple(map(float, texts[prefix + x].strip("[]() ").split(","))) for x in ("mean", "std"))
            if max(std) == 1 and max(mean) <= 1:  # these would suit pixels of either range
                break
            unit = 255 if max(std) < 1 else 1
            return _checked(Scaling(tuple(unit * x for x in mean), tuple(unit * x for x in std)))
    return _PIXEL_RANGES.get(_plain(texts.get("imagenominalpixelrange", "")))


def tflite_scalings(contents: bytes, signature: str | None, inputs: Iterable[str]) -> dict[str, Scaling]:
    """Return the scalings in a TFLite file's metadata, for inputs with these names in their order."""
    from armnn_cl.importers.tflite.metadata import read_metadata

    described = zip(inputs, read_metadata(contents, signature)[0], strict=False)
    return {name: _checked(Scaling(x.mean or (0,), x.std or (1,))) for name, x in described if x.mean or x.std}


def _plain(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())


def _checked(scaling: Scaling) -> Scaling:
    if not all(map(math.isfinite, scaling.mean + scaling.std)) or min(scaling.std) <= 0:
        raise InputError(f"{scaling} is no scaling of pixels")
    return scaling
