"""Runs a model from stage to stage, prepares its stages ahead of a run, and reports on the latest ones."""

import contextlib
import enum
import math
import warnings
from collections.abc import Collection, Iterator, Mapping, MutableMapping

import numpy as np

from armnn_cl.errors import OutOfMemoryError
from armnn_cl.ir.generator import GENERATOR, next_state
from armnn_cl.ir.tensor import Shape
from armnn_cl.options import Setup
from armnn_cl.placement.policy import REFERENCE
from armnn_cl.placement.report import Report
from armnn_cl.plan.catalog import Variant
from armnn_cl.plan.layers import SizedGraph
from armnn_cl.plan.observations import Observation
from armnn_cl.plan.refusals import RefusedKernelsError
from armnn_cl.plan.store import PlanStore
from armnn_cl.rehearsal import Rehearsal
from armnn_cl.runtime.loops import RunningLoop
from armnn_cl.runtime.stage import Stage
from armnn_cl.runtime.timing import Timing, Watch
from armnn_cl.runtime.values import DeviceArray, Value, held, on_host
from armnn_cl.stages import Position, Route, Stages

SMALL_BYTES = 1 << 12  # a value up to this size goes to the next stage by way of the host, which is waiting anyway


class _Fault(enum.IntEnum):
    """How much a driver's faults have changed a run. Each level is warned of once."""

    NONE = 0
    OTHER_KERNELS = 1
    LAYERS_MOVED = 2


class Plans:
    """Runs one model with one choice of kernels, one call at a time.

    Without a `store` the plans are for the tuner or for `verify`. They then keep the model's own constants and say
    which candidates each step has.
    """

    def __init__(self, setup: Setup, tuned: Mapping[str, str], store: PlanStore | None = None) -> None:
        self._setup, self.tuned = setup, tuned
        chosen = tuned if tuned or store is None else None
        self._stages = Stages(setup, store or PlanStore(None), chosen, with_all_constants=store is None)
        self.latest: list[SizedGraph] = []  # the stages of the latest run, or of the likeliest that was prepared
        self.latest_stages: list[Stage] = []
        self._positions: list[Position] = []  # of those stages
        self._notes: list[str] = []
        self._warned = _Fault.NONE

    def report(self) -> Report:
        """Return the placement of the latest run, or of the one that was prepared."""
        from armnn_cl.placement.reporting import make_report
        from armnn_cl.placement.scheduler import Placement

        # A loop's turns may take several plans of its body, which have the same layers at the same place.
        layers = {
            (tuple(x.gathered is None for x in position.history), record.name): (graph.node(index), record)
            for position, graph in zip(self._positions, self.latest, strict=True)
            for index, record in enumerate(graph.plan.nodes)
            if record.backend is not None
        }
        placements = {node: Placement(record.backend, record.reasons) for node, record in layers.values()}
        faults = dict.fromkeys(fault for graph in self.latest for fault in graph.plan.faults)
        setup, notes = self._setup, list(dict.fromkeys([*self._notes, *faults]))
        return make_report(self.latest, placements, setup.device, setup.target, setup.policy.precision, notes)

    def prepare(self, shapes: Mapping[str, Shape], assumed: Collection[str] = ()) -> None:
        """Load all that a run with these shapes is likely to need, so that it compiles nothing.

        `assumed` are notes for the report, on how the shapes came about.
        """
        with self._setup.compiling(), _memory_errors("load"):
            rehearsal = Rehearsal(self._stages, Position.first(Observation(shapes)))
        self._finish(rehearsal.route, [*assumed, *rehearsal.notes])

    def run(
        self,
        feed: Mapping[str, Value],
        states: MutableMapping[str, Value],
        timings: list[Timing] | None = None,
        watch: Watch | None = None,
        keep: Collection[str] = (),
    ) -> dict[str, Value]:
        """Return the outputs for a checked feed, which share memory with nothing else, and update `states`."""
        position, values = Position.first(Observation({name: x.shape for name, x in feed.items()})), feed
        route: Route = {}
        loops: list[tuple[RunningLoop, Position, Variant]] = []  # each with the stage before it, the innermost last
        changed: dict[str, Value] = {}
        with self._setup.compiling(), _memory_errors("run"):
            while True:
                stage, timed = self._stages.at(position), len(timings or ())
                continuation, current = stage.plan.continuation, {**states, **changed} if changed else states
                kept = _passed_on(stage, loops[-1][0] if loops else None) if continuation or loops else keep
                try:
                    values, nexts = stage.run(values, current, kept, timings, watch)
                except RefusedKernelsError:
                    self._stages.refuse(stage)
                    del (timings or [])[timed:]
                    continue
                route[stage] = position, stage.graph
                changed |= nexts
                if GENERATOR in nexts:
                    changed[GENERATOR] = next_state(on_host(nexts[GENERATOR]))
                if continuation and continuation.loop is None:
                    shapes = {name: values[name].shape for name in continuation.observed}
                    deciding = {name: on_host(values[name]) for name in continuation.deciding}
                    position = position.after(stage.variant, Observation(shapes, deciding))
                    continue
                if continuation:
                    loops.append((RunningLoop(stage.plan, values), position, stage.variant))
                elif loops:
                    loops[-1][0].end_turn(stage.graph, values)
                else:
                    break
                loop, before, head = loops[-1]
                position, values = before.after(head, observation := loop.advance()), loop.values
                if observation.gathered is not None:
                    loops.pop()
            outputs = _owned(values, feed, keep)
        self._finish(route, [])
        states.update(
            changed
        )  # last and at once, so that a run that fails or is interrupted leaves the state as it was
        return outputs

    def close(self) -> None:
        """Free every plan, for good. The report stays."""
        self._stages.close()
        self.latest = [SizedGraph(graph.plan, graph.numbers, {}) for graph in self.latest]

    def _finish(self, route: Route, notes: list[str]) -> None:
        self.latest_stages, self._notes = list(route), notes
        self._positions, self.latest = [x for x, _ in route.values()], [x for _, x in route.values()]
        for plan in (graph.plan for graph in self.latest):
            if plan.moved and self._warned < _Fault.LAYERS_MOVED:
                self._warned, node = _Fault.LAYERS_MOVED, plan.nodes[plan.moved[0]]
                text = f"{REFERENCE} runs {len(plan.moved)} of the layers, such as {node.name!r} ({node.reasons[0]})"
            elif plan.faults and self._warned < _Fault.OTHER_KERNELS:
                self._warned, text = _Fault.OTHER_KERNELS, plan.faults[-1]
            else:
                continue
            warnings.warn(f"the OpenCL driver has a fault: {text}. executor.report has the details.", stacklevel=4)


def _passed_on(stage: Stage, around: RunningLoop | None) -> list[str]:
    """Return the outputs that should stay on the device for the next stage, since the host does not read them."""
    plan, numbers = stage.plan, stage.graph.numbers
    large = (name for name, index in plan.outputs.items() if 4 * math.prod(plan.shape(index, numbers)) > SMALL_BYTES)
    if plan.continuation is None:
        return [name for name in large if around and name in around.loop.carried]
    sliced = [walk.name for walk in plan.continuation.loop.sliced] if plan.continuation.loop else []
    return [name for name in large if name not in plan.continuation.deciding and name not in sliced]


def _owned(values: Mapping[str, Value], feed: Mapping[str, Value], keep: Collection[str]) -> dict[str, Value]:
    """Return outputs that are the caller's own, and copy those that are views or that something else holds."""
    outputs: dict[str, Value] = {}
    taken = set(map(id, feed.values()))
    for name, value in values.items():
        if name in keep:
            outputs[name] = held(value)
        elif isinstance(value, DeviceArray):
            outputs[name] = np.asarray(value)
        else:
            fresh = (
                value.flags.owndata and value.flags.c_contiguous and value.flags.writeable and id(value) not in taken
            )
            outputs[name] = value if fresh else value.copy()
            taken.add(id(value))
    return outputs


@contextlib.contextmanager
def _memory_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except OutOfMemoryError:
        raise
    except MemoryError as error:
        raise OutOfMemoryError(f"there is too little memory to {doing} the network. {error}".strip()) from error
