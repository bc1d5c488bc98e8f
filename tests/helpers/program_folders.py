"""Fills a folder with what one of `programs/use_*.py` needs: inputs, and small models with seeded weights."""

import json
import wave

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image, ImageDraw, ImageFont

LINES = ["Hello Mali 610", "No changed import"]


class Builder:
    """Builds a float model node by node."""

    def __init__(self):
        self.random, self.nodes, self.constants = np.random.default_rng(0), [], []

    def add(self, operator, *inputs, name=None, **attributes):
        names = [x if isinstance(x, str) else f"c{len(self.nodes)}_{index}" for index, x in enumerate(inputs)]
        self.constants += [
            numpy_helper.from_array(np.asarray(x), y) for x, y in zip(inputs, names, strict=True) if x is not y
        ]
        self.nodes.append(helper.make_node(operator, names, [name or f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def weights(self, *shape, fan_in):
        return self.random.normal(0, (2 / fan_in) ** 0.5, shape).astype(np.float32)

    def convolution(self, x, before, after, stride=1, axes=2):
        weights = self.weights(after, before, *[3] * axes, fan_in=before * 3**axes)
        return self.add("Conv", x, weights, strides=[stride] * axes, pads=[1] * 2 * axes)

    def linear(self, x, before, after, name=None):
        return self.add("MatMul", x, self.weights(before, after, fan_in=2 * before), name=name)

    def save(self, path, inputs, outputs):
        """`inputs` have a type and a shape each, and `outputs` a shape."""
        sources = [helper.make_tensor_value_info(name, *info) for name, info in inputs.items()]
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in outputs.items()]
        graph = helper.make_graph(self.nodes, path.stem, sources, results, self.constants)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)


def picture(folder):
    coarse = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
    Image.fromarray(coarse).resize((320, 240), Image.Resampling.BICUBIC).save(folder / "picture.png")


def rapidocr(folder):
    page = Image.new("RGB", (320, 128), "white")
    for number, line in enumerate(LINES):
        ImageDraw.Draw(page).text((24, 20 + 52 * number), line, "black", ImageFont.load_default(28))
    page.save(folder / "page.png")


def insightface(folder):
    """A detector with SCRFD's nine outputs, and a recognizer with ArcFace's input."""
    picture(folder)
    net, x, levels, outputs = Builder(), "input.1", [], {}
    for before in (3, 16, 16, 16, 16):
        levels.append(x := net.add("Relu", net.convolution(x, before, 16, stride=2)))
    for width, last in ((1, "Sigmoid"), (4, "Softplus"), (10, "Identity")):
        for level in levels[2:]:
            anchors = net.add("Transpose", net.convolution(level, 16, 2 * width), perm=[2, 3, 0, 1])
            outputs[net.add(last, net.add("Reshape", anchors, [-1, width]))] = [None, width]
    net.save(folder / "detector.onnx", {"input.1": (TensorProto.FLOAT, [1, 3, "?", "?"])}, outputs)
    net, x = Builder(), "input.1"
    for before in (3, 16, 16, 16):
        x = net.add("PRelu", net.convolution(x, before, 16, stride=2), np.full((16, 1, 1), 0.25, np.float32))
    outputs = {net.linear(net.add("Flatten", x), 16 * 7 * 7, 32): [1, 32]}
    net.save(folder / "recognizer.onnx", {"input.1": (TensorProto.FLOAT, ["None", 3, 112, 112])}, outputs)


def fastembed(folder):
    """One masked attention layer over whole words."""
    words = ["[PAD]", "[UNK]", "a", "cat", "sleeps", "on", "the", "mat", "board", "has", "small", "gpu", "hello"]
    vocabulary = {"type": "WordLevel", "vocab": {word: index for index, word in enumerate(words)}, "unk_token": "[UNK]"}
    for name, contents in {
        "tokenizer": {"version": "1.0", "model": vocabulary, "pre_tokenizer": {"type": "Whitespace"}},
        "tokenizer_config": {"model_max_length": 32, "pad_token": "[PAD]"},
        "special_tokens_map": {"pad_token": "[PAD]"},
        "config": {"pad_token_id": 0},
    }.items():
        (folder / f"{name}.json").write_text(json.dumps(contents))
    net = Builder()
    x = net.add("Gather", net.weights(len(words), 384, fan_in=2), "input_ids")
    queries, keys, values = (net.linear(x, 384, 16) for _ in range(3))
    masked = net.add("Sub", net.add("Cast", "attention_mask", to=TensorProto.FLOAT), np.float32(1))
    bias = net.add("Mul", net.add("Unsqueeze", masked, [1]), np.float32(1e4))
    scores = net.add("Add", net.add("MatMul", queries, net.add("Transpose", keys, perm=[0, 2, 1])), bias)
    x = net.add("Add", x, net.linear(net.add("MatMul", net.add("Softmax", scores), values), 16, 384))
    outputs = {net.add("LayerNormalization", x, np.ones(384, np.float32)): ["batch", "tokens", 384]}
    tokens = (TensorProto.INT64, ["batch", "tokens"])
    net.save(folder / "model.onnx", {"input_ids": tokens, "attention_mask": tokens}, outputs)


def onnx_asr(folder):
    """A model with the interface of NeMo's CTC models, and tones at a rate that the library must resample."""
    letters = [*"abcdefgh", "<blk>"]
    (folder / "vocab.txt").write_text("".join(f"{letter} {index}\n" for index, letter in enumerate(letters)))
    (folder / "config.json").write_text(json.dumps({"features_size": 80, "subsampling_factor": 4}))
    net = Builder()
    x = net.add("Relu", net.convolution("audio_signal", 80, 32, stride=2, axes=1))
    x = net.add("Transpose", net.convolution(x, 32, len(letters), stride=2, axes=1), perm=[0, 2, 1])
    outputs = {net.add("LogSoftmax", x, name="logprobs"): ["batch", "steps", len(letters)]}
    inputs = {"audio_signal": (TensorProto.FLOAT, ["batch", 80, "frames"]), "length": (TensorProto.INT64, ["batch"])}
    net.save(folder / "model.onnx", inputs, outputs)
    pitches = np.repeat(net.random.uniform(100, 4000, 10), 2205)
    samples = 8000 * np.sin(np.cumsum(2 * np.pi * pitches / 22050)) + net.random.normal(0, 500, pitches.size)
    with wave.open(str(folder / "speech.wav"), "wb") as file:
        file.setparams((1, 2, 22050, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())
