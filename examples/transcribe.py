"""Write down what is said in a .wav file, with a multilingual Whisper.

python transcribe.py encoder_model.onnx decoder_model_merged.onnx tokenizer.json speech.wav

The models are in the form that Optimum exports. It needs `pip install 'tokenizers<1'`.
"""

import argparse
import wave

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from tokenizers import Tokenizer

import armnn_cl

RATE, WINDOW, HOP = 16000, 400, 160  # in samples: a second, a spectrum's, and the step between two spectra
PIECE = 30 * RATE  # what the encoder hears at once
MOST_TOKENS = 224  # for one piece


def read_sound(path: str) -> np.ndarray:
    """Return the samples of a 16-bit file in one channel, at Whisper's rate."""
    try:
        with wave.open(path) as file:
            if file.getsampwidth() != 2:
                raise SystemExit(f"{path} has samples of {8 * file.getsampwidth()} bits; they must have 16")
            samples = np.frombuffer(file.readframes(file.getnframes()), "<i2").reshape(-1, file.getnchannels())
            length = len(samples) * RATE // file.getframerate()
    except (OSError, EOFError, ValueError, wave.Error) as error:
        raise SystemExit(f"cannot read {path} as a .wav file: {str(error) or 'it ends too early'}") from None
    if not length:
        raise SystemExit(f"{path} holds no sound")
    return np.fft.irfft(np.fft.rfft(samples.mean(1) / 32768), length) * length / len(samples)


def log_mel(sound: np.ndarray, bands: int) -> np.ndarray:
    """Return Whisper's features of one piece, with the axes (1, band, time)."""
    padded = np.pad(np.pad(sound, (0, PIECE - len(sound))), WINDOW // 2, "reflect")
    power = np.abs(np.fft.rfft(sliding_window_view(padded, WINDOW)[:-1:HOP] * np.hanning(WINDOW + 1)[:-1])) ** 2
    # Slaney's scale is linear up to 1 kHz, which is 15 mels, and gains 27 mels for each factor of 6.4 above that.
    mels = np.linspace(0, 15 + 27 * np.log(RATE / 2000) / np.log(6.4), bands + 2)[:, None]
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * 6.4 ** ((mels - 15) / 27))
    low, middle, high, hertz = edges[:-2], edges[1:-1], edges[2:], np.fft.rfftfreq(WINDOW, 1 / RATE)
    triangles = np.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle)).clip(0)
    levels = np.log10((triangles * 2 / (high - low) @ power.T).clip(1e-10))
    return (levels.clip(levels.max() - 8)[None] / 4 + 1).astype(np.float32)


def decode(decoder: armnn_cl.Executor, heard: armnn_cl.DeviceArray, prompt: list[int], end: int) -> list[int]:
    """Return the likeliest tokens for one piece. Only the logits come back to the host."""
    cache = {name.replace("present", "past_key_values"): name for name in decoder.outputs if "present" in name}
    infos = {name: decoder.inputs[name] for name in cache}
    past = {name: np.zeros((1, info.shape[1], 0, info.shape[3]), info.dtype) for name, info in infos.items()}
    tokens: list[int] = []
    while len(tokens) < MOST_TOKENS:
        feed = {"input_ids": np.array([tokens[-1:] or prompt], np.int64), "use_cache_branch": np.array([bool(tokens)])}
        outputs = decoder.run(feed | past | {"encoder_hidden_states": heard}, keep=cache.values())
        # Only the first run makes the keys and values of the sound. The later ones read them where they lie.
        past |= {name: outputs[present] for name, present in cache.items() if not tokens or ".decoder." in name}
        if (token := int(outputs["logits"][0, -1, : end + 1].argmax())) == end:  # those behind it are no text
            break
        tokens.append(token)
    return tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("encoder", "decoder", "tokenizer", "wav"):
        parser.add_argument(name)
    parser.add_argument("--language", default="en", help="the code of the spoken language (en)")
    parser.add_argument("--precision", default="fp32", choices=["fp32", "fp16"])
    arguments = parser.parse_args()

    tokenizer, sound = Tokenizer.from_file(arguments.tokenizer), read_sound(arguments.wav)
    words = ("startoftranscript", arguments.language, "transcribe", "notimestamps", "endoftext")
    *prompt, end = (tokenizer.token_to_id(f"<|{word}|>") for word in words)
    if None in prompt:
        parser.error(f"the tokenizer does not know the language {arguments.language!r}")
    with (
        armnn_cl.Executor(arguments.encoder, precision=arguments.precision) as encoder,
        armnn_cl.Executor(arguments.decoder, precision=arguments.precision) as decoder,
    ):
        bands = encoder.inputs["input_features"].shape[1] or 80
        for start in range(0, len(sound), PIECE):
            outputs = encoder.run(log_mel(sound[start : start + PIECE], bands), keep=["last_hidden_state"])
            print(tokenizer.decode(decode(decoder, outputs["last_hidden_state"], prompt, end)).strip())


if __name__ == "__main__":
    main()
