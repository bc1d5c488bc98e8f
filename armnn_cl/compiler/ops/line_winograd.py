"""Winograd's algorithm for one-dimensional convolutions, which are nearly all of a vocoder's work.

A tile is four results that lie a dilation apart. A long filter is cut into pieces of four taps, so that each piece
meets the transformed inputs of the next tile. The products are then a grouped convolution along the tiles, with a tap
for each piece and the layer's own dilation. They are about half as many as the plain sums take.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from armnn_cl.compiler.epilogue import Epilogue
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Launch, Parameter, Parameters, generate
from armnn_cl.compiler.ops.product import arithmetic
from armnn_cl.compiler.ops.toom_cook import combination, matrices, product_of_tiles
from armnn_cl.compiler.ops.window import finish_weighted
from armnn_cl.compiler.ops.winograd import HALF_TIME, LEAST_CHANNELS, MAY_WIN, TILES_TRIED, WINS, band, estimated_time
from armnn_cl.compiler.scratch import scratch
from armnn_cl.ir.graph import Node
from armnn_cl.ir.packed import as_packed
from armnn_cl.ir.sizes import as_size, ceiling, known_alike, known_equal, typical
from armnn_cl.ir.tensor import Array, DataType, Tensor, TensorInfo
from armnn_cl.layers import Convolution2d

SIDE = 4  # results of a tile
MOST_TAPS = 5  # of a filter that stays in one piece. More would need points that round badly.
MOST_GROWTH = 2  # of the weights, in sizes of the layer's input and result. A short line does not repay the memory.


@dataclass(frozen=True)
class Tiles:
    """How a convolution falls into tiles, with a filter in so many `pieces` of so many `taps`."""

    taps: int
    pieces: int
    dilation: int
    lines: int
    length: int  # of a line of results

    @property
    def products(self) -> int:
        """Of a tile and a piece, for each pair of channels."""
        return SIDE + self.taps - 1

    @property
    def beyond(self) -> int:
        """The tiles of inputs that a run of tiles reads behind its own."""
        return (self.pieces - 1) * self.dilation

    @property
    def in_line(self) -> int:
        """The tiles of a line. Those beyond its end give no results."""
        return ceiling(self.length, SIDE * self.dilation) * self.dilation + self.beyond

    @property
    def count(self) -> int:
        """The tiles that are multiplied."""
        return self.lines * self.in_line - self.beyond


@dataclass(frozen=True)
class LineTransform:
    """What `line_winograd.mako` takes. Only the input's transform has an `output`; the other ends in an epilogue."""

    tiles: Tiles
    width: int
    values: list[str]  # the C expression for each result, in terms of `v0`, `v1` and so on
    length: int
    channels: int
    padding: int
    bands: tuple[int, int] | None  # the tiles in each, and where the last one starts
    input: Parameter
    output: Parameter | None
    side: int = SIDE


def line_winograd(step: Step, context: Context) -> Iterator[tuple[Candidate, bool]]:
    """Yield the candidates, each with whether it should beat the plain convolution."""
    node = step.chain[0]
    if tiles := _worthwhile_tiles(node, context):
        source, weights = node.inputs[:2]
        growth = weights.size * (tiles.products * tiles.pieces / weights.shape[2] - 1)
        wins = _share(node, context, tiles) < WINS * (HALF_TIME if arithmetic(step, context) == "half" else 1)
        wins &= growth <= MOST_GROWTH * typical(source.size + node.output.size)
        for rank in range(TILES_TRIED):
            make = functools.partial(_launches, step, context, tiles, rank)
            yield Candidate(f"Winograd 1x{SIDE}{f', tile {rank + 1}' if rank else ''}", make), wins


def line_scratch(node: Node, context: Context) -> list[TensorInfo]:
    """Return the transformed inputs and the products of a band, or nothing if the algorithm cannot win."""
    if not (tiles := _worthwhile_tiles(node, context)):
        return []
    count = _band(node, context, tiles)
    counts = (count + tiles.beyond, node.inputs[0]), (count, node.output)
    return [TensorInfo((rows * tiles.products, x.shape[-1]), DataType.Float32) for rows, x in counts]


def _worthwhile_tiles(node: Node, context: Context) -> Tiles | None:
    layer, target, (source, weights) = node.layer, context.target, node.inputs[:2]
    if not isinstance(layer, Convolution2d) or source.dtype.kind != "f" or as_packed(weights.value):
        return None
    columns, height, taps, depth = weights.shape
    is_line = known_alike((source.shape[1], height, node.output.shape[1]), (1, 1, 1)) and taps > 2
    plain = (layer.stride, layer.groups) == ((1, 1), 1) and min(columns, depth) >= LEAST_CHANNELS
    if not (is_line and plain and SIDE in target.winograd_sides and np.isfinite(weights.constant).all()):
        return None
    piece = taps if taps <= MOST_TAPS else SIDE
    tiles = Tiles(piece, ceiling(taps, piece), layer.dilation[1], source.shape[0], node.output.shape[2])
    most_rows = min(target.limits.buffer_bytes, 1 << 31) // (4 * tiles.products * max(columns, depth))
    wanted = _share(node, context, tiles) < MAY_WIN and min(columns, depth) * tiles.pieces < most_rows
    return tiles if wanted and _band(node, context, tiles) + tiles.beyond < most_rows else None


def _share(node: Node, context: Context, tiles: Tiles) -> float:
    """Return the estimated time, as a share of the plain convolution's."""
    columns, _, taps, depth = node.inputs[1].shape
    time = functools.partial(estimated_time, context)
    transformed = time(typical(tiles.count), tiles.products, columns * depth * tiles.pieces, columns + depth)
    return transformed / time(typical(tiles.lines * tiles.length), taps, columns * depth, 0)


def _band(node: Node, context: Context, tiles: Tiles) -> int:
    return band(node, context, tiles.count, tiles.products)


def _transformed_filters(weights: Array, tiles: Tiles) -> Array:
    """Return them with the axes (product and column, 1, piece, input)."""
    columns, _, taps, depth = weights.shape
    whole = np.zeros((columns, tiles.pieces * tiles.taps, depth), np.float32)
    whole[:, :taps] = weights[:, 0]
    matrix = matrices(SIDE, tiles.taps)[1].astype(np.float32)
    transformed: Array = np.einsum("pt,wti->pwi", matrix, whole.reshape(-1, tiles.taps, depth))
    return transformed.reshape(-1, 1, tiles.pieces, depth)


def _launches(step: Step, context: Context, tiles: Tiles, rank: int) -> tuple[Launch, ...]:
    node = step.chain[0]
    layer, count, (before, after) = node.layer, _band(node, context, tiles), scratch(step, context)
    assert isinstance(layer, Convolution2d)
    # The last band moves back, to end with the rest.
    bands = None if known_equal(count, tiles.count) else (count, tiles.count - count)
    padding = as_size(layer.padding[1][0])

    def transform(line: Tensor, inward: bool) -> Launch:
        parameters, (length, channels) = Parameters(context), line.shape[2:]
        width, matrix = context.width(channels), matrices(SIDE, tiles.taps)[0 if inward else 2]
        buffer = parameters.read("input", line if inward else after)
        output, epilogue = parameters.write("output", before) if inward else None, None
        if not inward:
            finish_weighted(epilogue := Epilogue(step, context, 3, width, "float"), node)
            epilogue.complete()
        if bands:
            parameters.turn()
        values = [combination(row, [f"v{n}" for n in range(tiles.products)]) for row in matrix.tolist()]
        kernel = LineTransform(tiles, width, values, length, channels, padding if inward else 0, bands, buffer, output)
        rows = count + tiles.beyond if inward else count
        flops = 2 * int(np.count_nonzero(matrix)) * rows * channels
        items = (ceiling(channels, width), rows)
        launch = generate("line_winograd", parameters, items, flops, kernel=kernel, epilogue=epilogue)
        moved = (4 * tiles.products + context.stored(line).itemsize * SIDE) * rows * channels
        return replace(launch, flops=flops, moved_bytes=moved)

    grouped = Convolution2d(groups=tiles.products, dilation=(1, tiles.dilation if tiles.beyond else 1))
    filters = _transformed_filters(node.inputs[1].constant, tiles)
    middle = product_of_tiles(node, context, grouped, filters, (before, after), count, rank)
    launches = transform(node.inputs[0], inward=True), middle, transform(node.output, inward=False)
    return tuple(replace(launch, turns=ceiling(tiles.count, count) if bands else None) for launch in launches)
