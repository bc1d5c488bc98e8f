"""Draws inputs for one step that the reference accepts, and whose results would show a wrong kernel."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from armnn_cl.checking.comparison import is_telling
from armnn_cl.checking.tolerance import Expected, expect, is_float, largest
from armnn_cl.errors import InputError
from armnn_cl.ir.graph import Node
from armnn_cl.ir.tensor import Array, Tensor
from armnn_cl.layers.indexing import Indexed
from armnn_cl.layers.recurrent import Recurrent

_SAFE_HALF = 2.0**12  # results up to this leave room for the partial sums that lead to them

Types = Mapping[Tensor, np.dtype[Any]]
Storing = Callable[[dict[Tensor, Array]], dict[Tensor, Array]]


@dataclass(frozen=True)
class Sample:
    """A step's inputs, in the types in which they are stored, and a quick expectation of its results."""

    inputs: dict[Tensor, Array]
    expected: dict[Tensor, Expected]
    telling: bool


@dataclass(frozen=True)
class _Style:
    """A kind of data. `whole` numbers are often equal, and `positive` ones suit roots, logarithms and divisors."""

    scale: float
    positive: bool = False
    whole: bool = False


_STYLES = (_Style(1), _Style(1 / 8), _Style(1, positive=True), _Style(1, whole=True), _Style(1 / 128), _Style(32))


def draw_sample(nodes: Sequence[Node], stored: Types, store: Storing) -> Sample | None:
    """Return the first sample that tells, or else any valid one.

    `stored` has each tensor that the step touches, and `store` makes inputs that share memory agree.
    """
    first = None
    for sample in _valid_samples(nodes, stored, store):
        if sample.telling:
            return sample
        first = first or sample
    return first


def _valid_samples(nodes: Sequence[Node], stored: Types, store: Storing) -> Iterator[Sample]:
    made = {tensor for node in nodes for tensor in node.outputs}
    results = {tensor: np.empty(0, dtype) for tensor, dtype in stored.items() if tensor in made}  # only their types
    generator, bounds = np.random.default_rng(0), _index_bounds(nodes)
    for style in _STYLES:
        drawn = {
            tensor: np.asarray(_drawn(generator, tensor, style, bounds.get(tensor))).astype(dtype, copy=False)
            for tensor, dtype in stored.items()
            if tensor not in made
        }
        inputs = store(drawn)
        try:
            expected = expect(nodes, inputs | results, quick=True)
        except InputError:
            continue
        # An overflow is the fault of this data, not of the kernel.
        if np.float16 not in stored.values() or all(
            largest(x.value) < _SAFE_HALF for tensor, x in expected.items() if stored[tensor] == np.float16
        ):
            yield Sample(inputs, expected, any(map(is_telling, expected.values())))


def _index_bounds(nodes: Sequence[Node]) -> dict[Tensor, list[int]]:
    """Return for each tensor of indices or lengths the ends of its columns' valid values."""
    bounds = {}
    for node in nodes:
        if isinstance(node.layer, Indexed):
            bounds[node.inputs[1]] = [high + 1 for _, high in node.layer.index_ranges(node)]
        elif isinstance(node.layer, Recurrent) and (lengths := dict(node.operands).get("lengths")):
            bounds[lengths] = [node.layer.steps(node.inputs[0]) + 1]
    return bounds


def _drawn(generator: np.random.Generator, tensor: Tensor, style: _Style, bounds: list[int] | None) -> Array:
    shape, dtype = tensor.shape, tensor.dtype
    if dtype.kind == "b":
        return np.asarray(generator.random(shape) < (0.9 if style.positive else min(style.scale, 1) / 2))
    if bounds:
        ends = np.clip(bounds, 1, min(np.iinfo(dtype).max, 2**31))
        return generator.integers(0, ends, (tensor.size // len(bounds), len(bounds))).reshape(shape)
    values = np.asarray(generator.random(shape, np.float32))
    values = style.scale * (2 * values + 0.25 if style.positive else 4 * values - 2)
    if is_float(tensor):
        return np.rint(values) if style.whole else values
    limits = np.iinfo(dtype)
    # Unscaled, bytes and quantized values span their type. Other integers stay so small that no product overflows.
    spans = tensor.quantized or dtype.itemsize == 1
    steps = values * (1 if style.whole else (limits.max - limits.min) / 4 if spans else 8)
    steps = np.ceil(steps) if style.positive else np.rint(steps)
    zero = tensor.quantization.zero_points[0] if tensor.quantized else 0
    if not style.positive and zero in (limits.min, limits.max):  # or half of them would be clipped to zero
        steps = np.abs(steps) if zero == limits.min else -np.abs(steps)
    return np.asarray(np.clip(steps + zero, max(limits.min, -(2**30)), min(limits.max, 2**30)))
