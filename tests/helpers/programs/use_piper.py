"""Prints what Piper says with FOLDER/piper.onnx, without noise."""

import json
import sys

from piper import PiperVoice, SynthesisConfig

voice = PiperVoice.load(f"{sys.argv[1]}/piper.onnx")
(chunk,) = voice.synthesize("Hello there.", SynthesisConfig(noise_scale=0, noise_w_scale=0))
print(json.dumps({"samples": chunk.audio_float_array.tolist()}))
