"""Name what a picture shows: `python examples/classify.py MODEL PICTURE LABELS`.

For a classifier whose input is (1, height, width, channels), such as a MobileNet for TFLite, in floats or 8 bits.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import armnn_cl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("picture")
parser.add_argument("labels", type=Path, help="one name on each line")
arguments = parser.parse_args()
labels = arguments.labels.read_text(encoding="utf-8-sig").splitlines()

# Loading compiles the kernels, so keep an executor for as long as there are pictures.
with armnn_cl.Executor(arguments.model) as executor:
    (wanted,), (result,) = executor.inputs.values(), executor.outputs.values()
    _, height, width, channels = wanted.shape
    picture = ImageOps.exif_transpose(Image.open(arguments.picture)).convert("RGB" if channels == 3 else "L")
    pixels = np.asarray(picture.resize((width, height)), np.float32).reshape(1, height, width, channels)

    # An executor converts nothing: the array must have the input's type. These are MobileNet's ranges.
    if wanted.dtype.kind == "f":
        pixels = pixels / 127.5 - 1
    elif wanted.dtype == np.int8:
        pixels = pixels - 128
    (scores,) = executor.run(pixels.astype(wanted.dtype)).values()

scores = scores.ravel().astype(np.float32)
if result.quantization:
    scores = (scores - result.quantization.zero_point) * result.quantization.scale
for index in np.argsort(-scores)[:5]:
    print(f"{scores[index]:.3f}  {labels[index]}")
