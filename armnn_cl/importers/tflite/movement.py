"""Converters for the operators that only move elements."""

import math
from collections.abc import Sequence

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.tflite import indexing, shapes  # noqa: F401 (they register converters)
from armnn_cl.importers.tflite.operator import NotUnderstoodError, Operator, Results, converts
from armnn_cl.importers.tflite.views import move, relabelled, single_axis
from armnn_cl.ir.graph import require
from armnn_cl.ir.limits import MAX_RANK
from armnn_cl.ir.rounding import dequantize
from armnn_cl.ir.sizes import example, example_shape
from armnn_cl.layers.geometry import Padding, checked_axis
from armnn_cl.layers.movement import Span, checked_new_axis


def _pairs(operator: Operator, index: int, role: str) -> Padding:
    counts = operator.sizes(index, role, 0)
    return tuple(zip(counts[::2], counts[1::2], strict=False))


@converts("RESHAPE")
def _reshape(operator: Operator, *, new_shape: Sequence[int] = ()) -> Results:
    if operator.has(1) and len(operator[1].shape) == 1:
        usual, rank = operator.declared[0].default_shape, example(operator[1].size)
        fits = len(usual) == rank and math.prod(usual) == example(operator[0].size)
        new_shape = operator.sizes(1, "shape", usual if fits else (-1, *[1] * min(rank - 1, MAX_RANK)))
    elif new_shape == [0]:  # how old converters wrote a scalar
        new_shape = ()
    return operator.add(layers.Reshape(shape=tuple(new_shape)), operator[0])


@converts("SQUEEZE")
def _squeeze(operator: Operator, *, squeeze_dims: Sequence[int] = ()) -> Results:
    source = operator[0]
    named = {checked_axis(axis, source) for axis in squeeze_dims}
    axes = named or {axis for axis, size in enumerate(source.shape) if size == 1}
    fits = all(source.shape[axis] == 1 for axis in axes)
    require(fits, f"axes {sorted(axes)} of the shape {source.shape} must have size 1")
    shape = tuple(size for axis, size in enumerate(source.shape) if axis not in axes)
    return operator.add(layers.Reshape(shape=shape), source)


@converts("PAD", "PADV2")
def _pad(operator: Operator) -> Results:
    padding, value = _pairs(operator, 1, "padding"), 0.0
    if operator.has(2):
        require(operator[2].size == 1, f"its value has the shape {operator[2].shape}; must be one number")
        if operator[2].value is None:
            return _pad_with_data(operator, padding)
        stored = operator[2].constant
        value = (dequantize(stored, operator[2]) if operator[2].quantized else stored).item()
    return operator.add(layers.Pad(padding=padding, value=value), operator[0])


def _pad_with_data(operator: Operator, padding: Padding) -> Results:
    """Put a computed value where a padded mask is false, since ending the stage would cost a plan for each value."""
    source, layer = operator[0], layers.Pad(padding=padding)
    inside = operator.add_inner(layers.Fill(shape=source.shape), operator.made(np.array(True)))
    value = operator.add_inner(layers.Reshape(shape=()), operator[2])
    return operator.add(layers.Where(), *operator.add_inner(layer, *inside), *operator.add_inner(layer, source), *value)


@converts("CONCATENATION")
def _concatenation(operator: Operator, *, axis: int = 0) -> Results:
    return operator.add(layers.Concat(axis=axis), *operator.present)


@converts("EXPAND_DIMS")
def _expand_dims(operator: Operator) -> Results:
    source = operator[0]
    axis = checked_new_axis(single_axis(operator, 1), source)
    return operator.add(layers.Reshape(shape=(*source.shape[:axis], 1, *source.shape[axis:])), source)


@converts("MIRROR_PAD")
def _mirror_pad(operator: Operator, *, mode: int = 0) -> Results:
    if mode not in (0, 1):
        raise NotUnderstoodError(f"it has mode = {mode}")
    layer = layers.Pad(padding=_pairs(operator, 1, "padding"), mode="Symmetric" if mode else "Reflect")
    return move(operator, layer, operator[0])


@converts("TRANSPOSE")
def _transpose(operator: Operator) -> Results:
    axes = operator.integers(1, "permutation", range(len(operator[0].shape)))
    permutation = tuple(checked_axis(axis, operator[0]) for axis in axes)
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
    begins, ends = operator.sizes(1, "begin", 0), operator.sizes(2, "end", example_shape(shape) or 1)
    strides = operator.integers(3, "stride", 1)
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
        size, part = shape[len(slices)], slice(None, None, 1)
        if entry is not None:
            begin, stride = None if begin_mask >> entry & 1 else begins[entry], strides[entry]
            first = Span.sliced(size, begin, None, stride).start
            end = None if end_mask >> entry & 1 else ends[entry] + first * offset  # with `offset`, an end is a length
            part = slice(begin, end, stride)
            if shrink_axis_mask >> entry & 1:
                shrunk.append(len(slices))
                part = slice(first, first + 1, 1)
        if len(slices) not in shrunk:
            result.append(Span.sliced(size, part.start, part.stop, part.step).length)
        slices.append(part)

    begins, ends, strides = (tuple(getattr(part, name) for part in slices) for name in ("start", "stop", "step"))
    layer = layers.StridedSlice(begin=begins, end=ends, stride=strides, shrink_axes=tuple(shrunk))
    if not added:
        return move(operator, layer, source)
    return operator.add(layers.Reshape(shape=tuple(result)), *operator.add_inner(layer, source))


@converts("SPLIT")
def _split(operator: Operator, *, num_splits: int = 0) -> Results:
    source = operator[1]
    axis = checked_axis(single_axis(operator, 0), source)
    _require_outputs(operator, num_splits)
    return move(operator, layers.Splitter(sizes=(source.shape[axis] // num_splits,) * num_splits, axis=axis), source)


@converts("SPLIT_V")
def _split_v(operator: Operator, *, num_splits: int = 0) -> Results:
    source, sizes = operator[0], operator.sizes(1, "sizes", [*[1] * (len(operator.declared) - 1), -1])
    axis = checked_axis(single_axis(operator, 2), source)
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
    return move(
        operator, layers.ReverseV2(axes=operator.integers(1, "axes", range(len(operator[0].shape)))), operator[0]
    )


@converts("TILE")
def _tile(operator: Operator) -> Results:
    return move(operator, layers.Tile(multiples=operator.sizes(1, "multiples")), operator[0])


@converts("BROADCAST_TO")
def _broadcast_to(operator: Operator) -> Results:
    return move(operator, layers.BroadcastTo(shape=operator.result_shape(1, "shape")), operator[0])


@converts("FILL")
def _fill(operator: Operator) -> Results:
    return move(operator, layers.Fill(shape=operator.result_shape(0, "shape")), operator[1])


@converts("DEPTH_TO_SPACE")
def _depth_to_space(operator: Operator, *, block_size: int = 0) -> Results:
    return move(operator, layers.DepthToSpace(block_size=block_size), operator[0])


@converts("SPACE_TO_DEPTH")
def _space_to_depth(operator: Operator, *, block_size: int = 0) -> Results:
    return move(operator, layers.SpaceToDepth(block_size=block_size), operator[0])


@converts("SPACE_TO_BATCH_ND")
def _space_to_batch(operator: Operator) -> Results:
    layer = layers.SpaceToBatchNd(block_shape=operator.integers(1, "block", 1), padding=_pairs(operator, 2, "padding"))
    return move(operator, layer, operator[0])


@converts("BATCH_TO_SPACE_ND")
def _batch_to_space(operator: Operator) -> Results:
    layer = layers.BatchToSpaceNd(block_shape=operator.integers(1, "block", 1), crops=_pairs(operator, 2, "crops"))
    return move(operator, layer, operator[0])
