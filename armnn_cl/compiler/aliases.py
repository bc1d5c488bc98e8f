"""Concatenates without copies: a part that nothing else reads is written straight into the whole."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from armnn_cl.compiler.fusion.moves import Selecting
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.ir.sizes import (
    known_equal,
    known_multiple,
)
from armnn_cl.ir.tensor import Tensor
from armnn_cl.layers import Concat


@dataclass(frozen=True)
class ConcatAlias:
    """A tensor lies in `whole` from `start` on, in runs of `run` elements that are `pitch` apart."""

    whole: Tensor
    start: int
    run: int
    pitch: int


def find_aliases(
    steps: Sequence[Step], uses: Counter[Tensor], stored: Callable[[Tensor], np.dtype[Any]]
) -> dict[Tensor, ConcatAlias]:
    """Return the parts that need no copy, and the tensors of which they are views."""
    producers = {step.outputs[0]: step for step in steps}
    aliases: dict[Tensor, ConcatAlias] = {}
    for node in (step.chain[0] for step in steps):
        if not isinstance(node.layer, Concat):
            continue
        whole, start = node.output, 0
        rows = math.prod(whole.shape[: node.layer.axis % len(whole.shape)])
        for part in node.inputs:
            views, run = [part], part.size // rows
            while views[-1] in producers and producers[views[-1]].is_view:
                views.append(producers[views[-1]].inputs[0])
            unchanged = stored(part) == stored(whole) and node.layer.table(part, whole) is None
            unshared = all(uses[x] == 1 and x.dtype == part.dtype for x in views)
            if unchanged and unshared and _writes_runs(producers.get(views[-1]), rows, run):
                aliases |= dict.fromkeys(views, ConcatAlias(whole, start, run, whole.size // rows))
            start += run
    return aliases


def _writes_runs(step: Step | None, rows: int, run: int) -> bool:
    """Return whether a step can write its result in runs, which none of its vectors may span."""
    if step is None:
        return False
    if isinstance(step.chain[0].layer, Selecting):
        return known_equal(rows, 1)
    return step.stores_anywhere and known_multiple(run, math.prod(step.outputs[0].shape[-1:]))
