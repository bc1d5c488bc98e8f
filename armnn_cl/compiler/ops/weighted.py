"""Chooses among the algorithms for a layer that sums products with weights."""

import math
from collections.abc import Iterator
from dataclasses import replace

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, lowers
from armnn_cl.compiler.ops.convolution import tiled
from armnn_cl.compiler.ops.inner_products import inner_products
from armnn_cl.compiler.ops.line_winograd import line_scratch, line_winograd
from armnn_cl.compiler.ops.matmul import lower_matmul
from armnn_cl.compiler.ops.matrix_vector import matrix_vector
from armnn_cl.compiler.ops.product import Product, arrange
from armnn_cl.compiler.ops.prologues import behind_prologue
from armnn_cl.compiler.ops.staged import staged
from armnn_cl.compiler.ops.winograd import picture_scratch, winograd
from armnn_cl.compiler.scratch import needs_scratch
from armnn_cl.ir.graph import Node
from armnn_cl.ir.sizes import (
    has_open_length,
    is_product_of_symbols,
)
from armnn_cl.ir.tensor import TensorInfo
from armnn_cl.layers import BatchMatMul, Convolution2d, FullyConnected
from armnn_cl.layers.convolution import Grouped


@lowers(FullyConnected, BatchMatMul)
def lower_matrices(step: Step, context: Context) -> Iterator[Candidate]:
    """Rows times one constant matrix are a convolution, whose weights can be packed."""
    if step.prologue:
        return _with_prologue(step, context)
    node = step.chain[0]
    layer, (_, weights, *bias) = node.layer, node.inputs
    rows = not isinstance(layer, BatchMatMul) or not layer.transpose_input
    packed = rows and all(x.value is not None for x in (weights, *bias)) and math.prod(weights.shape[:-2]) == 1
    return (lower_convolution if packed else lower_matmul)(step, context)


def _with_prologue(step: Step, context: Context) -> Iterator[Candidate]:
    """The kernel that normalizes its own input comes first, if the plain one would."""
    product = arrange(step.chain[0])
    yield from (candidate for candidate, wins in matrix_vector(step, context, product, normalizes=True) if wins)
    yield from behind_prologue(step, context, lower_convolution(step, context), next(tiled(step, context, product)))


@lowers(Grouped)
def lower_convolution(step: Step, context: Context) -> Iterator[Candidate]:
    """The special algorithms that should win, then the tiled products, then those that only a timing could justify."""
    product = arrange(step.chain[0])
    if _is_one_row(step.chain[0], product):
        product = replace(product, rows=1)
    special = [*winograd(step, context), *line_winograd(step, context), *matrix_vector(step, context, product)]
    if not product.packed:  # this and the staged tiles need the weights as floats
        special += inner_products(step, context, product)
    yield from (candidate for candidate, wins in special if wins)
    yield from () if product.packed else staged(step, context, product)
    yield from tiled(step, context, product)
    yield from (candidate for candidate, wins in special if not wins)


@needs_scratch(Convolution2d)
def _describe_scratch(node: Node, context: Context) -> list[TensorInfo]:
    return picture_scratch(node, context) or line_scratch(node, context)


def _is_one_row(node: Node, product: Product) -> bool:
    """Tell one row from many by a guard, which pays: a decoder's token and a batch of one get plans of their own."""
    is_picture = isinstance(node.layer, Grouped) and has_open_length(product.rows)
    return not product.window and not is_picture and is_product_of_symbols(product.rows) and product.rows == 1
