"""Layers without inputs, whose results follow from open sizes. The host computes them once for each new size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cl.ir.graph import Layer, Node
from armnn_cl.ir.tensor import Array, DataType, Shape, Tensor, TensorInfo


@dataclass(frozen=True, kw_only=True)
class Source(Layer):
    """A layer whose result is made from its fields alone."""

    operands = ()

    data_type: DataType

    def flops(self, node: Node) -> int:
        return 0


@dataclass(frozen=True, kw_only=True)
class Numbers(Source):
    """A small tensor whose elements are sizes, or reals that follow from them."""

    values: tuple[float, ...]
    shape: Shape

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        return [TensorInfo(self.shape, self.data_type)]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        return [np.array(self.values, node.output.dtype).reshape(self.shape)]


@dataclass(frozen=True, kw_only=True)
class Indices(Source):
    """The vector 0, 1, 2 and so on. Ranges and masks of an open length are computed from it."""

    count: int

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        return [TensorInfo((self.count,), self.data_type)]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        return [np.arange(self.count).astype(node.output.dtype, copy=False)]
