"""Latency beside each peer that is installed, as a Markdown table: `python -m perf.latency MODEL_OR_FOLDER...`.

The sides run in alternating blocks on the same arrays. A ratio is the median, over the rounds, of our block divided by
the peer's, so that a machine whose speed drifts still gives a steady figure. Its quartiles follow in brackets.
"""

import argparse
import contextlib
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import armnn_cl
from armnn_cl.cli.inputs import random_input
from armnn_cl.cli.options import executor_options
from armnn_cl.importers import open_model
from armnn_cl.model_file import ModelFile
from perf.peers import PEERS, Job, Run, ours

SETTLE_SECONDS = 0.1  # XNNPACK's and ONNX Runtime's threads spin after a run, on the cores that the next side needs
TOKENS, PICTURE, LINE_WIDTH = 128, (320, 480), 320
MISSING = "-"


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    """The arguments that the comparisons share."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("models", nargs="+", type=Path, help=".tflite and .onnx files, or folders of them")
    add("--peers", type=peer_names, default=list(PEERS), help=f"some of {','.join(PEERS)}; tinygrad compiles for long")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for the peers on the CPU; one for each core")
    add("--shape", action="append", metavar="NAME=1,224,224,3", help="the sizes of each model's input of this name")
    add("--backends", default="GpuAcc,CpuRef")
    add("--device")
    add("--target")
    add("--precision", default="fp32")
    add("--blocks", type=int, default=15, help="how many blocks each side runs")
    add("--seconds", type=float, default=0.15, help="the length of a block")
    return parser


def peer_names(text: str) -> list[str]:
    """The value of --peers."""
    names = [name for name in text.split(",") if name]
    if not set(names) <= PEERS.keys():
        raise argparse.ArgumentTypeError(f"the peers are {', '.join(PEERS)}")
    return names


def model_files(paths: Sequence[Path]) -> list[Path]:
    """The files, and the models in the folders."""
    files = []
    for path in paths:
        files += sorted([*path.glob("*.tflite"), *path.glob("*.onnx")]) if path.is_dir() else [path]
    return files


def usual_shape(info: armnn_cl.TensorInfo) -> list[int]:
    """Open sizes for a batch of one text, picture or line of print; 1 for anything else."""
    usual = [1] * len(info.shape)
    if len(usual) == 2 and info.dtype.kind == "i" and not info.quantization:
        usual[1] = TOKENS
    elif len(usual) == 4:
        height = 1 if info.shape[3] in (1, 3, 4) else 2
        usual[1:] = 3, 3, 3
        usual[height : height + 2] = PICTURE[0], LINE_WIDTH if info.shape[height] else PICTURE[1]
    return [default if size is None else size for size, default in zip(info.shape, usual, strict=True)]


def make_job(model: Path, arguments: argparse.Namespace) -> Job:
    """Seeded arrays for a model, with masks of ones, and the device that we would run it on."""
    given = {name: getattr(arguments, name) for name in ("backends", "device", "target", "precision", "shape")}
    options = executor_options(**given)
    shapes, feed = options.pop("input_shapes"), {}
    for seed, (name, info) in enumerate(open_model(ModelFile(model)).inputs.items()):
        array = random_input(replace(info, shape=shapes.get(name) or usual_shape(info)), seed)
        feed[name] = np.ones_like(array) if "mask" in name.lower() else array
    for name in shapes.keys() - feed.keys():
        print(f"{model.name} has no input {name!r} for --shape, only {list(feed)}", file=sys.stderr)
    probe = armnn_cl.Network()
    probe.output("y", probe.input("x", armnn_cl.TensorInfo((1,), armnn_cl.DataType.Float32)))
    with armnn_cl.Executor(probe, options["backends"], options["device"]) as executor:
        return Job(model, feed, arguments.threads, executor.report.device, options)


@contextlib.contextmanager
def untuned() -> Iterator[None]:
    """Hide the user's tuning results, which an executor would use unasked, from this process and its children."""
    with tempfile.TemporaryDirectory() as empty:
        os.environ["ARMNN_CL_TUNING_FILE"] = str(Path(empty, "tuning.json"))
        yield


@contextlib.contextmanager
def excused(side: str, model: Path) -> Iterator[None]:
    """Say why a side cannot run a model, and go on. The peers raise all kinds of errors."""
    try:
        yield
    except Exception as error:
        print(f"{side} cannot run {model.name}: {type(error).__name__}: {error}", file=sys.stderr)


def warm(run: Run) -> Run:
    """Get compiling and capturing out of the way."""
    for _ in range(3):
        run()
    return run


def block(run: Run, seconds: float) -> float:
    """The median milliseconds of the runs that fit into so many seconds."""
    time.sleep(SETTLE_SECONDS)
    run()
    times: list[float] = []
    while sum(times) < seconds or len(times) < 3:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def alternate(sides: Mapping[str, Run], arguments: argparse.Namespace) -> dict[str, np.ndarray]:
    """Each side's milliseconds in each round."""
    rounds = [[block(run, arguments.seconds) for run in sides.values()] for _ in range(arguments.blocks)]
    return dict(zip(sides, np.transpose(rounds), strict=True))


def cell(figures: Mapping[str, np.ndarray], side: str, over: str | None = None) -> str:
    """A side's median, or its ratio to another side."""
    if side not in figures or (over and over not in figures):
        return MISSING
    if over is None:
        return f"{np.median(figures[side]):.2f}"
    low, ratio, high = np.percentile(figures[side] / figures[over], [25, 50, 75])
    return f"{ratio:.2f}" + (f" ({low:.2f} to {high:.2f})" if len(figures[side]) > 1 else "")


def print_row(*cells: str, heading: bool = False) -> None:
    """One line of a Markdown table."""
    print(f"| {' | '.join(cells)} |" + ("\n" + "|---" * len(cells) + "|") * heading, flush=True)


def measure(job: Job, peers: Sequence[str], arguments: argparse.Namespace) -> dict[str, np.ndarray]:
    """The times of every side that can run the job."""
    loaders = {"armnn_cl": (ours, job)}
    if arguments.tuning_file:
        loaders["Tuned"] = ours, replace(job, options=job.options | {"tuning_file": arguments.tuning_file})
    loaders |= {PEERS[name].title: (PEERS[name].load, job) for name in peers if PEERS[name].suffix == job.model.suffix}
    sides = {}
    for title, (load, own_job) in loaders.items():
        with excused(title, job.model):
            sides[title] = warm(load(own_job))
    return alternate(sides, arguments)


def main() -> None:
    """Print a row for each model."""
    parser = argument_parser(__doc__)
    parser.add_argument("--tuning-file", type=Path, help="from `armnn-cl tune`; adds tuned columns")
    arguments = parser.parse_args()
    if arguments.tuning_file and not arguments.tuning_file.is_file():
        parser.error(f"there is no tuning file {arguments.tuning_file}")
    models, device = model_files(arguments.models), None
    suffixes = {model.suffix for model in models}
    peers = [name for name in arguments.peers if PEERS[name].suffix in suffixes and PEERS[name].is_installed()]

    columns = {"armnn_cl, ms": ("armnn_cl", None)}
    if arguments.tuning_file:
        columns |= {"Tuned, ms": ("Tuned", None), "Tuned over untuned": ("Tuned", "armnn_cl")}
    for title in (PEERS[name].title for name in peers):
        columns |= {f"{title}, ms": (title, None), f"Ours over {title}": ("armnn_cl", title)}
        if arguments.tuning_file:
            columns[f"Tuned over {title}"] = "Tuned", title
    print_row("Model", "First input", *columns, heading=True)
    with untuned():
        for model in models:
            times, shape = {}, MISSING
            with excused("armnn_cl", model):
                job = make_job(model, arguments)
                device, shape = job.device, "x".join(map(str, np.shape(next(iter(job.feed.values()), 0))))
                times = measure(job, peers, arguments)
            print_row(model.name, shape, *(cell(times, *sides) for sides in columns.values()))
    print(f"\nDevice: {device or 'none'}, in {arguments.precision}. Peers on the CPU have {arguments.threads} threads.")


if __name__ == "__main__":
    main()
