"""ONNX Runtime's rotary position embedding, spelled as exporters spell it: x * cos + rotate_half(x) * sin."""

from armnn_cl import layers
from armnn_cl.importers.onnx.contrib import check_inputs, microsoft, refuse_options, require_shape
from armnn_cl.importers.onnx.formulas import binary, cast, joined, part, unary, widened
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.ir.graph import require
from armnn_cl.ir.tensor import Tensor
from armnn_cl.layers.geometry import require_rank


def counted_from(operator: Operator, first: Tensor, length: int) -> Tensor:
    """Return a row of consecutive positions for each element of `first`."""
    return binary(operator, "Add", operator.reshaped(first, (first.size, 1)), operator.indices(length, first.dtype))


def _factors(operator: Operator, table: Tensor, positions: Tensor, interleaved: bool, heads_axis: int) -> Tensor:
    """Return a table's rows for the positions, with each number twice, since it serves both elements of a pair."""
    rows = widened(operator, operator.inner(layers.Gather(bounds="NonNegative"), table, positions))
    doubled = operator.inner(layers.Stack(axis=-1 if interleaved else -2), rows, rows)
    shape = [*positions.shape, 2 * table.shape[1]]
    shape.insert(heads_axis, 1)
    return operator.reshaped(doubled, shape)


def rotated(
    operator: Operator, heads: Tensor, heads_axis: int, positions: Tensor, tables: list[Tensor], interleaved: bool
) -> Tensor:
    """Rotate the first elements of each head, a pair for each column of the `tables` of cosines and sines.

    The `positions` have the axes (batch or 1, token), and the heads lie on axis 1 or 2 of four.
    """
    require_rank("cos_cache", tables[0], 2)
    require_shape("sin_cache", tables[1], tables[0].shape)
    (batch, *_, depth), tokens, width = heads.shape, heads.shape[3 - heads_axis], 2 * tables[0].shape[1]
    require(0 < width <= depth, f"cos_cache has {width // 2} columns; must have from 1 to {depth // 2}")
    require_rank("position_ids", positions, 2)
    fits = positions.shape[1] == tokens and positions.shape[0] in (batch, 1)
    require(fits, f"position_ids has the shape {positions.shape}; must be {(batch, tokens)}")
    cosines, sines = (operator.shared(_factors, table, positions, interleaved, heads_axis) for table in tables)
    values = widened(operator, part(operator, heads, -1, 0, width))
    pairs = operator.reshaped(values, (*values.shape[:-1], width // 2, 2)) if interleaved else values
    half = pairs.shape[-1] // 2
    first, second = (part(operator, pairs, -1, start, half) for start in (0, half))
    turned = operator.reshaped(joined(operator, -1, unary(operator, "Neg", second), first), values.shape)
    terms = binary(operator, "Mul", values, cosines), binary(operator, "Mul", turned, sines)
    result = cast(operator, operator.inner(layers.Addition(), *terms), heads.dtype)
    return result if width == depth else joined(operator, -1, result, part(operator, heads, -1, width, depth - width))


@converts(*microsoft("RotaryEmbedding"))
def _rotary_embedding(
    operator: Operator,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
    is_packed_batching: int = 0,
) -> Results:
    check_inputs(operator, "input position_ids cos_cache sin_cache", integers="position_ids")
    refuse_options(is_packed_batching=is_packed_batching)
    if scale != 1:
        raise NotUnderstoodError(f"it has the scale {scale}")
    source, positions, tables = operator[0], operator[1], [operator[2], operator[3]]
    require(len(source.shape) in (3, 4), f"input has the shape {source.shape}; must have rank 3 or 4")
    require_rank("cos_cache", tables[0], 2)
    width = 2 * tables[0].shape[1]
    require(rotary_embedding_dim in (0, width), f"rotary_embedding_dim is {rotary_embedding_dim}; must be {width}")
    heads, heads_axis = source, 1
    if len(source.shape) == 3:
        hidden = source.shape[2]
        depth = hidden // num_heads if rotary_embedding_dim and num_heads > 0 else width
        require(depth and hidden % depth == 0, f"its {hidden} columns are no whole number of heads of {depth}")
        heads, heads_axis = operator.reshaped(source, (*source.shape[:2], hidden // depth, depth)), 2
    if len(positions.shape) < 2:
        require(positions.size == 1, f"position_ids has the shape {positions.shape}; must be one number or a matrix")
        positions = operator.shared(counted_from, positions, heads.shape[3 - heads_axis])
    return operator.reshaped(rotated(operator, heads, heads_axis, positions, tables, bool(interleaved)), source.shape)
