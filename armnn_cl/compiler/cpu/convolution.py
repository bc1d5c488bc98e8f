"""Lowers a matrix product over windows for a CPU runtime, in panels that stay in its cache."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armnn_cl.compiler.cpu.packed_product import packed_product, read_blocks
from armnn_cl.compiler.epilogue import Epilogue
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Launch, Parameter, Parameters, generate, with_groups
from armnn_cl.compiler.ops.product import (
    ARITHMETIC,
    Product,
    arithmetic,
    blocked_weights,
    ranked_tiles,
    weighted_epilogue,
    without_denormals,
)
from armnn_cl.compiler.ops.window import finish_weighted
from armnn_cl.ir.graph import Node
from armnn_cl.ir.sizes import (
    ceiling,
    has_open_length,
    known_at_least,
    known_equal,
    maximum,
    typical,
)
from armnn_cl.ir.tensor import Array, Tensor
from armnn_cl.placement.targets import Tile

DOT = 4  # bytes in one 8-bit dot product
NARROW = 64  # two products of bytes with weights up to this fit 16 bits, as quantizers ensure by `reduce_range`
FEW_INPUTS = 16  # of a tap, beside which a CPU's tests for the picture's edges take long
LEAST_PANEL = 96  # rows that share one pass through the weights
FAR = 4  # a tensor of more than so many times a core's cache is fetched ahead
TILES_AHEAD = 2
FEW_STEPS = 256


@dataclass(frozen=True)
class DotForm:
    """How `cpu/dot.mako` multiplies. Signed inputs are flipped, and narrow weights take fewer instructions."""

    flip: bool = False
    narrow: bool = False


@dataclass(frozen=True)
class Panel:
    """Tiles of rows that stay in a CPU's cache while they meet each block of weights in turn."""

    tiles: int
    several: bool


@dataclass(frozen=True)
class Stream:
    """A tensor of which a CPU fetches `pace` bytes in each step of a tile: its block's `share` of the rows `ahead`."""

    buffer: Parameter
    ahead: int
    row_bytes: int
    share: int
    pace: int


def tiled(step: Step, context: Context, product: Product) -> Iterator[Candidate]:
    """The target's tiles, the cheapest first."""
    node, target = step.chain[0], context.target
    mode, width = arithmetic(step, context), context.width(product.columns)
    tiles = ranked_tiles(product, context, mode, width, least_depth=DOT if mode == "integer" else 1)

    # Neighbouring work-items of a CPU run one after another: let them share the larger operand, so it is read once.
    weight_bytes = product.filters.size * (1 if mode == "integer" else 4)
    weight_bytes = product.packed.stored_bytes if product.packed else weight_bytes
    rows_first = weight_bytes > min(target.cache_bytes, _typical_bytes(node.inputs[0]))

    def candidate(tile: Tile, note: str = "", rows_first: bool = rows_first) -> Candidate:
        make = functools.partial(_tiled, step, context, product, mode, width, tile, rows_first)
        return Candidate(tile.label(width) + note, make)

    if product.packed and not product.window and product.parts == 1 and not known_at_least(tiles[0].rows, product.rows):
        make = functools.partial(packed_product, step, context, product, width, tiles[0])
        yield Candidate(f"{tiles[0].label(width)} in panels", make)
    yield from with_groups([candidate(tile) for tile in tiles], target)
    if product.columns > tiles[0].vectors * width:
        yield candidate(tiles[0], " by columns" if rows_first else " by rows", rows_first=not rows_first)


def _tiled(
    step: Step, context: Context, product: Product, mode: str, width: int, tile: Tile, rows_first: bool
) -> tuple[Launch]:
    node = step.chain[0]
    source, target = node.inputs[0], context.target
    parameters = Parameters(context)
    epilogue = weighted_epilogue(step, context, product, width)
    fields: dict[str, Any] = {"input": parameters.read("input", source), "dot": None}
    fields |= {"weight_zeros": None, "corrections": None, "packed": None}
    if mode == "integer":
        weights, zeros, correction, fields["dot"] = _integer_weights(node, product)
        packed = _packed_weights(weights, product, width, tile, weights.dtype).view(np.uint32)
        if zeros.any():
            fields["weight_zeros"] = parameters.read("weight_zeros", zeros)
        if product.spread:  # they differ between a channel's phases, so the bias cannot hold them
            fields["corrections"] = parameters.read("corrections", correction.astype(np.int32))
        finish_weighted(epilogue, node, None if product.spread else correction)
    elif product.packed:
        fields["packed"] = unpacking = read_blocks(parameters, product, width, tile)
        fields["lanes"], tile = tile.depth, tile._replace(depth=unpacking.codes)
        packed = np.asarray(unpacking.words.value)
        finish_weighted(epilogue, node)
    else:
        dtype = np.dtype(np.float16 if mode == "half" else np.float32)
        packed = _packed_weights(product.filters, product, width, tile, dtype)
        finish_weighted(epilogue, node)
    blocks = len(packed)
    fields["weights"] = fields["packed"].words if product.packed else parameters.read("weights", packed)
    fields["padding"] = None
    if product.window and product.window.padded:
        fill = np.full(source.shape[-1] + DOT, source.quantization.zero_point, context.stored(source))
        fields["padding"] = parameters.read("padding", fill)
    epilogue.complete()

    items, panel = (blocks, product.tiles(tile.rows)), None
    if rows_first:
        rows = max(
            target.cache_bytes // (typical(source.nbytes) // typical(product.rows) // product.groups or 1), LEAST_PANEL
        )
        panels = maximum((product.rows + rows // 2) // rows, 1)
        panel = Panel(ceiling(items[1], panels), not known_equal(panels, 1))
        items = (panel.tiles, panels * blocks)
    fields |= {"product": product, "tile": tile, "mode": mode, "panel": panel, "epilogue": epilogue}
    fields |= {"fetches": rows_first and packed.nbytes > target.cache_bytes}
    fields["streams"] = list(_streams(node, context, product, fields["input"], epilogue, tile, panel))
    fields["two_paths"] = fields["padding"] is not None and product.depth <= FEW_INPUTS
    launch = generate("cpu/convolution", parameters, items, node.layer.flops(node), **fields)
    return (replace(launch, arithmetic=ARITHMETIC[mode]),)


def _streams(
    node: Node,
    context: Context,
    product: Product,
    source: Parameter,
    epilogue: Epilogue,
    tile: Tile,
    panel: Panel | None,
) -> Iterator[Stream]:
    """A product's large tensors, unless it multiplies so much for each of their bytes that waiting hardly counts."""
    blocks = product.parts * ceiling(product.columns, tile.vectors * epilogue.width)
    steps = ceiling(product.taps * product.depth, tile.depth)

    def stream(buffer: Parameter, ahead: int, sharers: int) -> Iterator[Stream]:
        if isinstance(tensor := buffer.value, Tensor) and _typical_bytes(tensor) > far:
            row_bytes = context.stored(tensor).itemsize * tensor.size // product.rows
            share = ceiling(tile.rows * row_bytes, sharers)
            yield Stream(buffer, ahead * tile.rows, row_bytes, share if sharers > 1 else 0, ceiling(share, steps))

    if not (far := FAR * context.target.cache_bytes) or product.spread:
        return
    if not product.window and product.groups == 1:
        yield from stream(source, TILES_AHEAD, 1 if panel else blocks)
    if steps <= FEW_STEPS and not epilogue.alias:
        for buffer in (epilogue.output, *epilogue.streams):
            yield from stream(buffer, panel.tiles if panel else TILES_AHEAD, blocks)


def _packed_weights(weights: Array, product: Product, width: int, tile: Tile, dtype: np.dtype[Any]) -> Array:
    """Return weights in the layout and the type in which a tile reads them."""
    packed = blocked_weights(weights, product, width, tile.vectors, DOT if dtype.kind in "iu" else 1).astype(
        dtype, copy=False
    )
    return without_denormals(packed)


def _typical_bytes(tensor: Tensor) -> float:
    """A tensor of an open length may be of any size, so it is treated as a large one."""
    return math.inf if has_open_length(tensor.nbytes) else typical(tensor.nbytes)


def _integer_weights(node: Node, product: Product) -> tuple[Array, Array, Array, DotForm]:
    """Return the weights as signed bytes, their zero points, each channel's constant, and the dot product's form.

    sum((x - zx) * (w - zw)) = sum(x * w) - zw * sum(x) - zx * sum(w - zw); the last term is the constant.
    """
    source, values, zeros = node.inputs[0], product.filters, product.zeros
    flip = bool(source.dtype == np.int8)
    correction = -(source.quantization.zero_point + 128 * flip) * (values.sum(1, np.int64) - zeros * values.shape[1])
    if values.dtype != np.int8:
        values, zeros = (values.view(np.uint8) ^ 0x80).view(np.int8), zeros - 128
    narrow = bool(values.min() >= -NARROW and values.max() <= NARROW)
    return values, zeros.astype(np.int32), correction, DotForm(flip, narrow)
