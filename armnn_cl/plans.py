"""An executor's loaded plans: one for each set of input shapes, and one for each value that decides a later stage."""

import contextlib
import gc
import warnings
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace

from armnn_cl.errors import Error, InputError, ModelError, OutOfMemoryError
from armnn_cl.ir.graph import Network
from armnn_cl.ir.tensor import Array, Shape
from armnn_cl.options import Forecast, Setup
from armnn_cl.placement.report import Report
from armnn_cl.placement.rules import REFERENCE
from armnn_cl.runtime import Timing, Watch
from armnn_cl.runtime.stage import Plan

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
        self._prepared: list[Plan] = []  # the forecast's first stage, if it is loaded
        self._warned = 0  # 1 of other kernels, 2 of layers that left the device

    def report(self) -> Report:
        """Of the latest run, or else of the forecast."""
        if self.latest:
            placements = {node: where for plan in self.latest for node, where in plan.placements.items()}
            forecast = Forecast([plan.network for plan in self.latest], placements, [])
        else:
            moved = {name: where for plan in self._prepared for name, where in plan.moved.items()}
            placements = {node: moved.get(node.name, where) for node, where in self._forecast.placements.items()}
            forecast = replace(self._forecast, placements=placements)
        faults = dict.fromkeys(fault for plan in self.latest or self._prepared for fault in plan.faults)
        return self._setup.report(replace(forecast, notes=[*forecast.notes, *faults]))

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
            with _collector_paused(), _memory_errors("load"):
                plan = self._load(network or self._setup.specialize(shapes))
        _keep(self._first, key, plan, MAX_SIZES)
        if network:
            self._prepared = [plan]
            self._warn(plan)
        return plan

    def run(
        self,
        feed: Mapping[str, Array],
        states: dict[str, Array],
        timings: list[Timing] | None = None,
        watch: Watch | None = None,
    ) -> dict[str, Array]:
        """Run each stage in turn."""
        stages = [self.first({name: array.shape for name, array in feed.items()})]
        with _memory_errors("run"):
            values = stages[0].run(feed, states, timings, watch)
            while stages[-1].network.sequel:
                stages.append(self._next(stages[-1], values))
                values = stages[-1].run(values, states, timings, watch)
        self.latest = stages
        for plan in stages:
            self._warn(plan)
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
        setup = self._setup
        return Plan(network, setup.place(network), setup.backends, fall_back=REFERENCE in setup.policy.backends)

    def _warn(self, plan: Plan) -> None:
        """Once, and again only if layers leave the device where at first only their kernels changed."""
        if plan.moved and self._warned < 2:
            name, where = next(iter(plan.moved.items()))
            self._warned, text = (
                2,
                f"{REFERENCE} runs {len(plan.moved)} of the layers, such as {name!r} ({where.reasons[0]})",
            )
        elif plan.faults and not self._warned:
            self._warned, text = 1, plan.faults[-1]
        else:
            return
        warnings.warn(f"the OpenCL driver has a fault: {text}. executor.report has the details.", stacklevel=4)


@contextlib.contextmanager
def _memory_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except OutOfMemoryError:
        raise
    except MemoryError as error:
        raise OutOfMemoryError(f"there is too little memory to {doing} the network. {error}".strip()) from error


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
