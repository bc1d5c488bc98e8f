"""The public layers of one family."""

from armnn_cl.layers.convolution import (
    Convolution2d,
    Convolution3d,
    DepthwiseConvolution2d,
    TransposeConvolution2d,
    TransposeConvolution3d,
)
from armnn_cl.layers.matrices import BatchMatMul, FullyConnected
from armnn_cl.layers.pooling import Pooling2d, Pooling3d
from armnn_cl.layers.resize import Resize
from armnn_cl.layers.sampling import GridSample, RoiAlign

__all__: list[str] = [
    "BatchMatMul",
    "Convolution2d",
    "Convolution3d",
    "DepthwiseConvolution2d",
    "FullyConnected",
    "GridSample",
    "Pooling2d",
    "Pooling3d",
    "Resize",
    "RoiAlign",
    "TransposeConvolution2d",
    "TransposeConvolution3d",
]
