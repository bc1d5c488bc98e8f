"""Quantization by a scale that the data decides."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cl.ir.graph import Layer, Node, Trait
from armnn_cl.ir.tensor import Array, DataType, Tensor, TensorInfo

_LAST = np.float32(255)


@dataclass(frozen=True, kw_only=True)
class DynamicQuantizeLinear(Layer):
    """Rounds floats to 256 levels that span their range and zero, ties to even. A NaN becomes the lowest level.

    The scale and the zero point have the input's rank, and one element each. The scale of all zeros is 1.
    """

    results = ("output", "scale", "zero_point")
    takes_epilogue = False

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        shape, single = inputs[0].shape, (1,) * len(inputs[0].shape)
        stored = DataType.Unsigned8
        return [TensorInfo(shape, stored), TensorInfo(single, DataType.Float32), TensorInfo(single, stored)]

    def traits(self, node: Node) -> Trait:
        return Trait.ABSOLUTE | Trait.AMPLIFIES | Trait.SCALES

    def flops(self, node: Node) -> int:
        return 4 * node.output.size

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        values = arrays[0]
        low, high = (extreme.reduce(values, None, initial=0, keepdims=True) for extreme in (np.fmin, np.fmax))
        with np.errstate(all="ignore"):
            scale = np.where(low == high, np.float32(1), (high - low) / _LAST)
            zero_point = _saturated(np.rint(-low / scale))
            return [_saturated(np.rint(values / scale) + zero_point), scale, zero_point]


def _saturated(levels: Array) -> Array:
    return np.asarray(np.fmin(np.fmax(levels, 0), _LAST)).astype(np.uint8)
