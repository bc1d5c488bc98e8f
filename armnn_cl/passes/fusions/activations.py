"""Spelled-out activations. Exporters order their arithmetic freely, so it is multiplied out and then compared."""

import math
from collections import defaultdict
from itertools import product

import numpy as np

from armnn_cl.ir.graph import Layer, Node
from armnn_cl.ir.rounding import UNCLAMPED
from armnn_cl.ir.tensor import Tensor
from armnn_cl.layers import Activation, ElementwiseBinary, ElementwiseUnary
from armnn_cl.layers.elementwise import Elementwise
from armnn_cl.passes.patterns import Rewriter, fuses

Polynomial = dict[tuple[Tensor, ...], float]  # the coefficient of each product of tensors, which are ordered by id

_MAX_DEPTH, _MAX_TERMS = 6, 4  # more than any of the patterns has
_TANH_SLOPE = math.sqrt(2 / math.pi)


def _scalar(tensor: Tensor) -> float | None:
    return float(tensor.constant.item()) if tensor.value is not None and tensor.size == 1 else None


def _is_plain(node: Node) -> bool:
    """Whether it computes with floats, and does nothing but its operation."""
    return node.output.dtype.kind == "f" and getattr(node.layer, "clamp", None) in (None, UNCLAMPED)


def _times(left: Polynomial, right: Polynomial) -> Polynomial:
    result: Polynomial = defaultdict(float)
    for first, second in product(left, right):
        result[tuple(sorted(first + second, key=id))] += left[first] * right[second]
    return result


def _expanded(rewriter: Rewriter, tensor: Tensor, depth: int = 0) -> Polynomial:
    """A tensor in terms of those that must be computed anyway."""
    if (value := _scalar(tensor)) is not None:
        return {(): value}
    node = rewriter.producer(tensor, Elementwise) if depth < _MAX_DEPTH else None
    terms = _multiplied_out(rewriter, node, depth + 1) if node else None
    return terms if terms and len(terms) <= _MAX_TERMS else {(tensor,): 1.0}


def _multiplied_out(rewriter: Rewriter, node: Node, depth: int = 0) -> Polynomial | None:
    if node.operation not in ("Add", "Mul", "Div", "Square", "Power") or not _is_plain(node):
        return None
    left, constant = _expanded(rewriter, node.inputs[0], depth), _scalar(node.inputs[-1])
    if node.operation == "Square":
        return _times(left, left)
    if node.operation == "Power":
        return _times(left, _times(left, left)) if constant == 3 else None
    if node.operation == "Div":
        return _times(left, {(): 1 / constant}) if constant else None
    right = _expanded(rewriter, node.inputs[1], depth)
    if node.operation == "Mul":
        return _times(left, right)
    return {term: left.get(term, 0) + right.get(term, 0) for term in left | right}


def _equal(found: Polynomial, wanted: Polynomial, like: Tensor) -> bool:
    """Exporters write constants with five digits or more, unless their type has fewer."""
    tolerance = max(1e-5, 2 * float(np.finfo(like.dtype).eps))
    wanted = _times(wanted, {(): 1})
    return found.keys() == wanted.keys() and all(math.isclose(found[x], wanted[x], rel_tol=tolerance) for x in wanted)


def _gated(rewriter: Rewriter, whole: Polynomial, x: Tensor, gate: Node) -> Activation | None:
    """The activation that equals `whole`, which is in terms of x and of a function of x."""
    inner, layer, gated = _expanded(rewriter, gate.inputs[0]), gate.layer, (x, gate.output)
    a, b = layer.parameters if isinstance(layer, Activation) else (1, 0)
    outer: Polynomial = {gated: 1}
    argument: Polynomial
    if gate.operation == "Sigmoid":
        slope = inner.get((x,), 1.0)
        argument, result = {(x,): slope}, Activation(operation="Swish", a=slope)
    elif gate.operation == "HardSigmoid":
        inner = _times(inner, {(): a})
        inner[()] += b
        argument, result = {(x,): 1 / 6, (): 0.5}, Activation(operation="HardSwish")
    elif gate.operation == "BoundedReLu" and a > 0 and b == 0:
        outer, argument, result = {gated: 1 / a}, {(x,): a / 6, (): a / 2}, Activation(operation="HardSwish")
    elif gate.operation == "Erf":
        outer, argument, result = {(x,): 0.5, gated: 0.5}, {(x,): math.sqrt(0.5)}, Activation(operation="Gelu")
    elif gate.operation == "TanH" and (a, b) == (1, 1):
        outer, argument = {(x,): 0.5, gated: 0.5}, {(x,): _TANH_SLOPE, (x, x, x): 0.044715 * _TANH_SLOPE}
        result = Activation(operation="ApproximateGelu")
    else:
        return None
    return result if _equal(whole, outer, x) and _equal(inner, argument, x) else None


@fuses(ElementwiseBinary)
def gated_activation(rewriter: Rewriter, node: Node) -> Tensor | None:
    """GELU, SiLU and hard swish: each is x times a function of x."""
    whole = _multiplied_out(rewriter, node) or {}
    pair = next((term for term in whole if len(term) == 2), ())
    for x, other in zip(pair, reversed(pair), strict=True):
        gate = rewriter.producer(other, Activation) or rewriter.producer(other, ElementwiseUnary)
        if gate and x.info == node.output.info and (layer := _gated(rewriter, whole, x, gate)):
            return rewriter.add(layer, x, name=node.name)
    return None


_POWERS: dict[float | None, Layer] = {2: Activation(operation="Square"), 0.5: ElementwiseUnary(operation="Sqrt")}


@fuses(ElementwiseBinary)
def simple_power(rewriter: Rewriter, node: Node) -> Tensor | None:
    """A square or a root costs a fraction of `pow`."""
    base, exponent = node.inputs
    if node.operation != "Power" or not _is_plain(node) or base.info != node.output.info:
        return None
    layer = _POWERS.get(_scalar(exponent))
    return rewriter.add(layer, base, name=node.name) if layer else None
