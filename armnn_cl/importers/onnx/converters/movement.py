"""The operators that move elements to places that shapes and options decide."""

import math
from collections.abc import Sequence

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.onnx.arrays import numpy_type
from armnn_cl.importers.onnx.formulas import binary, cast
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.ir.graph import require
from armnn_cl.ir.limits import MAX_ELEMENTS, MAX_RANK
from armnn_cl.ir.reals import as_real, has_open
from armnn_cl.ir.sizes import ceiling, example, is_open, known_alike, known_equal, maximum, minimum
from armnn_cl.ir.tensor import Array, Shape, Tensor
from armnn_cl.layers.elementwise import broadcast_shapes
from armnn_cl.layers.geometry import Pair, checked_axis, require_rank
from armnn_cl.layers.movement import Span, checked_axes

_OPEN_ENDS = (2**31 - 1, 2**63 - 1)  # ONNX Runtime reads these as "to the end" whichever way a slice runs


def _reshaped(operator: Operator, shape: Sequence[int]) -> Tensor:
    source = operator[0]
    return source if known_alike(source.shape, shape) else operator.add(layers.Reshape(shape=tuple(shape)), source)


def _axes(operator: Operator, index: int, attribute: Sequence[int] | None) -> Shape | None:
    """Axes that newer opsets take as an input, and older ones as an attribute."""
    if operator.has(index):
        return operator.integers(index, np.arange(MAX_RANK))
    return None if attribute is None else tuple(attribute)


def _number(operator: Operator, index: int, guess: int) -> Array:
    require(operator[index].size == 1, f"input {index} has the shape {operator[index].shape}; must be one number")
    return operator.value(index, guess).reshape(())


def _sizes(operator: Operator, index: int) -> Shape:
    sizes = operator.sizes(index)
    require(all(size >= 0 for size in sizes), f"the shape {sizes} has a negative size")
    return sizes


@converts("Reshape")
def _reshape(operator: Operator, *, allowzero: int = 0) -> Results:
    old = operator[0].shape
    require_rank("shape", operator[1], 1)
    shape = operator.sizes(1, [-1, *[1] * MAX_RANK])
    if not allowzero:
        require(all(shape[len(old) :]), f"the shape {shape} copies a size that {old} does not have")
        shape = tuple(
            size if known_alike(old[axis : axis + 1], [size]) else size or old[axis] for axis, size in enumerate(shape)
        )
    return _reshaped(operator, shape)


@converts("Flatten")
def _flatten(operator: Operator, *, axis: int = 1) -> Results:
    shape = operator[0].shape
    require(abs(axis) <= len(shape), f"axis {axis} is outside the shape {shape}")
    return _reshaped(operator, (math.prod(shape[:axis]), math.prod(shape[axis:])))


@converts("Squeeze")
def _squeeze(operator: Operator, *, axes: Sequence[int] | None = None) -> Results:
    shape = operator[0].shape
    if operator.has(1):
        axes = operator.integers(1, [axis for axis, size in enumerate(shape) if example(size) == 1])
    dropped = {checked_axis(axis, operator[0]) for axis in axes or (x for x, size in enumerate(shape) if size == 1)}
    require(all(shape[axis] == 1 for axis in dropped), f"the axes {axes} of the shape {shape} must have size 1")
    return _reshaped(operator, [size for axis, size in enumerate(shape) if axis not in dropped])


@converts("Unsqueeze")
def _unsqueeze(operator: Operator, *, axes: Sequence[int] | None = None) -> Results:
    shape, axes = list(operator[0].shape), _axes(operator, 1, axes) or ()
    rank = len(shape) + len(axes)
    added = {axis % rank for axis in axes if -rank <= axis < rank}
    require(len(added) == len(axes), f"the axes {axes} cannot be added to the shape {operator[0].shape}")
    for axis in sorted(added):
        shape.insert(axis, 1)
    return _reshaped(operator, shape)


@converts("Transpose")
def _transpose(operator: Operator, *, perm: Sequence[int] | None = None) -> Results:
    permutation = reversed(range(len(operator[0].shape))) if perm is None else perm
    return operator.add(layers.Transpose(permutation=tuple(permutation)), operator[0])


@converts("Concat")
def _concat(operator: Operator, *, axis: int = 1) -> Results:
    parts = (
        [tensor for tensor in operator.present if example(tensor.size) or tensor.size]
        or operator.present
        or [operator[0]]
    )
    return parts[0] if len(parts) == 1 else operator.add(layers.Concat(axis=axis), *parts)


@converts("Split")
def _split(
    operator: Operator, *, axis: int = 0, split: Sequence[int] | None = None, num_outputs: int | None = None
) -> Results:
    whole, count = operator[0].shape[checked_axis(axis, operator[0])], len(operator.record.outputs)
    require(count and num_outputs in (None, count), f"num_outputs is {num_outputs}, but it has {count} outputs")
    each = ceiling(whole, count)
    even = [minimum(each, maximum(whole - each * index, 0)) for index in range(count)]
    if operator.has(1) and operator[1].size:
        split = operator.sizes(1, even)
    sizes = tuple(split or even)
    require(len(sizes) == count, f"it has the sizes {sizes} for {count} outputs")
    return split_into(operator, sizes, axis)


def split_into(operator: Operator, sizes: Shape, axis: int) -> list[Tensor]:
    """Split the first input. Empty parts are made without it, since a device has no empty buffers."""
    source, axis = operator[0], checked_axis(axis, operator[0])
    fits = all(size >= 0 for size in sizes) and sum(sizes) == source.shape[axis]
    require(fits, f"the sizes {sizes} must add up to {source.shape[axis]}, with none negative")
    filled = tuple(filter(None, sizes))
    parts = iter(operator.add_all(layers.Splitter(sizes=filled, axis=axis), [source]) if filled else ())
    empty = (*source.shape[:axis], 0, *source.shape[axis + 1 :])
    return [next(parts) if size else operator.filled(empty, 0, source.dtype) for size in sizes]


def _kept(size: int, start: int, end: int, step: int) -> Span:
    """Unlike Python's, a backward slice that starts before the first element keeps it."""
    require(step, "a step is 0")
    is_whole = not is_open(end) and (end in _OPEN_ENDS or (step > 0 and end > MAX_ELEMENTS))
    kept = Span.sliced(size, start if step > 0 else maximum(start, -size), None if is_whole else end, step)
    return Span(0, 0) if known_equal(kept.length, 0) else kept._replace(step=1) if known_equal(kept.length, 1) else kept


@converts("Slice")
def _slice(
    operator: Operator, *, starts: Sequence[int] = (), ends: Sequence[int] = (), axes: Sequence[int] | None = None
) -> Results:
    source = operator[0]
    if operator.opset >= 10:
        starts, ends = operator.sizes(1, 0), operator.sizes(2, _OPEN_ENDS[0])
    axes = checked_axes(_axes(operator, 3, axes) or tuple(range(len(starts))), source)
    steps = operator.integers(4) if operator.has(4) else (1,) * len(axes)
    require(len(starts) == len(ends) == len(axes) == len(steps), "its starts, ends, axes and steps differ in length")
    spans = [Span(0, size) for size in source.shape]
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        spans[axis] = _kept(source.shape[axis], start, end, step)
    begin, lengths, stride = (tuple(span[part] for span in spans) for part in range(3))
    if set(stride) <= {1}:
        whole = known_alike(lengths, source.shape)
        return source if whole else operator.add(layers.Slice(begin=begin, size=lengths), source)
    stops = (start + length * step for start, length, step in spans)
    layer = layers.StridedSlice(begin=begin, end=tuple(stop if stop >= 0 else None for stop in stops), stride=stride)
    return operator.add(layer, source)


@converts("Pad")
def _pad(operator: Operator, *, mode: str = "constant", pads: Sequence[int] = (), value: float = 0.0) -> Results:
    if mode not in ("constant", "reflect", "edge", "wrap"):
        raise NotUnderstoodError(f"it has the unknown mode {mode}")
    source, rank = operator[0], len(operator[0].shape)
    pads = operator.sizes(1, 0) if operator.opset >= 11 else pads
    axes = checked_axes(_axes(operator, 3, range(rank)) or (), source)
    require(len(pads) == 2 * len(axes), f"pads is {pads}; must have two entries for each of {len(axes)} axes")
    fits = all(-MAX_ELEMENTS <= count <= MAX_ELEMENTS for count in pads)
    require(fits, f"pads is {pads}; the limit is {MAX_ELEMENTS} elements")
    given = dict(zip(axes, zip(pads[: len(axes)], pads[len(axes) :], strict=True), strict=True))
    margins = [given.get(axis, (0, 0)) for axis in range(rank)]
    if mode == "constant" and operator.has(2) and operator[2].size:
        value = _number(operator, 2, 0).item()
    padding = margins
    if any(count < 0 for count in pads):
        padding = [(maximum(before, 0), maximum(after, 0)) for before, after in margins]
        shape = tuple(size + sum(pair) for size, pair in zip(source.shape, margins, strict=True))
        left = tuple(size - sum(pair) for size, pair in zip(shape, padding, strict=True))
        if any(size < 0 for size in left):
            fits = mode == "constant" and all(size >= 0 for size in shape)
            require(fits, f"the pads {pads} cut more than {source.shape} has")
            return operator.add(layers.Fill(shape=shape), operator.constant(value, source.dtype))
        begin = tuple(maximum(-before, 0) for before, _ in margins)
        source = operator.inner(layers.Slice(begin=begin, size=left), source)
    padded = [axis for axis, pair in enumerate(padding) if not known_alike(pair, (0, 0))]
    if not padded:
        return source
    if mode == "constant":
        return operator.add(layers.Pad(padding=tuple(padding), value=value), source)
    if mode == "reflect" and all(count < source.shape[axis] for axis in padded for count in padding[axis]):
        return operator.add(layers.Pad(padding=tuple(padding), mode="Reflect"), source)
    for axis in padded:
        if (size := source.shape[axis]) or any(padding[axis]):
            require(size, f"axis {axis} has no elements to repeat")
            source = operator.add(layers.Gather(axis=axis), source, _repeated(operator, size, padding[axis], mode))
    return source


def _repeated(operator: Operator, size: int, pair: Pair, mode: str) -> Tensor:
    """Return the element that fills each place of a padded axis."""
    places = binary(operator, "Sub", operator.indices(size + sum(pair)), pair[0])
    if mode == "edge":
        places = binary(operator, "Minimum", binary(operator, "Maximum", places, 0), size - 1)
    elif mode == "wrap":
        places = binary(operator, "FloorMod", places, size)
    else:
        period = maximum(2 * size - 2, 1)
        places = binary(operator, "FloorMod", places, period)
        places = binary(operator, "Minimum", places, binary(operator, "Sub", period, places))
    return cast(operator, places, np.int32)


@converts("Expand")
def _expand(operator: Operator) -> Results:
    source, wanted = operator[0], _sizes(operator, 1)
    rank = max(len(source.shape), len(wanted))
    old, new = ((1,) * (rank - len(sizes)) + sizes for sizes in (source.shape, wanted))
    shape = broadcast_shapes(old, new)
    return (
        _reshaped(operator, shape) if known_alike(shape, old) else operator.add(layers.BroadcastTo(shape=shape), source)
    )


@converts("Tile")
def _tile(operator: Operator) -> Results:
    return operator.add(layers.Tile(multiples=operator.sizes(1)), operator[0])


@converts("ConstantOfShape")
def _constant_of_shape(operator: Operator, *, value: Array | None = None) -> Results:
    fill = np.zeros((), np.float32) if value is None else value
    require(fill.size == 1, f"value has the shape {fill.shape}; must be one number")
    return operator.add(layers.Fill(shape=_sizes(operator, 0)), operator.constant(fill.reshape(())))


@converts("Range")
def _range(operator: Operator, *, stash_type: int = 1) -> Results:
    if all(operator[index].size == 1 for index in range(3)):
        (start,), (limit,), (delta,) = (operator.numbers(index, guess) for index, guess in enumerate((0, 1, 1)))
        if has_open((start, limit, delta)) and delta:
            if operator[0].dtype.kind in "iu":
                count = ceiling(limit - start, delta) if delta > 0 else ceiling(start - limit, -delta)
                return _stepped(operator, maximum(count, 0))
            if operator[0].dtype.itemsize > 2 and -math.inf < (span := (as_real(limit) - start) / delta) < math.inf:
                return _stepped(operator, maximum(math.ceil(span), 0))
    start, limit, delta = (_number(operator, index, guess).item() for index, guess in enumerate((0, 1, 1)))
    dtype = operator[0].dtype
    require(delta and math.isfinite((limit - start) / delta), f"no steps of {delta} lead from {start} to {limit}")
    operator.reserve(2, max(math.ceil((limit - start) / delta), 0))
    if dtype.kind in "iu":
        return operator.constant(start + np.arange(len(range(start, limit, delta))) * delta, dtype)
    working = numpy_type(stash_type) if dtype.itemsize == 2 else dtype
    require(
        operator.constant(0, working).data_type.name.endswith(("Float16", "Float32", "Float64")),
        "stash_type is no float",
    )
    steps = np.arange(max(math.ceil((limit - start) / delta), 0)).astype(working)
    return operator.constant(working.type(start) + steps * working.type(delta), dtype)


def _stepped(operator: Operator, count: int) -> Tensor:
    """Return Range's result, where any of its inputs is open."""
    start, delta = (operator.reshaped(operator[index], ()) for index in (0, 2))
    steps = operator.inner(layers.Multiplication(), operator.indices(count, start.dtype), delta)
    return operator.add(layers.Addition(), steps, start)


@converts("EyeLike")
def _eye_like(operator: Operator, *, dtype: int | None = None, k: int = 0) -> Results:
    require_rank("input", operator[0], 2)
    rows, columns = operator[0].shape
    operator.reserve(rows, columns)
    diagonal = binary(operator, "Add", operator.indices(rows), min(max(k, -MAX_ELEMENTS), MAX_ELEMENTS))
    equal = layers.Comparison(operation="Equal")
    ones = operator.inner(equal, operator.indices(columns), operator.reshaped(diagonal, (rows, 1)))
    return cast(operator, ones, operator[0].dtype if dtype is None else numpy_type(dtype))


@converts("Trilu")
def _trilu(operator: Operator, *, upper: int = 1) -> Results:
    source = operator[0]
    require(len(source.shape) >= 2, f"input has the shape {source.shape}; must have rank 2 or more")
    require(not operator.has(1) or operator[1].size == 1, "k must be one number")
    (rows, columns), (edge,) = source.shape[-2:], operator.sizes(1, 0) if operator.has(1) else (0,)
    operator.reserve(example(rows), example(columns))
    edge = maximum(minimum(edge, MAX_ELEMENTS), -MAX_ELEMENTS)
    limits = operator.inner(layers.Addition(), operator.indices(rows), operator.of_numbers([edge], np.int64))
    comparison = layers.Comparison(operation="GreaterOrEqual" if upper else "LessOrEqual")
    kept = operator.inner(comparison, operator.indices(columns), operator.reshaped(limits, (rows, 1)))
    return operator.add(layers.Where(), kept, source, operator.constant(0, source.dtype))


def _pixels(operator: Operator, blocksize: int, mode: str) -> Tensor:
    if mode not in ("DCR", "CRD"):
        raise NotUnderstoodError(f"it has the unknown mode {mode}")
    require(blocksize > 0, f"blocksize is {blocksize}; must be positive")
    require_rank("input", operator[0], 4)
    return operator.channels_last(operator[0])


@converts("DepthToSpace")
def _depth_to_space(operator: Operator, *, blocksize: int = 0, mode: str = "DCR") -> Results:
    pixels = _pixels(operator, blocksize, mode)
    if mode == "CRD" and pixels.shape[3] > blocksize**2:
        pixels = operator.inner(layers.ChannelShuffle(groups=pixels.shape[3] // blocksize**2), pixels)
    return operator.channels_first(operator.add(layers.DepthToSpace(block_size=blocksize), pixels))


@converts("SpaceToDepth")
def _space_to_depth(operator: Operator, *, blocksize: int = 0, mode: str = "DCR") -> Results:
    pixels = operator.add(layers.SpaceToDepth(block_size=blocksize), _pixels(operator, blocksize, mode))
    if mode == "CRD":
        pixels = operator.inner(layers.ChannelShuffle(groups=blocksize**2), pixels)
    return operator.channels_first(pixels)


@converts("BitCast")
def _bit_cast(operator: Operator, *, to: int = 0) -> Results:
    source, like = operator[0], operator.constant(0, numpy_type(to))
    require(like.dtype.itemsize == source.dtype.itemsize, f"{source.data_type} and {like.data_type} differ in width")
    return operator.add(layers.BitCast(data_type=like.data_type), source)
