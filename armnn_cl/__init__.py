"""Runs trained networks on Mali and other OpenCL devices."""

import importlib
from typing import TYPE_CHECKING, Any

from armnn_cl.api import Executor, check, load
from armnn_cl.errors import DeviceError, Error, InputError, ModelError, UnsupportedError
from armnn_cl.ir.graph import Network
from armnn_cl.ir.pictures import Picture
from armnn_cl.ir.tensor import DataType, Quantization, TensorInfo
from armnn_cl.runtime.values import DeviceArray

if TYPE_CHECKING:
    from armnn_cl import layers
    from armnn_cl.placement.query import is_layer_supported

__all__ = [
    "DataType",
    "DeviceArray",
    "DeviceError",
    "Error",
    "Executor",
    "InputError",
    "ModelError",
    "Network",
    "Picture",
    "Quantization",
    "TensorInfo",
    "UnsupportedError",
    "check",
    "is_layer_supported",
    "layers",
    "load",
]


def __getattr__(name: str) -> Any:
    """Import the layers only when they are asked for: a warm load needs none, and they take a tenth of a second."""
    if name == "layers":
        return importlib.import_module("armnn_cl.layers")
    if name == "is_layer_supported":
        return importlib.import_module("armnn_cl.placement.query").is_layer_supported
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
