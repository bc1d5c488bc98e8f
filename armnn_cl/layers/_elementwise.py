"""The public layers of one family."""

from armnn_cl.layers.elementwise import Activation, ElementwiseBinary
from armnn_cl.layers.quantization import Dequantize, Quantize

__all__: list[str] = ["Activation", "Dequantize", "ElementwiseBinary", "Quantize"]
