"""Tables of the places that sliding windows cover, which the host makes once for each size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from armnn_cl.errors import InputError
from armnn_cl.ir.graph import Node
from armnn_cl.ir.tensor import Array, DataType, Shape, Tensor, TensorInfo
from armnn_cl.layers.geometry import Padding, window_positions, windows
from armnn_cl.layers.sizes import Source


@dataclass(frozen=True, kw_only=True)
class WindowPlaces(Source):
    """Each window's flat places in an image of these sizes, with the axes (*position, place in the window).

    The padding's place is past the image's end, where nothing is gathered or scattered, or else the window's first.
    """

    sizes: Shape
    window: Shape
    stride: Shape
    dilation: Shape
    padding: Padding
    outside: Literal["Past", "First"] = "Past"
    column_major: bool = False  # how places inside the image are numbered

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        image = Tensor("image", TensorInfo((1, *self.sizes, 1), DataType.Signed32))
        positions = window_positions(image, self.window, self.stride, self.dilation, self.padding)
        return [TensorInfo((*positions, math.prod(self.window)), self.data_type)]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        count = math.prod(self.sizes)
        image = np.arange(count, dtype=node.output.dtype).reshape(self.sizes, order="F" if self.column_major else "C")
        view = windows(image[None, ..., None], self.window, self.stride, self.dilation, self.padding, count)
        places = view.reshape(node.output.shape)
        if self.outside == "Past":
            return [places]
        first = np.take_along_axis(places, np.argmax(places < count, -1)[..., None], -1)
        if (first == count).any():
            raise InputError(f"{node.name!r}: a window holds nothing but padding")
        return [np.where(places < count, places, first)]
