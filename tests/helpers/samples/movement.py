"""Layers that only move elements."""

import math

import numpy as np

from armnn_cl import DataType, layers
from tests.helpers.samples.sampling import samples


def any_source(sample, data_type, lowest=1):
    return sample.source(sample.shape(sample.size(lowest, 5)), data_type)


def any_axis(sample, rank):
    return sample.size(-rank, rank - 1)


def alike(sample, shape, tensor):
    return sample.source(shape, tensor.data_type, tensor.info.quantization)


def indices(sample, shape, sizes):
    """Any that the drawn bounds take: some negative, and some outside."""
    bounds = sample.pick("FromEnd", "NonNegative", "Padded")
    ends = np.array(sizes) + (bounds == "Padded")
    values = sample.rng.integers(-ends * (bounds != "NonNegative"), ends, (*shape, len(sizes)))
    return values, sample.pick(DataType.Signed32, DataType.Signed64), bounds


@samples("Pad")
def pad(sample, data_type, operation):
    source, mode = any_source(sample, data_type), sample.pick("Constant", "Constant", "Reflect", "Symmetric")
    most = [4 if mode == "Constant" else size - (mode == "Reflect") for size in source.shape]
    padding = [[min(sample.pick(0, 1, 4), limit) for _ in range(2)] for limit in most]
    computed = mode == "Constant" and sample.pick(False, True)
    fill = [sample.source((), data_type, source.info.quantization)] if computed else []
    sample.apply(layers.Pad(padding=padding, value=sample.pick(0.0, 1.0), mode=mode), source, *fill)


@samples("Reshape")
def reshape(sample, data_type, operation):
    source = any_source(sample, data_type)
    sample.apply(layers.Reshape(shape=(source.shape[-1], -1)), source)


@samples("Transpose")
def transpose(sample, data_type, operation):
    source = any_source(sample, data_type, 0)
    sample.apply(layers.Transpose(permutation=sample.rng.permutation(len(source.shape)).tolist()), source)


@samples("Slice")
def plain_slice(sample, data_type, operation):
    source = any_source(sample, data_type, 0)
    begin = [sample.size(0, size // 2) for size in source.shape]
    size = [sample.pick(-1, sample.size(1, size - at)) for size, at in zip(source.shape, begin, strict=True)]
    sample.apply(layers.Slice(begin=begin, size=size), source)


@samples("StridedSlice")
def strided_slice(sample, data_type, operation):
    source = any_source(sample, data_type, 0)
    begin = [sample.pick(None, any_axis(sample, size)) for size in source.shape]
    stride = [sample.pick(1, 1, 2, -1, -3) for _ in begin]
    sample.apply(layers.StridedSlice(begin=begin, end=[None] * len(begin), stride=stride), source)


@samples("Splitter")
def splitter(sample, data_type, operation):
    shape, sizes = list(sample.shape(sample.size(1, 5))), [sample.pick(1, 3, 8) for _ in range(sample.size(1, 2))]
    axis = any_axis(sample, len(shape))
    shape[axis] = sum(sizes)
    sample.apply(layers.Splitter(sizes=sizes, axis=axis), sample.source(shape, data_type))


@samples("Concat")
def concat(sample, data_type, operation):
    first = any_source(sample, data_type)
    shape, axis = list(first.shape), any_axis(sample, len(first.shape))
    shape[axis] = sample.pick(1, 3, 8)
    second = alike(sample, shape, first) if sample.pick(False, True) else sample.source(shape, data_type)
    sample.apply(layers.Concat(axis=axis), first, second)


@samples("Stack")
def stack(sample, data_type, operation):
    first = any_source(sample, data_type, 0)
    sample.apply(layers.Stack(axis=any_axis(sample, len(first.shape) + 1)), first, alike(sample, first.shape, first))


@samples("ReverseV2")
def reverse(sample, data_type, operation):
    source = any_source(sample, data_type)
    sample.apply(layers.ReverseV2(axes=[-1 - axis for axis in range(len(source.shape)) if sample.size(0, 1)]), source)


@samples("Tile")
def tile(sample, data_type, operation):
    source = any_source(sample, data_type, 0)
    sample.apply(layers.Tile(multiples=[sample.size(1, 3) for _ in source.shape]), source)


@samples("BroadcastTo", "Fill")
def broadcast(sample, data_type, operation):
    shape = sample.shape(sample.size(0, 5))
    smaller = [sample.pick(1, size) for size in shape[sample.size(0, 1) :] if sample.layer_type != "Fill"]
    sample.apply(getattr(layers, sample.layer_type)(shape=shape), sample.source(smaller, data_type))


@samples("DepthToSpace", "SpaceToDepth")
def squares(sample, data_type, operation):
    side = sample.size(1, 3)
    factors = (1, 1, 1, side**2) if sample.layer_type == "DepthToSpace" else (1, side, side, 1)
    shape = [size * factor for size, factor in zip(sample.shape(4), factors, strict=True)]
    sample.apply(getattr(layers, sample.layer_type)(block_size=side), sample.source(shape, data_type))


@samples("ChannelShuffle")
def channel_shuffle(sample, data_type, operation):
    shape, groups = list(sample.shape(sample.size(1, 5))), sample.size(1, 4)
    axis = any_axis(sample, len(shape))
    shape[axis] *= groups
    sample.apply(layers.ChannelShuffle(groups=groups, axis=axis), sample.source(shape, data_type))


@samples("SpaceToBatchNd")
def space_to_batch(sample, data_type, operation):
    source = any_source(sample, data_type, 2)
    block = [sample.size(1, 3) for _ in range(sample.size(1, len(source.shape) - 1))]
    befores = [sample.size(0, 2) for _ in block]
    padding = [(at, -(size + at) % side) for at, size, side in zip(befores, source.shape[1:], block, strict=False)]
    sample.apply(layers.SpaceToBatchNd(block_shape=block, padding=padding), source)


@samples("BatchToSpaceNd")
def batch_to_space(sample, data_type, operation):
    batch, *shape = sample.shape(sample.size(2, 5))
    block = [sample.size(1, 3) for _ in range(sample.size(1, len(shape)))]
    crops = [(sample.size(0, size * side - 1), 0) for size, side in zip(shape, block, strict=False)]
    source = sample.source((batch * math.prod(block), *shape), data_type)
    sample.apply(layers.BatchToSpaceNd(block_shape=block, crops=crops), source)


@samples("Gather")
def gather(sample, data_type, operation):
    source = any_source(sample, data_type)
    axis = sample.size(0, len(source.shape) - 1)
    if source.dtype.kind == "f" and len(source.shape) > 1 and sample.pick(False, True):
        source, axis = sample.packed(source.shape, data_type), 0
    batch = source.shape[: sample.size(0, axis)]
    values, kind, bounds = indices(sample, (*batch, *sample.shape(sample.size(0, 2))), [source.shape[axis]])
    picks = sample.source(values.shape[:-1], kind, values=values[..., 0])
    sample.apply(layers.Gather(axis=axis, batch_dims=len(batch), bounds=bounds), source, picks)


@samples("GatherNd")
def gather_nd(sample, data_type, operation):
    source = any_source(sample, data_type)
    batch = sample.size(0, len(source.shape) - 1)
    sizes = source.shape[batch : sample.size(batch + 1, len(source.shape))]
    values, kind, bounds = indices(sample, (*source.shape[:batch], *sample.shape(sample.size(0, 2))), sizes)
    layer = layers.GatherNd(batch_dims=batch, bounds=bounds)
    sample.apply(layer, source, sample.source(values.shape, kind, values=values))


@samples("ScatterNd")
def scatter_nd(sample, data_type, operation):
    source, tuples = sample.source(sample.shape(sample.size(1, 3)), data_type), sample.shape(sample.size(0, 2))
    depth = sample.size(1, len(source.shape))
    values, kind, bounds = indices(sample, tuples, source.shape[:depth])
    updates = alike(sample, (*tuples, *source.shape[depth:]), source)
    layer = layers.ScatterNd(operation=operation, bounds=bounds)
    sample.apply(layer, source, sample.source(values.shape, kind, values=values), updates)


@samples("OneHot")
def one_hot(sample, data_type, operation):
    shape, depth = sample.shape(sample.size(0, 3)), sample.size(1, 9)
    picks = sample.source(shape, data_type, values=sample.rng.integers(0, depth + 2, shape))
    on = sample.source((), sample.pick(DataType.Float16, DataType.QAsymmU8, DataType.Signed64))
    sample.apply(layers.OneHot(depth=depth, axis=any_axis(sample, len(shape) + 1)), picks, on, alike(sample, (), on))


@samples("Shape", "Rank")
def description(sample, data_type, operation):
    result = sample.pick(DataType.Signed32, DataType.Signed64)
    sample.apply(getattr(layers, sample.layer_type)(), any_source(sample, data_type), result=result)


@samples("NonZero")
def non_zero(sample, data_type, operation):
    sample.apply(layers.NonZero(), any_source(sample, data_type, 0))


@samples("Unique")
def unique(sample, data_type, operation):
    source = any_source(sample, data_type)
    sample.apply(layers.Unique(axis=any_axis(sample, len(source.shape)), ascending=sample.pick(False, True)), source)


@samples("NonMaxSuppression")
def non_max_suppression(sample, data_type, operation):
    batch, classes, boxes = sample.shape(3)
    shapes = [(batch, boxes, 4), (batch, classes, boxes), *[()] * sample.size(1, 2)]
    layer = layers.NonMaxSuppression(detections_per_class=sample.size(0, 9), centred=sample.pick(False, True))
    sample.apply(layer, *(sample.source(shape, data_type) for shape in shapes))


@samples("SoftNonMaxSuppression")
def soft_non_max_suppression(sample, data_type, operation):
    (boxes,) = sample.shape(1)
    layer = layers.SoftNonMaxSuppression(max_detections=sample.size(0, 9))
    sample.apply(layer, *(sample.source(shape, data_type) for shape in [(boxes, 4), (boxes,), (), ()]))


@samples("BitCast")
def bit_cast(sample, data_type, operation):
    source = any_source(sample, data_type, 0)
    result = {1: DataType.Boolean, 2: DataType.Float16, 4: DataType.Signed32, 8: DataType.Float64}
    sample.apply(layers.BitCast(data_type=sample.pick(result[source.dtype.itemsize], DataType.Unsigned8)), source)


@samples("Truncate")
def truncate(sample, data_type, operation):
    source = any_source(sample, data_type)
    axis = any_axis(sample, len(source.shape))
    sample.apply(layers.Truncate(count=sample.size(0, source.shape[axis]), axis=axis), source)
