"""The public layers of one family."""

from armnn_cl.layers.reduction import Reduce, Softmax

__all__: list[str] = ["Reduce", "Softmax"]
