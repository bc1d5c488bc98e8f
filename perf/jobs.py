"""The jobs of `perf.workloads`: for each, its models, its inputs and its steps."""

# ruff: noqa: RUF001 (phonemes look like other letters)

import json
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from perf.models import FOLDER

Arrays = dict[str, np.ndarray]
Steps = Iterator[np.ndarray]  # does one step of a job for each result


class JobError(Exception):
    """A job that cannot be measured."""


def relative_error(ours: np.ndarray, right: np.ndarray) -> float:
    """Return the relative error. Values count as at least 1e-3: ONNX Runtime's sigmoid is percents off in its tail."""
    right = right.astype(np.float64)
    return float(np.linalg.norm(ours - right) / max(np.linalg.norm(right), 1e-3 * max(right.size, 1) ** 0.5))


@dataclass
class Job:
    """`steps` takes a session for each model, then `warm_up` or `timed`."""

    models: list[Path]
    steps: Callable[..., Steps]
    warm_up: Any
    timed: Any
    block: int  # steps in one side's turn
    allowed: float = 1e-3
    error: Callable[[np.ndarray, np.ndarray], float] = relative_error
    unit: str = "step"


def model(name: str) -> Path:
    if not (FOLDER / name).exists():
        raise JobError(f"{name} is not built; run `python -m perf.models {name}`")
    return FOLDER / name


def each(session: Any, feeds: list[Arrays]) -> Steps:
    return (session.run(None, feed)[0] for feed in feeds)


def embeddings(name: str, allowed: float = 1e-3) -> Job:
    rng = np.random.default_rng(0)

    def batch(rows: int, longest: int) -> Arrays:
        lengths = np.array([longest, *rng.integers(3, longest + 1, rows - 1)])
        mask = (np.arange(longest) < lengths[:, None]).astype(np.int64)
        ids = rng.integers(2000, 12000, mask.shape) * mask
        ids[:, 0], ids[np.arange(rows), lengths - 1] = 101, 102  # [CLS] and [SEP]
        return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}

    def steps(session: Any, feeds: list[Arrays]) -> Steps:
        return (session.run(None, feed)[0][feed["attention_mask"] > 0] for feed in feeds)

    warm_up = [(2, 37), (1, 6), (4, 101), (3, 16)]
    sizes = [size for size in product(range(1, 5), range(3, 129)) if size not in warm_up]
    timed = [batch(*size) for size in rng.permutation(sizes)[:60]]
    return Job([model(name)], steps, [batch(*size) for size in warm_up], timed, 6, allowed, unit="batch")


def printed(height: int, width: int) -> Arrays:
    page = Image.new("RGB", (width, height), "white")
    for top in range(6, height - 36, 64):
        line = f"Order {height * width + top} of three boards, " * 3
        ImageDraw.Draw(page).text((8, top), line, "black", font_size=30)
    return {"x": np.ascontiguousarray(np.asarray(page, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1)}


def ocr() -> Job:
    def steps(detector: Any, recognizer: Any, feeds: list[Arrays]) -> Steps:
        return ((recognizer if feed["x"].shape[2] == 48 else detector).run(None, feed)[0] for feed in feeds)

    rng, warm_up = np.random.default_rng(0), [(320, 480), (224, 288), (48, 320), (48, 157)]
    pages = [size for size in product(range(160, 641, 32), repeat=2) if size not in warm_up]
    lines = [size for size in product([48], range(96, 801)) if size not in warm_up]
    pages, lines = rng.permutation(pages)[:20].tolist(), rng.permutation(lines)[:40].tolist()
    timed = [printed(*size) for three in zip(pages, lines[::2], lines[1::2], strict=False) for size in three]
    models = [model("ppocr_det.onnx"), model("ppocr_rec.onnx")]
    return Job(models, steps, [printed(*size) for size in warm_up], timed, 6, unit="image")


@dataclass
class Text:
    """A prompt and how many tokens follow. The side that reaches a token first chooses it for both."""

    prompt: list[int]
    count: int
    chosen: tuple[int, ...] = ()

    def token(self, index: int, logits: np.ndarray) -> int:
        if index == len(self.chosen):
            self.chosen += (int(logits.argmax()),)
        return self.chosen[index]


def empty_past(session: Any) -> Arrays:
    inputs = [tensor for tensor in session.get_inputs() if tensor.name.startswith("past_key_values")]
    return {tensor.name: np.zeros((1, tensor.shape[1], 0, tensor.shape[3]), np.float32) for tensor in inputs}


def generate(session: Any, text: Text) -> Steps:
    ids, past, seen = text.prompt, empty_past(session), 0
    for index in range(text.count + 1):
        total = seen + len(ids)
        feed = {"attention_mask": np.ones((1, total), np.int64), "position_ids": np.arange(seen, total)[None]}
        logits, *present = session.run(None, {"input_ids": np.array([ids]), **feed, **past})
        ids, past, seen = [text.token(index, logits[0, -1])], dict(zip(past, present, strict=False)), total
        yield logits[0, -1].copy()


def chat(name: str, allowed: float = 1e-3) -> Job:
    # "What is the capital of France? Tell me about it.", in the model's form for a conversation
    prompt = [1, 4093, 198, 1780, 314, 260, 3575, 282, 4649, 47, 17269, 549, 563, 357, 30, 2, 198, 1, 520, 9531, 198]
    return Job([model(name)], generate, Text(prompt[:12], 3), Text(prompt, 32), 4, allowed, unit="token")


def whisper() -> Job:
    features = np.full((1, 80, 3000), -0.6, np.float32)  # silence, after five seconds of gliding tones
    bands, frames = np.ogrid[:80, :500]
    features[0, :, :500] += np.sin(frames / 16) ** 2 * (1 + np.cos(bands * (0.8 + 0.2 * np.sin(frames / 40)))) * 0.7

    def transcribe(encoder: Any, decoder: Any, text: Text) -> Steps:
        yield (audio := encoder.run(None, {"input_features": features})[0])
        ids, past = text.prompt, empty_past(decoder)
        for index in range(text.count + 1):
            feed = {"encoder_hidden_states": audio, "use_cache_branch": np.array([index > 0])}
            logits, *present = decoder.run(None, {"input_ids": np.array([ids]), **feed, **past})
            past |= {name: part for name, part in zip(past, present, strict=False) if index == 0 or ".decoder." in name}
            ids = [text.token(index, logits[0, -1])]
            yield logits[0, -1].copy()

    prompt = [50258, 50259, 50359, 50363]  # start, English, transcribe, no timestamps
    models = [model("whisper_encoder.onnx"), model("whisper_decoder.onnx")]
    return Job(models, transcribe, Text(prompt[:2], 2), Text(prompt, 24), 9, unit="token")


def piper(voice: Path, description: Path) -> Job:
    numbers = json.loads(description.read_text("utf-8"))["phoneme_id_map"]

    def sentence(phonemes: str) -> Arrays:
        ids = np.array([[number for sign in "_".join(f"^{phonemes}$") for number in numbers[sign]]])
        return {"input": ids, "input_lengths": np.array([ids.size]), "scales": np.array([0, 1, 0], np.float32)}

    warm_up = ["həlˈoʊ ðˈɛɹ.", "jʊɹ tɹˈeɪn lˈiːvz ɪn hˈæf ɐn ˈaʊɚ."]
    timed = [
        "ðə lˈaɪt ɪz ˈɔn.",
        "tˈaɪmɚ sˈɛt fɔːɹ tˈɛn mˈɪnɪts.",
        "ɪɾ ɪz ɹˈeɪnɪŋ nˈaʊ.",
        "ɡˈʊd mˈɔːɹnɪŋ tə juː.",
        "ðə fɹˈʌnt dˈɔːɹ hɐzbɪn ˈoʊpən fɚɹə wˈaɪl.",
        "plˈiːz wˈeɪt ɐ mˈoʊmənt.",
    ]
    return Job([voice], each, list(map(sentence, warm_up)), list(map(sentence, timed)), 2, 1e-2, unit="sentence")


def spectral_error(ours: np.ndarray, right: np.ndarray) -> float:
    """The mean difference in decibels, over 32 bands and frames of 1024 samples."""

    def levels(sound: np.ndarray) -> np.ndarray:
        frames = np.lib.stride_tricks.sliding_window_view(sound.ravel(), 1024)[::256] * np.hanning(1024)
        return 10 * np.log10((np.abs(np.fft.rfft(frames)[:, 1:]) ** 2).reshape(len(frames), 32, -1).mean(2) + 1e-4)

    return float(np.abs(levels(ours) - levels(right)).mean())


def kokoro(name: str) -> Job:
    """The model uses the phase of bins that hold only rounding, so an STFT that rounds otherwise moves it by 4 dB.

    Its sound played backwards is 8 dB off or more, another phrase 10 or more.
    """
    style = np.random.default_rng(0).normal(0, 0.02, (1, 256)).astype(np.float32)  # no real voice's
    phrases = [
        [52, 156, 86, 61, 4],  # "Yes."
        [50, 83, 54, 156, 57, 135, 4],  # "Hello."
        [92, 156, 135, 46, 16, 56, 156, 43, 102, 62, 4],  # "Good night."
        [58, 54, 156, 51, 158, 68, 16, 65, 156, 47, 102, 62, 4],  # "Please wait."
    ]
    voice = {"style": style, "speed": np.ones(1, np.float32)}
    feeds = [{"input_ids": np.array([[0, *ids, 0]]), **voice} for ids in phrases]
    return Job([model(name)], each, feeds[:1], feeds[1:], 1, 6.0, spectral_error, "phrase")


def kokoro_quantized() -> Job:
    """Both sides speak with ONNX Runtime's durations, provided that their own lie within a factor of 1.4 of those.

    One value that rounds to another level can move a duration by a fifth. ONNX Runtime's own "Good night" is a tenth
    shorter once one layer's weights have changed in their last bit, and sounds of two lengths cannot be compared.
    """
    from onnx import helper, load, parser, save
    from onnxruntime import InferenceSession

    job, path = kokoro("kokoro_quantized.onnx"), Path(tempfile.mkdtemp()) / "kokoro_quantized.onnx"
    network = load(job.models[0])
    graph, place = network.graph, [node.op_type for node in network.graph.node].index("Round")
    guard = parser.parse_graph("""
        guard (float[1, tokens] durations) => (float[1, tokens] predicted) {
            factor = Constant<value = float {1.4}>()
            longest = Mul(predicted, factor)
            shortest = Div(predicted, factor)
            capped = Min(durations, longest)
            agreed = Max(capped, shortest)
        }""")
    added = [helper.make_node("Identity", graph.node[place].input, ["predicted"]), *guard.node]
    graph.node[place].input[0] = "agreed"
    for node in reversed(added):
        graph.node.insert(place, node)
    graph.input.extend(guard.input)
    graph.output.extend(guard.output)
    save(network, path)
    session = InferenceSession(path)
    for feed in (*job.warm_up, *job.timed):
        feed["durations"] = session.run(["predicted"], feed | {"durations": np.ones_like(feed["input_ids"], "f")})[0]
    return replace(job, models=[path])


def gru(features: int = 128, hidden: int = 256) -> Job:
    from onnx import numpy_helper, parser, save

    rng, path = np.random.default_rng(0), Path(tempfile.mkdtemp()) / "gru.onnx"
    network = parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        gru (float[steps, 1, {features}] x) => (float[steps, 1, 1, {hidden}] y) {{
            y = GRU<hidden_size = {hidden}, linear_before_reset = 1>(x, w, r, b)
        }}""")
    for name, shape in {"w": (1, 3 * hidden, features), "r": (1, 3 * hidden, hidden), "b": (1, 6 * hidden)}.items():
        network.graph.initializer.append(numpy_helper.from_array(rng.normal(0, 0.06, shape).astype(np.float32), name))
    save(network, path)
    lengths = [20, 33, 500, 471, 523, 488, 509, 462, 537, 495, 516, 479]
    feeds = [{"x": rng.standard_normal((length, 1, features), np.float32)} for length in lengths]
    return Job([path], each, feeds[:2], feeds[2:], 5, unit="sequence")


def new_sizes(path: Path, shapes: list[dict[str, tuple[int, ...]]], rounds: int) -> Job:
    """Return a job that warms up on the first shapes, and then takes the others in rotation."""
    import onnx

    graph = onnx.load(path, load_external_data=False).graph
    constants = {tensor.name for tensor in graph.initializer}
    kinds = {x.name: x.type.tensor_type.elem_type for x in graph.input if x.name not in constants}
    rng = np.random.default_rng(0)

    def drawn(name: str, given: dict[str, tuple[int, ...]]) -> np.ndarray:
        if (shape := given.get(name, given.get(""))) is None:
            raise JobError(f"no shape is given for the input {name!r}")
        dtype = onnx.helper.tensor_dtype_to_np_dtype(kinds[name])
        return rng.random(shape).astype(dtype) if dtype.kind == "f" else np.ones(shape, dtype)  # a valid index or mask

    if unknown := {name for given in shapes for name in given} - {"", *kinds}:
        raise JobError(f"the model has no input {min(unknown)!r}; it has {', '.join(kinds)}")
    first, *others = ({name: drawn(name, given) for name in kinds} for given in shapes)
    return Job([path], each, [first], others * rounds, len(others), unit="run")


JOBS: dict[str, Callable[[], Job]] = {
    "embeddings": partial(embeddings, "minilm_f32.onnx"),
    "embeddings-int8": partial(embeddings, "minilm_dynq.onnx", 0.3),  # ONNX Runtime's own modes differ by 0.14
    "embeddings-O3": partial(embeddings, "minilm_O3.onnx"),
    "embeddings-q4": partial(embeddings, "minilm_q4.onnx", 5e-2),
    "ocr": ocr,
    "chat": partial(chat, "smollm2.onnx"),
    "chat-q4": partial(chat, "smollm2_q4.onnx", 0.2),  # with float activations in place of int8 it moves by 0.09
    "whisper": whisper,
    "piper": lambda: piper(model("piper.onnx"), model("piper.onnx.json")),
    "kokoro": partial(kokoro, "kokoro.onnx"),
    "kokoro-quantized": kokoro_quantized,
    "gru": gru,
}
