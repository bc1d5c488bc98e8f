"""Prints the best boxes that Ultralytics predicts in FOLDER/picture.png. Arguments: FOLDER MODEL SIZE..."""

import json
import sys

from ultralytics import YOLO

folder, name, *sizes = sys.argv[1:]
model, found = YOLO(f"{folder}/{name}", task="detect"), {}
for size in sizes:
    boxes = model.predict(f"{folder}/picture.png", imgsz=int(size), verbose=False)[0].boxes[:5]
    found |= {f"{part} at {size}": getattr(boxes, part).tolist() for part in ("cls", "conf", "xyxy")}
print(json.dumps(found))
