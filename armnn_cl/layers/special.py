"""Layers that stand for something else."""

from collections.abc import Sequence
from dataclasses import dataclass

from armnn_cl.graph import Layer, Node
from armnn_cl.tensor import Tensor, TensorInfo


@dataclass(frozen=True, kw_only=True)
class StandIn(Layer):
    """An operator that armnn_cl does not know, and why. It keeps the graph whole, so that `check` lists them all."""

    optional = 1
    variadic = True

    operation: str
    outputs: tuple[TensorInfo, ...]
    reason: str = "it is a custom operator"

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        return list(self.outputs)

    def flops(self, node: Node) -> int:
        return 0
