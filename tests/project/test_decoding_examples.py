"""The examples that keep a cache give the tokens that ONNX Runtime finds without one."""

import importlib
import sys
import wave

import numpy as np
import onnx
import pytest

from tests.helpers.decoders import DEPTH, HEADS, WORDS, empty_past, listener, llama, step_feed
from tests.helpers.harness import unavailable
from tests.helpers.onnx_models import onnx_runtime

try:
    import tokenizers
except ImportError:
    tokenizers = None

MARKS = [f"<|{word}|>" for word in ("endoftext", "startoftranscript", "en", "transcribe", "notimestamps")]
END = WORDS - len(MARKS)


def example(name):
    if tokenizers is None:
        unavailable("tokenizers")
    return importlib.import_module(f"examples.{name}")


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs an example's program, and gives the numbers of the words in each line that it prints."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        example(name).main()
        return [[int(word[1:]) for word in line.split()] for line in capsys.readouterr().out.splitlines()]

    return run


def saved_tokenizer(folder, special):
    """Its words are w0, w1 and so on, and then Whisper's marks."""
    example("generate")
    words = [*(f"w{number}" for number in range(END)), *MARKS]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({x: n for n, x in enumerate(words)}, "w0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(special)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder / "tokenizer.json"


def saved_sound(path, samples, rate):
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.shape[1], 2, rate, len(samples), "NONE", ""))
        file.writeframes(np.rint(32767 * samples).astype("<i2").tobytes())
    return path


def tone(hertz, seconds, rate=16000):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(seconds * rate) / rate)


def test_generate(run, tmp_path):
    onnx.save(proto := llama(layers=1), model := tmp_path / "model.onnx")
    ids = [3, 1, 4]
    for _ in range(8):
        ids.append(int(onnx_runtime(proto, step_feed(proto, ids, empty_past(proto)))["logits"][0, -1].argmax()))
    assert len(set(ids[3:])) == 8
    assert run("generate", model, saved_tokenizer(tmp_path, []), "w3 w1 w4", "--tokens", 8) == [ids[3:]]
    assert run("generate", model, saved_tokenizer(tmp_path, [f"w{ids[6]}"]), "w3 w1 w4") == [ids[3:6]]
    with pytest.raises(SystemExit):
        run("generate", model, tmp_path / "tokenizer.json", " ")


def test_transcribe(run, tmp_path, monkeypatch):
    transcribe, protos, paths = (
        example("transcribe"),
        listener(),
        [tmp_path / "encoder.onnx", tmp_path / "decoder.onnx"],
    )
    monkeypatch.setattr(transcribe, "MOST_TOKENS", 6)
    for proto, path in zip(protos, paths, strict=True):
        onnx.save(proto, path)
    pieces, rights = [tone(300, 30), tone(2000, 2)], []
    sound = saved_sound(tmp_path / "sound.wav", np.concatenate(pieces)[:, None], 16000)
    for piece in pieces:
        (heard,) = onnx_runtime(protos[0], {"input_features": transcribe.log_mel(piece, 80)}).values()
        feed = {x.name: np.zeros((1, HEADS, 0, DEPTH), np.float32) for x in protos[1].graph.input}
        feed |= {"encoder_hidden_states": heard, "use_cache_branch": np.array([False])}
        ids = list(range(END + 1, WORDS))
        while len(ids) < 10 and END not in ids:
            logits = onnx_runtime(protos[1], feed | {"input_ids": np.array([ids])})["logits"]
            ids.append(int(logits[0, -1, : END + 1].argmax()))
        rights.append([x for x in ids if x < END])
    assert rights[0] != rights[1]
    assert run("transcribe", *paths, saved_tokenizer(tmp_path, MARKS), sound) == rights
    with pytest.raises(SystemExit):
        run("transcribe", *paths, tmp_path / "tokenizer.json", sound, "--language", "xx")


def test_a_sound_is_mixed_and_resampled(tmp_path):
    channels = np.stack([1.5 * tone(440, 1, 22050), 0.5 * tone(440, 1, 22050)], 1)
    sound = example("transcribe").read_sound(str(saved_sound(tmp_path / "sound.wav", channels, 22050)))
    np.testing.assert_allclose(sound, tone(440, 1), atol=1e-4)


@pytest.mark.parametrize("contents", [b"", b"Some text, and no sound."])
def test_a_file_that_is_no_sound_is_named(tmp_path, contents):
    (tmp_path / "notes.wav").write_bytes(contents)
    with pytest.raises(SystemExit, match=r"notes\.wav"):
        example("transcribe").read_sound(str(tmp_path / "notes.wav"))


def test_the_features_are_whispers():
    """The numbers are what WhisperFeatureExtractor of the package transformers gives for this sound."""
    features = example("transcribe").log_mel(tone(440, 1) + tone(3000, 1) / 10, 80)
    assert features.shape == (1, 80, 3000)
    np.testing.assert_allclose(
        features[0, [0, 10, 11, 12, 53, 54, 55], 50],
        [-0.5618, 1.34874, 1.4382, 1.29352, -0.5618, 0.81404, 0.79046],
        atol=1e-4,
    )
    np.testing.assert_allclose(features[0, ::20, 0], [0.98603, 0.81142, 0.34789, 0.31681], atol=1e-4)
