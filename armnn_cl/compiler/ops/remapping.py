"""Copies strided boxes, vector by vector. Outside its input, a box holds a fill value or a mirror image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from armnn_cl.compiler.kernel import Context, Launch, Parameter, Parameters, divides, generate
from armnn_cl.compiler.ops.boxes import Axis, Blocks, Box, is_stride
from armnn_cl.compiler.strides import row_major
from armnn_cl.compiler.template_functions import digit, run_start, scaled, unsigned
from armnn_cl.ir.sizes import ceiling, known_divisor, known_equal, minimum
from armnn_cl.ir.tensor import Tensor


@dataclass(frozen=True)
class Copy:
    """One box of a kernel. It has the vectors of each row from `first` on, which lie along its `last` axis."""

    input: Parameter
    output: Parameter
    source_start: Parameter
    result_start: Parameter
    fill: Parameter | None
    table: Parameter | None
    outer: Sequence[Axis]
    last: Axis
    first: int
    width: int
    contiguous: bool  # whether a vector is one load
    source_aligned: bool
    result_aligned: bool

    @property
    def end(self) -> int:
        """The number of the vector behind its last."""
        return self.first + ceiling(self.last.size, self.width)

    @property
    def repeats(self) -> bool:
        """Whether a row is one element over and over."""
        return is_stride(self.last.source_stride, 0)

    @property
    def coordinates(self) -> dict[str, str]:
        """The C names and values of a work-item's place along each axis."""
        axes = enumerate(zip(self.outer, row_major([axis.size for axis in self.outer]), strict=True))
        rows = {f"i{n}": digit("row", inner, axis.size if n else None) for n, (axis, inner) in axes}
        vector = "vector" if known_equal(self.first, 0) else f"(vector - {self.first})"
        return rows | {"column": run_start(vector, self.width, self.last.size)}

    @property
    def source_row(self) -> str:
        """The offset of the row in the input."""
        return " + ".join([str(self.source_start), *(_read_at(f"i{n}", axis) for n, axis in enumerate(self.outer))])

    @property
    def result_offset(self) -> str:
        """The offset of the vector in the output."""
        rows = (_along(f"i{n}", axis.result_stride) for n, axis in enumerate(self.outer))
        return " + ".join([str(self.result_start), *rows, _along("column", self.last.result_stride)])

    @property
    def row_inside(self) -> str:
        """The condition that the row lies within the input, or nothing if it need not be tested."""
        return " && ".join(filter(None, (self._inside(f"i{n}", axis) for n, axis in enumerate(self.outer))))

    def column_inside(self, lane: int) -> str:
        """Return the like condition for a lane of the vector."""
        return self._inside(_shifted("column", lane), self.last)

    def source_offset(self, lane: int) -> str:
        """Return the offset of a lane in the input, given the row's in `source`."""
        return f"source + {_read_at(_shifted('column', lane), self.last)}"

    def _inside(self, index: str, axis: Axis) -> str:
        if axis.inside is None or self.fill is None:
            return ""
        return f"(uint){_shifted(index, -axis.before)} < {unsigned(axis.inside)}"


@dataclass(frozen=True)
class Remap:
    """What `remap.mako` takes."""

    copies: Sequence[Copy]


def row_count(box: Box) -> int:
    """Return how many rows of vectors a box has."""
    return math.prod(axis.size for axis in box.axes[:-1])


def remapping(context: Context, boxes: Sequence[Box]) -> Launch:
    """Return one launch for boxes that have merged axes and the same number of rows."""
    parameters, rows = Parameters(context), row_count(boxes[0])
    buffers: dict[Tensor, Parameter] = {}
    copies: list[Copy] = []
    for number, box in enumerate(boxes):
        suffix = str(number or "")
        if box.source not in buffers:
            buffers[box.source] = parameters.read(f"input{suffix}", box.source)
        if box.result not in buffers:
            buffers[box.result] = parameters.write(f"output{suffix}", box.result)
        copy = _copy(parameters, box, buffers[box.source], buffers[box.result], suffix)
        copies.append(replace(copy, first=copies[-1].end) if copies else copy)
    sizes = [rows * box.axes[-1].size for box in boxes]
    launch = generate("remap", parameters, (copies[-1].end, rows), 4 * sum(sizes), kernel=Remap(copies))
    moved = sum(
        minimum(size, box.source.size) * context.stored(box.source).itemsize
        + size * context.stored(box.result).itemsize
        for box, size in zip(boxes, sizes, strict=True)
    )
    return replace(launch, moved_bytes=moved)


def _copy(parameters: Parameters, box: Box, source: Parameter, result: Parameter, suffix: str) -> Copy:
    *outer, last = box.axes
    width = parameters.context.width(last.size) if is_stride(last.result_stride, 1) else 1
    # A vector is loaded as one if it lies wholly inside or wholly outside. Otherwise each lane has a load of its own.
    unbroken = width if last.inside is None else known_divisor(width, last.size, last.before, last.inside)
    contiguous = is_stride(last.source_stride, 1) and last.mode == "Constant" and 2 * unbroken >= width
    width = unbroken if contiguous else width
    number = parameters.real if source.working_type == "float" else parameters.integer
    fill = None
    if box.fill is not None:
        name = f"fill{suffix}"
        fill = parameters.read(name, box.fill) if isinstance(box.fill, Tensor) else number(name, box.fill)
    return Copy(
        input=source,
        output=result,
        source_start=parameters.integer(f"source_start{suffix}", box.source_start),
        result_start=parameters.integer(f"result_start{suffix}", box.result_start),
        fill=fill,
        table=None if box.table is None else parameters.read(f"table{suffix}", box.table),
        outer=outer,
        last=last,
        first=0,
        width=width,
        contiguous=contiguous,
        source_aligned=_aligned(width, last.size, box.source_start, *(x.source_stride for x in outer)),
        result_aligned=_aligned(width, last.size, box.result_start, *(x.result_stride for x in outer)),
    )


def _aligned(width: int, *offsets: int | Blocks) -> bool:
    """Return whether every sum of multiples of these is a multiple of the width."""
    parts = ((x.stride, x.place_stride) if isinstance(x, Blocks) else (x,) for x in offsets)
    return divides(width, *(offset for part in parts for offset in part))


def _shifted(index: str, shift: int) -> str:
    return index if known_equal(shift, 0) else f"({scaled(index, 1, shift)})"


def _along(index: str, stride: int | Blocks) -> str:
    if isinstance(stride, Blocks):
        return f"{index} / {stride.side} * {stride.stride} + {index} % {stride.side} * {stride.place_stride}"
    return scaled(index, stride)


def _read_at(index: str, axis: Axis) -> str:
    """Return the offset in the input of an index along an axis, mirrored at both its ends unless it is filled."""
    index, edge = _shifted(index, -axis.before), int(axis.mode == "Symmetric")
    if axis.inside is not None and axis.mode != "Constant":
        index = f"min(max({index}, {-edge} - {index}), {2 * axis.inside - 2 + edge} - {index})"
    return _along(index, axis.source_stride)
