"""Lowers the layers that only move elements, as copies of strided boxes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from armnn_cl.compiler.aliases import ConcatAlias
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Launch, Parameters, divides, generate, lowers
from armnn_cl.compiler.ops.boxes import Axis, Blocks, Box, boxes
from armnn_cl.compiler.ops.transposing import transposing
from armnn_cl.compiler.strides import row_major
from armnn_cl.ir.sizes import (
    ceiling,
    known_alike,
    known_divisor,
    known_equal,
)
from armnn_cl.layers.movement import Movement


def _is(stride: int | Blocks, size: int) -> bool:
    return not isinstance(stride, Blocks) and known_equal(stride, size)


def _joined(outer: Axis, inner: Axis) -> Axis | None:
    """One axis that does the work of two, if there is one."""
    if isinstance(inner.source_stride, Blocks) or isinstance(inner.result_stride, Blocks):
        return None
    follows = _is(outer.source_stride, inner.size * inner.source_stride)
    follows = follows and _is(outer.result_stride, inner.size * inner.result_stride)
    if not follows or inner.inside is not None or outer.mode != "Constant":
        return None
    inside = None if outer.inside is None else outer.inside * inner.size
    return replace(inner, size=outer.size * inner.size, before=outer.before * inner.size, inside=inside)


def _merged(axes: Sequence[Axis]) -> list[Axis]:
    """The same box in as few axes as possible."""
    merged: list[Axis] = []
    for axis in axes:
        if not known_alike((axis.size, axis.before), (1, 0)):
            joined = _joined(merged[-1], axis) if merged else None
            merged[len(merged) - bool(joined) :] = [joined or axis]
    return merged or [Axis(1, 1, 1)]


def _aligned(width: int, *offsets: int | Blocks) -> bool:
    """Whether every sum of multiples of these is a multiple of the width."""
    parts = ((x.stride, x.place_stride) if isinstance(x, Blocks) else (x,) for x in offsets)
    return divides(width, *(offset for part in parts for offset in part))


def _placed(box: Box, alias: ConcatAlias) -> Box:
    """Return a box that writes its result into a concatenation. Its first axes count the runs, if there are several."""
    count = max((number + 1 for number, x in enumerate(box.axes) if _is(x.result_stride, alias.run)), default=0)
    strides = row_major([axis.size for axis in box.axes[:count]])
    outer = (replace(axis, result_stride=runs * alias.pitch) for axis, runs in zip(box.axes, strides, strict=False))
    return replace(box, axes=[*outer, *box.axes[count:]], result_start=box.result_start + alias.start)


def _copy(context: Context, box: Box) -> Launch:
    if alias := context.aliases.get(box.result):
        box = _placed(box, alias)
    *outer, last = axes = _merged(box.axes)
    if launch := transposing(context, box, axes):
        return launch
    width = context.width(last.size) if _is(last.result_stride, 1) else 1
    # A vector is loaded as one if it lies wholly inside or wholly outside. Otherwise each lane has a load of its own.
    unbroken = width if last.inside is None else known_divisor(width, last.size, last.before, last.inside)
    whole = _is(last.source_stride, 1) and last.mode == "Constant" and 2 * unbroken >= width
    width = unbroken if whole else width
    parameters = Parameters(context)
    buffer = parameters.read("input", box.source)
    number = parameters.real if buffer.working_type == "float" else parameters.integer
    fields = {
        "input": buffer,
        "fill": None if box.fill is None else number("fill", box.fill),
        "table": None if box.table is None else parameters.read("table", box.table),
        "output": parameters.write("output", box.result),
        "source_aligned": _aligned(width, last.size, box.source_start, *(x.source_stride for x in outer)),
        "result_aligned": _aligned(width, last.size, box.result_start, *(x.result_stride for x in outer)),
    }
    parameters.integer("source_start", box.source_start)
    parameters.integer("result_start", box.result_start)
    rows = math.prod(axis.size for axis in outer)
    items, work = (ceiling(last.size, width), rows), 4 * rows * last.size
    return generate("remap", parameters, items, work, None, outer=outer, last=last, width=width, whole=whole, **fields)


@lowers(Movement)
def lower_movement(step: Step, context: Context) -> Iterator[Candidate]:
    """One launch for each box that is not in its place already."""
    node = step.chain[0]
    missing = (box for number, box in enumerate(boxes(node)) if (node.output, number) not in context.in_place)
    launches = tuple(_copy(context, box) for box in missing)
    yield Candidate("plain" if launches else "in place", launches)
