"""Lowers the normalization before a product: within a matrix-vector kernel, or else as launches of its own."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from armnn_cl.compiler.fusion.norms import norm_of
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Launch, Parameter, Parameters, lowering_of

LANES = 4  # of the vectors in which a row is staged
MOST_LOADERS = 32  # of a work-group's items: whoever needs the norm adds up a sum from each


@dataclass(frozen=True)
class StagedRow:
    """What `staged_row.mako` takes. The first `loaders` of a work-group's `items` bring a row into local memory."""

    source: Parameter
    gains: Parameter | None
    normalized: Parameter
    vectors: int
    items: int
    loaders: int

    @classmethod
    def of(cls, step: Step, parameters: Parameters, items: int) -> "StagedRow":
        """Add the parameters of a step's prologue, which include its `epsilon`."""
        norm, result = norm_of(step.prologue), step.chain[0].inputs[0]
        assert norm
        parameters.real("epsilon", norm.epsilon)
        gains = parameters.read("gains", norm.gains) if norm.gains else None
        source, normalized = parameters.read("input", norm.source), parameters.write("normalized", result)
        return cls(
            source, gains, normalized, result.shape[-1] // LANES, items, min(items, MOST_LOADERS) // LANES * LANES
        )


def can_stage(step: Step, context: Context, items: int, width: int) -> bool:
    """Return whether a work-group of so many items, each with a vector of sums, can hold a row of its input too."""
    depth = step.chain[0].inputs[0].shape[-1]
    fits = 4 * (depth + MOST_LOADERS + items * width) <= context.target.limits.local_bytes
    return bool(step.prologue) and fits and depth % LANES == 0 and items >= LANES


def behind_prologue(
    step: Step, context: Context, products: Iterable[Candidate], tile: Candidate
) -> Iterator[Candidate]:
    """Yield each candidate behind the prologue's best launches, and last a `tile` behind those that always work."""

    def launches(product: Candidate, choice: int) -> tuple[Launch, ...]:
        chosen = [list(lowering_of(part.chain[0])(part, context))[choice] for part in step.prologue]
        return tuple(launch for candidate in (*chosen, product) for launch in candidate.launches)

    yield from (Candidate(product.label, functools.partial(launches, product, 0)) for product in products)
    yield Candidate(f"{tile.label}, normalized alone", functools.partial(launches, tile, -1))
