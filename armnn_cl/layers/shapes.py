"""Layers whose result describes their input, whose elements they never read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cl.ir.graph import Node, Trait
from armnn_cl.ir.tensor import Array, DataType, Tensor, TensorInfo
from armnn_cl.layers.movement import Movement


@dataclass(frozen=True, kw_only=True)
class Description(Movement):
    """A layer whose result follows from its input's shape."""

    def traits(self, node: Node) -> Trait:
        return Trait.NONE

    def value(self, source: Tensor) -> Array:
        """The result for an input."""
        raise NotImplementedError

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        return [TensorInfo(self.value(inputs[0]).shape, DataType.Signed32)]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        return [self.value(node.inputs[0]).astype(node.output.dtype)]


@dataclass(frozen=True, kw_only=True)
class Shape(Description):
    """The input's sizes, as a vector."""

    def value(self, source: Tensor) -> Array:
        return np.array(source.shape, np.int64)


@dataclass(frozen=True, kw_only=True)
class Rank(Description):
    """The number of the input's axes, as a scalar."""

    def value(self, source: Tensor) -> Array:
        return np.array(len(source.shape), np.int64)
