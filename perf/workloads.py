"""Whole jobs as users run them, on armnn_cl's InferenceSession and on ONNX Runtime with two threads.

Usage: python -m perf.workloads [--target T] [--precision P] [--check] [--quick] [--seconds S] [--keep-caches]
                                [--control] NAME[=MOST] ...
Needs: the `test` extra, and the models of `python -m perf.models`

  embeddings, embeddings-int8, embeddings-O3, embeddings-q4    MiniLM on 60 batches of 1 to 4 x 3 to 128 tokens
  ocr                PP-OCR's detector on 20 sizes of page, its recognizer on 40 widths of line
  chat, chat-q4      SmolLM2: a prompt, then 32 tokens; both sides go on with the token that ONNX Runtime chose
  whisper            the encoder, a prompt, then 24 tokens, likewise
  piper, kokoro      6 sentences without noise; 3 phrases, judged by their length and spectra
  kokoro-quantized   the same phrases on Kokoro's quantized file, at ONNX Runtime's durations
  gru                a GRU at 10 lengths near 500
  new_sizes          any ONNX --model: it warms up on the first of its --shapes, and takes the others in rotation.
                     A shape such as 1x3x320x480 is for every input; ids=1x8,mask=1x9 names the inputs.
  start              a fresh process with warm caches, up to its first result: MobileNetV2, ResNet-50 and DINOv2
  memory, memory-q4  the peak resident memory of a fresh process with warm caches that runs chat, or chat-q4

The figure is our total over ONNX Runtime's. The caches of compiled programs start empty. A short warm-up on OTHER
sizes than the timed ones is free, and so is loading; whatever a new size costs after that counts. The two sides take
turns in blocks of steps, and every result is compared. Timings need an otherwise idle machine.
In fp16 a result may be off by 5e-2, or by the job's own tolerance if that is larger.
With --check nothing is timed: only the warm-up is compared, and the figure is CpuRef's percentage of the arithmetic.
Exit status 1 if a job is refused or wrong, or if its figure is above MOST.
"""

import argparse
import gc
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from perf.jobs import JOBS, Job, JobError, Steps, model, new_sizes, relative_error

QUICK_STEPS = 4
HALF_ALLOWED = 5e-2
ROUNDS = 3  # through the shapes of new_sizes
OURS, THEIRS = "armnn_cl.compat.onnxruntime", "onnxruntime"

# The Python that loads `path` on either side. It is text so that `start` can run it with nothing else imported.
LOADERS = {
    OURS: f"import {OURS} as runtime\nsession = runtime.InferenceSession(path, executor_options=options)",
    THEIRS: (
        f"import {THEIRS} as runtime\nsettings = runtime.SessionOptions()\n"
        "settings.log_severity_level, settings.intra_op_num_threads = 3, 2\n"
        "session = runtime.InferenceSession(path, settings)"
    ),
}


@dataclass
class Settings:
    target: str | None = None
    precision: str = "fp32"
    check: bool = False
    quick: bool = False
    seconds: float = 60
    control: bool = False
    model: Path | None = None
    shapes: Sequence[dict[str, tuple[int, ...]]] = ()

    @property
    def sides(self) -> list[str]:
        return [THEIRS, THEIRS if self.control else OURS]

    @property
    def options(self) -> dict[str, str]:
        return {"precision": self.precision} | ({"target": self.target} if self.target else {})

    def allowed(self, error: float) -> float:
        """Return the tolerance of a job at this precision."""
        return max(error, HALF_ALLOWED) if self.precision == "fp16" else error


def load(side: str, path: Path, settings: Settings) -> Any:
    names = {"path": str(path), "options": settings.options}
    exec(LOADERS[side], names)
    return names["session"]


# Each measure gives our figure over ONNX Runtime's, and a line of detail.


def worst_error(ours: list, rights: list, allowed: float, error: Callable = relative_error) -> float:
    worst = 0.0
    for step, (got, right) in enumerate(zip(ours, rights, strict=False), 1):
        if (got.shape, got.dtype) != (right.shape, right.dtype):
            raise JobError(f"wrong: step {step} gives {got.dtype}{got.shape}, should be {right.dtype}{right.shape}")
        if not np.isfinite(got).all():
            raise JobError(f"wrong: step {step} gives values that are not finite")
        if not (found := error(got, right)) <= allowed:
            raise JobError(f"wrong: step {step} is off by {found:.3g}, allowed {allowed:.3g}")
        worst = max(worst, found)
    return worst


def advance(steps: Steps, count: int | None, seconds: float, results: list, times: list[float]) -> None:
    """Take up to `count` steps, while the sum of `times` is under `seconds`."""
    start = time.perf_counter()
    for result in islice(steps, count):
        times.append(time.perf_counter() - start)
        results.append(result)
        if sum(times) >= seconds:
            return
        start = time.perf_counter()


def share_on_host(sessions: list, detail: str) -> tuple[float, str]:
    """Return the percentage of the latest runs' arithmetic that was not on GpuAcc, in the model that has the most."""
    reports = [session.executor.report for session in sessions]
    shares = [100 * sum(x.flop_share for x in report.shares if x.backend == "GpuAcc") for report in reports]
    hosted = sorted({x.type for report in reports for x in report.layers if x.backend != "GpuAcc"})
    listed = " and ".join(f"{share:.3f}%" for share in shares)
    return 100 - min(shares), f"{listed} of the arithmetic on GpuAcc; CpuRef has {hosted or 'no layer'}; {detail}"


def speed(make: Callable[[], Job], settings: Settings) -> tuple[float, str]:
    job = make()
    allowed = settings.allowed(job.allowed)
    sessions = [[load(side, path, settings) for path in job.models] for side in settings.sides]
    rights, ours = (list(job.steps(*side, job.warm_up)) for side in sessions)
    error = worst_error(ours, rights, allowed, job.error)
    if settings.check:
        return share_on_host(sessions[1], f"error {error:.2g} over {len(ours)} steps")
    their_steps, our_steps = (
        islice(job.steps(*side, job.timed), QUICK_STEPS if settings.quick else None) for side in sessions
    )
    rights, ours, their_times, our_times = [], [], [], []
    while len(ours) % job.block == 0 and sum(our_times) < settings.seconds:
        time.sleep(0.2)  # lets the other side's threads stop spinning
        advance(their_steps, job.block, float("inf"), rights, their_times)
        if len(rights) == len(ours):
            break
        time.sleep(0.2)
        advance(our_steps, job.block, settings.seconds, ours, our_times)
    error, their_times = worst_error(ours, rights, allowed, job.error), their_times[: len(ours)]
    usual = " against ".join(f"{statistics.median(times) * 1e3:.1f}" for times in (our_times, their_times))
    cut = ", cut short" if sum(our_times) >= settings.seconds else ""
    totals = f"{sum(our_times):.2f} s against {sum(their_times):.2f} s for {len(ours)} steps{cut}"
    return sum(our_times) / sum(their_times), f"{totals}; median {usual} ms for each {job.unit}; error {error:.2g}"


def in_fresh_process(code: str, **names: object) -> tuple[Any, float]:
    """What the code leaves in `result`, and the seconds that its whole process takes."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(pickle.dumps(names))
        script = (
            f"import pickle, sys\nsys.path.append({str(Path(__file__).resolve().parents[1])!r})\n"
            f"with open(sys.argv[1], 'rb') as file: globals().update(pickle.load(file))\n{code}\n"
            "with open(sys.argv[1], 'wb') as file: pickle.dump(result, file)"
        )
        start = time.perf_counter()
        process = subprocess.run([sys.executable, "-c", script, file.name], stderr=subprocess.PIPE, text=True)
        seconds = time.perf_counter() - start
        if process.returncode:
            said = [line for line in process.stderr.splitlines() if line and not line.startswith((" ", "Traceback"))]
            raise JobError(said[-1] if said else f"a process ended with status {process.returncode}")
        return pickle.loads(Path(file.name).read_bytes()), seconds


def start(settings: Settings) -> tuple[float, str]:
    inputs = {"mobilenet_v2_f32.onnx": "input", "resnet50.onnx": "input", "dinov2_small.onnx": "pixel_values"}
    medians = {}
    for name in list(inputs)[: 1 if settings.quick else None]:
        feed = {inputs[name]: np.random.default_rng(0).uniform(-1, 1, (1, 3, 224, 224)).astype(np.float32)}
        names, rounds = {"path": str(model(name)), "options": settings.options, "feed": feed}, []
        for _ in range(3 if settings.quick else 6):
            codes = [f"{LOADERS[side]}\nresult = session.run(None, feed)" for side in settings.sides]
            (rights, theirs), (results, ours) = (in_fresh_process(code, **names) for code in codes)
            worst_error(results, rights, settings.allowed(1e-3))
            rounds.append((ours, theirs))
        medians[Path(name).stem] = np.median(rounds[1:], axis=0)  # the first round warms the caches
    ours, theirs = sum(medians.values())
    return ours / theirs, "; ".join(f"{name} {pair[0]:.2f} s against {pair[1]:.2f} s" for name, pair in medians.items())


def converse(name: str, side: str, settings: dict, count: int | None, chosen: tuple) -> tuple[list, tuple, int]:
    """Run a chat in this process. Gives its logits, its tokens, and the process's peak resident megabytes."""
    job, settings, results = JOBS[name](), Settings(**settings), []
    job.timed.chosen = chosen
    advance(job.steps(load(side, job.models[0], settings), job.timed), count, settings.seconds, results, [])
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return results, job.timed.chosen, int(peak.split()[1]) >> 10


def memory(name: str, settings: Settings) -> tuple[float, str]:
    def run(side: str, count: int | None, chosen: tuple = ()) -> tuple[list, tuple, int]:
        code = "from perf import workloads\nresult = workloads.converse(*arguments)"
        return in_fresh_process(code, arguments=(name, side, vars(settings), count, chosen))[0]

    (their_side, our_side), allowed = settings.sides, settings.allowed(JOBS[name]().allowed)
    count = len(run(our_side, QUICK_STEPS if settings.quick else None)[0])  # warms the caches
    rights, chosen, theirs = run(their_side, count)
    results, _, ours = run(our_side, count, chosen)
    error = worst_error(results, rights, allowed)
    return ours / theirs, f"{ours} MB against {theirs} MB over {len(results)} steps; error {error:.2g}"


Measure = Callable[[Settings], tuple[float, str]]
MEASURES: dict[str, Measure] = {name: partial(speed, make) for name, make in JOBS.items()}
MEASURES |= {"start": start, "memory": partial(memory, "chat"), "memory-q4": partial(memory, "chat-q4")}
MEASURES["new_sizes"] = lambda settings: speed(partial(new_sizes, settings.model, settings.shapes, ROUNDS), settings)


def check(measure: Measure, most: float | None, settings: Settings) -> tuple[bool, str, str]:
    """Whether a job passes, its figure, and the detail."""
    try:
        ratio, detail = measure(settings)
    except Exception as failure:
        text = str(failure) if isinstance(failure, JobError) else f"{type(failure).__name__}: {failure}"
        detail = " ".join(text.split())
        kind = "wrong" if detail.startswith("wrong") else "refused" if "UnsupportedError" in detail else "failed"
        return False, kind, detail.removeprefix("wrong: ")[:300]
    figure = f"{ratio:.2f}{'% on CpuRef' if settings.check else 'x'}"
    return most is None or ratio <= most, figure + (f" (goal {most:g})" if most else ""), detail


def check_all(goals: list[tuple[str, float | None]], keep_caches: bool, settings: Settings) -> int:
    figures, failed = [], False
    with tempfile.TemporaryDirectory() as scratch:
        tempfile.tempdir = scratch
        if not keep_caches:
            os.environ.update(ARMNN_CL_CACHE_DIR=f"{scratch}/programs", POCL_CACHE_DIR=f"{scratch}/pocl")
        for name, most in goals:
            passed, figure, detail = check(MEASURES[name], most, settings)
            print(f"{'ok  ' if passed else 'FAIL'} {name} {figure}: {detail}", flush=True)
            figures.append(f"{name} {figure}")
            failed |= not passed
            gc.collect()
    print("; ".join(figures))
    return int(failed)


def goal(text: str) -> tuple[str, float | None]:
    name, _, most = text.partition("=")
    if name not in MEASURES:
        raise argparse.ArgumentTypeError(f"there is no job {name!r}; there are {', '.join(MEASURES)}")
    return name, float(most) if most else None


def input_shapes(text: str) -> dict[str, tuple[int, ...]]:
    """Return the shapes of one run by the inputs' names. The one without a name is for all other inputs."""
    parts = (part.rpartition("=") for part in text.split(","))
    return {name: tuple(map(int, sizes.split("x"))) if sizes else () for name, _, sizes in parts}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("goals", nargs="+", type=goal, metavar="NAME[=MOST]")
    parser.add_argument("--target")
    parser.add_argument("--precision", choices=["fp32", "fp16"], default="fp32")
    parser.add_argument("--check", action="store_true", help="time nothing; give the share of arithmetic on GpuAcc")
    parser.add_argument("--quick", action="store_true", help=f"only the first {QUICK_STEPS} steps, or the first model")
    parser.add_argument("--seconds", type=float, default=60, help="end a job once our steps have taken so long (60)")
    parser.add_argument("--keep-caches", action="store_true", help="use the usual caches; hides the cost of compiling")
    parser.add_argument("--control", action="store_true", help="ONNX Runtime on both sides: shows the machine's noise")
    parser.add_argument("--model", type=Path, help="the ONNX file for new_sizes")
    parser.add_argument("--shapes", nargs="+", type=input_shapes, default=[], help="its inputs' shapes for each run")
    arguments = vars(parser.parse_args())
    if "new_sizes" in dict(arguments["goals"]) and not (arguments["model"] and len(arguments["shapes"]) > 1):
        parser.error("new_sizes needs --model, and at least two --shapes")
    if arguments["check"] and (arguments["control"] or {*dict(arguments["goals"])} - {*JOBS, "new_sizes"}):
        parser.error("--check does not go with --control, start or memory")
    return check_all(arguments.pop("goals"), arguments.pop("keep_caches"), Settings(**arguments))


if __name__ == "__main__":
    sys.exit(main())
