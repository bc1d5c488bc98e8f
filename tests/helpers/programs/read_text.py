"""A program for ONNX Runtime: prints the lines that PP-OCR reads in a picture. Arguments: DETECTOR READER PICTURE."""

import itertools
import json
import sys

import numpy as np
import onnxruntime as ort
from PIL import Image


def load(path):
    options = ort.SessionOptions()
    options.log_severity_level, options.enable_cpu_mem_arena, options.intra_op_num_threads = 4, False, 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    providers = [("CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"})]
    if ort.get_device() == "GPU" and "CUDAExecutionProvider" in ort.get_available_providers():
        providers.insert(0, "CUDAExecutionProvider")
    return ort.InferenceSession(path, sess_options=options, providers=providers)


def infer(session, image):
    pixels = np.asarray(image, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1
    return session.run([x.name for x in session.get_outputs()], {session.get_inputs()[0].name: pixels})[0][0]


ort.set_default_logger_severity(3)
detector, reader, page = load(sys.argv[1]), load(sys.argv[2]), Image.open(sys.argv[3]).convert("RGB")
alphabet = ["", *reader.get_modelmeta().custom_metadata_map["character"].splitlines(), " "]
ink = infer(detector, page)[0] > 0.3
found = {"boxes": [], "lines": [], "scores": []}
for top, bottom in np.flatnonzero(np.diff(ink.any(1), prepend=False, append=False)).reshape(-1, 2).tolist():
    columns, margin = np.flatnonzero(ink[top:bottom].any(0)).tolist(), (bottom - top) * 2 // 3
    box = columns[0] - margin, top - margin, columns[-1] + margin, bottom + margin
    line = page.crop(box)
    chances = infer(reader, line.resize((48 * line.width // line.height, 48)))
    found["boxes"].append(box)
    found["lines"].append("".join(alphabet[index] for index, _ in itertools.groupby(chances.argmax(1))))
    found["scores"].append(float(chances.max(1).mean()))
print(json.dumps(found))
