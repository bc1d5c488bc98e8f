"""How much the process grows over many runs, and over many loads: python -m perf.soak MODEL [--runs N] [--loads N].

It exits with 1 if a growth is over its limit. The first load and run are not counted: they start the driver.
"""

import argparse
import gc
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import armnn_cl
from armnn_cl.api import assumed_shapes
from armnn_cl.cli.inputs import random_input

RUNS_LIMIT, LOADS_LIMIT = 10, 60  # MB


def resident_megabytes():
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmRSS"].split()[0]) * 1024 / 1e6


def growth(action, count):
    """Nothing is collected meanwhile but by Python's own schedule, as in a service."""
    action()
    gc.collect()
    before = resident_megabytes()
    for _ in range(count):
        action()
    return resident_megabytes() - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--loads", type=int, default=30)
    parser.add_argument("--device")
    parser.add_argument("--target")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "GpuAcc runs on a CPU")

    def load():
        return armnn_cl.Executor(arguments.model, device=arguments.device, target=arguments.target)

    def load_and_close():
        with load() as executor:
            executor.run(feed)

    with load() as executor:
        shapes = assumed_shapes(executor)
        feed = {name: random_input(replace(info, shape=shapes[name])) for name, info in executor.inputs.items()}
        print(executor.report.device)
        rows = [(f"{arguments.runs} runs", growth(lambda: executor.run(feed), arguments.runs), RUNS_LIMIT)]
    rows.append((f"{arguments.loads} loads and closes", growth(load_and_close, arguments.loads), LOADS_LIMIT))
    rows.append((f"{arguments.loads} loads, dropped", growth(lambda: load().run(feed), arguments.loads), LOADS_LIMIT))
    for what, grown, limit in rows:
        print(f"{what}: {grown:+.1f} MB (at most {limit})")
    return any(grown > limit for _, grown, limit in rows)


if __name__ == "__main__":
    sys.exit(main())
