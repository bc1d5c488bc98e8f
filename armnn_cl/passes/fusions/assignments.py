"""PyTorch exports `x[..., a:b] = y` as a scatter to a grid of indices. That is a concatenation."""

import math
import sys
from typing import NamedTuple

import numpy as np

from armnn_cl import layers
from armnn_cl.ir.graph import Layer, Node
from armnn_cl.ir.sizes import known_equal
from armnn_cl.ir.tensor import Array, Tensor
from armnn_cl.layers.sizes import Indices
from armnn_cl.passes.patterns import Rewriter, fuses

_MAX_DEPTH = 8  # of the moves between a range and its grid


class _Run(NamedTuple):
    """Describes a tensor whose element at the flat place p is `start + p // repeats % length`."""

    start: int
    length: int = 1
    repeats: int = 1


def _constant_run(values: Array) -> _Run | None:
    flat = values.ravel()
    run = _Run(int(flat[0]), int(flat[-1]) - int(flat[0]) + 1, max(int(np.argmax(flat != flat[0])), 1))
    if not 0 < run.length <= flat.size:
        return None
    return run if np.array_equal(flat, run.start + np.arange(flat.size) // run.repeats % run.length) else None


def _run(rewriter: Rewriter, tensor: Tensor, depth: int = 0) -> _Run | None:
    if tensor.value is not None:
        return _constant_run(tensor.value)
    if tensor.numbers is not None:
        return _Run(tensor.numbers[0]) if len(tensor.numbers) == 1 else None
    node = rewriter.producer(tensor, Layer, readers=sys.maxsize) if depth < _MAX_DEPTH else None
    if node and isinstance(node.layer, Indices):
        return _Run(0, node.layer.count)
    if not node or not isinstance(node.layer, layers.Reshape | layers.BroadcastTo):
        return None
    source = node.inputs[0]
    run = _run(rewriter, source, depth + 1)
    if not run or isinstance(node.layer, layers.Reshape) or known_equal(run.length, 1):
        return run
    lines = [axis - len(source.shape) for axis, size in enumerate(source.shape) if not known_equal(size, 1)]
    if len(lines) != 1 or not known_equal(source.size, run.length):
        return None
    return run._replace(repeats=math.prod(tensor.shape[lines[0] :][1:]))


def _box(rewriter: Rewriter, indices: Tensor) -> list[_Run] | None:
    """Return the range along each axis, if the tuples of indices list a box in its own order."""
    rank = indices.shape[-1]
    if indices.value is not None:
        runs = [_constant_run(indices.value[..., axis]) for axis in range(rank)]
    elif node := rewriter.producer(indices, layers.Concat, readers=sys.maxsize):
        runs = [_run(rewriter, part) for part in node.inputs if known_equal(part.shape[-1], 1)]
    else:
        runs = [_run(rewriter, indices)]
    box = [run for run in runs if run]
    lengths = [run.length for run in box]
    if not known_equal(len(box), rank) or not known_equal(math.prod(lengths) * rank, indices.size):
        return None
    orderly = (
        known_equal(x.length, 1) or known_equal(x.repeats, math.prod(lengths[n + 1 :])) for n, x in enumerate(box)
    )
    return box if all(orderly) else None


@fuses(layers.ScatterNd)
def slice_assignment(rewriter: Rewriter, node: Node) -> Tensor | None:
    """The updates replace a range of one axis, and so stand between the slices before and behind that range."""
    base, indices, updates = node.inputs
    if node.operation != "Update" or base.quantized or (indices.value is not None and not indices.size):
        return None
    if not (box := _box(rewriter, indices)):
        return None
    shape = base.shape
    cut = [n for n, run in enumerate(box) if not (known_equal(run.start, 0) and known_equal(run.length, shape[n]))]
    axis = cut[0] if cut else 0
    first = box[axis].start + (shape[axis] if box[axis].start < 0 else 0)
    end = first + box[axis].length
    if len(cut) > 1 or first < 0 or end > shape[axis] or getattr(node.layer, "bounds", None) != "FromEnd":
        return None

    def sized(length: int) -> tuple[int, ...]:
        return (*shape[:axis], length, *shape[axis + 1 :])

    def kept(start: int, length: int) -> list[Tensor]:
        layer = layers.Slice(begin=tuple(start * (n == axis) for n in range(len(shape))), size=sized(length))
        return [rewriter.add(layer, base, name=f"{node.name}/Slice")] if length else []

    middle = rewriter.add(layers.Reshape(shape=sized(end - first)), updates, name=f"{node.name}/Reshape")
    parts = [*kept(0, first), middle, *kept(end, shape[axis] - end)]
    return rewriter.add(layers.Concat(axis=axis), *parts, name=node.name) if len(parts) > 1 else middle
