"""Lowers the copies whose source and result are contiguous along different axes."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from armnn_cl.compiler.kernel import Context, Launch, Parameter, Parameters, divides, generate
from armnn_cl.compiler.ops.boxes import Blocks, Box
from armnn_cl.compiler.strides import Terms, offset_terms
from armnn_cl.compiler.template_functions import digit, offset_of, run_start, scaled
from armnn_cl.ir.sizes import (
    ceiling,
    is_open,
    known_equal,
)

MAX_SIDE = 8  # of a square tile: a larger one takes more shuffles for each element
FEW = 4  # an axis up to this long, such as a picture's channels, lies whole in each tile

Vectors = list[tuple[int, list[int]]]  # each is an offset, and the numbers of the tile's elements that lie there


@dataclass(frozen=True)
class TileAccess:
    """How a tile lies in the input or in the output."""

    buffer: Parameter
    start: Parameter
    outer: Terms
    strides: Sequence[int]  # along the tile's two axes
    vectors: Vectors
    aligned: bool

    @property
    def width(self) -> int:
        """The length of each vector."""
        return len(self.vectors[0][1])

    @property
    def corner(self) -> str:
        """The offset of the tile's first element."""
        outer = [offset_of("outer", self.outer)] if self.outer else []
        return " + ".join([str(self.start), *outer, *map(scaled, "ij", self.strides)])

    def lane_of(self, element: int) -> str:
        """Return the C name of an element of the tile, once the vectors are loaded as v0, v1 and so on."""
        number, lane = next((n, held.index(element)) for n, (_, held) in enumerate(self.vectors) if element in held)
        return f"v{number}.s{lane:x}" if self.width > 1 else f"v{number}"


@dataclass(frozen=True)
class Transposition:
    """What `transpose.mako` takes. Tiles of `sides` cover planes of `sizes`, and a strip is a row of tiles."""

    source: TileAccess
    result: TileAccess
    sizes: Sequence[int]
    sides: Sequence[int]
    has_planes: bool  # whether there may be more than one

    @property
    def coordinates(self) -> dict[str, str]:
        """The C names and values of a work-item's plane, and of its tile's corner there."""
        strips = ceiling(self.sizes[1], self.sides[1])
        strip = digit("strip", 1, strips if self.has_planes else None)
        corner = dict(zip("ij", map(run_start, ("tile", strip), self.sides, self.sizes), strict=True))
        return {"outer": digit("strip", strips), **corner} if self.has_planes else corner


def transposing(context: Context, box: Box) -> Launch | None:
    """Return a launch for a box with merged axes, unless it pads, converts, or turns axes of open sizes."""
    axes = box.axes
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
    sizes, planes = [axis.size for axis in pair], [axis.size for axis in outer]

    def access(name: str, buffer: Parameter, start: int, strides: list[int]) -> TileAccess:
        own, between = strides[:2], strides[2:]
        vectors = _vectors(sides, own)
        moves = (x * math.gcd(size, side) for x, size, side in zip(own, sizes, sides, strict=True) if size > side)
        aligned = divides(len(vectors[0][1]), start, *between, *moves, *(offset for offset, _ in vectors))
        return TileAccess(buffer, parameters.integer(name, start), offset_terms(planes, between), own, vectors, aligned)

    reads, writes = (
        [cast(int, x.source_stride) for x in pair + outer],
        [cast(int, x.result_stride) for x in pair + outer],
    )
    source = access("source_start", parameters.read("input", box.source), box.source_start, reads)
    result = access("result_start", parameters.write("output", box.result), box.result_start, writes)
    tiles, strips = map(ceiling, sizes, sides)
    items, work = (tiles, strips * math.prod(planes)), 4 * math.prod(sizes + planes)
    return generate(
        "transpose", parameters, items, work, kernel=Transposition(source, result, sizes, sides, bool(outer))
    )


def _vectors(sides: Sequence[int], strides: Sequence[int]) -> Vectors:
    """A tile's elements in the order of their offsets, cut into the longest vectors that they fill."""
    offsets = [i * strides[0] + j * strides[1] for i, j in itertools.product(*map(range, sides))]
    order = sorted(range(len(offsets)), key=offsets.__getitem__)
    along = strides.index(1)
    width = max(side for side in sides if side & side - 1 == 0) if strides[1 - along] == sides[along] else sides[along]
    return [(offsets[order[first]], order[first : first + width]) for first in range(0, len(order), width)]
