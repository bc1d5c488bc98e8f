"""What Winograd's algorithms for pictures and for lines share: Toom and Cook's transforms, and the product between."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.polynomial.polynomial import polyfromroots, polyval, polyvander

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Context, Launch
from armnn_cl.compiler.ops.convolution import tiled
from armnn_cl.compiler.ops.product import arrange
from armnn_cl.compiler.ops.staged import staged
from armnn_cl.ir.graph import Node
from armnn_cl.ir.tensor import Array, Tensor
from armnn_cl.layers import Convolution2d

# By the number of products: the points at which the polynomials are evaluated, besides infinity. They are exact in
# binary, and round several times less than 1 and 2 do.
POINTS = {
    4: (0, 1, -1),
    6: (0, 0.625, -0.625, 1.5, -1.5),
    7: (0.5, -0.5, 1, -1, 2, -2),
    8: (0, 0.5, -0.5, 1, -1, 2, -2),
}


@functools.cache
def matrices(results: int, taps: int) -> tuple[Array, Array, Array]:
    """Return the transforms of a line of inputs, of a filter, and of a line of products."""
    points = np.array(POINTS[results + taps - 1], np.float64)
    bases = [polyfromroots(np.delete(points, index)) for index in range(len(points))]
    norms = np.array([polyval(point, basis) for point, basis in zip(points, bases, strict=True)])
    inputs = np.array([*(np.append(basis, 0) for basis in bases), polyfromroots(points)])
    filters = np.vstack([polyvander(points, taps - 1) / norms[:, None], np.eye(taps)[-1]])
    return inputs, filters, np.vstack([polyvander(points, results - 1), np.eye(results)[-1]]).T


def combination(factors: Sequence[float], names: Sequence[str]) -> str:
    """Return the C expression for the sum of these values, each times its factor."""
    terms = (
        f" {'+-'[factor < 0]} {f'{abs(factor)!r}f * ' if abs(factor) != 1 else ''}{name}"
        for factor, name in zip(factors, names, strict=True)
        if factor
    )
    return "".join(terms).removeprefix(" +").strip()


def product_of_tiles(
    node: Node, context: Context, layer: Convolution2d, filters: Array, buffers: Sequence[Tensor], tiles: int, rank: int
) -> Launch:
    """Return the grouped convolution from one scratch tensor to so many tiles of the other, by its `rank`-th kernel."""
    lengths = tiles + (filters.shape[2] - 1) * layer.dilation[1], tiles
    shaped = {
        Tensor(x.name, x.resized((1, 1, length, layer.groups * channels))): x
        for x, length, channels in zip(buffers, lengths, (filters.shape[-1], node.output.shape[-1]), strict=True)
    }
    source, result = shaped
    weights = Tensor(node.name, source.resized(filters.shape), filters)
    step = Step.of(Node(node.name, layer, (source, weights), (result,)))
    product = arrange(step.chain[0])
    candidates = [*staged(step, context, product), *tiled(step, context, product)]
    (launch,) = candidates[min(rank, len(candidates) - 1)].launches
    parameters = (replace(x, value=shaped[x.value]) if isinstance(x.value, Tensor) else x for x in launch.parameters)
    moved = source.nbytes + filters.nbytes + result.nbytes
    return replace(launch, parameters=tuple(parameters), moved_bytes=moved)
