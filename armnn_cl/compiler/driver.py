"""The compiler's front door: file, import, rewrite, place, fuse, lower, plan."""

import contextlib
import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from armnn_cl.compiler.buffers import plan_buffers
from armnn_cl.compiler.cpu.sequence import joined_source
from armnn_cl.compiler.emitting import Emitter
from armnn_cl.compiler.forecast import Forecast, forecast, typical_shape, vectors_by_name
from armnn_cl.compiler.lengths import floats_behind_lengths
from armnn_cl.compiler.lowering import Lowering
from armnn_cl.compiler.selection import NoKernelError, choose
from armnn_cl.compiler.tracing import OpenShape, Solutions, TracedStage, Tracer
from armnn_cl.errors import DeviceError, InputError, ModelError, UnsupportedError
from armnn_cl.importers.pictures import picture_inputs
from armnn_cl.ir.graph import Model, Node
from armnn_cl.ir.guards import aside
from armnn_cl.ir.pictures import Picture
from armnn_cl.ir.sizes import example
from armnn_cl.ir.tensor import Array, DataType, Shape, TensorInfo
from armnn_cl.placement.policy import GPU, REFERENCE, Policy
from armnn_cl.placement.report import Report, guess_notes
from armnn_cl.placement.reporting import make_report
from armnn_cl.placement.rules import refusals
from armnn_cl.placement.scheduler import Placement, Segment, check_overrides, place, require_placed, segment
from armnn_cl.placement.targets import Target
from armnn_cl.plan.catalog import Declared, Summary
from armnn_cl.plan.format import Plan
from armnn_cl.plan.observations import Observation
from armnn_cl.plan.refusals import Refusals
from armnn_cl.plan.sizes import Conditions, Numbers

_SMALL_LENGTH = 32
_ANY_RANK = TensorInfo((None, None), DataType.Float32)  # what is assumed of an input without a shape


@dataclass(frozen=True)
class Settings:
    """What a plan depends on besides the model, the policy and the target."""

    tuned: Mapping[str, str] | None = None  # a candidate's label for some steps' keys; see `selection.choose`
    refusals: Refusals = field(default_factory=Refusals)
    may_join: bool = False
    with_all_constants: bool = False  # for comparing the kernels with the reference
    is_stored: Callable[[str], bool] = lambda digest: False


@dataclass(frozen=True)
class Compiled:
    """A plan, when it applies, and the bytes of those of its constants that are not stored yet."""

    plan: Plan
    conditions: Conditions
    solutions: Solutions
    contents: dict[str, Array]
    weights: dict[int, Array]  # by tensor, as the model has them, for checking the kernels


class Compiler:
    """Compiles the stages of one model, under one policy and for one target."""

    def __init__(
        self,
        model: Model,
        input_shapes: Mapping[str, OpenShape],
        policy: Policy,
        target: Target | None,
        is_part: bool = False,
        pictures: Mapping[str, Picture] | None = None,
    ) -> None:
        self._is_part = is_part  # of a model, so that an override may name a layer that it lacks
        self.model, self._policy, self._target = model, policy, target
        self._given = input_shapes
        self.inputs = {name: _narrowed(name, x, input_shapes.get(name), model) for name, x in model.inputs.items()}
        if unknown := [name for name in input_shapes if name not in model.inputs]:
            listed = ", ".join(f"{name!r} ({info})" for name, info in model.inputs.items())
            raise InputError(f"the model has no input {unknown[0]!r}; its inputs are {listed}")
        self._any_rank = frozenset(model.any_rank).difference(input_shapes)
        self._is_open = bool(self._any_rank) or any(None in info.shape for info in self.inputs.values())
        # A frame's size ends in its first layer, so it does not count as open, and the rest keeps its kernels.
        self._pictures = picture_inputs(pictures or {}, self.inputs)
        self.inputs |= {name: picture.frames for name, picture in self._pictures.items()}
        self._tracer = Tracer(model, self.inputs, policy, target, self._pictures)
        self._chain: list[TracedStage] = []  # the stages that were traced last, which the next ones may start from

    def forecast(self) -> Forecast:
        """Return the stages that a run would have with typical sizes and likely values."""
        with _collector_paused():
            shapes = {name: self._assumed(name, info) for name, info in self.inputs.items()}
            shapes |= vectors_by_name(self.inputs, shapes)
            try:
                found = forecast(self._tracer, shapes)
            except ModelError as error:
                if not self._given:
                    raise
                Compiler(self.model, {}, self._policy, self._target).forecast()  # it fails too if the model is invalid
                raise InputError(f"the model cannot take the shapes {dict(self._given)}: {error}") from None
        self._remember(found)
        return found

    def report(self, found: Forecast, device: str | None) -> Report:
        """Return where each layer of a forecast would run, and what had to be assumed."""
        notes = [
            f"input {name!r} has open sizes; this is for the {'typical ' * (name not in self.model.default_shapes)}"
            f"shape {found.shapes[name]}"
            for name, info in self.inputs.items()
            if None in (self._pictures[name].own if name in self._pictures else info).shape or name in self._any_rank
        ]
        continuations = [stage.network.continuation for stage in found.stages]
        notes += [note for x in continuations if x for note in guess_notes(x.guesses[0])]
        if not found.stages:
            notes.append(
                f"the layers are missing here, since the model does not take that; give its shapes: {found.problem}"
            )
        elif not found.is_complete:
            notes.append("the layers behind that are missing here, since they depend on its real value")
        placements = {node: where for stage in found.stages for node, where in stage.placements.items()}
        reached = {(node.name, node.operation) for node in placements}  # subgraphs may use the same names
        unreached = [x for x in self.model.unknown if (x.name, x.operation) not in reached]
        placements |= place(unreached, self._policy, self._target)
        if found.is_certain and not self._is_part:  # otherwise it may name a layer of another branch
            check_overrides(self._policy, placements)
        networks = [stage.network for stage in found.stages]
        return make_report(networks, placements, device, self._target, self._policy.precision, notes)

    def summary(self, device: str | None) -> Summary:
        """Return what an executor says of its model before the first run."""
        found = self.forecast()
        report = self.report(found, device)
        unplaced = [(x.type, x.name, x.reasons) for x in report.layers if x.backend is None]
        if unplaced and not (self._is_open and self._runs_when_small(device)):
            require_placed(unplaced)
        whole = found.stages[-1].network if found.is_complete else None
        varies = not found.is_certain or self._is_open
        outputs = {
            name: _output_info(declared, whole.outputs[name].info if whole else None, varies)
            for name, declared in self.model.outputs.items()
        }
        inputs, described = ({name: Declared.of(x) for name, x in side.items()} for side in (self.inputs, outputs))
        own = {name: Declared.of(picture.own) for name, picture in self._pictures.items()}
        return Summary(inputs, self._any_rank, described, dict(self.model.metadata), found.shapes, report, own)

    def compile(self, history: Sequence[Observation], earlier: Sequence[Solutions], settings: Settings) -> Compiled:
        """Return the plan of a run's next stage, from what the run has observed and its earlier stages' solutions."""
        with _collector_paused():
            for depth, solutions in enumerate(earlier):
                if not self._is_traced(depth, history[depth]) or self._chain[depth].solutions != solutions:
                    self._chain[depth:] = [self._tracer.replay(self._parent(depth), history[depth], solutions)]
            depth = len(earlier)
            if not self._is_traced(depth, history[-1]):
                self._chain[depth:] = [self._tracer.trace(self._parent(depth), history[-1])]
            placements = self._chain[depth].placements.items()
            require_placed((node.type, node.name, x.reasons) for node, x in placements if x.backend is None)
            return self._lower(depth, settings)

    def buffer_sizes(self, stage: TracedStage) -> list[int]:
        """Return the buffers that a stage would need on the device at its present sizes, without making any kernel."""
        with aside():
            own = [part for part in segment(stage.network, stage.placements) if part.backend == GPU]
            sizes = plan_buffers(lowering).sizes if (lowering := self._lowering(stage, own)) else []
        return [example(size) for size in sizes]

    def forecast_plans(self, at: Mapping[str, Shape] | None = None) -> Iterator[tuple[Plan, Numbers]]:
        """Yield the plan of each stage of the forecast, with its sizes. Layers without a backend get no kernels.

        `at` gives inputs these shapes in place of typical ones, and leaves their sizes open.
        """
        route = [(x.depth, x.observation) for x in (self._forecast_at(at) if at else self.forecast()).stages]
        for depth, observation in route:
            if not self._is_traced(depth, observation):
                self._chain[depth:] = [self._tracer.trace(self._parent(depth), observation)]
            plan = self._lower(depth, Settings(is_stored=lambda digest: True)).plan
            yield plan, plan.sizes.evaluate(self._chain[depth].trace.values)

    def _forecast_at(self, given: Mapping[str, Shape]) -> Forecast:
        pinned = Compiler(self.model, {**self._given, **given}, self._policy, self._target)
        found = forecast(self._tracer, pinned.forecast().shapes)
        self._remember(found)
        return found

    def _runs_when_small(self, device: str | None) -> bool:
        """Return whether each layer has a backend at small sizes, so that only the assumed ones were too large."""
        shapes = {
            name: tuple(
                size if fixed is not None else min(size, _SMALL_LENGTH)
                for size, fixed in zip(self._assumed(name, info), info.shape, strict=False)
            )
            for name, info in self.inputs.items()
        }
        with contextlib.suppress(ModelError, UnsupportedError):
            found = forecast(self._tracer, shapes)
            return found.problem is None and all(x.backend for x in self.report(found, device).layers)
        return False

    def _lower(self, depth: int, settings: Settings) -> Compiled:
        """Return the plan of one of the stages that were traced last."""
        while True:
            stage = self._chain[depth]
            with stage.trace.recording(), np.errstate(all="ignore"):  # constants may overflow as they are packed
                if compiled := self._try_lowering(stage, settings):
                    return compiled
            solutions = {**stage.solutions, **stage.trace.solutions}
            self._chain[depth:] = [self._tracer.trace(self._parent(depth), stage.observation, solutions)]

    def _try_lowering(self, stage: TracedStage, settings: Settings) -> Compiled | None:
        """Return None if choosing the kernels fixed a size, as one row does for a matrix-vector product."""
        placements = dict(stage.placements)
        while True:
            segments = segment(stage.network, placements)
            own = [part for part in segments if part.backend == GPU]
            lowering = self._lowering(stage, own)
            try:
                choices = choose(lowering, settings.tuned, settings.refusals) if lowering else {}
                break
            except NoKernelError as error:
                placements |= self._replacements([x for x in placements if x.name in error.reasons], error.reasons)
        if stage.trace.solutions:
            return None
        faults = [
            f"{x.nodes[0].name!r} runs with another kernel, since {y.fault}" for x, y in choices.items() if y.fault
        ]
        emitter = Emitter(stage, lowering, settings.is_stored)
        emitter.number_nodes(placements)
        records, source = [emitter.segment(part, choices) for part in segments], None
        if settings.may_join and self._target and emitter.can_join and emitter.distinct:
            source = joined_source(emitter.distinct, self._target)
            if why := settings.refusals.joined.get(source):
                faults.insert(0, f"kernels start one by one, since the driver failed to build them as one: {why}")
                source = None
        plan = emitter.plan(records, placements, source, faults, settings.with_all_constants)
        stage.trace.solutions.clear()  # any that came this late are served by their guards
        return Compiled(plan, Conditions.of(stage.trace), stage.solutions, emitter.contents, emitter.weights())

    def _lowering(self, stage: TracedStage, segments: Sequence[Segment]) -> Lowering | None:
        if not segments or not self._target:
            return None
        network = stage.network
        given = {*network.inputs.values(), *(state.current for state in network.states.values())}
        exact = floats_behind_lengths(network) if self._policy.precision == "fp16" else ()
        return Lowering(segments, self._target, self._policy, self._is_open, given, exact)

    def _replacements(self, nodes: Sequence[Node], reasons: Mapping[str, str]) -> dict[Node, Placement]:
        may_fall_back = REFERENCE in self._policy.backends
        if stuck := [node for node in nodes if not may_fall_back or refusals(REFERENCE, node)]:
            why = "does not run them" if may_fall_back else "is not among the backends"
            lines = [f"  {node.type} {node.name!r}: {reasons[node.name]}" for node in stuck]
            heading = f"the driver takes no kernel for {len(stuck)} of the layers, and {REFERENCE} {why}:"
            raise DeviceError("\n".join([heading, *lines])) from None
        return {node: Placement(REFERENCE, (f"{GPU}: {reasons[node.name]}",)) for node in nodes}

    def _assumed(self, name: str, info: TensorInfo) -> Shape:
        picture = self._pictures.get(name)
        return picture.frames_for(self._typical(name, picture.own)) if picture else self._typical(name, info)

    def _typical(self, name: str, info: TensorInfo) -> Shape:
        default = self.model.default_shapes.get(name)
        if default is None or len(default) != len(info.shape):
            return typical_shape(_ANY_RANK if name in self._any_rank else info)
        return tuple(usual if size is None else size for size, usual in zip(info.shape, default, strict=True))

    def _remember(self, found: Forecast) -> None:
        self._chain = []
        for stage in found.stages:
            self._chain[stage.depth :] = [stage]

    def _parent(self, depth: int) -> TracedStage | None:
        return self._chain[depth - 1] if depth else None

    def _is_traced(self, depth: int, observation: Observation) -> bool:
        traced = self._chain[depth].observation if depth < len(self._chain) else None
        return traced is not None and (traced.layout, traced.symbols) == (observation.layout, observation.symbols)


def _narrowed(name: str, info: TensorInfo, shape: OpenShape | None, model: Model) -> TensorInfo:
    """Return an input with the sizes that `input_shapes` fixes."""
    if shape is None or name in model.any_rank:
        return info if shape is None else replace(info, shape=shape)
    pairs = list(zip(shape, info.shape, strict=False))
    if len(shape) != len(info.shape) or any(None not in pair and pair[0] != pair[1] for pair in pairs):
        raise InputError(f"input {name!r} has the shape {shape}; must have {info.shape}")
    return replace(info, shape=tuple(declared if given is None else given for given, declared in pairs))


def _output_info(declared: TensorInfo | None, found: TensorInfo | None, varies: bool) -> TensorInfo:
    """Return an output as it was found for the assumed sizes, unless those may vary and the model says how."""
    if declared and (found is None or (varies and None in declared.shape)):
        return declared
    if found is None:
        return TensorInfo((), DataType.Float32)
    shape = tuple(size if isinstance(size, int) else None for size in found.shape)
    return replace(found, shape=(None,) * len(shape) if varies and declared is None else shape)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes so many short-lived objects that collecting among them would take up to a third of its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
