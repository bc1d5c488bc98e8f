"""Concatenates without copies: the step that makes a part writes it straight into the whole."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armnn_cl.compiler.caches import Appending, Updating
from armnn_cl.compiler.fusion.moves import Selecting
from armnn_cl.compiler.fusion.steps import Part, Step
from armnn_cl.ir.sizes import known_alike, known_equal, known_multiple
from armnn_cl.ir.tensor import Tensor
from armnn_cl.layers import Concat

MAX_COPIES = 2  # of one tensor: each is a store in every unrolled epilogue


@dataclass(frozen=True)
class ConcatAlias:
    """A tensor lies in `whole` from `start` on, in runs of `run` elements that are `pitch` apart."""

    whole: Tensor
    start: int
    run: int
    pitch: int

    def within(self, outer: "ConcatAlias | None") -> "ConcatAlias":
        """Return the same place, given where `whole` lies itself: in one run, or in a run for each of its rows."""
        if outer is None:
            return self
        pitch = self.pitch if known_equal(outer.run, self.whole.size) else outer.pitch
        return ConcatAlias(outer.whole, outer.start + self.start, self.run, pitch)


class Aliases:
    """Where the parts of concatenations lie, and what each step stores to bring them there.

    A part that nothing else reads lies only in the whole. If `may_copy`, any other is stored there a second time,
    which spares a launch and a read.
    """

    def __init__(
        self, steps: Sequence[Step], uses: Counter[Tensor], stored: Callable[[Tensor], np.dtype[Any]], may_copy: bool
    ) -> None:
        self._uses, self._stored, self._may_copy = uses, stored, may_copy
        self._producers = {tensor: step for step in steps for tensor in step.writes}
        self._copies: dict[Tensor, list[Tensor]] = defaultdict(list)
        # By a step's result: each tensor that the step reads or writes in a second place, and the tensor there.
        self.seconds: dict[Tensor, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        self.places: dict[Tensor, ConcatAlias] = {}
        self.in_place: set[tuple[Tensor, int]] = set()  # a concatenation's result, and the number of an input
        for step in reversed(steps):  # an outer concatenation comes before those within it
            if step.joined:
                self._join(step)
            elif isinstance(step.chain[0].layer, Concat):
                self._concatenate(step, step.chain[0].layer)
            if isinstance(step.chain[0].layer, Appending | Updating):  # the past is the start of the present
                past, present = step.chain[0].inputs[0], step.outputs[0]
                self.places[past] = ConcatAlias(present, 0, past.size, past.size)
                self.in_place.add((present, 0))
        # What each epilogue stores, by its result, if that is not just the result.
        self.stores = {
            step.outputs[0]: self._stores(step) for step in steps if step.parts or step.outputs[0] in self._copies
        }

    def _join(self, step: Step) -> None:
        """Place the inputs of layers that run as one. Fusion has made sure that their steps can store anywhere."""
        for part, place in _side_by_side(step.chain[0].inputs[0], -1, step.joined):
            if part not in self.places and self._uses[part] == step.joined.count(part):
                self.places[part] = place
            else:
                self._copy(step, part, part, place)

    def _concatenate(self, step: Step, layer: Concat) -> None:
        whole, axis = step.outputs[0], layer.axis
        appends = isinstance(layer, Appending)
        for number, (part, place) in enumerate(_side_by_side(whole, 0 if appends else axis, step.chain[0].inputs)):
            if appends and not (known_equal(part.shape[axis], 1) or known_equal(math.prod(part.shape[:axis]), 1)):
                continue  # with that axis outermost, its elements have another order
            views = [part]
            while views[-1] in self._producers and self._producers[views[-1]].is_view:
                views.append(self._producers[views[-1]].inputs[0])
            root, producer = views[-1], self._producers.get(views[-1])
            unchanged = all(x.dtype == part.dtype and self._stored(x) == self._stored(whole) for x in views)
            if not (producer and unchanged and layer.table(part, whole) is None and _writes(producer, root, place.run)):
                continue
            if all(self._uses[x] == 1 for x in views):
                self.places |= dict.fromkeys(views, place.within(self.places.get(whole)))
            elif self._may_copy and producer.stores_anywhere and len(self._copies.get(root, ())) < MAX_COPIES:
                self._copy(step, part, root, place.within(self.places.get(whole)))
            else:
                continue
            self.in_place.add((whole, number))

    def _copy(self, reader: Step, part: Tensor, root: Tensor, place: ConcatAlias) -> None:
        """Have `root`, of which a step's `part` is a view, stored in one more place."""
        copy = Tensor(f"{root.name}/copy", root.info)
        self._copies[root].append(copy)
        self.places[copy] = place
        self.seconds[self._producers[root].outputs[0]].append((root, copy))
        self.seconds[reader.outputs[0]].append((part, copy))

    def _stores(self, step: Step) -> list[Part]:
        """Return a step's stores. Parts that are neighbours both in its result and in a whole take only one."""
        stores: list[Part] = []
        for tensor, first in step.parts or [Part(step.outputs[0], 0)]:
            for part in (Part(x, first) for x in (tensor, *self._copies.get(tensor, ()))):
                before = next((x for x in stores if self._are_neighbours(x, part)), None)
                if before is None:
                    stores.append(part)
                    continue
                columns = before.tensor.shape[-1] + tensor.shape[-1]
                both = Tensor(tensor.name, tensor.resized((*tensor.shape[:-1], columns)))
                self.places[both] = replace(self.places[before.tensor], run=columns)
                stores[stores.index(before)] = Part(both, before.first)
        return stores

    def _are_neighbours(self, left: Part, right: Part) -> bool:
        first, second = self.places.get(left.tensor), self.places.get(right.tensor)
        if first is None or second is None or first.whole is not second.whole:
            return False
        columns = (*left.tensor.shape[-1:], *right.tensor.shape[-1:])
        return known_alike(
            (first.run, second.run, second.pitch, second.start, right.first),
            (*columns, first.pitch, first.start + first.run, left.first + first.run),
        )


def _side_by_side(whole: Tensor, axis: int, parts: Sequence[Tensor]) -> Iterator[tuple[Tensor, ConcatAlias]]:
    rows, start = math.prod(whole.shape[: axis % len(whole.shape)]), 0
    for part in parts:
        yield part, ConcatAlias(whole, start, part.size // rows, whole.size // rows)
        start += part.size // rows


def _writes(step: Step, result: Tensor, run: int) -> bool:
    """Return whether a step can write a result in runs, which none of its vectors or axes may span."""
    layer, shape = step.chain[0].layer, result.shape
    if isinstance(layer, Selecting):
        return any(known_equal(run, math.prod(shape[axis:])) for axis in range(len(shape) + 1))
    if isinstance(layer, Concat) and not isinstance(layer, Appending):
        return known_equal(run, result.size) or known_equal(run, math.prod(shape[layer.axis :]))
    return step.stores_anywhere and known_multiple(run, math.prod(shape[-1:]))
