"""How far a right kernel's result may lie from the reference's. docs/verify.md gives the rules in words."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armnn_cl import layers
from armnn_cl.errors import InputError
from armnn_cl.ir.graph import Computation, Node, Trait
from armnn_cl.ir.packed import as_packed
from armnn_cl.ir.rounding import UNCLAMPED
from armnn_cl.ir.tensor import Array, Tensor
from armnn_cl.layers.convolution import Weighted
from armnn_cl.layers.elementwise import Elementwise, convert
from armnn_cl.layers.real import Real

FLOAT_ERROR, HALF_ERROR = 3e-5, 4e-3  # of a sum, relative to the largest result, by the type of its products
_ROUNDING = 2.0**-20  # some float32 roundings; OpenCL allows a division 2.5 of them
_HALF_ROUNDING, _SMALLEST_HALF, _SMALLEST_FLOAT = 2.0**-10, 2.0**-24, 2.0**-125  # a device may flush denormal floats
_SHORT_SUM = 4096  # terms; the error of a longer one grows with their root


@dataclass(frozen=True)
class Expected:
    """The reference's result, and how far each element may be off. Any value is right where that is infinite."""

    value: Array
    slack: Array


def is_float(array: Array | Tensor) -> bool:
    """Return whether it holds floats."""
    return array.dtype.kind == "f"


def largest(array: Array) -> float:
    """Return the largest finite magnitude."""
    return float(np.max(np.abs(array), where=np.isfinite(array), initial=0))


def distance(ours: Array, right: Array) -> Array:
    """Return how far apart the elements are.

    Like infinities and NaNs agree; against anything else they are infinitely far.
    """
    if ours.dtype.kind in "iub":  # large 64-bit integers would be equal as floats
        return np.asarray(np.maximum(np.abs(ours.astype(np.float64) - right), ours != right))
    with np.errstate(all="ignore"):
        apart = np.abs(ours.astype(np.result_type(ours, right, np.float32), copy=False) - right)
    if np.isfinite(apart).all():
        return np.asarray(apart)
    return np.where((ours == right) | (np.isnan(ours) & np.isnan(right)), 0, np.where(np.isnan(apart), np.inf, apart))


def expect(nodes: Sequence[Node], stored: Mapping[Tensor, Array], quick: bool = False) -> dict[Tensor, Expected]:
    """Return what a step should have written, given the inputs among the tensors that it left on the device.

    A layer's slack is carried through the later ones by running them on moved values. So a sum that lands next to a
    threshold or a tie may fall on either side, and nothing else may.

    A `quick` answer leaves out the slack that takes further sums to find. What lies within it is right, but what does
    not may still be.
    """
    half = any(array.dtype == np.float16 for array in stored.values())
    known: dict[Tensor, Expected] = {}
    last_quick = max((number for number, node in enumerate(nodes) if quick and not _is_local(node)), default=-1)

    def operand(tensor: Tensor) -> Expected:
        if tensor in known:
            return known[tensor]
        array = stored[tensor] if tensor.value is None else tensor.value
        return Expected(array if as_packed(array) else array.astype(tensor.dtype, copy=False), np.zeros((), np.float32))

    with np.errstate(all="ignore"):
        for number, node in enumerate(nodes):
            results = _expect(node, list(map(operand, node.inputs)), half, quick=number <= last_quick)
            known.update(zip(node.outputs, results, strict=True))
        return {
            tensor: _halved(expected) if stored[tensor].dtype == np.float16 else expected
            for tensor, expected in known.items()
            if tensor in stored
        }


def _expect(node: Node, operands: list[Expected], half: bool, quick: bool) -> Iterator[Expected]:
    compute, arrays = node.layer.bind(node), [operand.value for operand in operands]
    results = [np.asarray(result) for result in compute(arrays)]
    if Trait.AMPLIFIES in node.layer.traits(node):
        operands = [
            Expected(x.value, x.slack + _ROUNDING * _finite(x.value)) if is_float(x.value) and t.value is None else x
            for x, t in zip(operands, node.inputs, strict=True)
        ]
    steps = float(node.output.quantized and node.layer.quantizes_floats(node))  # all other integers are exact
    for result, carried in zip(results, _carried(node, compute, [] if quick else operands, results), strict=True):
        own = _float_slack(node, arrays, result, half, quick) if is_float(result) else steps
        expected = Expected(result, np.where(_undefined(node, operands), np.float32(np.inf), carried + own))
        yield _halved(expected) if result.dtype == np.float16 else expected


def _is_local(node: Node) -> bool:
    """Return whether each result depends on just one element of each operand."""
    return isinstance(node.layer, Elementwise) or node.layer.selects


def _carried(node: Node, compute: Computation, operands: list[Expected], results: list[Array]) -> list[Array]:
    """Return how much the results change when the operands move within their slack."""
    changes: list[Array] = [np.zeros((), np.float32) for _ in results]
    local = _is_local(node)
    for index, operand in enumerate(operands):
        if not operand.slack.any():
            continue
        arrays, most = [x.value for x in operands], [np.zeros((), np.float32) for _ in results]
        for arrays[index] in _moved(operand, local):
            try:
                moved = zip(most, compute(arrays), results, strict=True)
            except InputError:  # a divisor moved to zero, where a kernel has no result either
                continue
            most = [np.maximum(old, distance(np.asarray(new), result)) for old, new, result in moved]
        # Random moves may cancel in one element, but hardly in a whole row.
        most = [x if local or not x.ndim else x.max(-1, keepdims=True, initial=0) for x in most]
        changes = [change + more for change, more in zip(changes, most, strict=True)]
    return changes


def _moved(operand: Expected, local: bool) -> Iterator[Array]:
    value, slack = operand.value, np.where(np.isfinite(operand.slack), operand.slack, 0)
    signs = 1 if local else np.random.default_rng(0).choice(np.array([-1, 1], np.int8), value.shape)
    for moved in (value + signs * slack, value - signs * slack):
        yield convert(np.asarray(np.clip(moved, 0, 1) if value.dtype == bool else moved), value.dtype)
    if local and is_float(value):  # a pole, or the end of a function's domain, lies at zero if anywhere
        yield np.where(np.abs(value) <= slack, value.dtype.type(0), value)


def _undefined(node: Node, operands: list[Expected]) -> Array:
    """Return where devices may differ: in what a clamp or a maximum makes of NaN, or a sum of infinity."""
    layer, found = node.layer, np.zeros((), bool)
    for operand in operands:
        unknown = np.isinf(operand.slack)
        if is_float(operand.value) and not layer.selects:
            values = packed.scales if (packed := as_packed(operand.value)) else operand.value
            unknown = unknown | (~np.isfinite(values) if isinstance(layer, Weighted) else np.isnan(values))
        by_element = isinstance(layer, Elementwise) and not isinstance(layer, Real)
        if unknown.any():
            found = found | (unknown if by_element else True)
    return found


def _float_slack(node: Node, arrays: list[Array], result: Array, half: bool, quick: bool) -> Array | float:
    layer, traits = node.layer, node.layer.traits(node)
    if layer.selects and Trait.CARRIES not in traits:  # a scatter may add
        return np.where(np.abs(result) < _SMALLEST_FLOAT, np.abs(result), 0)
    if isinstance(layer, Elementwise) and not isinstance(layer, Real):
        exact = Trait.APPROXIMATES not in traits
        return (_ROUNDING * _finite(result) if exact else FLOAT_ERROR * (_finite(result) + 0.1)) + _SMALLEST_FLOAT
    size, error = largest(result), FLOAT_ERROR
    if Trait.SUMS in traits:
        size = size if quick else max(size, _size_of_terms(node, arrays))
        error *= math.sqrt(max(layer.flops(node) / max(result.size, 1) / _SHORT_SUM, 1))
    elif Trait.NEAR_ONE in traits:
        size = max(size, 1)
    return size * (HALF_ERROR if half and Trait.MULTIPLIES in traits else error) + _SMALLEST_FLOAT


def _size_of_terms(node: Node, arrays: list[Array]) -> float:
    """Return the root of the largest sum of squared terms, which is what errors go by where the terms cancel."""
    if isinstance(node.layer, layers.BatchNormalization):
        return largest(node.layer.compute(node, [np.zeros_like(arrays[0]), *arrays[1:]])[0])
    layer: Any = node.layer
    layer = replace(layer, clamp=UNCLAMPED) if hasattr(layer, "clamp") else layer
    squares = [np.square(array) if is_float(array) else array for array in arrays]
    return math.sqrt(largest(layer.compute(replace(node, layer=layer), squares)[0]))


def _halved(expected: Expected) -> Expected:
    rounding = _HALF_ROUNDING * _finite(expected.value) + _SMALLEST_HALF
    return Expected(expected.value, expected.slack + rounding)


def _finite(array: Array) -> Array:
    return np.where(np.isfinite(array), np.abs(array), 0).astype(np.float32, copy=False)
