"""The public layers of one family."""

from armnn_cl.layers.movement import Concat, Pad, Reshape

__all__: list[str] = ["Concat", "Pad", "Reshape"]
