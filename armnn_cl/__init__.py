"""Runs trained networks on Mali and other OpenCL devices."""

from armnn_cl import layers
from armnn_cl.api import Executor, check, load
from armnn_cl.errors import DeviceError, Error, InputError, ModelError, UnsupportedError
from armnn_cl.ir.graph import Network
from armnn_cl.ir.tensor import DataType, Quantization, TensorInfo
from armnn_cl.placement.query import is_layer_supported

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
