"""Lets an epilogue scale a constant operand itself, by a number that only a run tells, such as a dynamic scale."""

from dataclasses import dataclass

import numpy as np

from armnn_cl import layers
from armnn_cl.compiler.fusion.matcher import Match, Matcher
from armnn_cl.ir.graph import Node
from armnn_cl.ir.rounding import UNCLAMPED
from armnn_cl.ir.sizes import known_alike, known_equal
from armnn_cl.ir.tensor import DataType
from armnn_cl.layers.elementwise import Elementwise


@dataclass(frozen=True, kw_only=True)
class ScaledBinary(Elementwise):
    """An operation on the input and the product of the other two operands. That comes first if they are `swapped`."""

    operands = ("input", "factor", "constant")

    operation: str
    swapped: bool


def scaled_operand(matcher: Matcher, node: Node) -> Match | None:
    """Match arithmetic with the product of one computed number and a constant, which would be a launch of its own."""
    if not _is_arithmetic(node, "Add", "Sub", "Mul") or known_equal(node.output.size, 1):
        return None
    for swapped, (source, other) in ((False, node.inputs), (True, node.inputs[::-1])):
        product = matcher.sole_producer(other, layers.ElementwiseBinary)
        if not (product and _is_arithmetic(product, "Mul") and known_alike(source.shape, node.output.shape)):
            continue
        factor, constant = product.inputs if product.inputs[0].value is None else product.inputs[::-1]
        if source.value is None and constant.value is not None and known_equal(factor.size, 1):
            cast = matcher.sole_producer(factor, layers.Cast)
            # An epilogue widens the integers that it loads anyway.
            widening = [cast] if cast and factor.dtype == np.int32 and cast.inputs[0].dtype.itemsize == 1 else []
            inputs = (source, widening[0].inputs[0] if widening else factor, constant)
            layer = ScaledBinary(operation=str(node.operation), swapped=swapped)
            return Node(node.name, layer, inputs, node.outputs), [*widening, product]
    return None


def _is_arithmetic(node: Node, *operations: str) -> bool:
    plain = isinstance(node.layer, layers.ElementwiseBinary) and node.layer.clamp == UNCLAMPED
    return plain and node.operation in operations and node.output.data_type in (DataType.Float32, DataType.Signed32)
