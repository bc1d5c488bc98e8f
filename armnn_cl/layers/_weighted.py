"""The public layers of one family."""

from armnn_cl.layers.convolution import Convolution2d, DepthwiseConvolution2d, FullyConnected
from armnn_cl.layers.pooling import Pooling2d
from armnn_cl.layers.resize import Resize

__all__: list[str] = ["Convolution2d", "DepthwiseConvolution2d", "FullyConnected", "Pooling2d", "Resize"]
