"""Finds the plan for a run's next stage: among those that are loaded, else in the store, else from the compiler."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from armnn_cl.errors import Error, InputError, ModelError
from armnn_cl.ir.tensor import Array
from armnn_cl.options import Setup
from armnn_cl.plan.catalog import Variant
from armnn_cl.plan.files import key_of
from armnn_cl.plan.format import Constant, Plan
from armnn_cl.plan.layers import SizedGraph
from armnn_cl.plan.observations import Observation
from armnn_cl.plan.refusals import Refusals, RefusedKernelsError
from armnn_cl.plan.store import Fetch, LostConstantError, PlanStore
from armnn_cl.runtime.stage import Stage

MAX_FIRST_STAGES, MAX_STAGES = 8, 96  # that stay loaded, each with buffers of its own


@dataclass(frozen=True)
class Position:
    """How far a run has come: the variants of its earlier stages, and what it observed before each and since."""

    earlier: tuple[Variant, ...]
    history: tuple[Observation, ...]
    symbols: tuple[int, ...]

    @classmethod
    def first(cls, observation: Observation) -> "Position":
        """Return the position before the first stage."""
        return cls((), (observation,), observation.symbols)

    def after(self, variant: Variant, observation: Observation) -> "Position":
        """Return the position behind the stage that ran here."""
        return Position((*self.earlier, variant), (*self.history, observation), self.symbols + observation.symbols)


Route = dict[Stage, tuple[Position, SizedGraph]]  # the stages of a run, each once, with its latest position and sizes


class Stages:
    """The loaded stages of one executor. When there are too many, the one that was used longest ago leaves.

    `tuned` and `with_all_constants` are as in the compiler's `Settings`.
    """

    def __init__(
        self, setup: Setup, store: PlanStore, tuned: Mapping[str, str] | None, with_all_constants: bool
    ) -> None:
        self._setup, self._store, self._tuned, self._with_all_constants = setup, store, tuned, with_all_constants
        self._loaded: dict[Stage, None] = {}  # the one that was used last comes last
        self._refused: set[str] = set()  # the keys of stored plans with a kernel that this driver does not take
        self._closed = False
        # The tuner and `verify` compare kernels themselves, and so must get the wrong ones too.
        self._verdicts = gpu.verdicts if (gpu := setup.gpu) and gpu.checks_kernels and not with_all_constants else None

    def at(self, position: Position) -> Stage:
        """Return the stage that serves a position, with its sizes set."""
        if self._closed:
            raise Error("the executor is closed")
        parent, layout = position.earlier[-1].key if position.earlier else None, position.history[-1].layout
        for stage in reversed(self._loaded):
            if stage.variant.parent == parent and stage.serves(layout, position.symbols):
                del self._loaded[stage]
                break
        else:
            with self._setup.compiling():
                stage = self._stored(parent, position) or self._compiled(parent, position)
            self._make_room(is_first=parent is None)
        self._loaded[stage] = None
        stage.resize(position.symbols)
        return stage

    def refuse(self, stage: Stage) -> None:
        """Drop a stage whose kernel the driver refused at its launch, so that the next one avoids that kernel."""
        self._refused.add(stage.variant.key)
        self._unload(stage)

    def close(self) -> None:
        """Free every stage, for good."""
        self._closed = True
        for stage in list(self._loaded):
            self._unload(stage)

    def _unload(self, stage: Stage) -> None:
        del self._loaded[stage]
        stage.close()

    def _make_room(self, is_first: bool) -> None:
        firsts = [stage for stage in self._loaded if stage.variant.parent is None]
        if is_first and len(firsts) >= MAX_FIRST_STAGES:
            self._unload(firsts[0])
        elif len(self._loaded) >= MAX_STAGES:
            self._unload(next(iter(self._loaded)))

    def _stored(self, parent: str | None, position: Position) -> Stage | None:
        for variant in self._store.catalog.variants[::-1]:
            fits = (variant.parent, variant.layout) == (parent, position.history[-1].layout)
            if fits and variant.key not in self._refused and variant.conditions.hold(position.symbols):
                try:
                    if (plan := self._store.read_plan(variant)) and self._trusts(plan):
                        return self._load(variant, plan, self._store.fetch)
                except LostConstantError:
                    self._store.forget(variant)
                except RefusedKernelsError:
                    self._refused.add(variant.key)
        return None

    def _compiled(self, parent: str | None, position: Position) -> Stage:
        """A driver's fault is one loop: load, learn which kernels were refused, and compile without them."""
        trusts_store = True
        while True:
            variant, plan, contents, weights = self._compile(parent, position, trusts_store)
            is_stored = self._store.add_constants(contents)
            if is_stored and trusts_store:
                contents.clear()  # they are read back, so that the host and the device never both have them all

            def fetch(constant: Constant, into: Array, contents: Mapping[str, Array] = contents) -> None:
                if constant.digest in contents:
                    np.copyto(into, contents[constant.digest])
                else:
                    self._store.fetch(constant, into)

            try:
                with contextlib.suppress(RefusedKernelsError):
                    stage = self._load(variant, plan, fetch)
                    self._check(stage, position, weights)
                    if is_stored and not (plan.faults or plan.moved):  # a fault may pass, so each executor looks again
                        self._store.add_plan(variant, plan)
                    return stage
            except LostConstantError:
                trusts_store = False

    def _compile(
        self, parent: str | None, position: Position, trusts_store: bool
    ) -> tuple[Variant, Plan, dict[str, Array], dict[int, Array]]:
        from armnn_cl.compiler.driver import Settings

        gpu, compiler, latest = self._setup.gpu, self._setup.compiler, position.history[-1]
        refusals = gpu.refusals if gpu else Refusals()
        settings = Settings(
            tuned=self._tuned,
            refusals=self._verdicts.added_to(refusals) if self._verdicts else refusals,
            may_join=bool(gpu and gpu.joins_launches),
            with_all_constants=self._with_all_constants,
            is_stored=lambda digest: trusts_store and self._store.has_constant(digest),
        )
        earlier = [{solution.symbol: solution for solution in variant.solutions} for variant in position.earlier]
        try:
            compiled = compiler.compile(position.history, earlier, settings)
        except ModelError as error:
            if parent is None:
                hint = ". input_shapes fixes the size that frames are resized to" if self._setup.pictures else ""
                raise InputError(f"the model cannot take the shapes {dict(latest.shapes)}: {error}{hint}") from None
            seen = {name: x.ravel()[:8].tolist() for name, x in latest.values.items()} or dict(latest.shapes)
            about = (
                f"the {'values' if latest.values else 'shapes'} { {x.partition(':')[2]: y for x, y in seen.items()} }"
            )
            raise InputError(f"the model cannot go on with {about}: {error}") from None
        solutions = list(compiled.solutions.values())
        key = key_of(self._store.key, parent, latest.layout, compiled.conditions, solutions)
        variant = Variant(key, parent, latest.layout, compiled.conditions, solutions)
        return variant, compiled.plan, compiled.contents, compiled.weights

    def _trusts(self, plan: Plan) -> bool:
        return self._verdicts is None or self._verdicts.trusts(plan)

    def _check(self, stage: Stage, position: Position, weights: Mapping[int, Array]) -> None:
        """Compare new kernels with the reference. A wrong one is a RefusedKernelsError."""
        if self._verdicts and not self._trusts(stage.plan):
            from armnn_cl.checking.kernels import check_kernels
            from armnn_cl.checking.sizes import trial_sizes

            sizes = trial_sizes(stage.plan, (*position.earlier, stage.variant), position.history)
            check_kernels(stage.plan, stage.prober, weights, sizes, self._verdicts)

    def _load(self, variant: Variant, plan: Plan, fetch: Fetch) -> Stage:
        setup = self._setup
        return Stage(variant, plan, fetch, setup.constants, setup.gpu, setup.policy.stand_ins)
