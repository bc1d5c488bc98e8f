"""Lowers a product with a few rows on a GPU, from the packed weights that the tiles of other plans read too."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from armnn_cl.compiler.fusion.norms import FEW_ROWS
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Launch, Parameter, Parameters, generate
from armnn_cl.compiler.ops.convolution import float_layout, read_weights
from armnn_cl.compiler.ops.product import Product, arithmetic, weighted_epilogue
from armnn_cl.compiler.ops.prologues import StagedRow, can_stage
from armnn_cl.compiler.ops.teams import MIN_SHARE
from armnn_cl.compiler.ops.unpacking import Unpacking
from armnn_cl.compiler.ops.weight_layout import WeightLayout
from armnn_cl.compiler.ops.window import finish_weighted
from armnn_cl.ir.sizes import is_open

LONG = 64  # terms of a sum that is worth a work-group's barriers
WAVES = 4  # launches of `busy_items` that it takes to hide the latency of memory


@dataclass(frozen=True)
class MatrixVector:
    """What `matrix_vector.mako` takes. The `team` shares each sum, and a member takes `step` inputs at a time."""

    layout: WeightLayout
    input: Parameter
    weights: Parameter
    step: int
    team: int
    packed: Unpacking | None
    staged: StagedRow | None

    @property
    def block_vectors(self) -> int:
        """The vectors of columns in a block of weights, and so in a work-group."""
        return self.layout.slots * self.layout.lanes

    def block_index(self, vector: int, block: str) -> str:
        """Return the index of the work-item's scales for a block of packed weights."""
        return f"(numbers + {block} * {self.layout.loads(1)}) * {self.layout.width}"


def matrix_vector(
    step: Step, context: Context, product: Product, normalizes: bool = False
) -> Iterator[tuple[Candidate, bool]]:
    """Yield the candidate, if the product has a few rows, and whether it beats the tiles.

    One that `normalizes` does the step's prologue too.
    """
    node, target = step.chain[0], context.target
    few_rows = not is_open(product.rows) and product.rows <= FEW_ROWS
    if not few_rows or target.serial or arithmetic(step, context) == "integer" or product.window or product.parts > 1:
        return
    layout = float_layout(step, context, product)
    inputs, vectors = layout.inputs if product.packed else math.gcd(product.depth, 4), layout.slots * layout.lanes
    if inputs < layout.inputs or vectors > min(target.limits.group_size, target.limits.group_sides[0]):
        return
    idle = WAVES * target.busy_items * target.compute_units // (product.rows * layout.blocks * vectors)
    wanted = min(max(idle, target.warp // vectors), product.depth // inputs // MIN_SHARE, target.team)
    most = min(wanted, min(4 * target.team, target.limits.group_size) // vectors, target.limits.group_sides[1])
    team = 1 << max(most, 1).bit_length() - 1
    if normalizes and (team == 1 or not can_stage(step, context, vectors * team, layout.width)):
        return

    def launches() -> tuple[Launch]:
        parameters, epilogue = Parameters(context), weighted_epilogue(step, context, product, layout.width)
        finish_weighted(epilogue, node)
        staged = StagedRow.of(step, parameters, vectors * team) if normalizes else None
        source = staged.source if staged else parameters.read("input", node.inputs[0])
        weights, packed = read_weights(parameters, product, layout)
        kernel = MatrixVector(layout, source, weights, inputs, team, packed, staged)
        items, work = (layout.blocks * vectors, product.rows * team), node.layer.flops(node)
        group = (vectors, team) if team > 1 else None
        return (generate("matrix_vector", parameters, items, work, group, kernel=kernel, epilogue=epilogue.complete()),)

    yield (
        Candidate(f"{'normalizing ' * normalizes}matrix-vector, team of {team}", launches),
        product.depth >= LONG and team > 1,
    )
