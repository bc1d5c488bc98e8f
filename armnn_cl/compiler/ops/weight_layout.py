"""How a product's constant weights lie on a GPU. It does not depend on the tile, so all plans share one copy."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from armnn_cl.compiler.ops.product import Product
from armnn_cl.errors import UnsupportedError
from armnn_cl.ir.sizes import ceiling
from armnn_cl.ir.tensor import Array

SLOTS = 2  # vectors of columns in the widest tile
LANES = 4  # neighbouring work-items whose loads of 16 bytes fill a cache line
ADDRESSABLE = 1 << 32


@dataclass(frozen=True)
class WeightLayout:
    """Weights in the order (part, block, tap, run, slot, piece, lane), of which each is one load.

    A part's columns are cut into vectors of `width`, which are dealt to its `items` work-items in `slots` rounds, so
    that neighbours store neighbouring vectors. A block has the weights of `lanes` such neighbours, interleaved so that
    they read one cache line together and walk through memory in order. A load has a run of `inputs` along the depth,
    each with one of a vector's `pieces`. A vector that would pass the last column starts earlier instead.
    """

    parts: int
    columns: int
    taps: int
    depth: int
    width: int
    inputs: int
    pieces: int
    itemsize: int

    @classmethod
    def of(cls, product: Product, width: int, itemsize: int, inputs: int = 1, pieces: int = 1) -> "WeightLayout":
        """Return the layout of a product's weights."""
        return cls(product.parts, product.columns, product.taps, product.depth, width, inputs, pieces, itemsize)

    @property
    def vectors(self) -> int:
        """How many cover a part's columns."""
        return ceiling(self.columns, self.width)

    @property
    def slots(self) -> int:
        """How many vectors a work-item can take."""
        return min(SLOTS, self.vectors)

    @property
    def items(self) -> int:
        """The work-items that cover a part's columns, if each takes all its slots."""
        return ceiling(self.vectors, self.slots)

    @property
    def lanes(self) -> int:
        """The work-items of a block."""
        return min(LANES, self.items)

    @property
    def blocks(self) -> int:
        """The blocks of a part."""
        return ceiling(self.items, self.lanes)

    @property
    def load_size(self) -> int:
        """The elements in one load."""
        return self.inputs * self.width // self.pieces

    @property
    def block_loads(self) -> int:
        """The length of a block, in loads."""
        return self.taps * self.loads(self.depth)

    def loads(self, depth: int) -> int:
        """Return the length of a block's weights for so many inputs, in loads."""
        return ceiling(depth, self.inputs) * self.slots * self.pieces * self.lanes

    def place(self, run: int, slot: int, piece: int = 0) -> int:
        """Return how many loads lie between a lane's first and this one."""
        return ((run * self.slots + slot) * self.pieces + piece) * self.lanes

    def pack(self, filters: Array, dtype: np.dtype[Any], by_column: bool = False) -> Array:
        """Return `Product.filters` as (block, load, element). `by_column` keeps a column's inputs together."""
        if self.parts * self.blocks * self.block_loads * self.load_size * self.itemsize > ADDRESSABLE:
            raise UnsupportedError("a layer's weights take more than 4 GiB in the layout of its kernel")
        item = np.arange(self.blocks * self.lanes).reshape(self.blocks, 1, self.lanes)
        starts = np.minimum(
            (item + np.arange(self.slots)[:, None] * self.items) * self.width, self.columns - self.width
        )
        within = np.arange(self.width).reshape(self.pieces, 1, -1)
        columns = np.add.outer(np.arange(self.parts) * self.columns, starts[:, :, None, :, None] + within)
        taps = filters.astype(dtype, copy=False).reshape(-1, self.taps, self.depth)
        if self.depth % self.inputs:
            taps = np.pad(taps, [(0, 0), (0, 0), (0, -self.depth % self.inputs)])
        blocks = columns.reshape(self.parts * self.blocks, -1, self.width // self.pieces)
        picked = taps.reshape(len(taps), -1, self.inputs)[blocks]  # (block, load of a run, column, run, input)
        ordered = picked.transpose(0, 3, 1, 2, 4) if by_column else picked.transpose(0, 3, 1, 4, 2)
        return np.ascontiguousarray(ordered).reshape(len(blocks), -1, self.load_size)


class WordLayout(WeightLayout):
    """The layout of packed weights: a load has a word of `inputs` codes for each column of a vector."""

    @property
    def load_size(self) -> int:
        return self.width

    def arranged(self, entries: Array) -> Array:
        """Return words, scales or zero points, which have the axes (filter, tap, entry), in the order of the loads."""
        _, taps, count = entries.shape
        single = WeightLayout(self.parts, self.columns, taps, count, self.width, 1, 1, entries.itemsize)
        return single.pack(entries, entries.dtype)
