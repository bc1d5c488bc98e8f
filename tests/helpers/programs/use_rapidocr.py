"""Prints what RapidOCR reads in FOLDER/page.png with the models that it ships."""

import json
import sys
from pathlib import Path

import rapidocr

models = Path(rapidocr.__file__).with_name("models")  # they are named, so that nothing is downloaded
paths = {f"{task}.model_path": str(*models.glob(f"*_{task.lower()}_*.onnx")) for task in ("Det", "Cls", "Rec")}
reader = rapidocr.RapidOCR(params=paths | {"Det.limit_side_len": 128, "Global.log_level": "error"})
found = reader(f"{sys.argv[1]}/page.png")
print(json.dumps({"lines": found.txts, "scores": list(map(float, found.scores)), "boxes": found.boxes.tolist()}))
