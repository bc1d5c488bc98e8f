"""ONNX Runtime's second name for its compiled module."""

from armnn_cl.compat.onnxruntime.capi.onnxruntime_pybind11_state import *  # noqa: F403
