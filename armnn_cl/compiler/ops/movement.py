"""Lowers the layers that only move elements, as copies of strided boxes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from armnn_cl.compiler.aliases import ConcatAlias
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Launch, lowers
from armnn_cl.compiler.ops.boxes import Axis, Blocks, Box, boxes, is_stride
from armnn_cl.compiler.ops.remapping import remapping, row_count
from armnn_cl.compiler.ops.transposing import transposing
from armnn_cl.compiler.strides import row_major
from armnn_cl.ir.sizes import (
    known_alike,
    known_equal,
)
from armnn_cl.layers.movement import Movement

MAX_BOXES = 8  # in one launch


def _joined(outer: Axis, inner: Axis) -> Axis | None:
    """One axis that does the work of two, if there is one."""
    if isinstance(inner.source_stride, Blocks) or isinstance(inner.result_stride, Blocks):
        return None
    follows = is_stride(outer.source_stride, inner.size * inner.source_stride)
    follows = follows and is_stride(outer.result_stride, inner.size * inner.result_stride)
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


def _placed(box: Box, alias: ConcatAlias) -> Box:
    """Return a box that writes its result into a concatenation. Its first axes count the runs, if there are several."""
    count = max((number + 1 for number, x in enumerate(box.axes) if is_stride(x.result_stride, alias.run)), default=0)
    strides = row_major([axis.size for axis in box.axes[:count]])
    outer = (replace(axis, result_stride=runs * alias.pitch) for axis, runs in zip(box.axes, strides, strict=False))
    return replace(box, axes=[*outer, *box.axes[count:]], result_start=box.result_start + alias.start)


def _launches(context: Context, missing: Iterable[Box]) -> Iterator[Launch]:
    """On a GPU, boxes with the same number of rows share a launch."""
    groups: list[list[Box]] = []
    most = 1 if context.target.serial else MAX_BOXES
    for whole in missing:
        box = _placed(whole, context.aliases[whole.result]) if whole.result in context.aliases else whole
        box = replace(box, axes=_merged(box.axes))
        if launch := transposing(context, box):
            yield launch
        elif groups and len(groups[-1]) < most and known_equal(row_count(groups[-1][0]), row_count(box)):
            groups[-1].append(box)
        else:
            groups.append([box])
    yield from (remapping(context, group) for group in groups)


@lowers(Movement)
def lower_movement(step: Step, context: Context) -> Iterator[Candidate]:
    """Copy each box that is not in its place already."""
    node = step.chain[0]
    missing = (box for number, box in enumerate(boxes(node)) if (node.output, number) not in context.in_place)
    launches = tuple(_launches(context, missing))
    yield Candidate("plain" if launches else "in place", launches)
