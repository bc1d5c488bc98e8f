"""Linear interpolation of integers, as ONNX Runtime does it.

It drops each result's fraction, so a sum that falls a hair short of a whole number is a whole step less. The weights
and the order of the additions are therefore ONNX Runtime's, to the bit.
"""

import functools
import math
from collections.abc import Sequence

from armnn_cl import layers
from armnn_cl.importers.onnx.formulas import binary, cast
from armnn_cl.importers.onnx.operator import Operator
from armnn_cl.ir.tensor import DataType, Tensor
from armnn_cl.layers.resize_tables import FIXED_ONE, Axis, CornerTable, Method


def interpolated_axes(rank: int, changed: set[int]) -> range | None:
    """Return the axes along which ONNX Runtime interpolates when these change, or None where it refuses to."""
    forms = {2: [range(2)], 3: [range(3)], 4: [range(2, 4), range(1, 3)], 5: [range(2, 5)]}
    return next((axes for axes in forms.get(rank, ()) if changed.issubset(axes)), None)


def interpolated(operator: Operator, source: Tensor, axes: range, changes: Sequence[Axis], method: Method) -> Tensor:
    """Return `source` with these changes to some neighbouring axes."""
    before, old, after = source.shape[: axes.start], source.shape[axes.start : axes.stop], source.shape[axes.stop :]
    new, fixed = tuple(axis.new for axis in changes), bool(after) and source.dtype.itemsize == 1
    operator.reserve(2 ** len(axes), *new)
    tabulate = functools.partial(CornerTable, method=method, axes=tuple(changes))
    index_type = DataType.Signed32 if source.size < 2**31 else DataType.Signed64
    table = operator.inner(tabulate(content="Places", data_type=index_type))
    factors = operator.inner(tabulate(content="Weights", data_type=DataType.Signed32 if fixed else DataType.Float32))
    factors = operator.reshaped(factors, (*factors.shape, 1))
    flat = operator.reshaped(source, (math.prod(before), math.prod(old), math.prod(after)))
    corners = cast(operator, operator.add(layers.Gather(axis=1), flat, table), factors.dtype)
    # The products are stored before they are added, so that no device fuses the two and rounds only once.
    products = binary(operator, "Mul", corners, factors)
    terms = operator.add_all(
        layers.Splitter(sizes=(1,) * table.shape[0], axis=1), [products], name=f"{operator.name}/Split"
    )
    total = functools.reduce(functools.partial(binary, operator, "Add"), terms)
    if fixed:
        total = binary(operator, "Div", total, FIXED_ONE**2)
    return operator.reshaped(cast(operator, total, source.dtype), (*before, *new, *after))
