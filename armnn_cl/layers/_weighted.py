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

__all__: list[str] = [
    "BatchMatMul",
    "Convolution2d",
    "Convolution3d",
    "DepthwiseConvolution2d",
    "FullyConnected",
    "Pooling2d",
    "Pooling3d",
    "Resize",
    "TransposeConvolution2d",
    "TransposeConvolution3d",
]
