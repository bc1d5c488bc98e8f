"""Lowers many rows times packed weights for a CPU runtime, where unpacking would cost each tile half as much again."""

from dataclasses import dataclass, replace

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Context, Launch, Parameter, Parameters, generate
from armnn_cl.compiler.ops.product import Product, blocked_weights, weighted_epilogue
from armnn_cl.compiler.ops.unpacking import Unpacking, read_packed
from armnn_cl.compiler.ops.window import finish_weighted
from armnn_cl.ir.sizes import ceiling, maximum
from armnn_cl.ir.tensor import Array
from armnn_cl.placement.targets import Tile

STRETCH_BYTES = 1 << 15  # of unpacked weights, which lie on the stack
PANEL_TILES = 24


@dataclass(frozen=True)
class PackedProduct:
    """What `cpu/packed_product.mako` takes. A `stretch` is the part of the depth that is unpacked at a time."""

    product: Product
    tile: Tile
    input: Parameter
    packed: Unpacking
    stretch: int
    panel_rows: int
    most_tiles: int = PANEL_TILES

    def block_index(self, vector: int, number: str) -> str:
        """Return the index of a vector's scales for a block along the depth."""
        return scales_index(self.packed, self.tile, vector, number)


def read_blocks(parameters: Parameters, product: Product, width: int, tile: Tile) -> Unpacking:
    """Add a product's packed weights, in the order in which a CPU's tile reads them."""

    def arranged(entries: Array) -> Array:
        sizes = replace(product, taps=entries.shape[1], depth=entries.shape[2])
        return blocked_weights(entries, sizes, width, tile.vectors, 1)

    assert product.packed
    return read_packed(parameters, product.packed, arranged, width, product.taps)


def scales_index(packed: Unpacking, tile: Tile, vector: int, number: str) -> str:
    """Return where `read_blocks` puts the scales of a vector of the columns' `block`, for a block along the depth."""
    return f"((block * {packed.blocks} + {number}) * {tile.vectors} + {vector}) * {packed.width}"


def packed_product(step: Step, context: Context, product: Product, width: int, tile: Tile) -> tuple[Launch]:
    """Return the launch, whose panels are about equally high."""
    node, parameters = step.chain[0], Parameters(context)
    source, packed = parameters.read("input", node.inputs[0]), read_blocks(parameters, product, width, tile)
    words = ceiling(product.depth, packed.codes)
    stretches = ceiling(4 * words * packed.codes * tile.vectors * width, STRETCH_BYTES)
    tiles = ceiling(product.rows, tile.rows)
    panel_rows = maximum(ceiling(tiles, maximum(ceiling(tiles, PANEL_TILES), 1)), 1) * tile.rows
    kernel = PackedProduct(product, tile, source, packed, ceiling(words, stretches) * packed.codes, panel_rows)
    epilogue = weighted_epilogue(step, context, product, width)
    finish_weighted(epilogue, node)
    items, work = (
        (ceiling(product.columns, tile.vectors * width), ceiling(product.rows, panel_rows)),
        node.layer.flops(node),
    )
    launch = generate("cpu/packed_product", parameters, items, work, kernel=kernel, epilogue=epilogue.complete())
    return (replace(launch, group=(1, 1)),)  # a driver may give each work-item of a group its own arrays
