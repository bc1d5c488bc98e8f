"""How a model's input holds a picture: the order of its axes, and the numbers that stand for pixels."""

from dataclasses import dataclass, replace

import numpy as np

from armnn_cl.errors import InputError
from armnn_cl.ir.rounding import along_axis, quantize
from armnn_cl.ir.tensor import Array, DataType, Tensor, TensorInfo

_CHANNELS = (1, 3, 4)
_LAYOUTS = ("NHWC", "NCHW", "HWC", "CHW", "NHW", "HW")  # in order of preference


@dataclass(frozen=True)
class Scaling:
    """The model gets (pixel - mean) / std of pixels from 0 to 255. Each has one number, or one for each channel."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __str__(self) -> str:
        mean, std = (",".join(f"{number:g}" for number in numbers) for numbers in (self.mean, self.std))
        return f"--mean {mean} --std {std}"


AROUND_ZERO = Scaling((127.5,), (127.5,))


def picture_axes(info: TensorInfo, any_batch: bool = False) -> dict[str, int | None]:
    """Return the sizes of an input's axes, in their order and under the letters N, H, W and C.

    An open axis is taken for the channels only if no fixed one can be.
    """
    for layouts, channels in (_LAYOUTS, _CHANNELS), (("NCHW", "NHWC"), [None]):
        for layout in layouts:
            sizes = dict(zip(layout, info.shape, strict=False))
            if (
                len(layout) == len(info.shape)
                and info.dtype.kind not in "bc"
                and (sizes.get("N") in (1, None) or (any_batch and len(layout) == 4))
                and sizes.get("C", 1) in channels
                and not {sizes["H"], sizes["W"]} & {0, 1}
                and (layout != "HW" or None not in info.shape)  # that is a batch of vectors or of texts
            ):
                return sizes
    raise InputError(f"the input is {info}, which is not one picture with 1, 3 or 4 channels")


def channels_of(axes: dict[str, int | None]) -> int:
    """Return how many channels an input with these axes gets."""
    return axes.get("C", 1) or 3


def takes_pixels(info: TensorInfo) -> bool:
    """Return whether the stored numbers are the pixels themselves, unless the user says otherwise."""
    return not _is_float(info) and (info.dtype.itemsize == 1 or info.quantization is None)


def holds(info: TensorInfo, scaling: Scaling) -> bool:
    """Return whether a scaling suits the input's channels, and keeps black and white within its type."""
    try:
        ends = scaled(np.full((2, 1, channels_of(picture_axes(info, True))), [[[0]], [[255]]]), info, scaling)
    except InputError:
        return False
    if _is_float(info):
        return True
    if info.quantization is None:  # rounding to whole numbers must not merge the levels
        return max(scaling.std) <= 1 and _within(ends, info, 0.5)
    return _within(ends / info.quantization.scales[0] + info.quantization.zero_points[0], info, None)


def scaled(pixels: Array, info: TensorInfo, scaling: Scaling | None) -> Array:
    """Return the numbers for pixels from 0 to 255, whose last axis is the channels."""
    if scaling is None and takes_pixels(info):
        return pixels - 128 if info.dtype == np.int8 else pixels
    scaling = scaling or AROUND_ZERO
    for option, numbers in ("mean", scaling.mean), ("std", scaling.std):
        if len(numbers) not in (1, pixels.shape[-1]):
            raise InputError(f"{option} has {len(numbers)} numbers; must have 1, or one for each channel of {info}")
    return np.asarray((pixels - np.array(scaling.mean)) / np.array(scaling.std), np.float32)


def stored(values: Array, info: TensorInfo, scaling: Scaling | None) -> tuple[Array, bool]:
    """Return what `scaled` gave in the input's type, and whether some had to be cut off for that."""
    if _is_float(info):
        return values.astype(info.dtype), False
    tensor, limits = Tensor("picture", replace(info, shape=values.shape)), np.iinfo(info.dtype)
    if tensor.quantized and not (scaling is None and takes_pixels(info)):
        scales, zero_points = along_axis(tensor)
        return quantize(values, tensor), not _within(values / scales + zero_points, info, None)
    return np.asarray(np.rint(values).clip(limits.min, limits.max), info.dtype), not _within(values, info, 0.5)


def _is_float(info: TensorInfo) -> bool:
    return info.dtype.kind == "f" or info.data_type is DataType.BFloat16


def _within(steps: Array, info: TensorInfo, slack: float | None) -> bool:
    """Say whether the type holds these. Without `slack`, allow for a calibrated range, which ends near the extremes."""
    limits = np.iinfo(info.dtype)
    slack = slack or (limits.max - limits.min) / 100
    return bool(limits.min - slack <= steps.min() and steps.max() <= limits.max + slack)
