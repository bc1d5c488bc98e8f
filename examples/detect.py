"""Find the objects in a picture: `python examples/detect.py MODEL PICTURE LABELS [--draw boxes.png]`.

For an SSD for TFLite that takes uint8 pixels and gives boxes, classes, scores and a count, such as COCO SSD MobileNet.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

import armnn_cl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("picture")
parser.add_argument("labels", type=Path, help="one name on each line")
parser.add_argument("--threshold", type=float, default=0.5, help="the least score")
parser.add_argument("--draw", help="save the picture with its boxes here")
arguments = parser.parse_args()
labels = arguments.labels.read_text(encoding="utf-8-sig").splitlines()
picture = ImageOps.exif_transpose(Image.open(arguments.picture)).convert("RGB")
frame = np.asarray(picture)
(name,) = armnn_cl.load(arguments.model).inputs

# The GPU resizes the frame, and gets each layer that it accepts. CpuRef gets the rest: here the choice among the boxes.
with armnn_cl.Executor(arguments.model, pictures={name: armnn_cl.Picture(format="rgb", fit="stretch")}) as executor:
    outputs = executor.run(frame)

boxes, classes, scores, count = (array[0] for array in outputs.values())  # in the model's order
# An SSD's box has y before x, and runs from 0 to 1 across the model's input.
boxes = executor.pictures[name].to_frame(boxes[:, [1, 0, 3, 2]].clip(0, 1), frame.shape, normalized=True)
pen = ImageDraw.Draw(picture)
for index in np.flatnonzero(scores[: int(count)] >= arguments.threshold):
    left, top, right, bottom = np.rint(boxes[index])
    label = labels[int(classes[index])]
    print(f"{scores[index]:.2f}  {label} from ({left:.0f}, {top:.0f}) to ({right:.0f}, {bottom:.0f})")
    pen.rectangle((left, top, right, bottom), outline="red", width=2)
    pen.text((left + 4, top + 2), label, fill="red")
if arguments.draw:
    picture.save(arguments.draw)
