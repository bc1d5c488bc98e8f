"""Exporters leave arithmetic with tensors of one value. With open sizes, the host would make those for each size."""

import sys

from armnn_cl import layers
from armnn_cl.ir.graph import Node
from armnn_cl.ir.rounding import UNCLAMPED
from armnn_cl.ir.sizes import known_alike
from armnn_cl.ir.tensor import Tensor
from armnn_cl.passes.patterns import Rewriter, fuses

_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}


def _only_value(rewriter: Rewriter, tensor: Tensor) -> Tensor | None:
    """Return as a scalar the one value that a tensor is known to hold everywhere."""
    if node := rewriter.producer(tensor, layers.BroadcastTo, readers=sys.maxsize):
        tensor = node.inputs[0]
    if tensor.value is None or tensor.size != 1 or tensor.quantized:
        return None
    return Tensor(tensor.name, tensor.resized(()), tensor.value.reshape(()))


def _is_neutral(node: Node, side: int, value: Tensor) -> bool:
    is_plain = getattr(node.layer, "clamp", None) == UNCLAMPED and (side == 1 or node.operation in ("Add", "Mul"))
    return is_plain and value.constant.item() == _NEUTRAL.get(node.operation or "")


def _filled(rewriter: Rewriter, node: Node, value: Tensor) -> Tensor:
    return rewriter.add(layers.Fill(shape=node.output.shape), value, name=node.name)


@fuses(layers.Reshape, layers.Transpose, layers.Slice)
def moved_fill(rewriter: Rewriter, node: Node) -> Tensor | None:
    """Moving the elements of such a tensor changes only its shape."""
    value = _only_value(rewriter, node.inputs[0])
    return _filled(rewriter, node, value) if value else None


@fuses(layers.ElementwiseUnary)
def function_of_fill(rewriter: Rewriter, node: Node) -> Tensor | None:
    """A function of such a tensor is computed once."""
    value = _only_value(rewriter, node.inputs[0])
    return _filled(rewriter, node, rewriter.add(node.layer, value, name=f"{node.name}/value")) if value else None


@fuses(layers.ElementwiseBinary)
def arithmetic_with_fill(rewriter: Rewriter, node: Node) -> Tensor | None:
    """Such an operand is a scalar, if the other has the result's shape. Adding 0 or multiplying by 1 is no work."""
    for side in (1, 0):
        own, other = node.inputs[side], node.inputs[1 - side]
        value = _only_value(rewriter, own)
        if not value or other.quantized or not known_alike(other.shape, node.output.shape):
            continue
        # In a model's own x + 0, a negative zero may matter.
        if (own.value is None or other.dtype.kind != "f") and _is_neutral(node, side, value):
            return other
        if own.value is None:
            return rewriter.add(node.layer, *[other, value][:: 1 if side else -1], name=node.name)
    return None
