"""Loads damaged copies of real models: `python -m tests.damage COUNT [--first SEED] [--generated]`.

Each must load or raise an armnn_cl.Error, within 5 s of processor time and 4 GiB.
"""

import argparse
import contextlib
import functools
import random
import re
import resource
import signal
import sys
import time
import traceback
import warnings
from collections import Counter

import numpy as np

import armnn_cl
from armnn_cl.options import Setup
from tests.helpers import mutations
from tests.helpers.harness import shared

SECONDS, BYTES = 5, 4 << 30
# How often each is drawn. Large ones have more weights, but hardly more structure.
MODELS = {
    "tflite": {
        "mnist_lstm_i8": 12, "mnist_lstm_f32": 12, "kws_dscnn_hybrid": 10, "kws_dscnn_i8": 12, "kws_dscnn_i16x8": 10,
        "resnet8_cifar_i8": 12, "resnet8_cifar_f32": 8, "okay_nabu_i8": 8, "dtln_1_hybrid": 4, "recommendation_rnn": 2,
        "basic_pitch_f32": 1, "blazeface_f16": 1, "selfie_seg_f16": 1, "magenta_style_transfer": 1,
        "face_sparse_f16": 1, "posenet_decoder_i8": 1, "ssd_mobilenet_v1_u8": 1, "movenet_lightning_i8": 1,
    },
    "onnx": {
        "mnist": 80, "squeezenet_f16": 12, "ultraface_rfb320": 3, "silero_vad": 3, "shufflenet_v2_qop": 1,
        "yolox_nano": 1,
    },
}  # fmt: skip
_NUMBER = re.compile(r"(?<![\w.])(?:nan|inf|None|\d{10,})(?![\w.])")


def unchecked_numbers(source):
    """The literals in a kernel that no index may be: 32-bit arithmetic would not hold them."""
    code = re.sub(r"//.*", "", source)
    return [word for word in _NUMBER.findall(code) if not word.isdigit() or int(word) >= 2**31]


def load(contents, kernels=True):
    """Load for CpuRef, and make a Mali's kernels. Returns "loaded", or the name of the error."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)  # a user would see it beside the one message
            executor = armnn_cl.Executor(contents, ["CpuRef"])
        with executor, np.errstate(invalid="ignore"):  # packing reads weights, which may be signalling NaNs
            if kernels:
                with warnings.catch_warnings():
                    warnings.simplefilter("error", RuntimeWarning)
                    generate(contents)
    except armnn_cl.Error as error:
        return type(error).__name__
    return "loaded"


def generate(model):
    """The sources of a model's kernels for a Mali."""
    plans = Setup(model, target="mali-g610", use_device=False).compiler.forecast_plans()
    sources = {kernel.source for plan, _ in plans for kernel in plan.kernels}
    numbers = [number for source in sources for number in unchecked_numbers(source)]
    assert not numbers, f"a kernel holds {numbers[:3]}"
    return sources


@functools.cache
def original(name):
    return shared(f"models/{name}").read_bytes()


def damaged(seed, generated=False):
    """(what was done, the contents). Formats take turns."""
    rng, kind = random.Random(seed), list(MODELS)[seed % 2]
    if generated:
        name, contents = rng.choice(mutations.small_models(kind))
    else:
        name = f"{rng.choices(list(MODELS[kind]), MODELS[kind].values())[0]}.{kind}"
        contents = original(name)
    how, contents = mutations.mutated(kind, contents, rng)
    return f"{name}, {how}", contents


@contextlib.contextmanager
def _alarm(seconds):
    def ring(*_):
        raise TimeoutError(f"it took over {seconds} s")

    signal.signal(signal.SIGPROF, ring)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--generated", action="store_true", help="damage small models of every operator instead")
    options, outcomes, faults, slowest = parser.parse_args(), Counter(), Counter(), (0.0, "")
    resource.setrlimit(resource.RLIMIT_AS, (BYTES, BYTES))
    for seed in range(options.first, options.first + options.count):
        about, contents = damaged(seed, options.generated)
        start = time.process_time()
        try:
            with _alarm(SECONDS):
                outcomes[load(contents)] += 1
            if time.process_time() - start > SECONDS:
                raise TimeoutError("it was refused too late")
        except Exception as error:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "armnn_cl/" in frame.filename]
            where = " < ".join(
                f"{frame.filename.rpartition('armnn_cl/')[2]}:{frame.lineno}" for frame in frames[:-4:-1]
            )
            faults[where] += 1
            if faults[where] <= 2:
                print(f"seed {seed} ({about}): {error!r:.200} at {where}", flush=True)
        slowest = max(slowest, (time.process_time() - start, f"seed {seed}"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"{dict(outcomes)}, {faults.total()} faults; slowest {slowest[0]:.2f} s ({slowest[1]}); peak {peak} MiB")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
