"""The interface of `onnxruntime`. docs/moving.md says what differs."""

from armnn_cl.compat.onnxruntime import capi as capi
from armnn_cl.compat.onnxruntime._binding import IOBinding, OrtValue
from armnn_cl.compat.onnxruntime._globals import (
    VERSION,
    disable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    get_version_string,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
from armnn_cl.compat.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from armnn_cl.compat.onnxruntime._session import InferenceSession
from armnn_cl.ir.interface import ModelMetadata, NodeArg

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]
__version__ = VERSION

InferenceSession.__module__ = __name__  # the name that pickles hold
