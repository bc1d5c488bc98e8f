"""The operators whose results have a size that depends on data."""

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.onnx.operator import Operator, Results, converts, truncated
from armnn_cl.ir.graph import require
from armnn_cl.ir.sizes import known_at_least, maximum, minimum
from armnn_cl.ir.tensor import Tensor
from armnn_cl.layers.geometry import checked_axis, require_rank


def _along(operator: Operator, axis: int | None) -> tuple[Tensor, int]:
    """The input and the axis to select along. Without an axis, the input is flattened."""
    if axis is None:
        return operator.reshaped(operator[0], (operator[0].size,)), 0
    return operator[0], checked_axis(axis, operator[0])


@converts("NonZero")
def _non_zero(operator: Operator) -> Results:
    places, count = operator.add_all(layers.NonZero(), [operator[0]])
    return truncated(count, {places: 1}, [places])


@converts("Compress")
def _compress(operator: Operator, *, axis: int | None = None) -> Results:
    (source, axis), condition = _along(operator, axis), operator[1]
    require_rank("condition", condition, 1)
    if not known_at_least(source.shape[axis], condition.size):
        used = minimum(source.shape[axis], condition.size)
        condition = operator.inner(layers.Slice(begin=(0,), size=(used,)), condition)
    places, count = operator.add_all(layers.NonZero(), [condition], name=f"{operator.name}/NonZero")
    picked = operator.add(layers.Gather(axis=axis), source, operator.reshaped(places, condition.shape))
    return truncated(count, {picked: axis}, [picked])


@converts("Unique")
def _unique(operator: Operator, *, axis: int | None = None, sorted: int = 1) -> Results:
    source, axis = _along(operator, axis)
    firsts, kinds, counts, count = operator.add_all(layers.Unique(axis=axis, ascending=bool(sorted)), [source])
    values = operator.inner(layers.Gather(axis=axis), source, firsts)
    results = [tensor for index, tensor in enumerate((values, firsts, kinds, counts)) if operator.gives(index)]
    return truncated(count, {values: axis, firsts: 0, counts: 0}, results)


@converts("NonMaxSuppression")
def _non_max_suppression(operator: Operator, *, center_point_box: int = 0) -> Results:
    limits = operator.sizes(2) if operator.has(2) else (0,)
    require(len(limits) == 1, f"max_output_boxes_per_class is {limits}; must be one number")
    layer = layers.NonMaxSuppression(detections_per_class=maximum(limits[0], 0), centred=bool(center_point_box))
    overlap = operator[3] if operator.has(3) else operator.constant(0, np.float32)
    lowest = [operator[4]] if operator.has(4) else []
    found, count = operator.add_all(layer, [operator[0], operator[1], overlap, *lowest])
    return truncated(count, {found: 0}, [found])
