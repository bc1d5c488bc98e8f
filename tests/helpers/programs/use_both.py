"""Prints the results of FOLDER/recognizer.onnx in ONNX Runtime, and of FOLDER/digits.tflite in LiteRT."""

import json
import sys

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter, OpResolverType

random = np.random.default_rng(0)
session = onnxruntime.InferenceSession(f"{sys.argv[1]}/recognizer.onnx")
(embedding,) = session.run(None, {"input.1": random.normal(size=(1, 3, 112, 112)).astype(np.float32)})
interpreter = Interpreter(f"{sys.argv[1]}/digits.tflite", experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
interpreter.allocate_tensors()
(source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
interpreter.set_tensor(source["index"], random.normal(size=source["shape"]).astype(source["dtype"]))
interpreter.invoke()
print(json.dumps({"embedding": embedding.tolist(), "digit": interpreter.get_tensor(result["index"]).tolist()}))
