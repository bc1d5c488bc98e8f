"""Lowers the products with too few rows or columns to fill a tile. Their vectors lie along the depth."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Launch, Parameters
from armnn_cl.compiler.ops.product import Product, weighted_epilogue, without_denormals
from armnn_cl.compiler.ops.teams import in_teams, team_sizes
from armnn_cl.compiler.ops.window import finish_weighted
from armnn_cl.ir.sizes import (
    ceiling,
    is_open,
    typical,
)

FEW = 4  # rows or columns; also the most columns that a team takes
LONG = 256  # terms of a sum that is worth a team's barriers


def inner_products(step: Step, context: Context, product: Product) -> Iterator[tuple[Candidate, bool]]:
    """The candidate, if the product is thin, and whether it should beat the tiles."""
    node, target = step.chain[0], context.target
    lanes, terms = math.gcd(product.depth, target.vector_width), product.taps * product.depth
    few_rows = not context.shares_weights and not target.serial and not is_open(product.rows) and product.rows <= FEW
    if product.parts > 1 or not product.planar or lanes < FEW or not (few_rows or product.columns <= FEW):
        return
    width = min(context.width(product.columns), FEW)
    walks = product.rows * ceiling(product.columns, width)
    team = team_sizes(context, walks, product.depth // lanes)[0]
    if team > 1 and product.depth // lanes >= target.warp:  # a smaller team would leave lanes of its warp idle
        team = max(team, min(target.warp, target.limits.group_size, target.limits.group_sides[0]))
    if target.serial:  # a CPU's 8-bit products already take four inputs a lane
        wins = not node.inputs[0].quantized and FEW * product.columns <= lanes <= terms // 2
    else:
        wins = team > 1 and terms >= LONG and typical(walks) < target.busy_items * target.compute_units

    def launches() -> tuple[Launch]:
        parameters, source = Parameters(context), node.inputs[0]
        if not source.quantized:
            half = context.half_arithmetic and context.stored(source) == np.float16
            weights = without_denormals(product.filters.astype(np.float16 if half else np.float32))
        else:
            weights = (
                (product.filters - product.zeros[:, None]).astype(np.int16) if product.zeros.any() else product.filters
            )
        epilogue = weighted_epilogue(step, context, product, width)
        finish_weighted(epilogue, node)
        fields: dict[str, Any] = {
            "input": parameters.read("input", source),
            "weights": parameters.read("weights", weights),
            "zero": parameters.integer("zero", source.quantization.zero_point) if source.quantized else None,
        }
        fields |= {"product": product, "lanes": lanes, "epilogue": epilogue.complete()}
        return in_teams("inner_products", parameters, team, walks, node.layer.flops(node), **fields)

    yield Candidate(f"inner products, team of {team}", launches), wins
