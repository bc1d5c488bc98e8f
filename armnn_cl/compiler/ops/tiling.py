"""Which results of a product each work-item of a GPU computes, and where it finds their inputs and weights.

The strings are C expressions for `tiles.mako`, in the names that it defines. A template must ask for them while it
is rendered, since only then does an open size come out as the name of an argument.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

from armnn_cl.compiler.ops.product import Product
from armnn_cl.compiler.ops.weight_layout import WeightLayout
from armnn_cl.compiler.ops.window import Window
from armnn_cl.compiler.template_functions import digit, flat, run_start, scaled, unsigned
from armnn_cl.ir.sizes import ceiling, is_open, known_equal, maximum, minimum
from armnn_cl.placement.targets import Tile
from armnn_cl.plan.format import Sides


@dataclass(frozen=True)
class Axis:
    """A spatial axis of a window. `origin` is where the tile's first window starts along it."""

    name: str
    taps: int
    dilation: int
    origin: str
    outside: str | None  # true where the whole tile's tap lies in the padding
    inner_taps: int


@dataclass(frozen=True)
class Tiling:
    """A tile of neighbouring rows by vectors of columns. Its global ids are `column_tile` and `row_tile`."""

    product: Product
    tile: Tile
    layout: WeightLayout

    @property
    def part_items(self) -> int:
        """The work-items that cover the columns of one part."""
        return self.layout.items if self.tile.vectors == self.layout.slots else self.layout.vectors

    @property
    def items(self) -> Sides:
        """The size of the launch."""
        return self.product.parts * self.part_items, self.product.tiles(self.tile.rows)

    @property
    def channels(self) -> int:
        """The length of an input pixel."""
        return self.product.groups * self.product.depth

    @property
    def ids(self) -> dict[str, str]:
        """The part and the work-item's number within it; the line of the output and the tile's first pixel in it."""
        product, rows = self.product, self.tile.rows
        own = {"item": "column_tile"}
        if product.parts > 1:
            own = {"part": digit("column_tile", self.part_items), "item": digit("column_tile", 1, self.part_items)}
        if not product.window:
            return own | {"first": run_start("row_tile", rows, product.rows)}
        runs = ceiling(product.line, rows)
        first = run_start(digit("row_tile", 1, runs), rows, product.line)
        return own | {"line": digit("row_tile", runs), "first": first}

    @property
    def block(self) -> str:
        """The block that has the work-item's weights."""
        own = digit(self._wide_item, self.layout.lanes) if self.layout.blocks > 1 else "0"
        return f"{scaled('part', self.layout.blocks)} + {own}" if self.product.parts > 1 else own

    @property
    def first_load(self) -> str:
        """Where the work-item's weights start within their block, in loads."""
        layout = self.layout
        lane = digit(self._wide_item, 1, layout.lanes) if layout.blocks > 1 else self._wide_item
        if self.tile.vectors == layout.slots:
            return lane
        return f"{scaled(digit('item', layout.items), layout.place(0, 1))} + {lane}"

    @property
    def axes(self) -> list[Axis]:
        """The window's axes, the outermost first."""
        if not (window := self.product.window):
            return []
        axes = []
        for n, name in enumerate("zyx"[-len(window.size) :]):
            origin = scaled(self._position(window, n), window.stride[n], -window.before[n])
            outside = f"(uint){name} >= {unsigned(window.source[n])}" if name != "x" and window.overhangs(n) else None
            axes.append(
                Axis(name, window.size[n], window.dilation[n], origin, outside, math.prod(window.size[n + 1 :]))
            )
        return axes

    @property
    def first_input(self) -> str:
        """The index of the first row's first input, in the present tap."""
        product, pixel = self.product, "first"
        if window := product.window:
            image = digit("line", math.prod(window.result[:-1])) if self._has_images(window) else None
            names = [axis.name for axis in self.axes]
            pixel = f"({flat([image, *names], window.source) if image else flat(names, window.source[1:])})"
        start = scaled(pixel, self.channels)
        return f"{start} + {scaled(self._group, product.depth)}" if product.groups > 1 else start

    def row_offset(self, row: int) -> int:
        """Return how many inputs lie between the first row's and this one's. Rows past an open end repeat the last."""
        if window := self.product.window:
            return row * window.stride[-1] * self.channels
        return (minimum(row, maximum(self.product.rows - 1, 0)) if row else 0) * self.channels

    def row_outside(self, row: int) -> str | None:
        """Return the test for whether a row's present tap lies in the padding along x, unless it never does."""
        if not (window := self.product.window):
            return None
        shift = row * window.stride[-1]
        if not window.may_leave(self.tile.rows, shift, shift + (window.size[-1] - 1) * window.dilation[-1]):
            return None
        return f"(uint)({scaled('x', 1, shift)}) >= {unsigned(window.source[-1])}"

    @property
    def edge_rows(self) -> list[int]:
        """The rows that can meet the padding along x."""
        return [row for row in range(self.tile.rows) if self.row_outside(row)]

    def column(self, vector: int, of_filters: bool = False) -> str:
        """Return a vector's first column among the results, or among the filters, of which each phase has its own."""
        layout, product = self.layout, self.product
        own = scaled("item", layout.width, vector * layout.items * layout.width)
        if (vector * layout.items + self.part_items) * layout.width > layout.columns:
            own = f"min({own}, {layout.columns - layout.width})"
        if (product.parts if of_filters else product.groups) == 1:
            return own
        return f"{scaled('part' if of_filters else self._group, layout.columns)} + {own}"

    @property
    def spread_positions(self) -> dict[str, str]:
        """Where a transposed convolution's first result goes along each axis."""
        window, spread = self.product.window, self.product.spread
        if not (window and spread):
            return {}
        return {
            f"out_{axis.name}": scaled(self._position(window, n), spread.stride[n], -spread.cut[n])
            + f" + {digit('part', math.prod(spread.stride[n + 1 :]), spread.stride[n])}"
            for n, axis in enumerate(self.axes)
        }

    @property
    def first_row(self) -> str:
        """The row of the output that takes the tile's first results."""
        window, spread = self.product.window, self.product.spread
        if window and spread:
            return flat([digit("line", math.prod(window.result[:-1])), *self.spread_positions], spread.size)
        return flat(["line", "first"], [self.product.line]) if window else "first"

    def result_row(self, row: int) -> str:
        """Return the row of the output that takes a row of the tile."""
        return scaled("row", 1, row * self.product.spread.stride[-1] if self.product.spread else row)

    def result_exists(self, row: int) -> str | None:
        """Return the test for whether the output has a row of the tile, unless it always does."""
        if spread := self.product.spread:
            *outer, last = self.spread_positions
            places = [*outer, f"({scaled(last, 1, row * spread.stride[-1])})"]
            return " && ".join(f"(uint){x} < {unsigned(size)}" for x, size in zip(places, spread.size, strict=True))
        return f"{row} < {self.product.line}" if row and is_open(self.product.line) else None

    @property
    def _wide_item(self) -> str:
        """The work-item that would have this one's columns if each took all its slots."""
        return "item" if self.tile.vectors == self.layout.slots else digit("item", 1, self.layout.items)

    @property
    def _group(self) -> str:
        return digit("part", self.product.parts // self.product.groups)

    def _has_images(self, window: Window) -> bool:
        return not known_equal(self.product.rows, math.prod(window.result))

    def _position(self, window: Window, axis: int) -> str:
        if axis == len(window.size) - 1:
            return "first"
        size = window.result[axis] if axis or self._has_images(window) else None
        return digit("line", math.prod(window.result[axis + 1 : -1]), size)


class TileInputs(ABC):
    """How the float and the 8-bit product address the inputs of a tile."""

    tiling: Tiling

    @abstractmethod
    def row_pointer(self, row: int) -> str:
        """Return the C pointer to a row's inputs, given the first row's offset in `at`."""

    def input_pointer(self, row: int, k: int) -> str:
        """Return the C pointer to a row's k-th input of a step. A constant distance can be folded into the load."""
        edges, offset = self.tiling.edge_rows, self.tiling.row_offset(row)
        if row in edges:
            return scaled(f"edge{row}", 1, k)
        if is_open(offset) or 0 in edges:  # then `at` may have wrapped around
            return scaled(self.row_pointer(row), 1, k)
        return scaled(self.row_pointer(0), 1, offset + k)
