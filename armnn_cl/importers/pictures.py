"""Puts the layers for `pictures=` in front of a model."""

from collections.abc import Mapping
from dataclasses import replace

from armnn_cl import layers
from armnn_cl.errors import Error, InputError
from armnn_cl.importers.scalings import text_scaling, tflite_scalings
from armnn_cl.ir.graph import Model, Network
from armnn_cl.ir.pictures import Picture, depth_of, fitting, frame_sides, level_table, scaling_of
from armnn_cl.ir.pixels import holds, picture_axes
from armnn_cl.ir.tensor import DataType, Shape, Tensor, TensorInfo
from armnn_cl.model_file import ModelFile


class PictureInput:
    """An input that takes frames. `own` describes it as the model has it, and `frames` as a run feeds it."""

    def __init__(self, name: str, picture: Picture, own: TensorInfo) -> None:
        self._name, self._picture, self.own = name, picture, own
        try:
            self._axes = picture_axes(own, any_batch=True)
            self._table, _ = level_table(own, scaling_of(picture))
        except InputError as error:
            raise InputError(f"input {name!r} cannot take this picture: {error}") from None
        batch_name = dict(zip(self._axes, own.dimension_names, strict=False)).get("N")
        shape = (self._axes.get("N", 1), None, None, depth_of(picture.format))
        self.frames = TensorInfo(shape, DataType.Unsigned8, dimension_names=(batch_name, None, None, None))

    def frames_for(self, shape: Shape) -> Shape:
        """Return the shape of frames that are about as large as the model's input with this shape."""
        sizes = dict(zip(self._axes, shape, strict=True))
        rows, width = sizes["H"], sizes["W"]
        if self._picture.format == "nv12":
            rows, width = (rows + 1) // 2 * 3, (width + 1) // 2 * 2
        return sizes.get("N", 1), rows, width, depth_of(self._picture.format)

    def convert(self, network: Network) -> Tensor:
        """Add the layers that make the model's input from the network's frames, and return their result."""
        picture, name, frames = self._picture, f"{self._name}/picture", network.inputs[self._name]
        size, fit = fitting(frame_sides(picture.format, frames.shape), (self._axes["H"], self._axes["W"]), picture.fit)
        table = Tensor(
            f"{name}/levels",
            TensorInfo(self._table.shape, self.own.data_type, self.own.quantization),
            self._table.copy(),
        )
        x: Tensor = network.add(layers.FitPicture(size=size, format=picture.format, fit=fit), frames, table, name=name)
        sizes, layout = dict(zip("NHWC", x.shape, strict=True)), "".join(self._axes)
        if "CH" in layout:  # it cancels against the one in front of a convolution
            x = network.add(layers.Transpose(permutation=(0, 3, 1, 2)), x, name=f"{name}/channels_first")
        if len(layout) < 4:
            x = network.add(layers.Reshape(shape=tuple(sizes[axis] for axis in layout)), x, name=f"{name}/reshape")
        return x


def picture_inputs(pictures: Mapping[str, Picture], inputs: Mapping[str, TensorInfo]) -> dict[str, PictureInput]:
    """Return the inputs that take frames."""
    if unknown := [name for name in pictures if name not in inputs]:
        listed = ", ".join(f"{name!r} ({info})" for name, info in inputs.items())
        raise InputError(f"pictures names {unknown[0]!r}, but the model's inputs are {listed}")
    return {name: PictureInput(name, picture, inputs[name]) for name, picture in pictures.items()}


def with_own_scalings(
    pictures: Mapping[str, Picture], model: Model, source: ModelFile | Network, signature: str | None
) -> dict[str, Picture]:
    """Return the pictures. One without a mean and a deviation gets those that the file carries, if they fit."""
    unscaled = [name for name, picture in pictures.items() if scaling_of(picture) is None and name in model.inputs]
    if not unscaled:
        return dict(pictures)
    try:
        scalings = dict.fromkeys(unscaled, text_scaling(model.metadata))
        if isinstance(source, ModelFile) and source.contents.read(4, 4) == b"TFL3":
            scalings |= tflite_scalings(source.contents.read(), signature, model.inputs)
    except (Error, ValueError) as error:
        raise InputError(f"cannot use the model's own mean and std, so give the picture's: {error}") from None
    return dict(pictures) | {
        name: replace(pictures[name], mean=scaling.mean, std=scaling.std)
        for name in unscaled
        if (scaling := scalings[name]) and holds(model.inputs[name], scaling)
    }
