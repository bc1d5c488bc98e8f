"""Checks the arrays and shapes that a caller gives against a model's inputs."""

from collections.abc import Collection, Container, Mapping, Sequence

import numpy as np

from armnn_cl.errors import InputError
from armnn_cl.ir.pictures import Picture, frames_shape
from armnn_cl.ir.tensor import Shape, TensorInfo
from armnn_cl.runtime.values import DeviceArray, Value

Feed = Mapping[str, Value] | Value
Pictures = Mapping[str, Picture]
OpenShape = tuple[int | None, ...]


def checked_open_shapes(shapes: Mapping[str, Sequence[int | None]]) -> dict[str, OpenShape]:
    """Return the `input_shapes` option as tuples of ints, with None for an axis that stays open."""
    for name, shape in shapes.items():
        if not isinstance(shape, Collection) or not all(
            x is None or (isinstance(x, int | np.integer) and x >= 0) for x in shape
        ):
            raise InputError(f"the shape of input {name!r} is {shape}; must be a sequence of sizes")
    return {name: tuple(None if size is None else int(size) for size in shape) for name, shape in shapes.items()}


def checked_shapes(
    shapes: Mapping[str, Sequence[int]], inputs: Mapping[str, TensorInfo], any_rank: Container[str], pictures: Pictures
) -> dict[str, Shape]:
    """Return whole shapes for some of the inputs, each of which fits its input."""
    checked = {}
    for name, shape in checked_open_shapes(shapes).items():
        checked[name] = tuple(size for size in shape if size is not None)
        if checked[name] != shape:
            raise InputError(f"the shape of input {name!r} is {shape}; must be a sequence of sizes")
        if name in pictures:
            checked[name] = frames_shape(pictures[name], f"input {name!r}", checked[name], inputs[name].shape[0])
        _require_fit(name, checked[name], inputs, any_rank)
    return checked


def checked_feed(
    feed: Feed, inputs: Mapping[str, TensorInfo], any_rank: Container[str] = (), pictures: Pictures | None = None
) -> dict[str, Value]:
    """Return a value of the right type and shape for each input, in the inputs' order. Nothing is converted."""
    if not isinstance(feed, Mapping):
        if len(inputs) != 1:
            raise InputError(f"the model has {len(inputs)} inputs; pass a dict with {_listed(inputs)}")
        feed = dict.fromkeys(inputs, feed)
    try:
        values = {name: x if isinstance(x, DeviceArray) else np.asarray(x) for name, x in feed.items()}
    except ValueError as error:
        raise InputError(f"an input is not an array: {error}") from None
    for name, picture in (pictures or {}).items():
        if name in values:
            values[name] = _frames(name, values[name], picture, inputs[name].shape[0])
    for name, value in values.items():
        _require_fit(name, value.shape, inputs, any_rank)
    for name, info in inputs.items():
        if name not in values:
            raise InputError(f"input {name!r} is missing; the model's inputs are {_listed(inputs)}")
        if values[name].dtype != info.dtype:
            raise InputError(f"input {name!r} is {values[name].dtype}; must be {info.dtype}")
    return {name: values[name] for name in inputs}


def _frames(name: str, value: Value, picture: Picture, batch: int | None) -> Value:
    if value.dtype != np.uint8:
        raise InputError(f"input {name!r} is {value.dtype}; must be uint8, since it takes {picture.format} frames")
    shape = frames_shape(picture, f"input {name!r}", value.shape, batch)
    return value if shape == value.shape else np.asarray(value).reshape(shape)


def _require_fit(name: str, shape: Shape, inputs: Mapping[str, TensorInfo], any_rank: Container[str]) -> None:
    if name not in inputs:
        raise InputError(f"the model has no input {name!r}; its inputs are {_listed(inputs)}")
    declared = inputs[name].shape
    if shape == declared or name in any_rank:
        return
    if len(shape) != len(declared) or any(x is not None and x != y for x, y in zip(declared, shape, strict=True)):
        raise InputError(f"input {name!r} has the shape {shape}; must have {declared}")


def _listed(inputs: Mapping[str, TensorInfo]) -> str:
    return ", ".join(f"{name!r} ({info})" for name, info in inputs.items())
