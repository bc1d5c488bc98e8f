"""What a new input size costs: `python -m perf.new_sizes MODEL LEAST MOST [--step N]`.

Every open axis but the first is drawn from LEAST to MOST. A new size's cost is its first run less its second.
"""

import argparse
import resource
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from armnn_cl import Executor


def resident_megabytes() -> float:
    """This process's memory."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def main() -> None:
    """Print the cold start, the costs of later sizes, and the memory along the way."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("least", type=int)
    parser.add_argument("most", type=int)
    parser.add_argument("--step", type=int, default=1)
    parser.add_argument("--sizes", type=int, default=100)
    parser.add_argument("--target")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    rng, choices = np.random.default_rng(0), range(options.least, options.most + 1, options.step)

    def seconds(feed: dict[str, np.ndarray]) -> float:
        start = clock()
        executor.run(feed)
        return clock() - start

    with tempfile.TemporaryDirectory() as cache:
        start = clock()
        executor = Executor(options.model, target=options.target, cache_dir=cache)
        loading, firsts, seconds_again, memory = clock() - start, [], [], []
        for _ in range(options.sizes):
            sizes = [1, *rng.choice(choices, 7)]
            feed = {
                name: np.ones([size or drawn for size, drawn in zip(info.shape, sizes, strict=False)], info.dtype)
                for name, info in executor.inputs.items()
            }
            firsts.append(seconds(feed))
            seconds_again.append(seconds(feed))
            memory.append(resident_megabytes())
    cold, costs = loading + firsts[0], np.subtract(firsts, seconds_again)[2:].tolist()
    print(
        f"cold start {cold:.2f} s, second size {firsts[1]:.2f} s, median run {statistics.median(seconds_again):.3f} s"
    )
    for label, cost in ("median", statistics.median(costs)), ("worst", max(costs)):
        print(f"{label} new size {cost:.3f} s, {cost / cold:.1%} of the cold start")
    print("resident MB at every tenth size:", *(f"{size:.0f}" for size in memory[9::10]))


if __name__ == "__main__":
    main()
