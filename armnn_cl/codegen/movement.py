"""Lowers the layers that only move elements, as copies of strided boxes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from armnn_cl.codegen.grouping import Step
from armnn_cl.codegen.kernel import Candidate, Context, Launch, Parameters, ceiling, generate, lowers, row_major
from armnn_cl.layers import Concat, Pad
from armnn_cl.layers.movement import View
from armnn_cl.tensor import Array, Tensor


@dataclass(frozen=True)
class Axis:
    """An axis of a box. Index i reads at (i - before) * source_stride if that lies within `inside` elements."""

    size: int
    source_stride: int
    result_stride: int
    before: int = 0
    inside: int | None = None  # None where every index does


def _merged(axes: Sequence[Axis]) -> list[Axis]:
    """The same box in as few axes as possible."""
    merged: list[Axis] = []
    for axis in axes:
        if axis.size == 1:
            continue
        spans = (axis.size * axis.source_stride, axis.size * axis.result_stride)
        if merged and axis.inside is None and (merged[-1].source_stride, merged[-1].result_stride) == spans:
            outer = merged.pop()
            inside = None if outer.inside is None else outer.inside * axis.size
            axis = replace(axis, size=outer.size * axis.size, before=outer.before * axis.size, inside=inside)
        merged.append(axis)
    return merged or [Axis(1, 1, 1)]


def _copy(
    context: Context,
    source: Tensor,
    result: Tensor,
    axes: Sequence[Axis],
    *,
    source_start: int = 0,
    result_start: int = 0,
    fill: Array | None = None,
    table: Array | None = None,
) -> Launch:
    *outer, last = _merged(axes)
    width = context.width(last.size) if (last.source_stride, last.result_stride) == (1, 1) else 1
    if last.inside is not None:  # a vector lies wholly inside or wholly outside
        width = math.gcd(width, last.size, last.before, last.inside)
    parameters = Parameters(context)
    buffer = parameters.read("input", source)
    number = parameters.real if buffer.working_type == "float" else parameters.integer
    fields: dict[str, Any] = {
        "input": buffer,
        "fill": None if fill is None else number("fill", fill),
        "table": None if table is None else parameters.read("table", table),
        "output": parameters.write("output", result),
        "source_aligned": math.gcd(width, last.size, source_start, *(axis.source_stride for axis in outer)) == width,
        "result_aligned": math.gcd(width, last.size, result_start, *(axis.result_stride for axis in outer)) == width,
        "starts": (source_start, result_start),
    }
    rows = math.prod(axis.size for axis in outer)
    items = (ceiling(last.size, width), rows)
    return generate("remap", parameters, items, 4 * rows * last.size, outer=outer, last=last, width=width, **fields)


@lowers(View)
def lower_view(step: Step, context: Context) -> Iterator[Candidate]:
    """Nothing runs: the result shares the input's buffer."""
    yield Candidate("view", ())


@lowers(Pad)
def lower_pad(step: Step, context: Context) -> Iterator[Candidate]:
    """The box is the whole result."""
    node = step.nodes[0]
    layer, source, result = node.layer, node.inputs[0], node.output
    assert isinstance(layer, Pad)
    strides = zip(row_major(source.shape), row_major(result.shape), strict=True)
    axes = [
        Axis(size, *pair, int(padding[0]), inside if inside < size else None)
        for size, inside, pair, padding in zip(result.shape, source.shape, strides, layer.padding, strict=True)
    ]
    yield Candidate("plain", (_copy(context, source, result, axes, fill=layer.fill(result)),))


@lowers(Concat)
def lower_concat(step: Step, context: Context) -> Iterator[Candidate]:
    """One copy for each input."""
    node = step.nodes[0]
    layer, result = node.layer, node.output
    assert isinstance(layer, Concat)
    strides, start, launches = row_major(result.shape), 0, []
    for source in node.inputs:
        axes = [Axis(*axis) for axis in zip(source.shape, row_major(source.shape), strides, strict=True)]
        launches.append(_copy(context, source, result, axes, result_start=start, table=layer.table(source, result)))
        start += source.shape[layer.axis] * strides[layer.axis]
    yield Candidate("plain", tuple(launches))
