"""Winograd's algorithm for 3x3 convolutions: transform tiles of the input, multiply, and transform back.

A tile of side m takes (m + 2)^2 products for each pair of channels, where the plain sums take 9 m^2. The products of
all tiles are one grouped pointwise convolution, so they run on the ordinary kernel. They stay in float32 also in fp16,
since the transforms would magnify the rounding of halves.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from armnn_cl.compiler.epilogue import Epilogue
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Launch, Parameter, Parameters, generate
from armnn_cl.compiler.ops.product import arithmetic
from armnn_cl.compiler.ops.toom_cook import combination, matrices, product_of_tiles
from armnn_cl.compiler.ops.window import finish_weighted
from armnn_cl.compiler.ops.winograd_filters import is_transformable, room, taps_as_filters, with_filter_transform
from armnn_cl.compiler.scratch import scratch
from armnn_cl.ir.graph import Node
from armnn_cl.ir.packed import as_packed
from armnn_cl.ir.sizes import (
    ceiling,
    known_equal,
    known_multiple,
    maximum,
    typical,
)
from armnn_cl.ir.tensor import Array, DataType, Shape, Tensor, TensorInfo
from armnn_cl.layers import Convolution2d
from armnn_cl.plan.format import Sides

WINS, MAY_WIN = 0.85, 1.15  # estimated times, as shares of the plain convolution's
LEAST_CHANNELS = 8
TILES_TRIED = 2
BAND_CACHES = 16  # the scratch of a band, in a core's caches: it has to fit the one that cores share
LEAST_BAND = 128  # tiles that share one pass through the weights
HALF_TIME = 0.75  # of a plain convolution in halves, as a share of one in floats


@dataclass(frozen=True)
class Transform:
    """What `winograd.mako` takes. Only the input's transform has an `output`; the other ends in an epilogue."""

    side: int
    width: int
    matrix: list[list[float]]
    picture: Shape
    tiles: Sides  # of one picture: down, across
    padding: Shape
    bands: tuple[int, int] | None  # the tiles in each, and where the last one starts
    input: Parameter
    output: Parameter | None
    scales: Parameter | None  # of packed filters, whose products are those of their codes

    def shift(self, axis: int) -> str:
        """Return the C term that moves a tile of results to its inputs."""
        return f" - {self.padding[axis]}" if self.output else ""

    def combination(self, row: int, names: Sequence[str]) -> str:
        """Return the C expression for the product of a row of the matrix with these values."""
        return combination(self.matrix[row], names)

    def guard(self, y: int, x: int) -> str:
        """Return the `if` that keeps a tile's result within the picture, unless it always is."""
        places = zip(("top", "left"), (y, x), self.picture[1:3], strict=True)
        tests = [f"{name} + {n} < {size}" for name, n, size in places if n and not known_multiple(size, self.side)]
        return f"if ({' && '.join(tests)}) " if tests else ""


def winograd(step: Step, context: Context) -> Iterator[tuple[Candidate, bool]]:
    """The candidates, the cheapest first, each with whether it should beat the plain convolution."""
    node = step.chain[0]
    halves = arithmetic(step, context) == "half"
    for side, share in (
        _shares(node, context).items() if not (context.half_arithmetic and context.target.serial) else ()
    ):
        wins = share < WINS * (HALF_TIME if halves else 1)
        for rank in range(1 if as_packed(node.inputs[1].value) else TILES_TRIED):
            make = functools.partial(_launches, step, context, side, rank)
            yield Candidate(f"Winograd {side}x{side}{f', tile {rank + 1}' if rank else ''}", make), wins


def picture_scratch(node: Node, context: Context) -> list[TensorInfo]:
    """Return a band's transformed inputs and products, and packed filters' transform; or nothing if it cannot win."""
    if not (sides := _shares(node, context)):
        return []
    rows = functools.reduce(maximum, (_band(node, context, side) * (side + 2) ** 2 for side in sides))
    shapes: list[Shape] = [(rows, x.shape[-1]) for x in (node.inputs[0], node.output)]
    if packed := as_packed(node.inputs[1].value):
        shapes.append((room(packed, max(sides)),))
    return [TensorInfo(shape, DataType.Float32) for shape in shapes]


def _tile_count(node: Node, side: int) -> int:
    batch, height, length, _ = node.output.shape
    return batch * ceiling(height, side) * ceiling(length, side)


def _band(node: Node, context: Context, side: int) -> int:
    return band(node, context, _tile_count(node, side), (side + 2) ** 2)


def band(node: Node, context: Context, tiles: int, products: int) -> int:
    """Return how many tiles go through all three launches at a time, so that a CPU's scratch stays in its cache."""
    each = 4 * products * (node.inputs[0].shape[-1] + node.output.shape[-1])
    if not context.target.cache_bytes:
        return tiles
    most = max(BAND_CACHES * context.target.cache_bytes // each, LEAST_BAND)
    return ceiling(tiles, maximum((tiles + most // 2) // most, 1))


def estimated_time(context: Context, tiles: int, products: int, weights: int, scratch_channels: int) -> float:
    """Return the time, in operations, of so many products with so many weights each, and of their scratch's bytes."""
    moving = 4 * context.target.byte_cost  # the weights stream in while the products are made
    return products * (weights * max(2 * tiles, moving) + 2 * tiles * scratch_channels * moving)


def _shares(node: Node, context: Context) -> dict[int, float]:
    """The estimated time with each side that may win: the products, and the bytes of the weights and the scratch."""
    layer, target = node.layer, context.target
    if not isinstance(layer, Convolution2d) or node.inputs[0].dtype.kind != "f":
        return {}
    weights = node.inputs[1]
    columns, *window, depth = weights.shape
    plain = window == [3, 3] and (layer.stride, layer.dilation, layer.groups) == ((1, 1), (1, 1), 1)
    if not plain or min(columns, depth) < LEAST_CHANNELS:
        return {}
    packed = as_packed(weights.value)
    if not (is_transformable(packed) if packed else np.isfinite(weights.constant).all()):
        return {}

    time = functools.partial(estimated_time, context)
    direct = time(typical(_tile_count(node, 1)), 9, columns * depth, 0)
    shares = {}
    for side in target.winograd_sides:
        tiles, products = _tile_count(node, side), (side + 2) ** 2
        most_rows = min(target.limits.buffer_bytes, 1 << 31) // (4 * products * max(columns, depth))
        if packed and 4 * room(packed, side) >= min(target.limits.buffer_bytes, 1 << 31):
            continue
        if min(columns, depth) < most_rows and _band(node, context, side) < most_rows:
            transforming = time(0, products, columns * depth, 0) if packed else 0
            shares[side] = (time(typical(tiles), products, columns * depth, columns + depth) + transforming) / direct
    most = min(MAY_WIN, min(shares.values(), default=0) * MAY_WIN / WINS)
    # A larger tile's weights take more memory, so it comes first only if it gains enough.
    ranked = sorted(shares, key=lambda side: shares[side] * MAY_WIN ** (side / 2))
    return {side: shares[side] for side in ranked if shares[side] < most}


def _transformed_filters(weights: Array, side: int) -> Array:
    """With the axes (product and column, 1, 1, input)."""
    matrix = matrices(side, 3)[1]
    taps = np.ascontiguousarray(weights.transpose(1, 2, 0, 3), np.float32).reshape(9, -1)
    # numpy's own loops: a BLAS would leave its threads spinning on the cores that the first run needs.
    transformed: Array = np.einsum("pt,tw->pw", np.kron(matrix, matrix).astype(np.float32), taps)
    return transformed.reshape(-1, 1, 1, weights.shape[-1])


def _launches(step: Step, context: Context, side: int, rank: int) -> tuple[Launch, ...]:
    node, products = step.chain[0], (side + 2) ** 2
    layer, (source, weights), result = node.layer, node.inputs[:2], node.output
    assert isinstance(layer, Convolution2d)
    tiles, (before, after, *for_filters) = _band(node, context, side), scratch(step, context)
    packed = as_packed(weights.value)
    total = _tile_count(node, side)
    # The last band moves back, to end with the rest.
    turns, bands = (None, None) if known_equal(tiles, total) else (ceiling(total, tiles), (tiles, total - tiles))
    tile_counts = ceiling(result.shape[1], side), ceiling(result.shape[2], side)

    def transform(picture: Tensor, inward: bool) -> Launch:
        parameters, channels = Parameters(context), picture.shape[-1]
        width, matrix = _width(context, channels), matrices(side, 3)[0 if inward else 2]
        buffer = parameters.read("input", picture if inward else after)
        output, epilogue = parameters.write("output", before) if inward else None, None
        if not inward:
            finish_weighted(epilogue := Epilogue(step, context, 3, width, "float"), node)
            epilogue.complete()
        scales = None
        if packed and not inward:
            scales = parameters.read("scales", packed.by_row(packed.scales).astype(np.float32))
        if turns is not None:
            parameters.turn()
        padding = tuple(pair[0] for pair in layer.padding)
        kernel = Transform(
            side, width, matrix.tolist(), picture.shape, tile_counts, padding, bands, buffer, output, scales
        )
        items, values = (ceiling(channels, width), tiles), tiles * channels
        launch = generate("winograd", parameters, items, 16 * products * values, kernel=kernel, epilogue=epilogue)
        if not context.target.serial:  # a warp's scalars fill a cache line only if they are one pixel's
            across = math.gcd(channels, context.target.warp, context.target.limits.group_sides[0])
            launch = replace(launch, group=_regrouped(launch.group, across))
        flops = 2 * int(np.count_nonzero(matrix)) * sum(matrix.shape) * values
        moved = (4 * products + context.stored(picture).itemsize * side**2) * values
        return replace(launch, flops=flops, moved_bytes=moved)

    first, last = transform(source, inward=True), transform(result, inward=False)
    filters = taps_as_filters(packed, side) if packed else _transformed_filters(weights.constant, side)
    middle = product_of_tiles(node, context, Convolution2d(groups=products), filters, (before, after), tiles, rank)
    *once, middle = with_filter_transform(middle, context, side, *for_filters) if packed else (middle,)
    return (*once, *(replace(launch, turns=turns) for launch in (first, middle, last)))


def _regrouped(group: Sides, across: int) -> Sides:
    size = math.prod(group)
    return (across, size // across) if group[0] < across <= size else group


def _width(context: Context, channels: int) -> int:
    """A GPU's registers hold a tile of scalars, but none of vectors."""
    return context.width(channels) if context.target.serial else 1
