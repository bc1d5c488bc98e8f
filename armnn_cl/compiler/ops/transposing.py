"""Lowers the copies whose source and result are contiguous along different axes."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, cast

from armnn_cl.compiler.kernel import Context, Launch, Parameters, divides, generate
from armnn_cl.compiler.ops.boxes import Axis, Blocks, Box
from armnn_cl.compiler.strides import offset_terms
from armnn_cl.ir.sizes import (
    ceiling,
    is_open,
    known_equal,
)

MAX_SIDE = 8  # of a square tile: a larger one takes more shuffles for each element
FEW = 4  # an axis up to this long, such as a picture's channels, lies whole in each tile

Vectors = list[tuple[int, list[int]]]


def transposing(context: Context, box: Box, axes: Sequence[Axis]) -> Launch | None:
    """A launch for a box with these merged axes, unless it pads, converts, or turns axes of open sizes."""
    blocked = any(isinstance(stride, Blocks) for x in axes for stride in (x.source_stride, x.result_stride))
    if blocked or box.table is not None or any(x.inside is not None or not known_equal(x.before, 0) for x in axes):
        return None
    read, written = next((x for x in axes[:-1] if known_equal(cast(int, x.source_stride), 1)), None), axes[-1]
    if read is None or any(is_open(x.size, x.source_stride, x.result_stride) for x in (read, written)):
        return None
    if written.result_stride != 1 or written.source_stride in (0, 1):
        return None
    sides = [min(context.width(axis.size), MAX_SIDE) for axis in (read, written)]
    if written.size <= FEW and read.result_stride == written.size:
        sides = [context.width(read.size), written.size]
    elif read.size <= FEW and written.source_stride == read.size:
        sides = [read.size, context.width(written.size)]
    # Neighbouring work-items go along the shorter axis, so that few cache lines are open at a time.
    pair = [read, written]
    if written.size < read.size:
        pair, sides = pair[::-1], sides[::-1]

    parameters, outer = Parameters(context), [axis for axis in axes[:-1] if axis is not read]
    fields: dict[str, Any] = {"input": parameters.read("input", box.source), "axes": pair, "sides": sides}
    fields["output"] = parameters.write("output", box.result)
    for side, moves, start in (("source", "loads", box.source_start), ("result", "stores", box.result_start)):
        strides, outer_strides = ([cast(int, getattr(x, f"{side}_stride")) for x in some] for some in (pair, outer))
        fields[moves] = vectors = _vectors(sides, strides)
        moved = [
            stride * math.gcd(x.size, step)
            for x, step, stride in zip(pair, sides, strides, strict=True)
            if x.size > step
        ]
        offsets = (start, *outer_strides, *moved, *(offset for offset, _ in vectors))
        fields[f"{side}_aligned"] = divides(len(vectors[0][1]), *offsets)
        fields[f"{side}_terms"] = offset_terms([axis.size for axis in outer], outer_strides)
        parameters.integer(f"{side}_start", start)
    across, down = (ceiling(axis.size, side) for axis, side in zip(pair, sides, strict=True))
    items = (across, down * math.prod(axis.size for axis in outer))
    return generate("transpose", parameters, items, 4 * math.prod(axis.size for axis in axes), None, **fields)


def _vectors(sides: Sequence[int], strides: Sequence[int]) -> Vectors:
    """A tile's elements in the order of their offsets, cut into the longest vectors that they fill."""
    offsets = [i * strides[0] + j * strides[1] for i, j in itertools.product(*map(range, sides))]
    order = sorted(range(len(offsets)), key=offsets.__getitem__)
    along = strides.index(1)
    width = max(side for side in sides if side & side - 1 == 0) if strides[1 - along] == sides[along] else sides[along]
    return [(offsets[order[first]], order[first : first + width]) for first in range(0, len(order), width)]
