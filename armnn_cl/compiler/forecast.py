"""Says what a run would do before there is one, by assuming typical sizes and likely values."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace

from armnn_cl.compiler.tracing import RejectedSizesError, Solutions, TracedStage, Tracer
from armnn_cl.errors import ModelError, UnsupportedError
from armnn_cl.ir import expressions
from armnn_cl.ir.limits import MAX_GUESSED_STAGES, MAX_TRIED_OPERATORS
from armnn_cl.ir.sizes import TYPICAL_LENGTH, example, example_shape, is_open
from armnn_cl.ir.tensor import Shape, TensorInfo
from armnn_cl.plan.loops import Turn, check_turn, guessed_exit, is_always_true, likely_turns
from armnn_cl.plan.observations import Observation

TYPICAL_SEQUENCE = 128
MAX_ATTEMPTS = 12
_FARTHEST = 4096  # that a size is moved one by one, in search of one that a model takes


@dataclass(frozen=True)
class Forecast:
    """The inputs' assumed shapes, and the stages of a run with them. A loop's body is among them once."""

    shapes: dict[str, Shape]
    stages: list[TracedStage]
    problem: str | None = None  # why the model rejects what was assumed
    is_complete: bool = False  # whether the last stage gives the model's outputs

    @property
    def is_certain(self) -> bool:
        """Return whether every run with these shapes has these layers, and outputs of the same shapes."""
        for index, stage in enumerate(self.stages):
            if continuation := stage.network.continuation:
                behind = next((x for x in self.stages[index + 2 :] if x.depth == stage.depth + 1), None)
                if not (loop := continuation.loop) or behind is None:
                    return False
                outputs, gathered = stage.network.outputs, behind.observation.gathered or {}
                grows = any(behind.observation.shapes[x] != example_shape(outputs[x].shape) for x in loop.carried)
                is_open_ended = any(None in info.shape for info in gathered.values())
                if grows or is_open_ended or (gathered and not is_always_true(outputs[loop.condition])):
                    return False
        return self.is_complete


def typical_shape(info: TensorInfo) -> Shape:
    """Return an input's shape with a batch of one, and the usual side of a picture or length of a sequence."""
    rank = len(info.shape)
    usual = [1 if rank > 1 else TYPICAL_SEQUENCE, *[TYPICAL_LENGTH if rank > 3 else TYPICAL_SEQUENCE] * rank]
    return tuple(guess if size is None else size for size, guess in zip(info.shape, usual, strict=False))


def vectors_by_name(inputs: Mapping[str, TensorInfo], shapes: Mapping[str, Shape]) -> dict[str, Shape]:
    """Return the shapes of the open vectors that are named after another input's axis, as a batch's lengths are."""
    axes = (zip(x.dimension_names, shapes[name], strict=False) for name, x in inputs.items() if len(x.shape) > 1)
    sizes = {label: size for label, size in reversed([*itertools.chain(*axes)]) if label}
    vectors = ((name, x.dimension_names) for name, x in inputs.items() if x.shape == (None,))
    return {name: (sizes[label],) for name, labels in vectors for label in labels if label in sizes}


def forecast(tracer: Tracer, shapes: dict[str, Shape]) -> Forecast:
    """Trace a model at these shapes. Where it rejects an open size, the guard that failed says how to change that.

    An error that no open size is involved in is the model's, and is raised.
    """
    best, effort = None, 0
    for _ in range(MAX_ATTEMPTS):
        stages: list[TracedStage] = []
        try:
            last = _follow(tracer, None, Observation(shapes), stages)
            return Forecast(shapes, stages, is_complete=last is not None)
        except RejectedSizesError as error:
            if best is None or len(stages) > len(best.stages):
                best = Forecast(shapes, stages, str(error))
            effort += error.effort + sum(stage.effort for stage in stages)
            repaired = _repaired(shapes, error)
        except (ModelError, UnsupportedError) as error:
            if best is None and (not stages or isinstance(error, UnsupportedError)):
                raise
            return best if best and len(best.stages) >= len(stages) else Forecast(shapes, stages, str(error))
        if repaired is None or effort > MAX_TRIED_OPERATORS:
            break
        shapes = repaired
    assert best is not None
    return best


def _follow(
    tracer: Tracer, stage: TracedStage | None, observation: Observation, stages: list[TracedStage]
) -> TracedStage | None:
    """Add the likeliest stages up to the end of the model or of a turn. Return the last, unless they are too many."""
    while len(stages) <= MAX_GUESSED_STAGES and sum(x.effort for x in stages[1:]) <= MAX_TRIED_OPERATORS:
        stages.append(stage := tracer.trace(stage, observation))
        if (continuation := stage.network.continuation) is None:
            return stage
        observed = {name: example_shape(stage.network.outputs[name].shape) for name in continuation.observed}
        observation = Observation(observed, continuation.guesses[0])
        if loop := continuation.loop:
            if (last := _follow(tracer, stage, observation, stages)) is None:
                break
            first, count = _turn_of(last), stage.known_count
            check_turn(loop, {name: tensor.info for name, tensor in stage.network.outputs.items()}, first)
            turns = likely_turns(None if count is None else example(count), first)
            observation = guessed_exit(loop, observed, first, turns, isinstance(count, int))
    return None


def _turn_of(last: TracedStage) -> Turn:
    outputs = last.network.outputs
    infos = {
        name: replace(x.info, shape=tuple(None if is_open(y) else y for y in x.shape)) for name, x in outputs.items()
    }
    shapes = {name: example_shape(tensor.shape) for name, tensor in outputs.items()}
    return Turn(shapes, infos, is_always_true(next(iter(outputs.values()))))


def _repaired(shapes: Mapping[str, Shape], error: RejectedSizesError) -> dict[str, Shape] | None:
    """Return the nearest shapes that differ in one open size and answer the last comparison in the other way."""
    assert error.trace.latest
    (difference, for_equality, answer), values = error.trace.latest, list(error.trace.values)
    count = sum(map(len, shapes.values()))
    suspects = [x for x in expressions.symbols_of(difference) if x.number < count]
    for symbol in sorted(suspects, key=lambda x: (x.kind == "batch", -x.number)):
        old = values[symbol.number]
        larger = (old << power for power in range(1, 12))
        for new in itertools.chain(range(old + 1, old + _FARTHEST), range(old - 1, 0, -1), larger):
            values[symbol.number] = new
            try:
                gap = expressions.evaluate(difference, lambda x: values[x.number])
            except (ArithmeticError, ValueError):
                continue
            if (gap == 0 if for_equality else gap >= 0) != answer:
                sizes = (max(_solved(number, values, error.solutions), 0) for number in range(count))
                return {name: tuple(itertools.islice(sizes, len(shape))) for name, shape in shapes.items()}
        values[symbol.number] = old
    return None


def _solved(number: int, values: list[int], solutions: Solutions) -> int:
    if number not in solutions:
        return values[number]
    _, offset, terms, _ = solutions[number]
    return offset + sum(factor * _solved(other, values, solutions) for other, factor in terms)
