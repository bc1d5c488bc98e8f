"""Prints what RapidOCR reads in FOLDER/page.png with the models that it ships."""

import json
import sys

from rapidocr import RapidOCR

found = RapidOCR(params={"Det.limit_side_len": 128, "Global.log_level": "error"})(f"{sys.argv[1]}/page.png")
print(json.dumps({"lines": found.txts, "scores": list(map(float, found.scores)), "boxes": found.boxes.tolist()}))
