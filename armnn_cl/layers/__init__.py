"""The layer types. Of each, the class name and its keyword fields are public."""

from armnn_cl.layers.convolution import Convolution2d, DepthwiseConvolution2d, FullyConnected
from armnn_cl.layers.detection import DetectionPostProcess
from armnn_cl.layers.elementwise import Activation, ElementwiseBinary
from armnn_cl.layers.movement import Concat, Pad, Reshape
from armnn_cl.layers.pooling import Pooling2d
from armnn_cl.layers.quantization import Dequantize, Quantize
from armnn_cl.layers.reduction import Reduce, Softmax
from armnn_cl.layers.resize import Resize
from armnn_cl.layers.special import StandIn

__all__ = [
    "Activation",
    "Concat",
    "Convolution2d",
    "DepthwiseConvolution2d",
    "Dequantize",
    "DetectionPostProcess",
    "ElementwiseBinary",
    "FullyConnected",
    "Pad",
    "Pooling2d",
    "Quantize",
    "Reduce",
    "Reshape",
    "Resize",
    "Softmax",
    "StandIn",
]
