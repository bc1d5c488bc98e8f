"""Operators that only move elements."""

import numpy as np

from tests.helpers.cases.drawing import BOOL, F32, I8, I16, I32, I64, U8, USUAL, case

MOVED = (F32, I8)  # the rule rows are tested in every type; here the options matter


@case(*USUAL, I32)
def pad(draw, dtype):
    rank = draw.size(1, 5)
    source = draw.source(draw.shape(rank), dtype)
    inputs = [source, draw.integers([[draw.pick(0, 0, 1, 4) for _ in range(2)] for _ in range(rank)])]
    if draw.pick(False, True):
        return draw.operator("PAD", inputs, [draw.like(source)], "Pad")
    value = draw.constant(draw.values((1,), dtype))
    draw.graph.tensors[value].quantization = draw.graph.tensors[source].quantization
    return draw.operator("PADV2", [*inputs, value], [draw.like(source)], "PadV2")


@case(*USUAL, I32)
def concatenation(draw, dtype):
    shape, quantized = np.array(draw.shape(draw.size(1, 5))), draw.quantization(dtype)
    axis, inputs = draw.size(-len(shape), len(shape) - 1), []
    for _ in range(draw.size(1, 3)):
        shape[axis] = draw.pick(1, 3, 4, 16)
        inputs.append(draw.source(tuple(shape), dtype, None if dtype == U8 else quantized))  # only uint8 may rescale
    inputs += draw.pick([], inputs[:1], [draw.constant(draw.values(tuple(shape), dtype), dtype, quantized)])
    return draw.operator("CONCATENATION", inputs, [draw.result(dtype, quantized)], "Concatenation", axis=axis)


@case(*USUAL, I32)
def reshape_and_squeeze(draw, dtype):
    source = draw.source((2, 1, 3, 1, draw.size(1, 5)), dtype)
    squeezed = draw.operator(
        "SQUEEZE", [source], [draw.like(source)], "Squeeze", squeezeDims=draw.pick([], [1], [-2, 1])
    )
    by_input = draw.operator("RESHAPE", [squeezed, draw.integers([3, -1])], [draw.like(source)])
    return [squeezed, draw.operator("RESHAPE", [by_input], [draw.like(source)], "Reshape", newShape=[-1, 1, 2])]


def sizes(draw, values):
    """A constant of either width that the operator takes."""
    return draw.constant(values, draw.pick(I32, I64))


def moved(draw, name, source, *others, kind=None, **options):
    return draw.operator(name, [source, *others], [draw.like(source)], kind, **options)


@case(F32)
def expand_dims(draw, dtype):
    rank = draw.size(0, 4)
    return moved(draw, "EXPAND_DIMS", draw.source(draw.shape(rank), dtype), sizes(draw, draw.size(-rank - 1, rank)))


@case(*USUAL)
def mirror_pad(draw, dtype):
    shape, mode = draw.shape(draw.size(1, 5)), draw.size(0, 1)
    padding = [[draw.size(0, size - 1 + mode) for _ in range(2)] for size in shape]
    return moved(draw, "MIRROR_PAD", draw.source(shape, dtype), sizes(draw, padding), kind="MirrorPad", mode=mode)


@case(*USUAL, I16, I64, BOOL)
def transpose(draw, dtype):
    rank = draw.size(1, 6)
    source, permutation = draw.source(draw.shape(rank), dtype), draw.rng.permutation(rank) - draw.pick(0, rank)
    return draw.operator("TRANSPOSE", [source, draw.integers(permutation)], [draw.result(dtype)])  # of another scale


@case(*MOVED)
def plain_slice(draw, dtype):
    shape, kind = draw.shape(draw.size(1, 5)), draw.pick(I32, I64)
    begin = [draw.size(0, size - 1) for size in shape]
    size = [draw.pick(-1, draw.size(1, size - at)) for size, at in zip(shape, begin, strict=True)]
    return moved(draw, "SLICE", draw.source(shape, dtype), draw.constant(begin, kind), draw.constant(size, kind))


@case(*MOVED, I32, weight=2)
def strided_slice(draw, dtype):
    shape = draw.shape(draw.size(1, 4))
    masks = dict.fromkeys(("beginMask", "endMask", "ellipsisMask", "newAxisMask", "shrinkAxisMask"), 0)
    entries, axes = [], list(shape)

    def add(entry, *flags):
        for flag in flags:
            masks[flag] |= 1 << len(entries)
        entries.append(entry)

    while axes and (not entries or draw.size(0, 5)):
        choice = draw.size(0, 7)
        if choice == 0 and not masks["newAxisMask"]:
            add((0, 0, 1), "newAxisMask")
        elif choice == 1 and not masks["ellipsisMask"]:
            add((0, 0, 1), "ellipsisMask")
            del axes[: draw.size(1, len(axes))]
            for size in axes:
                add((draw.size(0, size - 1), size, 1))
            break
        elif choice == 2:
            size = axes.pop(0)
            add((draw.size(-size, size - 1), 0, 1), "shrinkAxisMask")
        else:
            size, stride = axes.pop(0), draw.pick(1, 1, 2, 3, -1, -2)
            low, high = sorted(draw.size(0, size - 1) for _ in range(2))
            begin = (low if stride > 0 else high) - draw.pick(0, size)
            end = draw.pick(high + 1, 99) if stride > 0 else low - 1 - size
            add((begin, end, stride), *(flag for flag in ("beginMask", "endMask") if not draw.size(0, 3)))
    parts = map(draw.integers, zip(*entries, strict=True))
    return moved(draw, "STRIDED_SLICE", draw.source(shape, dtype), *parts, kind="StridedSlice", **masks)


@case(F32)
def strided_slice_by_lengths(draw, dtype):
    shape = draw.shape(draw.size(1, 4))
    begin = [draw.size(-size, size - 1) for size in shape]
    lengths = [draw.size(1, size - at % size) for size, at in zip(shape, begin, strict=True)]
    parts = map(draw.integers, (begin, lengths, [draw.size(1, 2) for _ in shape]))
    return moved(draw, "STRIDED_SLICE", draw.source(shape, dtype), *parts, kind="StridedSlice", offset=True)


@case(*MOVED)
def split(draw, dtype):
    shape, count = list(draw.shape(draw.size(1, 5))), draw.size(1, 3)
    axis, evenly = draw.size(-len(shape), len(shape) - 1), draw.pick(False, True)
    parts = [shape[axis] if evenly else draw.pick(1, 3, 8) for _ in range(count)]
    shape[axis] = sum(parts)
    if draw.pick(False, True):
        parts[draw.size(0, count - 1)] = -1
    source = draw.source(tuple(shape), dtype)
    results = [draw.like(source) for _ in range(count)]
    if evenly:
        draw.operator("SPLIT", [draw.integers(axis), source], results, "Split", numSplits=count)
    else:
        draw.operator("SPLIT_V", [source, sizes(draw, parts), draw.integers(axis)], results, "SplitV", numSplits=count)
    return results


@case(*MOVED, I32)
def pack(draw, dtype):
    shape, quantized = draw.shape(draw.size(0, 4)), draw.quantization(dtype)
    inputs = [draw.source(shape, dtype, quantized) for _ in range(draw.size(1, 2))]
    inputs += draw.pick([], inputs[:1], [draw.constant(draw.values(shape, dtype), dtype, quantized)])
    axis = draw.size(-len(shape) - 1, len(shape))
    return moved(draw, "PACK", *inputs, kind="Pack", valuesCount=len(inputs), axis=axis)


@case(*MOVED)
def unpack(draw, dtype):
    shape, count = list(draw.shape(draw.size(1, 4))), draw.size(1, 3)
    axis = draw.size(-len(shape), len(shape) - 1)
    shape[axis] = count
    source = draw.source(tuple(shape), dtype)
    results = [draw.like(source) for _ in range(count)]
    draw.operator("UNPACK", [source], results, "Unpack", num=count, axis=axis)
    return results


@case(*MOVED)
def reverse(draw, dtype):
    rank = draw.size(1, 5)
    first = draw.size(0, rank - 1)
    axes = np.arange(first, draw.size(first + 1, rank)) - draw.pick(0, rank)  # LiteRT takes only neighbours
    return moved(draw, "REVERSE_V2", draw.source(draw.shape(rank), dtype), draw.integers(axes))


@case(*MOVED)
def tile(draw, dtype):
    shape = draw.shape(draw.size(1, 4))
    return moved(draw, "TILE", draw.source(shape, dtype), sizes(draw, [draw.size(1, 3) for _ in shape]))


def broadcast(draw, source, shape):
    result = moved(draw, "BROADCAST_TO", source, shape)
    draw.model.operatorCodes[-1].version = 2  # LiteRT has no version 1
    return result


@case(*MOVED)
def broadcast_to(draw, dtype):
    shape = draw.shape(draw.size(1, 5))
    smaller = tuple(draw.pick(1, size) for size in shape[draw.size(0, len(shape) - 1) :])
    return broadcast(draw, draw.source(smaller, dtype), sizes(draw, shape))


@case(*MOVED)
def fill(draw, dtype):
    value = draw.source((), dtype)
    return draw.operator("FILL", [sizes(draw, draw.shape(draw.size(1, 4))), value], [draw.like(value)])


@case(*MOVED)
def depth_to_space(draw, dtype):
    (*pixels, channels), side = draw.shape(4), draw.size(1, 3)
    source = draw.source((*pixels, channels * side**2), dtype)
    return moved(draw, "DEPTH_TO_SPACE", source, kind="DepthToSpace", blockSize=side)


@case(*MOVED)
def space_to_depth(draw, dtype):
    (batch, height, width, channels), side = draw.shape(4), draw.size(1, 3)
    source = draw.source((batch, height * side, width * side, channels), dtype)
    return moved(draw, "SPACE_TO_DEPTH", source, kind="SpaceToDepth", blockSize=side)


@case(*USUAL)
def space_to_batch(draw, dtype):
    shape = draw.shape(draw.size(3, 4))
    block, padding = [draw.size(1, 3) for _ in shape[2:]], []
    for size, side in zip(shape[1:], block, strict=False):
        before = draw.size(0, 2)
        padding.append([before, -(size + before) % side + draw.pick(0, side)])
    return moved(draw, "SPACE_TO_BATCH_ND", draw.source(shape, dtype), draw.integers(block), draw.integers(padding))


@case(*MOVED)
def batch_to_space(draw, dtype):
    batch, *shape = draw.shape(draw.size(3, 4))
    block = [draw.size(1, 3) for _ in shape[1:]]
    crops = [[draw.size(0, (size * side - 1) // 2) for _ in range(2)] for size, side in zip(shape, block, strict=False)]
    source = draw.source((batch * int(np.prod(block)), *shape), dtype)
    return moved(draw, "BATCH_TO_SPACE_ND", source, draw.integers(block), draw.integers(crops))


def indices(draw, shape, limits, *dtypes):
    """Indices whose last axis stays below `limits`. An int16 input would be given a scale, so that is a constant."""
    values, dtype = draw.rng.integers(0, limits, shape), draw.pick(*dtypes)
    return draw.source(shape, dtype, values=values) if dtype != I16 else draw.constant(values, dtype)


@case(*MOVED, I64)
def gather(draw, dtype):
    shape = draw.shape(draw.size(1, 4))
    axis = draw.size(0, len(shape) - 1)
    batch, own = draw.size(0, axis), draw.shape(draw.size(0, 2))
    picks = indices(draw, (*shape[:batch], *own), shape[axis], I16, I32, I64)
    options = {"axis": axis - draw.pick(0, len(shape)), "batchDims": draw.pick(batch, -len(own) or batch)}
    return moved(draw, "GATHER", draw.source(shape, dtype), picks, kind="Gather", **options)


@case(*MOVED)
def gather_nd(draw, dtype):
    shape = draw.shape(draw.size(1, 4))
    depth = draw.size(1, len(shape))
    picks = indices(draw, (*draw.shape(draw.size(0, 2)), depth), shape[:depth], I16, I32, I64)
    return moved(draw, "GATHER_ND", draw.source(shape, dtype), picks)


@case(*MOVED, weight=2)
def embedding_lookup(draw, dtype):
    shape = (draw.size(2, 9), *draw.shape(draw.size(1, 2)))
    scales = draw.rng.uniform(0.01, 0.05, draw.pick(1, shape[0]))
    table = draw.constant(draw.values(shape, dtype), dtype, (scales, 0) if dtype == I8 else None)
    return draw.operator("EMBEDDING_LOOKUP", [indices(draw, (5,), shape[0], I32), table], [draw.result(F32)])


@case(*USUAL, I32, BOOL)
def scatter_nd(draw, dtype):
    shape, tuples = draw.shape(draw.size(1, 4)), (draw.size(1, 3), 2)[: draw.size(1, 2)]
    depth = draw.size(1, len(shape))
    picks, values = indices(draw, (*tuples, depth), shape[:depth], I32), draw.values((*tuples, *shape[depth:]), dtype)
    updates = draw.source(
        values.shape, dtype, values=values // 8 if dtype in (I8, U8) else values
    )  # LiteRT's sums wrap
    return draw.operator("SCATTER_ND", [picks, updates, draw.integers(shape)], [draw.like(updates)])


@case(F32)
def slice_from_a_computed_start(draw, dtype):
    shape = draw.shape(draw.size(1, 4))
    size = [draw.pick(extent, draw.size(1, extent)) for extent in shape]
    start = indices(draw, (len(shape),), np.subtract(shape, size) + 1, I32)
    return moved(draw, "SLICE", draw.source(shape, dtype), start, draw.integers(size))


@case(*MOVED)
def dynamic_update_slice(draw, dtype):
    shape, quantized = draw.shape(draw.size(1, 4)), draw.quantization(dtype)
    update = draw.source(tuple(draw.pick(extent, draw.size(1, extent)) for extent in shape), dtype, quantized)
    values, kind = draw.rng.integers(-2, np.add(shape, 2)), draw.pick(I32, I64)
    start = draw.constant(values, kind) if draw.pick(False, True) else draw.source(values.shape, kind, values=values)
    return moved(draw, "DYNAMIC_UPDATE_SLICE", draw.source(shape, dtype, quantized), update, start)


@case(F32, I32)
def sparse_to_dense(draw, dtype):
    shape, count = draw.shape(draw.size(1, 4)), draw.size(1, 5)
    picks = indices(draw, (count, len(shape))[: draw.size(1 + (len(shape) > 1), 2)], shape, I32, I64)
    inputs = [picks, draw.integers(shape), draw.source(draw.pick((), (count,)), dtype), draw.source((), dtype)]
    return draw.operator("SPARSE_TO_DENSE", inputs, [draw.result(dtype)], "SparseToDense", validateIndices=True)


@case(F32, I8, I32, BOOL)
def one_hot(draw, dtype):
    shape, depth, quantized = draw.shape(draw.size(0, 3)), draw.size(1, 9), draw.quantization(dtype)
    picks = draw.source(shape, draw.pick(I32, I64), values=draw.rng.integers(-2, depth + 2, shape))
    on, off = draw.source((), dtype, quantized), draw.constant(draw.values((), dtype), dtype, quantized)
    inputs = [picks, draw.integers(depth), on, off]
    return draw.operator("ONE_HOT", inputs, [draw.like(on)], "OneHot", axis=draw.size(-1, len(shape)))


@case(I32, I64)
def shape_arithmetic(draw, dtype):
    source = draw.source(draw.shape(draw.size(1, 4)), F32)
    shape = draw.operator("SHAPE", [source], [draw.result(dtype)], "Shape", outType=2 if dtype == I32 else 4)
    wider = draw.operator("BROADCAST_ARGS", [shape, draw.constant([2, 1, 1, 1, 1], dtype)], [draw.result(dtype)])
    rank = draw.operator("RANK", [source], [draw.result(I32)])
    return [shape, rank, broadcast(draw, source, wider), moved(draw, "ZEROS_LIKE", source)]


@case(F32, I32, I64)
def constant_range(draw, dtype):
    start, step = draw.values((), dtype), draw.pick(1, 3, -2) * (0.1 if dtype == F32 else 1)
    inputs = [draw.constant(value, dtype) for value in (start, start + step * draw.rng.uniform(2, 20), step)]
    return draw.operator("RANGE", inputs, [draw.result(dtype)])
