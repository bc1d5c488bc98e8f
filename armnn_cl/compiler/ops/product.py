"""Sees a weighted layer as a matrix product, and ranks the tiles for one."""

import math
from dataclasses import dataclass

import numpy as np

from armnn_cl.compiler.epilogue import Epilogue
from armnn_cl.compiler.fusion.norms import FEW_ROWS
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Context
from armnn_cl.compiler.ops.window import Window
from armnn_cl.ir.graph import Node
from armnn_cl.ir.packed import Packed, as_packed
from armnn_cl.ir.sizes import (
    ceiling,
    has_open_length,
    is_open,
    known_alike,
    known_divisor,
    typical,
)
from armnn_cl.ir.tensor import Array, Shape
from armnn_cl.layers.convolution import Grouped, Transposed, Weighted
from armnn_cl.layers.geometry import spans
from armnn_cl.placement.targets import Tile
from armnn_cl.plan.format import Arithmetic

LOAD_COST = 0.5  # of a vector load, in vector multiply-adds
TYPICAL_ROWS = 8 * 7 * 6 * 5 * 4  # many, and whole tiles of any height
ARITHMETIC: dict[str, Arithmetic] = {"float": "float32", "half": "float16", "integer": "int8"}


@dataclass(frozen=True)
class Spread:
    """Where a transposed convolution's results go along each axis: position * stride + phase - cut, if within size."""

    stride: Shape
    cut: Shape
    size: Shape


@dataclass(frozen=True, kw_only=True)
class Extent:
    """`parts` products of `rows` x `depth` inputs with `depth` x `columns` weights."""

    parts: int
    rows: int
    depth: int
    columns: int

    @property
    def line(self) -> int:
        """The rows among which a tile lies."""
        return self.rows

    def tiles(self, rows: int) -> int:
        """How many tiles of so many rows cover all."""
        return self.rows // self.line * ceiling(self.line, rows)


@dataclass(frozen=True, kw_only=True, eq=False)
class Product(Extent):
    """A product with constant weights, whose rows are windows of `taps` x `depth` inputs.

    A part is a group of channels, or one phase of a group if the results are spread.
    """

    filters: Array  # (part and column, tap and input), as they are stored; packed ones keep their own shape
    zeros: Array  # the zero point of each filter
    window: Window | None = None  # None where a row is just `depth` consecutive inputs
    groups: int = 1
    taps: int = 1
    spread: Spread | None = None

    @property
    def line(self) -> int:
        """One line of the output, whose windows differ only in x."""
        return self.window.result[-1] if self.window else self.rows

    @property
    def packed(self) -> Packed | None:
        """The filters, if they are packed."""
        return as_packed(self.filters)

    @property
    def visible(self) -> dict[str, object]:
        """What templates read."""
        return vars(self) | {"filters": None, "zeros": None}

    @property
    def planar(self) -> bool:
        """Whether its windows have at most two axes, and its results lie side by side."""
        return not self.spread and (not self.window or len(self.window.size) == 2)


def arrange(node: Node) -> Product:
    """The product of a layer with one constant set of weights."""
    layer, weights, channels = node.layer, node.inputs[1], node.output.shape[-1]
    assert isinstance(layer, Weighted)
    packed, rows = as_packed(weights.value), node.output.size // channels
    filters = packed.array if packed else layer.filters(weights.constant)
    zeros = np.broadcast_to(np.array(weights.quantization.zero_points, np.int64), channels)
    if weights.quantized and zeros.any():
        filters, zeros = _centred(filters, zeros)
    groups, window, spread = 1, None, None
    if isinstance(layer, Transposed):
        window, spread = _phase_window(node, layer)
        if packed:
            filters = _packed_phases(layer, window, packed).array
            zeros = np.resize(zeros, len(filters))
        else:
            filters, zeros = _phase_filters(layer, window, filters, zeros)
        groups, rows = layer.groups, node.output.shape[0] * math.prod(window.result)
    elif isinstance(layer, Grouped):
        groups, window = (
            layer.groups,
            Window.of(node, layer.window(weights), layer.stride, layer.dilation, layer.padding),
        )
        if max(*window.size, *window.stride) == 1 and known_alike(window.source, window.result):
            window = None
    taps = math.prod(window.size) if window else 1
    return Product(
        parts=groups * len(filters) // channels,
        rows=rows,
        depth=filters.size // len(filters) // taps,
        columns=channels // groups,
        filters=filters if packed else filters.reshape(len(filters), -1),
        zeros=zeros,
        window=window,
        groups=groups,
        taps=taps,
        spread=spread,
    )


def _centred(filters: Array, zeros: Array) -> tuple[Array, Array]:
    """Subtract the zero points if signed bytes hold the results, as with 7-bit weights. No inputs then need summing."""
    axes = tuple(range(1, filters.ndim))
    if (filters.min(axes) - zeros).min() < -128 or (filters.max(axes) - zeros).max() > 127:
        return filters, zeros
    return (filters - np.expand_dims(zeros, axes).astype(filters.dtype)).view(np.int8), np.zeros_like(zeros)


def ranked_tiles(extent: Extent, context: Context, mode: str, width: int, least_depth: int = 1) -> list[Tile]:
    """Return the target's tiles, fitted to a product, the cheapest first."""
    target, columns = context.target, typical(extent.columns)
    line, lines = typical_rows(extent.line), typical(extent.rows // extent.line)
    if context.shares_weights and isinstance(extent, Product) and not extent.window and line <= FEW_ROWS:
        line = TYPICAL_ROWS  # another plan may have many rows, and the tile's width decides how the weights are packed

    def fitted(tile: Tile, rows: int) -> Tile:
        depth = max(known_divisor(tile.depth, extent.depth), least_depth)
        return Tile(
            tile.rows if is_open(rows) else min(tile.rows, rows), min(tile.vectors, ceiling(columns, width)), depth
        )

    def cost(tile: Tile) -> float:
        items = lines * ceiling(line, tile.rows) * ceiling(columns, tile.vectors * width) * typical(extent.parts)
        each = tile.rows * tile.vectors + LOAD_COST * (tile.rows + tile.vectors)
        return each * max(items, target.busy_items * target.compute_units)

    ranked = sorted((fitted(tile, line) for tile in target.tiles[mode]), key=cost)
    return list(dict.fromkeys(fitted(tile, extent.line) for tile in ranked))


def arithmetic(step: Step, context: Context) -> str:
    """Return whether a product multiplies in "integer", "half" or "float"."""
    source, weights = step.chain[0].inputs[:2]
    if source.quantized:
        return "integer"
    halves = context.half_arithmetic and context.stored(source) == np.float16
    return "half" if halves and not as_packed(weights.value) else "float"


def weighted_epilogue(step: Step, context: Context, product: Product, width: int) -> Epilogue:
    """An epilogue, as yet without stages, for a product's sums."""
    start_type = "int" if step.chain[0].inputs[0].quantized else "float"
    epilogue = Epilogue(step, context, len(step.outputs[0].shape) - 1, width, start_type)
    epilogue.aligned = product.columns % width == 0
    return epilogue


def blocked_weights(weights: Array, product: Product, width: int, vectors: int, unit: int) -> Array:
    """Weights in the order in which a work-item reads them: (block, tap, step of `unit` inputs, channel, input).

    A vector that would pass the last channel starts earlier instead, so that kernels need no partial vectors.
    """
    count = ceiling(product.columns, width * vectors) * vectors
    starts = np.minimum(np.arange(count) * width, product.columns - width)
    channels = np.arange(product.parts)[:, None, None] * product.columns + starts[:, None] + np.arange(width)
    taps = weights.reshape(-1, product.taps, product.depth)
    if product.depth % unit:
        taps = np.pad(taps, [(0, 0), (0, 0), (0, -product.depth % unit)])
    blocks = taps.reshape(len(taps), -1, unit)[channels.reshape(-1, vectors * width)]
    return np.ascontiguousarray(blocks.swapaxes(1, 2))


def typical_rows(rows: int) -> int:
    """Return the number of rows to choose a tile for. A length that is open suits every tile alike."""
    return TYPICAL_ROWS if has_open_length(rows) else typical(rows)


def without_denormals(weights: Array) -> Array:
    """The caller's own array, with zeros for the floats that would stall a CPU. Pruned models have many."""
    if weights.dtype == np.float32:
        np.copyto(weights, 0, where=np.abs(weights) < np.finfo(np.float32).tiny)
    return weights


def _phase_window(node: Node, layer: Transposed) -> tuple[Window, Spread]:
    """The results whose positions leave the same remainder by the stride, a phase, are an ordinary convolution."""
    source, size = node.inputs[0].shape, node.output.shape[1:-1]
    stride, ones = layer.stride, (1,) * len(size)
    skipped, cut = zip(*(divmod(pair[0], step) for pair, step in zip(layer.padding, stride, strict=True)), strict=True)
    taps = tuple(map(ceiling, spans(layer.window(node.inputs[1]), layer.dilation), stride))
    positions = tuple(ceiling(first + length, step) for first, length, step in zip(cut, size, stride, strict=True))
    before = tuple(count - 1 - skip for count, skip in zip(taps, skipped, strict=True))
    return Window(source[-1], source[1:-1], positions, taps, ones, ones, before), Spread(stride, cut, size)


def _packed_phases(layer: Transposed, window: Window, packed: Packed) -> Packed:
    """Return the phases' filters, still packed. Each keeps its channel's scale."""
    codes, _ = _phase_filters(layer, window, packed.integers(), np.zeros(len(packed), np.int8))
    scales = np.tile(packed.by_row(packed.scales).reshape(layer.groups, -1), len(codes) // len(packed)).reshape(-1, 1)
    return Packed.of_integers(codes, packed.bits).scaled(scales, packed.zeros, (1, codes.shape[1]), packed.dtype)


def _phase_filters(layer: Transposed, window: Window, filters: Array, zeros: Array) -> tuple[Array, Array]:
    """Filters and zero points in the order (group, phase, channel). A tap that a phase lacks weighs nothing."""
    sides = [taps * step for taps, step in zip(window.size, layer.stride, strict=True)]
    whole = np.empty((len(filters), *sides, filters.shape[-1]), filters.dtype)
    whole.T[:] = zeros
    places = (slice(0, count * gap, gap) for count, gap in zip(filters.shape[1:-1], layer.dilation, strict=True))
    whole[(slice(None), *places)] = filters
    # A later tap of the window reads a later input, which reaches the result with an earlier weight.
    phases = [
        np.flip(whole[(slice(None), *map(slice, phase, sides, layer.stride))], tuple(range(1, len(sides) + 1)))
        for phase in np.ndindex(layer.stride)
    ]
    stacked = np.stack([phase.reshape(layer.groups, len(filters) // layer.groups, -1) for phase in phases], 1)
    return stacked.reshape(-1, stacked.shape[-1]), np.tile(zeros.reshape(layer.groups, -1), len(phases)).ravel()
