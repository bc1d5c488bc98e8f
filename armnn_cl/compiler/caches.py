"""Finds a decoder's caches: the inputs that a run only reads, extends or updates, and so need not copy.

A cache that grows is stored with its growing axis outermost. The past is then the start of the present, whatever room
its buffer has, and no kernel needs to know a capacity.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from armnn_cl.compiler.fusion import Attention, Strided
from armnn_cl.compiler.fusion.steps import Step, readers_of
from armnn_cl.ir.graph import Node
from armnn_cl.ir.sizes import is_open, known_at_least, known_equal, known_multiple
from armnn_cl.ir.tensor import DataType, Tensor
from armnn_cl.layers import Concat, ScatterNd
from armnn_cl.placement.scheduler import Segment


@dataclass(frozen=True, kw_only=True)
class Appending(Concat):
    """A concatenation that is stored with its axis outermost, in the buffer that holds its first input."""

    def moved_bytes(self, node: Node, touched: Mapping[Tensor, int]) -> int:
        return 2 * sum(part.size * touched[part] for part in node.inputs[1:])


@dataclass(frozen=True, kw_only=True)
class Updating(ScatterNd):
    """A scatter into the buffer that holds its input."""

    def moved_bytes(self, node: Node, touched: Mapping[Tensor, int]) -> int:
        return 4 * node.inputs[2].size * touched[node.inputs[2]]


class Cache(NamedTuple):
    """An input, and the step that extends or updates it, unless it is only read."""

    past: Tensor
    writer: Step | None


class CacheFinder:
    """Finds the caches among a stage's `inputs`. `steps` then has each segment's steps, fitted to their layout."""

    def __init__(
        self, steps: Mapping[Segment, Sequence[Step]], uses: Counter[Tensor], inputs: Collection[Tensor]
    ) -> None:
        self._uses = uses
        self._readers = readers_of([step for own in steps.values() for step in own])
        self._heads: dict[Step, Node] = {}  # the new first node of each step that changes
        self.outermost: dict[Tensor, int] = {}
        found = [(x, y) for x in steps for y in x.imports if y in inputs and self._is_cache(y, x)]
        fitted = {step: replace(step, chain=(head, *step.chain[1:])) for step, head in self._heads.items()}
        self.steps = [[fitted.get(step, step) for step in own] for own in steps.values()]
        self.caches: dict[Segment, list[Cache]] = {segment: [] for segment in steps}
        for segment, past in found:
            first = self._readers[past][0]
            is_written = not isinstance(first.chain[0].layer, Attention)
            self.caches[segment].append(Cache(past, fitted[first] if is_written else None))

    def _is_cache(self, past: Tensor, segment: Segment) -> bool:
        readers = self._readers[past]
        if readers and all(_attended(step.chain[0], past) for step in readers):
            return past.data_type == DataType.Float32  # a CPU reads the caller's array, and only floats at any address
        if self._uses[past] != 1 or len(readers[0].nodes) != 1:
            return False
        step, node = readers[0], readers[0].chain[0]
        if node.inputs[0] is not past or node.output not in segment.exports:
            return False
        if isinstance(node.layer, ScatterNd) and node.layer.operation == "Update":
            self._heads[step] = replace(node, layer=Updating(**vars(node.layer)))
            return True
        return isinstance(node.layer, Concat) and self._appends(step, node.layer.axis % len(past.shape))

    def _appends(self, step: Step, axis: int) -> bool:
        """Have a concatenation grow in place, if all that reads it can follow its new layout."""
        node, past, present = step.chain[0], step.chain[0].inputs[0], step.outputs[0]
        if not is_open(past.shape[axis]) or past.info.quantization != present.info.quantization:
            return False
        if not known_equal(math.prod(present.shape[:axis]), 1):
            heads = {x: _turned(self._heads.get(x, x.chain[0]), present, axis) for x in self._readers[present]}
            if not heads or None in heads.values():
                return False
            self._heads |= {reader: head for reader, head in heads.items() if head}
            self.outermost |= {past: axis, present: axis}
        self._heads[step] = replace(node, layer=Appending(axis=axis))
        return True


def _attended(node: Node, tensor: Tensor) -> bool:
    """Return whether a node reads a tensor only as attention's keys or values."""
    return isinstance(node.layer, Attention) and tensor not in (node.inputs[0], *node.inputs[3:])


def _turned(node: Node, cache: Tensor, axis: int) -> Node | None:
    """Return attention that finds its keys or values in a cache with this axis outermost."""
    if not _attended(node, cache):
        return None
    assert isinstance(node.layer, Attention)
    keys, values = (
        _turned_view(view, cache, axis) if source is cache else view
        for view, source in zip((node.layer.keys, node.layer.values), node.inputs[1:], strict=False)
    )
    return replace(node, layer=replace(node.layer, keys=keys, values=values)) if keys and values else None


def _turned_view(view: Strided, cache: Tensor, axis: int) -> Strided | None:
    """Each of the view's axes must stay among the cache's axes before the growing one, on it, or behind it."""
    outer, length, inner = math.prod(cache.shape[:axis]), cache.shape[axis], math.prod(cache.shape[axis + 1 :])
    strides, along, reach = [], 0, 0
    for size, stride in zip(view.shape, view.strides, strict=True):
        if known_equal(size, 1) or known_equal(stride, 0):
            strides.append(0 if is_open(stride) else stride)
        elif known_multiple(stride, length * inner):
            strides.append(stride // (length * inner) * inner)
        elif known_equal(stride, inner) and known_at_least(length, size):
            strides.append(outer * inner)
            along += 1
        elif known_at_least(stride, 0):
            strides.append(stride)
            reach += (size - 1) * stride
        else:
            return None
    fits = known_equal(view.start, 0) and along == 1 and known_at_least(inner - 1, reach)
    return replace(view, strides=tuple(strides)) if fits else None
