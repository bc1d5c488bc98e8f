"""Lowers fused attention, whose scores never reach a tensor."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from armnn_cl.compiler.cpu import attention as cpu
from armnn_cl.compiler.fusion import Attention
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Launch, Parameters, generate, lowers
from armnn_cl.compiler.ops.attention_operands import Operands, batches, work
from armnn_cl.compiler.ops.product import typical_rows
from armnn_cl.compiler.template_functions import scaled
from armnn_cl.ir.graph import Node
from armnn_cl.ir.sizes import ceiling, is_open, known_multiple, typical
from armnn_cl.placement.targets import Target, Tile

QUERIES = 4  # of a work-item's tile, which are the lanes of its vectors
SIDE = 4  # of a square of work-items whose loads touch no more cache lines than they fill
KEYS_EACH = 2  # that a work-item scores between two barriers, when a work-group has one query


@dataclass(frozen=True)
class TiledAttention:
    """What `attention.mako` takes.

    A work-group has `blocks` blocks of four queries, and `members` work-items for each. A member scores `rows` keys of
    each chunk, and then sums `rows` columns of the values.
    """

    operands: Operands
    rows: int
    blocks: int
    members: int

    @property
    def alone(self) -> bool:
        """Whether a work-item needs no others, and so no local memory."""
        return self.blocks * self.members == 1

    @property
    def ragged(self) -> bool:
        """Whether a member's keys may run past the last one."""
        return not known_multiple(self.operands.key_count, self.rows)

    @property
    def key_size(self) -> int:
        """The bytes of one element of a key."""
        return 2 if self.operands.keys.buffer.ctype == "half" else 4

    def key_pointer(self, row: int) -> str:
        """Return the C pointer into a member's key. Its first key is `at` bytes in, and the final one `last`."""
        keys = self.operands.keys
        offset = scaled("at", 1, row * keys.row_stride * self.key_size)
        return f"AT_BYTE({keys.buffer.ctype}, keys, {f'min({offset}, last)' if self.ragged and row else offset})"


@dataclass(frozen=True)
class RowAttention:
    """What `attention_row.mako` takes.

    A work-group has one query. All its work-items score a `chunk` of keys. Then each of `slices` of the chunk has
    `lanes` work-items, which share out the vectors of a value.
    """

    operands: Operands
    lanes: int
    slices: int
    chunk: int

    @property
    def alone(self) -> bool:
        """Whether a work-item needs no others, and so no local memory."""
        return self.lanes * self.slices == 1


@lowers(Attention)
def lower_attention(step: Step, context: Context) -> Iterator[Candidate]:
    """Yield the most promising work-groups first. Working alone needs no local memory, and comes last."""
    node, target = step.chain[0], context.target
    layer = node.layer
    assert isinstance(layer, Attention)
    if target.serial:
        yield from cpu.attention(node, layer, context)
    elif layer.angles or (not is_open(layer.queries.shape[-2]) and layer.queries.shape[-2] < QUERIES):
        most = min(2 * target.team, target.limits.group_size, target.limits.group_sides[0])
        for size in dict.fromkeys(1 << max(most // part, 1).bit_length() - 1 for part in (1, 2, most)):
            yield Candidate(f"by query, in {size}", functools.partial(_by_query, node, layer, context, size))
    else:
        for tile, blocks, members in _shapes(layer, target):
            label = f"{tile.rows}x{QUERIES}" + (", team of 1" if blocks * members == 1 else f" in {blocks}x{members}")
            yield Candidate(label, functools.partial(_tiled, node, layer, context, tile, blocks, members))


def _shapes(layer: Attention, target: Target) -> Iterator[tuple[Tile, int, int]]:
    """Yield each tile with the blocks and members of the work-groups that suit it."""
    limits, depth, results = target.limits, layer.queries.shape[-1], layer.values.shape[-1]
    all_blocks = typical(batches(layer)) * ceiling(typical_rows(layer.queries.shape[-2]), QUERIES)

    def members_for(tile: Tile) -> int:
        """Each has a tile of the results, if there are enough to go round."""
        return min(ceiling(results, tile.rows * SIDE) * SIDE, limits.group_sides[1], limits.group_size)

    def fits(tile: Tile, blocks: int, members: int) -> bool:
        vectors = blocks * (depth + results + members * (tile.rows + 3))
        small = blocks * members <= limits.group_size and blocks <= limits.group_sides[0]
        return small and 4 * QUERIES * vectors <= limits.local_bytes and blocks * members > 1

    busy = target.busy_items * target.compute_units

    def rank(tile: Tile) -> tuple[int, int]:
        """A large tile comes last if it leaves members without results, or spills for an open count of keys."""
        too_large = tile.rows * SIDE > results or is_open(layer.values.shape[-2])
        return tile.rows * too_large, -min(all_blocks * members_for(tile), busy)

    tiles = sorted(target.tiles["attention"], key=rank)
    for tile in tiles:
        members = members_for(tile)
        usual = max(SIDE, target.warp // math.gcd(members, target.warp))
        sides = [blocks for blocks in dict.fromkeys((usual, 2 * usual, 2, 1)) if fits(tile, blocks, members)]
        yield from ((tile, blocks, members) for blocks in sides[:2])
    yield min(tiles), 1, 1


def _tiled(node: Node, layer: Attention, context: Context, tile: Tile, blocks: int, members: int) -> tuple[Launch]:
    parameters = Parameters(context)
    operands = Operands.of(node, parameters, tile.depth, tile.rows, QUERIES)
    kernel = TiledAttention(operands, tile.rows, blocks, members)
    items = (ceiling(operands.query_count, blocks * QUERIES) * blocks, batches(layer) * members)
    group = None if kernel.alone else (blocks, members)
    return (generate("attention", parameters, items, work(layer), group, kernel=kernel),)


def _by_query(node: Node, layer: Attention, context: Context, size: int) -> tuple[Launch]:
    parameters, width = Parameters(context), context.target.vector_width
    operands = Operands.of(node, parameters, width, width, 1)
    lanes = min(1 << (operands.results // operands.values.unit - 1).bit_length(), size)
    kernel = RowAttention(operands, lanes, size // lanes, KEYS_EACH * size)
    items, group = (size, batches(layer) * operands.query_count), None if kernel.alone else (size, 1)
    return (generate("attention_row", parameters, items, work(layer), group, kernel=kernel),)
