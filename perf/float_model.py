"""Dequantizes a uint8 model to float32. Usage: float_model.py UINT8.tflite OUT.tflite"""

import sys
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

STORED = {schema.TensorType.UINT8: np.uint8, schema.TensorType.INT32: np.int32}


def float_model(contents: bytes) -> bytes:
    """The same network with float32 wherever it had a quantized tensor."""
    model = schema.ModelT.InitFromPackedBuf(contents, 0)
    for tensor in model.subgraphs[0].tensors:
        quantization, buffer = tensor.quantization, model.buffers[tensor.buffer]
        if quantization is not None and quantization.scale is not None:
            if buffer.data is not None:
                steps = buffer.data.view(STORED[tensor.type]).astype(np.float64) - quantization.zeroPoint[0]
                buffer.data = (steps * quantization.scale[0]).astype(np.float32).view(np.uint8)
            tensor.type, tensor.quantization = schema.TensorType.FLOAT32, None
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


if __name__ == "__main__":
    source, destination = map(Path, sys.argv[1:])
    destination.write_bytes(float_model(source.read_bytes()))
