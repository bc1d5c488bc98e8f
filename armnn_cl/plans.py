"""An executor's loaded plans: one for each set of input shapes, and one for each value that decides a later stage."""

import contextlib
import gc
from collections.abc import Hashable, Iterator, Mapping

from armnn_cl.backends import Timing, Watch
from armnn_cl.errors import Error, InputError, ModelError
from armnn_cl.graph import Network
from armnn_cl.options import Forecast, Setup
from armnn_cl.report import Report
from armnn_cl.runtime import Plan
from armnn_cl.tensor import Array, Shape

MAX_SIZES = 4  # sets of input shapes that stay loaded
MAX_SEQUELS = 32  # later stages that stay loaded, of all sizes together


class Plans:
    """Bounded caches, from which the plan that was used longest ago leaves first. One call at a time."""

    def __init__(self, setup: Setup, forecast: Forecast) -> None:
        self._setup, self._forecast = setup, forecast
        self._first: dict[Hashable, Plan] = {}
        self._later: dict[Hashable, Plan] = {}
        self._closed = False
        self.latest: list[Plan] = []  # the stages of the latest run

    def report(self) -> Report:
        """Of the latest run, or else of the forecast."""
        if not self.latest:
            return self._setup.report(self._forecast)
        placements = {node: where for plan in self.latest for node, where in plan.placements.items()}
        return self._setup.report(Forecast([plan.network for plan in self.latest], placements, []))

    def prepare(self, shapes: Mapping[str, Shape]) -> None:
        """Load the first stage for these shapes, and report on them until the next run."""
        forecast = self._setup.forecast(shapes)
        self.first(shapes, forecast.stages[0])
        self._forecast, self.latest = forecast, []

    def first(self, shapes: Mapping[str, Shape], network: Network | None = None) -> Plan:
        """The first stage for these shapes. `network` is its network, if that is at hand."""
        if self._closed:
            raise Error("the executor is closed")
        key = tuple(shapes[name] for name in self._setup.model.inputs)
        if (plan := self._first.pop(key, None)) is None:
            with _collector_paused():
                plan = self._load(network or self._setup.specialize(shapes))
        return _keep(self._first, key, plan, MAX_SIZES)

    def run(
        self,
        feed: Mapping[str, Array],
        states: dict[str, Array],
        timings: list[Timing] | None = None,
        watch: Watch | None = None,
    ) -> dict[str, Array]:
        """Run each stage in turn."""
        stages = [self.first({name: array.shape for name, array in feed.items()})]
        values = stages[0].run(feed, states, timings, watch)
        while stages[-1].network.sequel:
            stages.append(self._next(stages[-1], values))
            values = stages[-1].run(values, states, timings, watch)
        self.latest = stages
        return values

    def close(self) -> None:
        """Free every plan, for good."""
        self._closed = True
        self.clear()

    def clear(self) -> None:
        """Free every plan. The next run loads its own anew."""
        for cache in (self._first, self._later):
            while cache:
                cache.popitem()[1].close()

    def _next(self, plan: Plan, values: Mapping[str, Array]) -> Plan:
        sequel = plan.network.sequel
        assert sequel is not None
        deciding = {name: values[name] for name in sequel.guesses}
        key = (plan, *(array.tobytes() for array in deciding.values()))
        if (found := self._later.pop(key, None)) is None:
            try:
                network = sequel.specialize(deciding)
            except ModelError as error:
                seen = {name.partition(":")[2]: array.ravel()[:8].tolist() for name, array in deciding.items()}
                raise InputError(f"the model cannot go on with the values {seen}: {error}") from None
            found = self._load(network)
        return _keep(self._later, key, found, MAX_SEQUELS)

    def _load(self, network: Network) -> Plan:
        return Plan(network, self._setup.place(network), self._setup.backends)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Planning makes so many short-lived objects that collecting among them would take up to a third of its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _keep(cache: dict[Hashable, Plan], key: Hashable, plan: Plan, most: int) -> Plan:
    cache[key] = plan
    if len(cache) > most:
        cache.pop(next(iter(cache))).close()
    return plan
