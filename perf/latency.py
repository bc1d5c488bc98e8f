"""Latency beside LiteRT's XNNPACK on the same cores, as a Markdown table.

The two run in alternating blocks, and each block of ours is divided by the peer's block before it, so that a machine
whose speed drifts still gives a steady ratio. Both times include copying the inputs in and the outputs out.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import armnn_cl
from armnn_cl.cli.inputs import random_input

SETTLE_SECONDS = 0.05  # XNNPACK's threads spin for a while after a run, on the cores that the other side needs


def block(run: Callable[[], object], seconds: float) -> float:
    """The median milliseconds of the runs that fit into so many seconds."""
    time.sleep(SETTLE_SECONDS)
    run()
    times: list[float] = []
    while sum(times) < seconds or len(times) < 3:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def litert(path: Path, feed: dict[str, np.ndarray], threads: int) -> Callable[[], object]:
    """One run of the peer."""
    interpreter = Interpreter(str(path), num_threads=threads)
    interpreter.allocate_tensors()
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()

    def run() -> object:
        for tensor in inputs:
            interpreter.set_tensor(tensor["index"], feed[tensor["name"]])
        interpreter.invoke()
        return [interpreter.get_tensor(tensor["index"]) for tensor in outputs]

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--backends", default="GpuAcc,CpuRef")
    parser.add_argument("--device")
    parser.add_argument("--target")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--blocks", type=int, default=15)
    parser.add_argument("--seconds", type=float, default=0.15, help="the length of a block")
    options = parser.parse_args()
    threads = len(os.sched_getaffinity(0))

    print("| Model | armnn_cl, ms | XNNPACK, ms | Ratio | Quartiles of the ratio |\n|---|---|---|---|---|")
    for path in options.models:
        backends = options.backends.split(",")
        with armnn_cl.Executor(path, backends, options.device, options.target, options.precision) as executor:
            feed = {name: random_input(tensor.info) for name, tensor in armnn_cl.load(path).inputs.items()}
            sides = litert(path, feed, threads), lambda feed=feed, executor=executor: executor.run(feed)
            pairs = np.array([[block(run, options.seconds) for run in sides] for _ in range(options.blocks)])
            peer, ours = np.median(pairs, axis=0)
            low, ratio, high = np.percentile(pairs[:, 1] / pairs[:, 0], [25, 50, 75])
            print(f"| {path.stem} | {ours:.2f} | {peer:.2f} | {ratio:.2f} | {low:.2f} to {high:.2f} |", flush=True)
    print(f"\nDevice: {executor.report.device or 'none'}. XNNPACK has {threads} threads.")


if __name__ == "__main__":
    main()
