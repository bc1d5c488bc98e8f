"""Layers that compute nothing themselves."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from armnn_cl.ir.graph import Layer, Node, require
from armnn_cl.ir.rounding import dequantize
from armnn_cl.ir.tensor import Array, Tensor, TensorInfo
from armnn_cl.layers.movement import View


@dataclass(frozen=True, kw_only=True)
class MemCopy(View):
    """An identity: the scheduler copies by itself, wherever the backend changes."""


@dataclass(frozen=True, kw_only=True)
class MemImport(View):
    """An identity."""


@dataclass(frozen=True, kw_only=True)
class Map(View):
    """An identity."""


@dataclass(frozen=True, kw_only=True)
class Unmap(View):
    """An identity."""


@dataclass(frozen=True, kw_only=True)
class Debug(Layer):
    """An identity that writes its tensor's real values to standard error, as one line of JSON."""

    foldable = False

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        values = dequantize(arrays[0], node.inputs[0])
        ends = {"min": float(values.min()), "max": float(values.max())} if values.size else {}
        print(json.dumps({"layer": node.name, "shape": values.shape, **ends, "data": values.tolist()}), file=sys.stderr)
        return [arrays[0]]

    def flops(self, node: Node) -> int:
        return 0


@dataclass(frozen=True, kw_only=True)
class Switch(Layer):
    """Passes its input to one of two outputs. It can be built and visited, but no backend runs it."""

    operands = ("input", "predicate")

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        return [inputs[0].info] * 2


@dataclass(frozen=True, kw_only=True)
class Merge(Layer):
    """Passes on whichever of its inputs has a value. It can be built and visited, but no backend runs it."""

    operands = ("input", "other")

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        first, second = inputs
        require(first.shape == second.shape, f"the shapes {first.shape} and {second.shape} must be equal")
        return [first.info]


@dataclass(frozen=True, kw_only=True)
class Opaque(Layer):
    """A layer of which only the results' descriptions are known. Without any, it has one like its first input."""

    optional = 1
    variadic = True
    foldable = False

    outputs: tuple[TensorInfo, ...] = ()

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        require(self.outputs or inputs, "it needs outputs, or an input")
        return list(self.outputs) or [inputs[0].info]

    def flops(self, node: Node) -> int:
        return 0


@dataclass(frozen=True, kw_only=True)
class PreCompiled(Opaque):
    """Code that was compiled for another runtime's backend. It can be built and visited, but no backend runs it."""


@dataclass(frozen=True, kw_only=True)
class StandIn(Opaque):
    """An operator that armnn_cl does not know, and why. CpuRef runs it if `stand_ins` has a function of its name."""

    operation: str = "StandIn"
    reason: str = "it is a custom operator"
