"""Converters for the operators that only move elements."""

from collections.abc import Sequence

from armnn_cl import layers
from armnn_cl.importers.tflite import indexing, shapes  # noqa: F401 (they register converters)
from armnn_cl.importers.tflite.operator import NotUnderstoodError, Operator, Results, converts
from armnn_cl.importers.tflite.views import move, relabelled, single_integer
from armnn_cl.ir.graph import require
from armnn_cl.ir.rounding import dequantize
from armnn_cl.layers.geometry import Padding, checked_axis
from armnn_cl.layers.movement import checked_new_axis


def _pairs(operator: Operator, index: int, role: str) -> Padding:
    counts = operator.integers(index, role)
    return tuple(zip(counts[::2], counts[1::2], strict=False))


@converts("RESHAPE")
def _reshape(operator: Operator, *, new_shape: Sequence[int] = ()) -> Results:
    if operator.has(1) and len(operator[1].shape) == 1:
        new_shape = operator.integers(1, "shape")
    elif new_shape == [0]:  # how old converters wrote a scalar
        new_shape = ()
    return operator.add(layers.Reshape(shape=tuple(new_shape)), operator[0])


@converts("SQUEEZE")
def _squeeze(operator: Operator, *, squeeze_dims: Sequence[int] = ()) -> Results:
    source = operator[0]
    ones = {axis for axis, size in enumerate(source.shape) if size == 1}
    axes = {checked_axis(axis, source) for axis in squeeze_dims} or ones
    require(axes <= ones, f"axes {sorted(axes)} of the shape {source.shape} must have size 1")
    shape = tuple(size for axis, size in enumerate(source.shape) if axis not in axes)
    return operator.add(layers.Reshape(shape=shape), source)


@converts("PAD", "PADV2")
def _pad(operator: Operator) -> Results:
    padding, value = _pairs(operator, 1, "padding"), 0.0
    if operator.has(2):
        require(operator[2].size == 1, f"its value has the shape {operator[2].shape}; must be one number")
        stored = operator.constant(2, "value")
        value = (dequantize(stored, operator[2]) if operator[2].quantized else stored).item()
    return operator.add(layers.Pad(padding=padding, value=value), operator[0])


@converts("CONCATENATION")
def _concatenation(operator: Operator, *, axis: int = 0) -> Results:
    return operator.add(layers.Concat(axis=axis), *operator.present)


@converts("EXPAND_DIMS")
def _expand_dims(operator: Operator) -> Results:
    source = operator[0]
    axis = checked_new_axis(single_integer(operator, 1, "axis"), source)
    return operator.add(layers.Reshape(shape=(*source.shape[:axis], 1, *source.shape[axis:])), source)


@converts("MIRROR_PAD")
def _mirror_pad(operator: Operator, *, mode: int = 0) -> Results:
    if mode not in (0, 1):
        raise NotUnderstoodError(f"it has mode = {mode}")
    layer = layers.Pad(padding=_pairs(operator, 1, "padding"), mode="Symmetric" if mode else "Reflect")
    return move(operator, layer, operator[0])


@converts("TRANSPOSE")
def _transpose(operator: Operator) -> Results:
    permutation = tuple(checked_axis(axis, operator[0]) for axis in operator.integers(1, "permutation"))
    return move(operator, layers.Transpose(permutation=permutation), operator[0])


@converts("STRIDED_SLICE")
def _strided_slice(
    operator: Operator,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    offset: bool = False,
) -> Results:
    source, shape = operator[0], operator[0].shape
    begins, ends, strides = (operator.integers(*part) for part in enumerate(("begin", "end", "stride"), 1))
    count = len(begins)
    require(count == len(ends) == len(strides), f"{begins}, {ends} and {strides} must have the same length")
    require(all(strides), f"its stride is {strides}; none may be 0")
    ellipses = [entry for entry in range(count) if ellipsis_mask >> entry & 1]
    added = [entry for entry in range(count) if new_axis_mask >> entry & 1 and entry not in ellipses]
    unnamed = len(shape) - (count - len(ellipses) - len(added))
    require(len(ellipses) <= 1 and unnamed >= 0, f"its {count} entries and their masks do not fit the shape {shape}")
    entries: list[int | None] = list(range(count))
    gap = ellipses[0] if ellipses else count
    entries[gap : gap + 1] = [None] * unnamed

    slices: list[slice] = []
    shrunk, result = [], []
    for entry in entries:
        if entry in added:
            result.append(1)
            continue
        indices, part = range(shape[len(slices)]), slice(None, None, 1)
        if entry is not None:
            begin, stride = None if begin_mask >> entry & 1 else begins[entry], strides[entry]
            first = indices[begin::stride].start
            end = None if end_mask >> entry & 1 else ends[entry] + first * offset  # with `offset`, an end is a length
            part = slice(begin, end, stride)
            if shrink_axis_mask >> entry & 1:
                shrunk.append(len(slices))
                part = slice(first, first + 1, 1)
        if len(slices) not in shrunk:
            result.append(len(indices[part]))
        slices.append(part)

    begins, ends, strides = (tuple(getattr(part, name) for part in slices) for name in ("start", "stop", "step"))
    layer = layers.StridedSlice(begin=begins, end=ends, stride=strides, shrink_axes=tuple(shrunk))
    if not added:
        return move(operator, layer, source)
    return operator.add(layers.Reshape(shape=tuple(result)), *operator.add_inner(layer, source))


@converts("SPLIT")
def _split(operator: Operator, *, num_splits: int = 0) -> Results:
    source = operator[1]
    axis = checked_axis(single_integer(operator, 0, "axis"), source)
    _require_outputs(operator, num_splits)
    return move(operator, layers.Splitter(sizes=(source.shape[axis] // num_splits,) * num_splits, axis=axis), source)


@converts("SPLIT_V")
def _split_v(operator: Operator, *, num_splits: int = 0) -> Results:
    source, sizes = operator[0], operator.integers(1, "sizes")
    axis = checked_axis(single_integer(operator, 2, "axis"), source)
    _require_outputs(operator, num_splits)
    require(sizes.count(-1) <= 1, f"its sizes are {sizes}; only one may be -1")
    rest = source.shape[axis] - sum(size for size in sizes if size != -1)
    return move(
        operator, layers.Splitter(sizes=tuple(rest if size == -1 else size for size in sizes), axis=axis), source
    )


@converts("UNPACK")
def _unpack(operator: Operator, *, num: int = 0, axis: int = 0) -> Results:
    source = operator[0]
    axis = checked_axis(axis, source)
    _require_outputs(operator, num)
    parts = operator.add_inner(layers.Splitter(sizes=(1,) * num, axis=axis), source)
    shape = (*source.shape[:axis], *source.shape[axis + 1 :])
    return [relabelled(operator, part, shape, number) for number, part in enumerate(parts)]


def _require_outputs(operator: Operator, count: int) -> None:
    require(len(operator.declared) == count, f"it has {len(operator.declared)} outputs; must have {count}")


@converts("PACK")
def _pack(operator: Operator, *, values_count: int = 0, axis: int = 0) -> Results:
    require(len(operator.present) == values_count, f"it has {len(operator.present)} inputs; must have {values_count}")
    return operator.add(layers.Stack(axis=axis), *operator.present)


@converts("REVERSE_V2")
def _reverse(operator: Operator) -> Results:
    return move(operator, layers.ReverseV2(axes=operator.integers(1, "axes")), operator[0])


@converts("TILE")
def _tile(operator: Operator) -> Results:
    return move(operator, layers.Tile(multiples=operator.integers(1, "multiples")), operator[0])


@converts("BROADCAST_TO")
def _broadcast_to(operator: Operator) -> Results:
    return move(operator, layers.BroadcastTo(shape=operator.integers(1, "shape")), operator[0])


@converts("FILL")
def _fill(operator: Operator) -> Results:
    return move(operator, layers.Fill(shape=operator.integers(0, "shape")), operator[1])


@converts("DEPTH_TO_SPACE")
def _depth_to_space(operator: Operator, *, block_size: int = 0) -> Results:
    return move(operator, layers.DepthToSpace(block_size=block_size), operator[0])


@converts("SPACE_TO_DEPTH")
def _space_to_depth(operator: Operator, *, block_size: int = 0) -> Results:
    return move(operator, layers.SpaceToDepth(block_size=block_size), operator[0])


@converts("SPACE_TO_BATCH_ND")
def _space_to_batch(operator: Operator) -> Results:
    layer = layers.SpaceToBatchNd(block_shape=operator.integers(1, "block"), padding=_pairs(operator, 2, "padding"))
    return move(operator, layer, operator[0])


@converts("BATCH_TO_SPACE_ND")
def _batch_to_space(operator: Operator) -> Results:
    layer = layers.BatchToSpaceNd(block_shape=operator.integers(1, "block"), crops=_pairs(operator, 2, "crops"))
    return move(operator, layer, operator[0])
