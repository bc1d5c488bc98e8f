"""The layer types. Of each, the name and the keyword fields are public."""

from armnn_cl.ir.graph import Constant, Input, Output
from armnn_cl.layers.activation import Activation, ElementwiseUnary, Floor
from armnn_cl.layers.binary import (
    Addition,
    BatchNormalization,
    Comparison,
    Division,
    ElementwiseBinary,
    LogicalBinary,
    Maximum,
    Minimum,
    Multiplication,
    Prelu,
    Subtraction,
    Where,
)
from armnn_cl.layers.blocks import BatchToSpaceNd, ChannelShuffle, DepthToSpace, SpaceToBatchNd, SpaceToDepth
from armnn_cl.layers.control import If, While
from armnn_cl.layers.convolution import (
    Convolution2d,
    Convolution3d,
    DepthwiseConvolution2d,
    TransposeConvolution2d,
    TransposeConvolution3d,
)
from armnn_cl.layers.detection import DetectionPostProcess
from armnn_cl.layers.dynamic_quantization import DynamicQuantizeLinear
from armnn_cl.layers.fourier import ComplexPart, Dft, RealDft, Stft
from armnn_cl.layers.gru import Gru, Rnn
from armnn_cl.layers.indexing import Gather, GatherNd, OneHot, ScatterNd
from armnn_cl.layers.lstm import Lstm, QLstm, QuantizedLstm, UnidirectionalSequenceLstm
from armnn_cl.layers.matrices import BatchMatMul, FullyConnected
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
from armnn_cl.layers.normalization import (
    InstanceNormalization,
    L2Normalization,
    LayerNormalization,
    LogSoftmax,
    Normalization,
    RMSNormalization,
    Softmax,
)
from armnn_cl.layers.pictures import FitPicture
from armnn_cl.layers.pooling import Pooling2d, Pooling3d
from armnn_cl.layers.quantization import (
    Cast,
    ConvertFp16ToFp32,
    ConvertFp32ToFp16,
    Dequantize,
    FakeQuantization,
    Quantize,
)
from armnn_cl.layers.random import Random
from armnn_cl.layers.reduction import ArgMinMax, CumProd, CumSum, Mean, Reduce, TopK
from armnn_cl.layers.resize import Resize
from armnn_cl.layers.sampling import GridSample, RoiAlign
from armnn_cl.layers.selection import NonMaxSuppression, NonZero, Truncate, Unique
from armnn_cl.layers.shapes import Rank, Shape
from armnn_cl.layers.soft_suppression import SoftNonMaxSuppression
from armnn_cl.layers.special import Debug, Map, MemCopy, MemImport, Merge, PreCompiled, StandIn, Switch, Unmap

__all__ = [
    "Activation",
    "Addition",
    "ArgMinMax",
    "BatchMatMul",
    "BatchNormalization",
    "BatchToSpaceNd",
    "BitCast",
    "BroadcastTo",
    "Cast",
    "ChannelShuffle",
    "Comparison",
    "ComplexPart",
    "Concat",
    "Constant",
    "ConvertFp16ToFp32",
    "ConvertFp32ToFp16",
    "Convolution2d",
    "Convolution3d",
    "CumProd",
    "CumSum",
    "Debug",
    "DepthToSpace",
    "DepthwiseConvolution2d",
    "Dequantize",
    "DetectionPostProcess",
    "Dft",
    "Division",
    "DynamicQuantizeLinear",
    "ElementwiseBinary",
    "ElementwiseUnary",
    "FakeQuantization",
    "Fill",
    "FitPicture",
    "Floor",
    "FullyConnected",
    "Gather",
    "GatherNd",
    "GridSample",
    "Gru",
    "If",
    "Input",
    "InstanceNormalization",
    "L2Normalization",
    "LayerNormalization",
    "LogSoftmax",
    "LogicalBinary",
    "Lstm",
    "Map",
    "Maximum",
    "Mean",
    "MemCopy",
    "MemImport",
    "Merge",
    "Minimum",
    "Multiplication",
    "NonMaxSuppression",
    "NonZero",
    "Normalization",
    "OneHot",
    "Output",
    "Pad",
    "Permute",
    "Pooling2d",
    "Pooling3d",
    "PreCompiled",
    "Prelu",
    "QLstm",
    "Quantize",
    "QuantizedLstm",
    "RMSNormalization",
    "Random",
    "Rank",
    "RealDft",
    "Reduce",
    "Reshape",
    "Resize",
    "ReverseV2",
    "Rnn",
    "RoiAlign",
    "ScatterNd",
    "Shape",
    "Slice",
    "SoftNonMaxSuppression",
    "Softmax",
    "SpaceToBatchNd",
    "SpaceToDepth",
    "Splitter",
    "Stack",
    "StandIn",
    "Stft",
    "StridedSlice",
    "Subtraction",
    "Switch",
    "Tile",
    "TopK",
    "Transpose",
    "TransposeConvolution2d",
    "TransposeConvolution3d",
    "Truncate",
    "UnidirectionalSequenceLstm",
    "Unique",
    "Unmap",
    "Where",
    "While",
]
