"""Prints what onnx-asr hears in FOLDER/speech.wav with the model of FOLDER. Arguments: FOLDER [MODEL_TYPE]."""

import json
import sys

import onnx_asr

folder, kind, *_ = *sys.argv[1:], "nemo-conformer-ctc"
heard = onnx_asr.load_model(kind, folder).with_timestamps().recognize(f"{folder}/speech.wav")
print(json.dumps({"text": heard.text} | ({"times": heard.timestamps} if heard.timestamps else {})))
