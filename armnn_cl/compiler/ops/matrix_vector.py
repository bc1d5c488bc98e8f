"""Lowers a product with a few rows on a GPU, from the packed weights that the tiles of other plans read too."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Launch, Parameters
from armnn_cl.compiler.ops.convolution import arithmetic, packed_weights, weighted_epilogue
from armnn_cl.compiler.ops.product import FEW_ROWS, Product, ranked_tiles
from armnn_cl.compiler.ops.teams import in_teams, team_sizes
from armnn_cl.compiler.ops.window import finish_weighted
from armnn_cl.ir.sizes import (
    ceiling,
    is_open,
)

LONG = 256  # terms of a sum that is worth a work-group's barriers


def matrix_vector(step: Step, context: Context, product: Product) -> Iterator[tuple[Candidate, bool]]:
    """Yield the candidate, if the product has a few rows in a model with open sizes, and whether it beats the tiles."""
    node, target, mode = step.chain[0], context.target, arithmetic(step, context)
    few_rows = context.shares_weights and not is_open(product.rows) and product.rows <= FEW_ROWS
    if not few_rows or target.serial or mode == "integer" or product.window or product.parts > 1:
        return
    width = context.width(product.columns)
    tile = ranked_tiles(product, context, mode, width)[0]
    lanes, walks = min(tile.depth, 4), product.rows * ceiling(product.columns, width)
    team = team_sizes(context, 1, product.depth // lanes)[0]

    def launches() -> tuple[Launch]:
        parameters, dtype = Parameters(context), np.dtype(np.float16 if mode == "half" else np.float32)
        epilogue = weighted_epilogue(step, context, product, width)
        finish_weighted(epilogue, node)
        fields: dict[str, Any] = {
            "input": parameters.read("input", node.inputs[0]),
            "weights": parameters.read(
                "weights", packed_weights(context, product.filters, product, width, tile, dtype)
            ),
        }
        fields |= {"product": product, "vectors": tile.vectors, "lanes": lanes, "epilogue": epilogue.complete()}
        return in_teams("matrix_vector", parameters, team, walks, node.layer.flops(node), **fields)

    yield Candidate(f"matrix-vector, team of {team}", launches), product.depth >= LONG
