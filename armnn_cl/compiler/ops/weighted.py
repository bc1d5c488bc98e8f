"""Chooses among the algorithms for a layer that sums products with weights."""

import math
from collections.abc import Iterator

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, lowers
from armnn_cl.compiler.ops.convolution import staged, tiled
from armnn_cl.compiler.ops.inner_products import inner_products
from armnn_cl.compiler.ops.matmul import lower_matmul
from armnn_cl.compiler.ops.product import arrange
from armnn_cl.compiler.ops.winograd import winograd
from armnn_cl.layers import BatchMatMul, FullyConnected
from armnn_cl.layers.convolution import Grouped


@lowers(FullyConnected, BatchMatMul)
def lower_matrices(step: Step, context: Context) -> Iterator[Candidate]:
    """Rows times one constant matrix are a convolution, whose weights can be packed."""
    node = step.chain[0]
    layer, (_, weights, *bias) = node.layer, node.inputs
    rows = not isinstance(layer, BatchMatMul) or not layer.transpose_input
    packed = rows and math.prod(weights.shape[:-2]) == 1 and all(x.value is not None for x in (weights, *bias))
    return (lower_convolution if packed else lower_matmul)(step, context)


@lowers(Grouped)
def lower_convolution(step: Step, context: Context) -> Iterator[Candidate]:
    """The special algorithms that should win, then the tiled products, then those that only a timing could justify."""
    product = arrange(step.chain[0])
    special = [*winograd(step, context), *inner_products(step, context, product)]
    yield from (candidate for candidate, wins in special if wins)
    yield from staged(step, context, product)
    yield from tiled(step, context, product)
    yield from (candidate for candidate, wins in special if not wins)
