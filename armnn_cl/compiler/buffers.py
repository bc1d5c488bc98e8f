"""Shares buffers between the tensors whose lifetimes do not overlap."""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass

from armnn_cl.compiler.cpu.convolution import DOT
from armnn_cl.compiler.lowering import Lowering
from armnn_cl.compiler.scratch import scratch
from armnn_cl.ir.sizes import (
    maximum,
    typical,
)
from armnn_cl.ir.tensor import Tensor


@dataclass(frozen=True)
class BufferPlan:
    """Each buffer's size in bytes, and each tensor's buffer. They are whole buffers: sub-buffers fail on some Malis."""

    sizes: list[int]
    buffers: dict[Tensor, int]


def plan_buffers(lowering: Lowering, resident: Container[Tensor] = ()) -> BufferPlan:
    """No step writes a buffer that it reads, and imports and exports live for their whole segment's edge.

    A `resident` tensor keeps its value from run to run, and so has a buffer of its own.
    """
    context = lowering.context
    owners = {tensor: alias.whole for tensor, alias in context.aliases.items()}
    moments: list[Sequence[Tensor]] = []
    for segment, steps in lowering.steps_by_segment.items():
        moments.append(segment.imports)
        for step in steps:
            if step.is_view:
                owners[step.outputs[0]] = owners.get(step.inputs[0], step.inputs[0])
            stores = [*(x.tensor for x in context.stores_of(step)), *(x for _, x in lowering.copies_of(step))]
            stores += [tensor for part in step.prologue for tensor in part.writes]  # if it has launches of its own
            touched = (*step.inputs[: bool(step.joined)], *step.reads, *step.writes, *stores, *scratch(step, context))
            moments.append([tensor for tensor in touched if tensor.value is None])
        moments.append(segment.exports)

    ends: dict[int, list[Tensor]] = defaultdict(list)
    last_uses = {owners.get(tensor, tensor): index for index, moment in enumerate(moments) for tensor in moment}
    for tensor, index in last_uses.items():
        ends[index].append(tensor)

    sizes: list[int] = []
    buffers: dict[Tensor, int] = {}
    free: list[int] = []
    slack = DOT if context.target.serial else 0  # a CPU loads a row's last few bytes as a whole word
    for index, moment in enumerate(moments):
        for tensor in moment:
            owner = owners.get(tensor, tensor)
            if owner not in buffers:
                buffers[owner] = _take(
                    [] if owner in resident else free, sizes, owner.size * context.stored(owner).itemsize + slack
                )
            buffers[tensor] = buffers[owner]
        free += [buffers[tensor] for tensor in ends[index] if tensor not in resident]
    for tensor in {flag.buffer for flag in context.flags.values()}:  # never shared: it stays zero from run to run
        buffers[tensor] = _take([], sizes, tensor.nbytes)
    return BufferPlan(sizes, buffers)


def _take(free: list[int], sizes: list[int], size: int) -> int:
    """Return the smallest free buffer that is large enough; else the largest, grown; else a new one."""
    if not free:
        sizes.append(size)
        return len(sizes) - 1
    gaps = {buffer: typical(sizes[buffer]) - typical(size) for buffer in free}
    best = min(free, key=lambda buffer: (gaps[buffer] < 0, abs(gaps[buffer])))
    free.remove(best)
    sizes[best] = maximum(sizes[best], size)
    return best
