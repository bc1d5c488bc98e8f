"""The public layers of one family."""

from armnn_cl.layers.blocks import BatchToSpaceNd, ChannelShuffle, DepthToSpace, SpaceToBatchNd, SpaceToDepth
from armnn_cl.layers.indexing import Gather, GatherNd, OneHot, ScatterNd
from armnn_cl.layers.movement import (
    BitCast,
    BroadcastTo,
    Concat,
    Fill,
    Pad,
    Permute,
    Reshape,
    ReverseV2,
    Slice,
    Splitter,
    Stack,
    StridedSlice,
    Tile,
    Transpose,
)
from armnn_cl.layers.selection import NonMaxSuppression, NonZero, Truncate, Unique
from armnn_cl.layers.shapes import Rank, Shape

__all__: list[str] = [
    "BatchToSpaceNd",
    "BitCast",
    "BroadcastTo",
    "ChannelShuffle",
    "Concat",
    "DepthToSpace",
    "Fill",
    "Gather",
    "GatherNd",
    "NonMaxSuppression",
    "NonZero",
    "OneHot",
    "Pad",
    "Permute",
    "Rank",
    "Reshape",
    "ReverseV2",
    "ScatterNd",
    "Shape",
    "Slice",
    "SpaceToBatchNd",
    "SpaceToDepth",
    "Splitter",
    "Stack",
    "StridedSlice",
    "Tile",
    "Transpose",
    "Truncate",
    "Unique",
]
