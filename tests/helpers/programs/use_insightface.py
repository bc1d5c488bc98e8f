"""Prints the faces that insightface finds in FOLDER/picture.png with the models of FOLDER."""

import json
import sys

import cv2
from insightface.app import FaceAnalysis
from insightface.app.common import Face

analysis = FaceAnalysis(sys.argv[1])
analysis.prepare(ctx_id=-1, det_size=(128, 128))
faces = analysis.get(picture := cv2.imread(f"{sys.argv[1]}/picture.png"))[:3]
found = {key: [face[key].tolist() for face in faces] for key in ("bbox", "kps", "det_score")}
# A landmark's last bit changes grey levels of the crop, so the embeddings are compared for rounded landmarks.
embeddings = [analysis.models["recognition"].get(picture, Face(kps=face.kps.round())).tolist() for face in faces]
print(json.dumps(found | {"embedding": embeddings}))
