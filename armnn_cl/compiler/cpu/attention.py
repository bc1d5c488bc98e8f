"""Lowers fused attention for a CPU runtime, where each work-item works alone."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from armnn_cl.compiler.fusion import Attention
from armnn_cl.compiler.kernel import Candidate, Context, Launch, Parameters, generate
from armnn_cl.compiler.ops.attention_operands import Operands, batches, work
from armnn_cl.compiler.ops.product import LOAD_COST, typical_rows
from armnn_cl.ir.graph import Node
from armnn_cl.ir.sizes import ceiling, known_equal
from armnn_cl.placement.targets import Tile

CHUNK = 64  # keys whose scores are held at once


@dataclass(frozen=True)
class ManyQueries:
    """What `cpu/attention.mako` takes. A tile's rows are keys, and each of its vectors holds `width` queries."""

    operands: Operands
    tile: Tile
    chunk: int
    width: int


@dataclass(frozen=True)
class OneQuery:
    """What `cpu/attention_row.mako` takes. It finds the powers of a `chunk` of scores in vectors of this `width`."""

    operands: Operands
    chunk: int
    width: int


def attention(node: Node, layer: Attention, context: Context) -> Iterator[Candidate]:
    """Yield the cheapest tile first. A tile's lanes are queries, so a single query has a kernel of its own."""
    if known_equal(layer.queries.shape[-2], 1):
        yield Candidate("by query", functools.partial(_one_query, node, layer, context))
        return
    queries, width = typical_rows(layer.queries.shape[-2]), context.target.vector_width

    def cost(tile: Tile) -> float:
        return ceiling(queries, tile.vectors * width) * (tile.vectors + LOAD_COST * (1 + tile.vectors / tile.rows))

    for tile in sorted(context.target.tiles["attention"], key=cost):
        label = f"{tile.rows}x{tile.vectors * width}, team of 1"
        yield Candidate(label, functools.partial(_tiled, node, layer, context, tile))


def _tiled(node: Node, layer: Attention, context: Context, tile: Tile) -> tuple[Launch]:
    parameters, width = Parameters(context), context.target.vector_width
    operands = Operands.of(node, parameters, tile.depth, math.gcd(tile.depth, tile.rows), math.gcd(4, tile.rows))
    kernel = ManyQueries(operands, tile, CHUNK // tile.rows * tile.rows, width)
    walks = batches(layer) * ceiling(operands.query_count, tile.vectors * width)
    return (generate("cpu/attention", parameters, (1, walks), work(layer), kernel=kernel),)


def _one_query(node: Node, layer: Attention, context: Context) -> tuple[Launch]:
    parameters, width = Parameters(context), context.target.vector_width
    kernel = OneQuery(Operands.of(node, parameters, width, width, 1), CHUNK, width)
    return (generate("cpu/attention_row", parameters, (1, batches(layer)), work(layer), kernel=kernel),)
