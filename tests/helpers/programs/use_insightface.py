"""Prints the faces that insightface finds in FOLDER/picture.png with the models of FOLDER."""

import json
import sys

import cv2
from insightface.app import FaceAnalysis

analysis = FaceAnalysis(sys.argv[1])
analysis.prepare(ctx_id=-1, det_size=(128, 128))
faces = analysis.get(cv2.imread(f"{sys.argv[1]}/picture.png"))[:3]
print(json.dumps({key: [face[key].tolist() for face in faces] for key in ("bbox", "kps", "det_score", "embedding")}))
