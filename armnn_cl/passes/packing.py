"""Keeps packed constants packed while a network is built, for the layers whose rules take them."""

from collections.abc import Sequence

import numpy as np

from armnn_cl import layers
from armnn_cl.ir.graph import Node
from armnn_cl.ir.limits import Budget
from armnn_cl.ir.packed import Packed, as_packed
from armnn_cl.ir.rounding import along_axis
from armnn_cl.ir.tensor import Tensor
from armnn_cl.passes.size_folding import has_open_fields
from armnn_cl.placement.policy import REFERENCE
from armnn_cl.placement.rules import refusals


def packed_result(node: Node, budget: Budget) -> Packed | None:
    """Return the result of a node that only dequantizes or rearranges weights, if it can be packed."""
    layer, source = node.layer, node.inputs[0]
    if source.value is None or not source.size:
        return None
    if isinstance(layer, layers.Dequantize) and node.output.dtype.kind == "f" and len(source.shape) > 1:
        return dequantized(source, node.output.dtype) if source.quantized and source.dtype.itemsize == 1 else None
    packed = as_packed(source.value)
    if packed is None or source.dtype.kind in "iu" or source.dtype != node.output.dtype:
        return None
    if isinstance(layer, layers.Transpose):
        if layer.permutation not in packed.transposes:
            budget.reserve(packed.size, node.name)
        return packed.transposed(layer.permutation)
    if isinstance(layer, layers.Reshape) and not has_open_fields(layer):
        return packed.reshaped(node.output.shape)
    return packed if isinstance(layer, layers.Cast) else None


def dequantized(stored: Tensor, dtype: np.dtype[np.generic]) -> Packed:
    """Return the floats that a quantized constant of at most 8 bits stands for."""
    integers = as_packed(stored.value) or Packed.of_integers(stored.constant)
    scales, zeros = (np.array(x, ndmin=len(stored.shape)) for x in along_axis(stored))
    return integers.scaled(scales, zeros.astype(stored.dtype), (1,) * len(stored.shape), dtype)


def readable_inputs(node: Node, budget: Budget) -> Sequence[Tensor]:
    """Return a node's inputs, unpacked unless a rule takes them as they are."""
    packed = [tensor for tensor in node.inputs if as_packed(tensor.value)]
    if not packed or (any(tensor.value is None for tensor in node.inputs) and not refusals(REFERENCE, node)):
        return node.inputs
    for tensor in packed:
        if tensor.unpacked is None:
            budget.reserve(tensor.size, tensor.name)
            tensor.unpacked = Tensor(tensor.name, tensor.info, tensor.constant, tensor.origin)
    return [tensor.unpacked or tensor for tensor in node.inputs]
