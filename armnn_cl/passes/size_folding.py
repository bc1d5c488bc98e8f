"""Follows arithmetic on shapes symbolically, and finds the nodes whose results change only with the sizes."""

import contextlib
import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from armnn_cl import layers
from armnn_cl.errors import InputError
from armnn_cl.ir import reals, sizes
from armnn_cl.ir.graph import Layer, Network, Node, append
from armnn_cl.ir.reals import Real
from armnn_cl.ir.rounding import UNCLAMPED
from armnn_cl.ir.sizes import Size
from armnn_cl.ir.tensor import DataType, Tensor, TensorInfo
from armnn_cl.layers.sizes import Numbers, Source
from armnn_cl.placement.policy import REFERENCE
from armnn_cl.placement.rules import refusals

MAX_NUMBERS = 64  # in a tensor whose elements are followed one by one


def _truncated_quotient(a: int, b: int) -> int:
    return a // b if (a >= 0) == (b > 0) else -(-a // b)


_ON_BOTH: dict[str, Callable[..., Any]] = {
    "Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Neg": operator.neg, "Equal": operator.eq,
    "NotEqual": operator.ne, "Less": operator.lt, "LessOrEqual": operator.le, "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
}  # fmt: skip
_ON_INTEGERS: dict[str, Callable[..., Any]] = _ON_BOTH | {
    "Div": _truncated_quotient,
    "FloorDiv": operator.floordiv,
    "FloorMod": operator.mod,
    "TruncMod": lambda a, b: a - _truncated_quotient(a, b) * b,
    "Minimum": sizes.minimum,
    "Maximum": sizes.maximum,
    "Abs": abs,
}
_ON_REALS: dict[str, Callable[..., Any]] = _ON_BOTH | {
    "Div": operator.truediv,
    "Sqrt": reals.sqrt,
    "Floor": math.floor,
    "Ceil": math.ceil,
    "Minimum": reals.minimum,
    "Maximum": reals.maximum,
}
_REDUCTIONS = {"Sum": "Add", "Prod": "Mul", "Min": "Minimum", "Max": "Maximum"}


def tensor_of_numbers(network: Network, numbers: Sequence[float], info: TensorInfo, name: str) -> Tensor:
    """Return a tensor with these elements: a constant if none of them is open, and otherwise the result of a node."""
    shape = tuple(size or 0 for size in info.shape)
    if not _has_open(tuple(numbers)):
        return Tensor(name, info, np.array(numbers, info.dtype).reshape(shape))
    (tensor,) = append(network, Numbers(values=tuple(numbers), shape=shape, data_type=info.data_type), (), [info], name)
    tensor.numbers = tuple(numbers)
    return tensor


def fold_sizes(network: Network, node: Node) -> list[Tensor] | None:
    """Return a node's results element by element, if it does simple arithmetic on a few sizes and constants."""
    if isinstance(node.layer, Numbers):
        return [tensor_of_numbers(network, node.layer.values, node.output.info, node.name)]
    tensors = (*node.inputs, *node.outputs)
    small = all(not x.quantized and not sizes.is_open(x.size) and x.size <= MAX_NUMBERS for x in tensors)
    if not small or has_open_fields(node.layer) or any(x.numbers is None and x.value is None for x in node.inputs):
        return None
    operands = [list(x.constant.ravel().tolist() if x.numbers is None else x.numbers) for x in node.inputs]
    results = None
    with contextlib.suppress(
        ArithmeticError, ValueError, InputError
    ):  # the host then computes it, and says what is wrong
        results = _picked(node, operands) or _computed(node, operands)
    if results is None:
        return None
    return [tensor_of_numbers(network, x, y.info, node.name) for x, y in zip(results, node.outputs, strict=True)]


def has_open_fields(layer: Layer) -> bool:
    """Return whether any field of a layer may change from run to run."""
    return _has_open(tuple(getattr(layer, field.name) for field in dataclasses.fields(layer)))


def size_nodes(network: Network) -> dict[Node, None]:
    """Return the nodes that would be folded at load if the sizes were fixed, in their order."""
    found: dict[Node, None] = {}
    known: set[Tensor] = set()
    for node in network.nodes:
        computed = [tensor for tensor in node.inputs if tensor.value is None]
        if node.layer.foldable and known.issuperset(computed):
            varies = computed or has_open_fields(node.layer)
            if isinstance(node.layer, Source) or (varies and not refusals(REFERENCE, node)):
                found[node] = None
                known.update(node.outputs)
    return found


def _has_open(value: object) -> bool:
    if isinstance(value, tuple):
        return any(map(_has_open, value))
    return _has_open(value.shape) if isinstance(value, TensorInfo) else isinstance(value, Size | Real)


def _picked(node: Node, operands: list[list[Any]]) -> list[list[Any]] | None:
    """Let a layer that only moves elements move their positions instead."""
    gathers = isinstance(node.layer, layers.Gather) and node.inputs[1].value is not None
    if not gathers and not node.layer.rearranges:
        return None
    moved, pool = node.inputs[:1] if gathers else node.inputs, list(itertools.chain(*operands))
    starts = itertools.accumulate(map(len, operands), initial=0)
    arrays = [np.arange(start, start + x.size).reshape(x.shape) for start, x in zip(starts, moved, strict=False)]
    inputs, outputs = (
        tuple(Tensor(x.name, TensorInfo(x.shape, DataType.Signed64)) for x in side) for side in (moved, node.outputs)
    )
    others = node.inputs[len(moved) :]
    positions = Node(node.name, node.layer, (*inputs, *others), outputs)
    results = node.layer.compute(positions, [*arrays, *(tensor.constant for tensor in others)])
    return [[pool[position] for position in np.ravel(result).tolist()] for result in results]


def _computed(node: Node, operands: list[list[Any]]) -> list[list[Any]] | None:
    layer, result = node.layer, node.output
    table = _ON_REALS if node.inputs[0].dtype.kind == "f" else _ON_INTEGERS
    if isinstance(layer, layers.Reduce):
        combine = table.get(_REDUCTIONS.get(layer.operation, "")) if table is _ON_INTEGERS else None
        return [[_stored(functools.reduce(combine, operands[0]), result)]] if combine and result.size == 1 else None
    function: Callable[..., Any] | None = None
    if isinstance(layer, layers.Cast):
        function = _unchanged
    elif isinstance(layer, layers.Where):
        function = _selected
    elif isinstance(layer, layers.ElementwiseUnary | layers.Comparison) or (
        isinstance(layer, layers.ElementwiseBinary) and layer.clamp == UNCLAMPED
    ):
        function = table.get(layer.operation)
    if function is None:
        return None
    places = (np.broadcast_to(np.arange(x.size).reshape(x.shape), result.shape).ravel() for x in node.inputs)
    columns = ([own[place] for place in listed] for own, listed in zip(operands, places, strict=True))
    return [[_stored(function(*row), result) for row in zip(*columns, strict=True)]]


def _unchanged(number: Any) -> Any:
    return number


def _selected(condition: Any, chosen: Any, other: Any) -> Any:
    return chosen if condition else other


def _stored(number: Any, tensor: Tensor) -> Any:
    """Return a number as a tensor holds it. Raises OverflowError where that is too intricate to follow."""
    if tensor.dtype == np.bool_:
        return bool(number)
    if tensor.dtype in (np.float32, np.float64):
        return reals.float32(number) if tensor.dtype == np.float32 else reals.as_real(number)
    if tensor.dtype.kind in "iu":
        whole, limits = math.trunc(number) if isinstance(number, Real | float) else number, np.iinfo(tensor.dtype)
        if limits.min <= whole <= limits.max:
            return whole
    raise OverflowError
