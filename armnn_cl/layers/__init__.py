"""The layer types. Of each, the class name and its keyword fields are public."""

from armnn_cl.graph import Constant, Input, Output
from armnn_cl.layers import _elementwise, _movement, _recurrent, _reduction, _weighted
from armnn_cl.layers._elementwise import *  # noqa: F403
from armnn_cl.layers._movement import *  # noqa: F403
from armnn_cl.layers._recurrent import *  # noqa: F403
from armnn_cl.layers._reduction import *  # noqa: F403
from armnn_cl.layers._weighted import *  # noqa: F403
from armnn_cl.layers.control import If, While
from armnn_cl.layers.detection import DetectionPostProcess
from armnn_cl.layers.special import Debug, Map, MemCopy, MemImport, Merge, PreCompiled, StandIn, Switch, Unmap

__all__ = [
    "Constant",
    "Debug",
    "DetectionPostProcess",
    "If",
    "Input",
    "Map",
    "MemCopy",
    "MemImport",
    "Merge",
    "Output",
    "PreCompiled",
    "StandIn",
    "Switch",
    "Unmap",
    "While",
]
__all__ += _weighted.__all__
__all__ += _elementwise.__all__
__all__ += _reduction.__all__
__all__ += _movement.__all__
__all__ += _recurrent.__all__
