"""The base of the layers that compute on real numbers, whatever their tensors store."""

from collections.abc import Sequence
from dataclasses import dataclass

from armnn_cl.ir.graph import Layer, Node
from armnn_cl.ir.rounding import dequantize, quantize
from armnn_cl.ir.tensor import Array


@dataclass(frozen=True, kw_only=True)
class Real(Layer):
    """Widens its inputs to float32, and stores its result in the output's type."""

    def quantizes_floats(self, node: Node) -> bool:
        return True

    def real(self, node: Node, *values: Array) -> Array:
        """The result for float32 inputs."""
        raise NotImplementedError

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        values = (dequantize(array, tensor) for array, tensor in zip(arrays, node.inputs, strict=True))
        return [quantize(self.real(node, *values), node.output)]
