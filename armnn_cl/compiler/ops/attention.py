"""Lowers fused attention, whose scores never reach a tensor."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from armnn_cl.compiler.fusion import Attention, Strided
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Launch, Parameter, Parameters, lowers
from armnn_cl.compiler.ops.product import LOAD_COST, typical_rows
from armnn_cl.compiler.ops.teams import in_teams
from armnn_cl.compiler.strides import offset_terms
from armnn_cl.ir.sizes import (
    ceiling,
    known_divisor,
    known_equal,
)
from armnn_cl.placement.targets import Tile

CHUNK = 64  # keys whose scores are held at once, at least


@dataclass(frozen=True)
class Matrices:
    """Where an operand's matrices lie in a buffer. `unit` neighbours along a row can be loaded as one."""

    buffer: Parameter
    start: Parameter
    terms: list[tuple[int, int | None, int]]
    row_stride: int
    column_stride: int
    unit: int


@lowers(Attention)
def lower_attention(step: Step, context: Context) -> Iterator[Candidate]:
    """The cheapest tile first, with each size of team. Working alone needs no local memory, and comes last."""
    layer, target = step.chain[0].layer, context.target
    assert isinstance(layer, Attention)
    queries, width = typical_rows(layer.queries.shape[-2]), target.vector_width

    def cost(tile: Tile) -> float:
        return ceiling(queries, tile.vectors * width) * (tile.vectors + LOAD_COST * (1 + tile.vectors / tile.rows))

    most = min(target.team // 2, target.limits.group_size, target.limits.group_sides[0])
    for team in dict.fromkeys([1 << max(most // part, 1).bit_length() - 1 for part in (1, 2)] + [1]):
        for tile in sorted(target.tiles["attention"], key=cost):
            chunk = max(CHUNK // tile.rows, team) * tile.rows
            held = layer.queries.shape[-1] + layer.values.shape[-1] + tile.rows + chunk + 3 * team
            if team == 1 or 4 * held * tile.vectors * width <= target.limits.local_bytes:
                make = functools.partial(_launches, step, context, tile, team, chunk)
                yield Candidate(f"{tile.rows}x{tile.vectors * width}, team of {team}", make)


def _launches(step: Step, context: Context, tile: Tile, team: int, chunk: int) -> tuple[Launch]:
    node, parameters, width = step.chain[0], Parameters(context), context.target.vector_width
    layer = node.layer
    assert isinstance(layer, Attention)

    def matrices(buffer: Parameter, view: Strided, most: int) -> Matrices:
        unit = (
            known_divisor(most, view.shape[-1], view.start, *view.strides[:-1])
            if known_equal(view.strides[-1], 1)
            else 1
        )
        terms, start = (
            offset_terms(view.shape[:-2], view.strides[:-2]),
            parameters.integer(f"{buffer}_start", view.start),
        )
        return Matrices(buffer, start, terms, view.strides[-2], view.strides[-1], unit)

    fields: dict[str, Any] = {
        "queries": matrices(parameters.read("queries", node.inputs[0]), layer.queries, 4),
        "keys": matrices(parameters.read("keys", node.inputs[1]), layer.keys, tile.depth),
        "values": matrices(parameters.read("values", node.inputs[2]), layer.values, math.gcd(tile.depth, tile.rows)),
        "output": matrices(parameters.write("output", node.output), layer.result, math.gcd(4, tile.rows)),
        "masks": [
            (
                matrices(parameters.read(f"mask{index}", tensor), mask.view, 1),
                None if mask.fill is None else parameters.real(f"fill{index}", mask.fill),
                mask.where,
            )
            for index, (tensor, mask) in enumerate(zip(node.inputs[3:], layer.masks, strict=True))
        ],
    }
    parameters.real("scale", layer.scale)
    (*batches, queries, depth), (keys, results) = layer.queries.shape, layer.values.shape[-2:]
    fields |= {"query_count": queries, "key_count": keys, "depth": depth, "results": results}
    fields |= {"tile": tile, "chunk": chunk, "width": width, "zeroes_undefined": layer.zeroes_undefined}
    walks = math.prod(batches) * ceiling(queries, tile.vectors * width)
    work = 2 * math.prod(batches) * queries * keys * (depth + results)
    return in_teams("attention", parameters, team, walks, work, **fields)
