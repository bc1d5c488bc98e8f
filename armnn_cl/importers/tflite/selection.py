"""Converters for the operators that select a number of elements that data decides."""

from armnn_cl import layers
from armnn_cl.importers.staging import likely_counts
from armnn_cl.importers.tflite.operator import Expansion, NotUnderstoodError, Operator, Outcome, Results, converts
from armnn_cl.importers.tflite.views import move, relabelled, single_size
from armnn_cl.ir.graph import infer, require
from armnn_cl.ir.tensor import DataType, Tensor, TensorInfo
from armnn_cl.layers.geometry import require_rank
from armnn_cl.passes.folding import add_or_fold


def _found(operator: Operator, layer: layers.NonZero | layers.Unique) -> Results:
    """Add a layer that fills tensors of the largest size, and says in its last result how much of them it used."""
    inputs: Results = [operator[0]]
    if operator[0].quantized:  # LiteRT looks at the stored values
        inputs = operator.add_inner(layers.Cast(), operator[0], like=[TensorInfo((), DataType.Signed32)])
    return add_or_fold(operator.network, layer, inputs, infer(layer, inputs, operator.name), operator.name)


def _truncated(operator: Operator, axis: int) -> Tensor:
    """Return the first input, cut to the count in the second."""
    (count,) = operator.sizes(1, "count", *likely_counts(operator[0].shape[axis]))
    return operator.add_inner(layers.Truncate(count=count, axis=axis), operator[0])[0]


@converts("WHERE")
def _where(operator: Operator) -> Outcome:
    require(operator[0].shape, "its condition is a scalar; must have an axis")
    return Expansion(_places, kept=_found(operator, layers.NonZero()))


def _places(operator: Operator) -> Results:
    return move(operator, layers.Transpose(permutation=(1, 0)), _truncated(operator, 1))


@converts("UNIQUE")
def _unique(operator: Operator, *, idx_out_type: int = 0) -> Outcome:
    """The second result's own type says the same as `idx_out_type`."""
    require_rank("input", operator[0], 1)
    require(len(operator.declared) == 2, f"it has {len(operator.declared)} outputs; must have 2")
    firsts, kinds, _, count = _found(operator, layers.Unique(ascending=False))
    (kinds,) = operator.add_inner(layers.Cast(), kinds, like=[operator.declared[1].info])
    return Expansion(_distinct, kept=[firsts, count, operator[0], kinds])


def _distinct(operator: Operator) -> Results:
    (values,) = operator.add_inner(layers.Gather(), operator[2], _truncated(operator, 0))
    is_alike = values.info.quantization == operator.declared[0].info.quantization
    return [values if is_alike else relabelled(operator, values, values.shape, 0), operator[3]]


@converts("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def _non_max_suppression(operator: Operator) -> Results:
    """The results are as long as the limit, whatever is found. V5 adds a sigma to the inputs, and gives the scores."""
    is_soft = operator.record.name.endswith("5")
    inputs = [operator[index] for index in (0, 1, 3, 4, 5)[: 4 + is_soft]]
    if any(tensor.data_type != DataType.Float32 for tensor in inputs):
        raise NotUnderstoodError("its boxes, scores and thresholds are not all Float32")
    layer = layers.SoftNonMaxSuppression(max_detections=single_size(operator, 2, "max_output_size", 10))
    indices, scores, count = add_or_fold(
        operator.network, layer, inputs, infer(layer, inputs, operator.name), operator.name
    )
    return [indices, scores, count] if is_soft else [indices, count]
