"""Transforms 8-bit filters for Winograd's algorithm in each run, since as constants they would be 16 times as large."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from armnn_cl.compiler.kernel import Context, Launch, Parameter, Parameters, generate
from armnn_cl.compiler.ops.toom_cook import combination, matrices
from armnn_cl.ir.packed import Packed
from armnn_cl.ir.tensor import Array, Tensor

TAPS = 9
WIDEST_BLOCK = 128  # of the columns to which a product's layout rounds up


@dataclass(frozen=True)
class FilterTransform:
    """What `winograd_filters.mako` takes. Each tap has `count` codes, and each product gets as many weights."""

    matrix: list[list[float]]
    width: int
    count: int
    codes: Parameter
    output: Parameter

    def combination(self, row: int, names: Sequence[str]) -> str:
        """Return the C expression for the product of a row of the matrix with these values."""
        return combination(self.matrix[row], names)


def is_transformable(packed: Packed) -> bool:
    """Return whether the filters are bytes around their middle, with one finite scale for each."""
    centred = packed.bits == 8 and bool(np.all(packed.zeros == (0 if packed.signed else 128)))
    return centred and packed.scales[0].size == 1 and bool(np.isfinite(packed.scales).all())


def room(packed: Packed, side: int) -> int:
    """Return a bound on the number of transformed weights, in any product's layout."""
    return (side + 2) ** 2 * (len(packed) + WIDEST_BLOCK) * packed.shape[-1]


def taps_as_filters(packed: Packed, side: int) -> Array:
    """Return filters whose first nine groups are the taps' codes. Lowering them puts the codes into the right order."""
    filters = np.zeros(((side + 2) ** 2, len(packed), packed.shape[-1]), np.float32)
    filters[:TAPS] = packed.integers().reshape(len(packed), TAPS, -1).swapaxes(0, 1)
    filters[:TAPS] -= 0 if packed.signed else 128
    return filters.reshape(-1, 1, 1, packed.shape[-1])


def with_filter_transform(product: Launch, context: Context, side: int, scratch: Tensor) -> tuple[Launch, Launch]:
    """Return the transform into `scratch`, and the product of `taps_as_filters` with that as its weights."""
    (weights,) = (parameter for parameter in product.parameters if parameter.name == "weights")
    planes, parameters = np.reshape(np.asarray(weights.value), ((side + 2) ** 2, -1)), Parameters(context)
    assert weights.kind == "read"
    assert planes.size <= scratch.size
    count, matrix = planes.shape[1], matrices(side, 3)[1]
    width = math.gcd(count, context.target.vector_width) if context.target.serial else 1
    codes, output = parameters.read("codes", planes[:TAPS].astype(np.int8)), parameters.write("output", scratch)
    kernel = FilterTransform(matrix.tolist(), width, count, codes, output)
    flops = 2 * int(np.count_nonzero(matrix)) * sum(matrix.shape) * count
    transform = generate("winograd_filters", parameters, (count // width, 1), flops, kernel=kernel)
    arguments = tuple(replace(x, value=scratch) if x is weights else x for x in product.parameters)
    return replace(transform, moved_bytes=TAPS * count + planes.nbytes), replace(product, parameters=arguments)
