"""A program for LiteRT: prints what an SSD model finds in a picture. Arguments: MODEL PICTURE."""

import json
import sys

import ai_edge_litert.interpreter as tflite
import numpy as np
from PIL import Image

model, picture = sys.argv[1:]
interpreter = tflite.Interpreter(
    model_path=model, num_threads=2, experimental_op_resolver_type=tflite.OpResolverType.BUILTIN_REF
)
interpreter.allocate_tensors()
(source,) = interpreter.get_input_details()
_, height, width, _ = source["shape"]
pixels = np.asarray(Image.open(picture).convert("RGB").resize((width, height)), source["dtype"])
interpreter.tensor(source["index"])()[0] = pixels
interpreter.invoke()
boxes, classes, scores, count = (interpreter.get_tensor(x["index"])[0] for x in interpreter.get_output_details())
found = {"boxes": boxes, "classes": classes, "scores": scores}
print(json.dumps({name: values[: int(count)].tolist() for name, values in found.items()}))
