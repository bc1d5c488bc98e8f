"""Loads the stages that a run is likely to need, by following the guesses in their plans."""

from armnn_cl.errors import InputError, ModelError, UnsupportedError
from armnn_cl.ir.limits import MAX_GUESSED_STAGES
from armnn_cl.placement.report import guess_notes
from armnn_cl.plan.format import Plan
from armnn_cl.plan.layers import SizedGraph
from armnn_cl.plan.loops import Turn, check_turn, guessed_exit, is_always_true, likely_turns
from armnn_cl.plan.observations import Observation
from armnn_cl.plan.refusals import RefusedKernelsError
from armnn_cl.runtime.loops import output_infos, turn_of
from armnn_cl.runtime.stage import Stage
from armnn_cl.stages import Position, Route, Stages

MAX_OTHER_GUESSES = 12  # stages that are loaded besides those of the likeliest run
MAX_REHEARSED_TURNS = 4  # of a loop whose carried shapes keep asking for new plans


class Rehearsal:
    """Loads stages, and launches their kernels once. `route` and `notes` describe the likeliest run."""

    def __init__(self, stages: Stages, first: Position) -> None:
        self._stages, self._visits = stages, 0
        self._others: list[Position] = []  # the less likely positions that have come up
        self.route: Route = {}
        self.notes: list[str] = []
        if self._follow(first, self.route, self.notes) is None:
            self.notes.append("the layers behind that are missing here, since they depend on its real value")
        for _ in range(MAX_OTHER_GUESSES):
            if self._others and (stage := self._ready(position := self._others.pop(0))):
                self._visits = 0
                self._others.extend(self._guessed(stage, position, {}, []))

    def _follow(self, position: Position, route: Route, notes: list[str]) -> SizedGraph | None:
        """Take the likeliest way to the end of the model or of a turn. Return the last stage, if that is reached."""
        while self._visits <= MAX_GUESSED_STAGES and (stage := self._ready(position)):
            self._visits += 1
            route[stage] = position, stage.graph
            if stage.plan.continuation is None:
                return stage.graph
            if not (guessed := self._guessed(stage, position, route, notes)):
                break
            position, *others = guessed
            notes += guess_notes(position.history[-1].values)
            self._others += others
        return None

    def _guessed(self, stage: Stage, position: Position, route: Route, notes: list[str]) -> list[Position]:
        """Return the positions that a stage may lead to, the likeliest first. Those of a loop are behind it."""
        plan, numbers = stage.plan, stage.graph.numbers
        if (continuation := plan.continuation) is None:
            return []
        shapes = {name: plan.shape(plan.outputs[name], numbers) for name in continuation.observed}
        if (record := continuation.loop) is None:
            guesses = ({name: x.array() for name, x in guess.items()} for guess in continuation.guesses)
            return [position.after(stage.variant, Observation(shapes, guess)) for guess in guesses]
        if (first := self._turns(stage, position, Observation(shapes), route, notes)) is None:
            return []
        loop, count = record.described(), None if record.known_count is None else numbers[record.known_count]
        is_entered = is_always_true(stage.graph.outputs[loop.condition])
        is_certain = is_entered and first.is_counted and count is not None
        turns = dict.fromkeys([likely_turns(count, first), *(() if is_certain else (1, 0))])
        try:
            check_turn(loop, output_infos(plan), first)
            exits = [guessed_exit(loop, shapes, first, x, record.has_fixed_count(plan.sizes)) for x in turns]
        except ModelError:  # a run that gets here will say so
            return []
        return [position.after(stage.variant, observation) for observation in exits]

    def _turns(
        self, head: Stage, position: Position, start: Observation, route: Route, notes: list[str]
    ) -> Turn | None:
        """Follow a loop's body until a turn needs no new plan. Return the first turn's results, if it gets there."""
        first: Turn | None = None
        ends: list[Plan] = []
        for _ in range(MAX_REHEARSED_TURNS):
            if (last := self._follow(position.after(head.variant, start), route, notes)) is None:
                break
            turn, route, notes = turn_of(last), {}, []
            first, following = first or turn, Observation({name: turn.shapes[name] for name in start.shapes})
            if following.shapes == start.shapes or any(last.plan is plan for plan in ends):
                break
            start, ends = following, [*ends, last.plan]
        return first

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
