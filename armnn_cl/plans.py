"""Runs a model from stage to stage, prepares its stages ahead of a run, and reports on the latest ones."""

import contextlib
import enum
import math
import warnings
from collections.abc import Collection, Iterator, Mapping, MutableMapping

import numpy as np

from armnn_cl.errors import InputError, OutOfMemoryError, UnsupportedError
from armnn_cl.ir.limits import MAX_GUESSED_STAGES
from armnn_cl.ir.tensor import Shape
from armnn_cl.options import Setup
from armnn_cl.placement.policy import REFERENCE
from armnn_cl.placement.report import Report, guess_notes
from armnn_cl.plan.layers import SizedGraph
from armnn_cl.plan.observations import Observation
from armnn_cl.plan.refusals import RefusedKernelsError
from armnn_cl.plan.store import PlanStore
from armnn_cl.runtime.stage import Stage
from armnn_cl.runtime.timing import Timing, Watch
from armnn_cl.runtime.values import DeviceArray, Value, held, on_host
from armnn_cl.stages import Position, Stages

MAX_OTHER_GUESSES = 12  # stages that `prepare` loads besides those of the likeliest run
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
        self._notes: list[str] = []
        self._warned = _Fault.NONE

    def report(self) -> Report:
        """Return the placement of the latest run, or of the one that was prepared."""
        from armnn_cl.placement.reporting import make_report
        from armnn_cl.placement.scheduler import Placement

        placements = {
            graph.node(index): Placement(record.backend, record.reasons)
            for graph in self.latest
            for index, record in enumerate(graph.plan.nodes)
            if record.backend is not None
        }
        faults = dict.fromkeys(fault for graph in self.latest for fault in graph.plan.faults)
        setup, notes = self._setup, list(dict.fromkeys([*self._notes, *faults]))
        return make_report(self.latest, placements, setup.device, setup.target, setup.policy.precision, notes)

    def prepare(self, shapes: Mapping[str, Shape], assumed: Collection[str] = ()) -> None:
        """Load all that a run with these shapes is likely to need, so that it compiles nothing.

        `assumed` are notes for the report, on how the shapes came about.
        """
        chain: list[tuple[Stage, SizedGraph]] = []
        notes = list(assumed)
        others: list[Position] = []
        with self._setup.compiling(), _memory_errors("load"):
            likeliest = [Position.first(Observation(shapes))]
            while likeliest and len(chain) <= MAX_GUESSED_STAGES and (stage := self._ready(likeliest[0])):
                chain.append((stage, stage.graph))
                likeliest = _guessed(stage, likeliest[0])
                notes += guess_notes(likeliest[0].history[-1].values) if likeliest else ()
                others += likeliest[1:]
            for _ in range(MAX_OTHER_GUESSES):
                if others and (stage := self._ready(position := others.pop(0))):
                    others += _guessed(stage, position)
        if chain[-1][0].plan.continuation:
            notes.append("the layers behind that are missing here, since they depend on its real value")
        self._finish(chain, notes)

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
        chain: list[tuple[Stage, SizedGraph]] = []
        changed: dict[str, Value] = {}
        with self._setup.compiling(), _memory_errors("run"):
            while True:
                stage, timed = self._stages.at(position), len(timings or ())
                continuation, current = stage.plan.continuation, {**states, **changed} if changed else states
                try:
                    values, nexts = stage.run(
                        values, current, _passed_on(stage) if continuation else keep, timings, watch
                    )
                except RefusedKernelsError:
                    self._stages.refuse(stage)
                    del (timings or [])[timed:]
                    continue
                chain.append((stage, stage.graph))
                changed |= nexts
                if continuation is None:
                    break
                shapes = {name: values[name].shape for name in continuation.observed}
                deciding = {name: on_host(values[name]) for name in continuation.deciding}
                position = position.after(stage.variant, Observation(shapes, deciding))
            outputs = _owned(values, feed, keep)
        self._finish(chain, [])
        states.update(
            changed
        )  # last and at once, so that a run that fails or is interrupted leaves the state as it was
        return outputs

    def close(self) -> None:
        """Free every plan, for good. The report stays."""
        self._stages.close()
        self.latest = [SizedGraph(graph.plan, graph.numbers, {}) for graph in self.latest]

    def _ready(self, position: Position) -> Stage | None:
        """Return a stage whose kernels have all been launched, or None if the model rejects the guess before it."""
        while True:
            try:
                stage = self._stages.at(position)
                stage.warm_up()
                return stage
            except RefusedKernelsError:
                self._stages.refuse(stage)
            except (InputError, UnsupportedError):
                if position.earlier:
                    return None
                raise

    def _finish(self, chain: list[tuple[Stage, SizedGraph]], notes: list[str]) -> None:
        self.latest_stages, self.latest, self._notes = [x for x, _ in chain], [x for _, x in chain], notes
        for plan in (graph.plan for graph in self.latest):
            if plan.moved and self._warned < _Fault.LAYERS_MOVED:
                self._warned, node = _Fault.LAYERS_MOVED, plan.nodes[plan.moved[0]]
                text = f"{REFERENCE} runs {len(plan.moved)} of the layers, such as {node.name!r} ({node.reasons[0]})"
            elif plan.faults and self._warned < _Fault.OTHER_KERNELS:
                self._warned, text = _Fault.OTHER_KERNELS, plan.faults[-1]
            else:
                continue
            warnings.warn(f"the OpenCL driver has a fault: {text}. executor.report has the details.", stacklevel=4)


def _guessed(stage: Stage, position: Position) -> list[Position]:
    """Return the positions that a stage may lead to, the likeliest first."""
    plan, positions = stage.plan, []
    for guess in plan.continuation.guesses if plan.continuation else ():
        assert plan.continuation
        shapes = {name: plan.shape(plan.outputs[name], stage.graph.numbers) for name in plan.continuation.observed}
        positions.append(position.after(stage.variant, Observation(shapes, {x: y.array() for x, y in guess.items()})))
    return positions


def _passed_on(stage: Stage) -> list[str]:
    """Return the outputs that should stay on the device for the next stage."""
    plan, numbers = stage.plan, stage.graph.numbers
    assert plan.continuation
    large = (name for name, index in plan.outputs.items() if 4 * math.prod(plan.shape(index, numbers)) > SMALL_BYTES)
    return [name for name in large if name not in plan.continuation.deciding]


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
