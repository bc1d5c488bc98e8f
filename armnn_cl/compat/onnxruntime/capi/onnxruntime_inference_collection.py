"""The module in which ONNX Runtime defines its Python classes."""

from armnn_cl.compat.onnxruntime._binding import IOBinding, OrtValue
from armnn_cl.compat.onnxruntime._session import InferenceSession

Session = InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtValue", "Session"]
