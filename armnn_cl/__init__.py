"""Runs trained networks on Mali and other OpenCL devices."""

from armnn_cl import layers
from armnn_cl.api import Executor, check, load
from armnn_cl.errors import DeviceError, Error, InputError, ModelError, UnsupportedError
from armnn_cl.graph import Network
from armnn_cl.support.query import is_layer_supported
from armnn_cl.tensor import DataType, Quantization, TensorInfo

__all__ = [
    "DataType",
    "DeviceError",
    "Error",
    "Executor",
    "InputError",
    "ModelError",
    "Network",
    "Quantization",
    "TensorInfo",
    "UnsupportedError",
    "check",
    "is_layer_supported",
    "layers",
    "load",
]
