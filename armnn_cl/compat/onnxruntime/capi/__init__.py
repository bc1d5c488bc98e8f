"""The modules of ONNX Runtime's inside that programs import.

They define nothing, so that a second import under the real package's name gives the same classes.
"""

from armnn_cl.compat.onnxruntime.capi import _pybind_state, onnxruntime_inference_collection, onnxruntime_pybind11_state

__all__ = ["_pybind_state", "onnxruntime_inference_collection", "onnxruntime_pybind11_state"]
