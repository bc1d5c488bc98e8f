"""Speak a sentence into a sound file: `python examples/speak.py VOICE.onnx "Good morning." OUT.wav`.

For a Piper voice of one speaker, with its VOICE.onnx.json beside it. The program espeak-ng gives the phonemes.
"""

import argparse
import json
import re
import subprocess
import wave
from pathlib import Path

import numpy as np

import armnn_cl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("voice")
parser.add_argument("text")
parser.add_argument("output")
parser.add_argument("--seed", type=int, help="makes the same sound each time")
arguments = parser.parse_args()
settings = json.loads(Path(f"{arguments.voice}.json").read_text(encoding="utf-8"))


def phonemes(clause: str) -> str:
    """Return how the voice's language pronounces a clause."""
    command = ["espeak-ng", "-q", "--ipa", "--stdin", "-v", settings["espeak"]["voice"]]
    return " ".join(subprocess.check_output(command, input=clause, encoding="utf-8").split())


# espeak-ng drops the punctuation, which the voice needs for its pauses and its melody.
clauses = re.findall(r"(.+?)([,.;:!?]*)(?:(?<=[,.;:!?]) |$)", " ".join(arguments.text.split()))
spoken = " ".join(phonemes(words) + marks for words, marks in clauses)
# A voice was trained with "^" and "$" around a sentence, and "_" between all its signs.
numbers = settings["phoneme_id_map"]
signs = "_".join(sign for sign in f"^{spoken}$" if sign in numbers)
ids = np.array([[number for sign in signs for number in numbers[sign]]], np.int64)
scales = np.array([settings["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")], np.float32)

# Loading compiles the kernels, so keep an executor for as long as there are sentences, of whatever length.
with armnn_cl.Executor(arguments.voice, seed=arguments.seed) as executor:
    results = executor.run({"input": ids, "input_lengths": np.array([ids.size], np.int64), "scales": scales})

sound, rate = results["output"].ravel(), settings["audio"]["sample_rate"]
with wave.open(arguments.output, "wb") as file:
    file.setparams((1, 2, rate, len(sound), "NONE", ""))
    file.writeframes(np.rint(32767 * sound.clip(-1, 1)).astype(np.int16).tobytes())
print(f"{len(sound) / rate:.2f} s: {spoken}")
