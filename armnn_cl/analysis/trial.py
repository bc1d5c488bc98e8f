"""A model loaded with one choice of candidates, which the tuner times and checks."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np

from armnn_cl.checking.comparison import compare
from armnn_cl.errors import InputError
from armnn_cl.ir.tensor import Array, Shape, TensorInfo
from armnn_cl.options import Setup
from armnn_cl.plans import Plans
from armnn_cl.runtime.timing import Timing, Values, Watch
from armnn_cl.runtime.values import Value

Arrays = Mapping[str, Array]
_SETTINGS = 8  # an input with no more elements than this may be a size, a rate or a threshold


class Trial:
    """Plans of its own, beside the executor's. Like steps share a key, and `wanted` gives a label for some keys."""

    def __init__(self, setup: Setup, states: Mapping[str, Value], wanted: Mapping[str, str]) -> None:
        self._setup, self._wanted = setup, wanted
        self._plans = Plans(setup, wanted)
        self.states = dict(states)  # every run starts from these
        self.offered: dict[str, list[str]] = {}
        self.taken: dict[str, str] = {}  # a step falls to another candidate if the device refuses the wanted one
        self.layers: dict[str, dict[str, None]] = defaultdict(dict)

    def start(self, feed: Arrays) -> None:
        """Load, and run once: some drivers finish compiling only then, and fresh state is all zeros."""
        self._plans.run(feed, self.states, [])

    def step_seconds(self, feed: Arrays) -> dict[str, float]:
        """Return what one run spends in the steps of each key."""
        timings: list[Timing] = []
        self._run(feed, timings)
        seconds: dict[str, float] = defaultdict(float)
        for timing in timings:
            if key := timing.tuning_key:
                seconds[key] += timing.seconds
                self.taken[key] = timing.label
                self.layers[key].update(dict.fromkeys(node.name for node in timing.nodes))
        steps = (step for graph in self._plans.latest for step in graph.plan.steps)
        self.offered |= {step.tuning_key: step.offered for step in steps if step.tuning_key}
        return dict(seconds)

    def run_seconds(self, feed: Arrays) -> float:
        """Return how long a whole run takes, as a user's would."""
        start = time.perf_counter()
        self._run(feed)
        return time.perf_counter() - start

    def check(self, keys: Collection[str], feed: Arrays, seed: int) -> dict[str, bool]:
        """Return whether each key's steps agree with the reference. A key is left out if no data could tell."""
        verdicts: dict[str, bool] = {}

        def watch(timing: Timing, values: Values) -> None:
            if (key := timing.tuning_key) is not None and key in keys and verdicts.get(key, True):
                results = compare(timing.nodes, values).values()
                if (wrong := any(x.wrong.size for x in results)) or any(x.telling for x in results):
                    verdicts[key] = not wrong

        # New data, since a buffer may still hold an earlier trial's right answer where this kernel writes nothing.
        # Then small and large data, for the steps whose results were dead or saturated.
        for number, scale in enumerate((1, None, 1 / 64, 64)):
            if keys and (number < 2 or not verdicts.keys() >= set(keys)):
                with contextlib.suppress(InputError):  # a model need not be able to go on from any data
                    self._run(feed if scale is None else _varied(feed, self._setup, seed, scale), None, watch)
        return verdicts

    def close(self) -> None:
        """Free the device's memory."""
        self._plans.close()

    def _run(self, feed: Arrays, timings: list[Timing] | None = None, watch: Watch | None = None) -> None:
        self._plans.run(feed, dict(self.states), timings, watch)


def random_feed(inputs: Mapping[str, TensorInfo], shapes: Mapping[str, Shape]) -> dict[str, Array]:
    """Return seeded inputs. Plain integers are 0 or 1, which suits indices and masks."""
    generator = np.random.default_rng(0)
    return {name: _drawn(generator, info, shapes[name], 1) for name, info in inputs.items()}


def _varied(feed: Arrays, setup: Setup, seed: int, scale: float) -> dict[str, Array]:
    """Return other data that the model is likely to take: new numbers, and its plain integers reordered."""
    generator, varied = np.random.default_rng(seed + 1), dict(feed)
    plentiful = [name for name, array in feed.items() if array.size > _SETTINGS]
    for name in plentiful or feed:
        info, array = setup.compiler.inputs[name], feed[name]
        drawn = info.quantization or info.dtype.kind == "f"
        varied[name] = _drawn(generator, info, array.shape, scale) if drawn else generator.permuted(array)
    return varied


def _drawn(generator: np.random.Generator, info: TensorInfo, shape: Shape, scale: float) -> Array:
    if info.dtype.kind not in "iub":
        return np.asarray(scale * generator.uniform(-1, 1, shape), info.dtype)
    if not info.quantization:
        return np.asarray(generator.integers(0, 2, shape), info.dtype)
    limits, zero = np.iinfo(info.dtype), info.quantization.zero_point
    steps = generator.integers(limits.min, limits.max + 1, shape) - zero
    return np.asarray(np.rint(steps * min(scale, 1)) + zero, info.dtype)
