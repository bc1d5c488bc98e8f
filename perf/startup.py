"""Start-up, memory and batches beside the peers, as a Markdown table: `python -m perf.startup MODEL_OR_FOLDER...`.

A fresh process starts Python, imports one runtime, loads the model and runs it once. With empty caches, which include
the driver's, we stand beside tinygrad on the same device. With warm ones we stand beside ONNX Runtime or LiteRT.
"""

import argparse
import compileall
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

import armnn_cl
from perf import latency
from perf.peers import PEERS, Job, Run, ours

BATCH = 10
CACHES = (
    "XDG_CACHE_HOME",
    "ARMNN_CL_CACHE_DIR",
    "POCL_CACHE_DIR",
    "CACHEDB",  # tinygrad's
    "CUDA_CACHE_PATH",
    "MESA_SHADER_CACHE_DIR",
)


def process(load: Callable[[Job], Run], job: Job, caches: Path) -> tuple[float, float, float]:
    """A fresh process's seconds to its first result and to its end, and its peak resident megabytes."""
    caches.mkdir(exist_ok=True)
    environment = os.environ | {name: str(caches / name) for name in CACHES}
    words, given = [sys.executable, "-c", "from perf.peers import first_result; first_result()"], (load, job)
    start = time.monotonic()
    done = subprocess.run(words, input=pickle.dumps(given), env=environment, capture_output=True, check=False)
    end = time.monotonic()
    if done.returncode:
        raise RuntimeError(f"status {done.returncode}: {done.stderr.decode(errors='replace')[-400:].strip()}")
    first, kilobytes = map(float, done.stdout.split()[-2:])
    return first - start, end - start, kilobytes * 1024 / 1e6


def report(job: Job, folder: Path, arguments: argparse.Namespace) -> None:
    """Print one model's rows."""

    def row(what: str, figures: dict[str, np.ndarray], other: str, own: str = "armnn_cl") -> None:
        cells = (latency.cell(figures, *sides) for sides in [(own,), (other,), (own, other)])
        latency.print_row(job.model.name, what, next(cells), other, *cells)

    def peers(*names: str) -> dict[str, Callable[[Job], Run]]:
        listed = (PEERS[name] for name in names if name in arguments.peers)
        return {peer.title: peer.load for peer in listed if peer.suffix == job.model.suffix and peer.is_installed()}

    cold_peers, warm_peers, cold = peers("tinygrad"), peers("onnxruntime", "litert"), {}
    for title, load in ({"armnn_cl": ours} | cold_peers | warm_peers).items():
        with latency.excused(title, job.model):
            cold[title] = np.array(process(load, job, folder / title)[:1])
    row("First result with empty caches, s", cold, next(iter(cold_peers), latency.MISSING))

    sides = {title: load for title, load in ({"armnn_cl": ours} | warm_peers).items() if title in cold}
    rounds = np.array(
        [[process(load, job, folder / title) for title, load in sides.items()] for _ in range(arguments.processes)]
    )
    for column, what in (1, "Whole process with warm caches, s"), (2, "Peak memory with warm caches, MB"):
        figures = {title: rounds[:, index, column] for index, title in enumerate(sides)}
        row(what, figures, next(iter(warm_peers), latency.MISSING))

    times = {}
    with latency.excused(f"armnn_cl, with a batch of {BATCH},", job.model):
        batch = replace(job, feed={name: np.repeat(array, BATCH, axis=0) for name, array in job.feed.items()})
        runs = {"batch": latency.warm(ours(batch)), "a batch of 1": latency.warm(ours(job))}
        times = latency.alternate(runs, arguments)
    row(f"A batch of {BATCH}, ms", times, "a batch of 1", own="batch")


def main() -> None:
    """Print four rows for each model."""
    parser = latency.argument_parser(__doc__)
    parser.add_argument("--processes", type=int, default=5, help="how many warm processes each side runs")
    arguments, device = parser.parse_args(), None
    compileall.compile_dir(Path(armnn_cl.__file__).parent, quiet=2)  # as pip has done for the peers
    latency.print_row("Model", "Figure", "armnn_cl", "Beside", "Its figure", "Ratio", heading=True)
    with latency.untuned():
        for model in latency.model_files(arguments.models):
            with tempfile.TemporaryDirectory() as folder, latency.excused("armnn_cl", model):
                job = latency.make_job(model, arguments)
                device = job.device
                report(job, Path(folder), arguments)
    print(f"\nDevice: {device or 'none'}, untuned. Peers on the CPU have {arguments.threads} threads.")


if __name__ == "__main__":
    main()
