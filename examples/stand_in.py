"""Run a model that has a custom operator, with numpy in its place: `python examples/stand_in.py`."""

import numpy as np
import onnx.parser

import armnn_cl

# A file's path works as well as these bytes.
model = onnx.parser.parse_model("""
    <ir_version: 9, opset_import: ["": 17, "com.example": 1]>
    sorted_squares (float[5] x) => (float[5] y) <float[5] in_order> {
        squares = Mul(x, x)
        in_order = com.example.Sort(squares)
        y = Neg(in_order)
    }
""").SerializeToString()

# `check` names what is missing, and needs no device.
for layer in armnn_cl.check(model).layers:
    if layer.backend is None:
        print(f"needs a stand-in: {layer.operation}")


def sort(values: np.ndarray) -> np.ndarray:
    """Gets the operator's inputs. Its result must have the type and the shape that the model declares."""
    return np.sort(values)


# The stand-in runs on the host, and the layers around it stay on the GPU.
with armnn_cl.Executor(model, stand_ins={"com.example.Sort": sort}) as executor:
    print(executor.run(np.array([3, -1, 4, -5, 2], np.float32))["y"])
    print(*(layer.backend for layer in executor.report.layers))
