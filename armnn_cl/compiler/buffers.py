"""Shares buffers between the tensors whose lifetimes do not overlap."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from armnn_cl.compiler.aliases import Inlay
from armnn_cl.compiler.lowering import Lowering
from armnn_cl.compiler.ops.convolution import DOT
from armnn_cl.compiler.scratch import scratch
from armnn_cl.ir.tensor import Array, Tensor


@dataclass(frozen=True)
class MemoryPlan:
    """Each buffer's size in bytes, and each tensor's buffer. Whole buffers: sub-buffers fail on some Malis."""

    sizes: list[int]
    buffers: dict[Tensor, int]
    inlays: Mapping[Tensor, Inlay]

    def extract(self, tensor: Tensor, dtype: np.dtype[Any], contents: Array) -> Array:
        """A tensor that is stored in this type, from the bytes of its buffer."""
        inlay = self.inlays.get(tensor) or Inlay(tensor, 0, tensor.size, tensor.size)
        whole = contents[: inlay.whole.size * dtype.itemsize].view(dtype).reshape(-1, inlay.pitch)
        return whole[:, inlay.start : inlay.start + inlay.run].reshape(tensor.shape)


def plan_memory(lowering: Lowering) -> MemoryPlan:
    """No step writes a buffer that it reads, and imports and exports live for their whole segment's edge."""
    context = lowering.context
    owners = {tensor: inlay.whole for tensor, inlay in context.inlays.items()}
    moments: list[Sequence[Tensor]] = []
    for segment, steps in lowering.steps_by_segment.items():
        moments.append(segment.imports)
        for step in steps:
            if step.is_view:
                owners[step.outputs[0]] = owners.get(step.inputs[0], step.inputs[0])
            touched = (*step.inputs, *step.outputs, *scratch(step, context))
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
                buffers[owner] = _take(free, sizes, owner.size * context.stored(owner).itemsize + slack)
            buffers[tensor] = buffers[owner]
        free += [buffers[tensor] for tensor in ends[index]]
    for tensor in {flag.buffer for flag in context.flags.values()}:  # never shared: it stays zero from run to run
        buffers[tensor] = _take([], sizes, tensor.nbytes)
    return MemoryPlan(sizes, buffers, context.inlays)


def _take(free: list[int], sizes: list[int], size: int) -> int:
    """The smallest free buffer that is large enough; else the largest, grown; else a new one."""
    if not free:
        sizes.append(size)
        return len(sizes) - 1
    best = min(free, key=lambda buffer: (sizes[buffer] < size, abs(sizes[buffer] - size)))
    free.remove(best)
    sizes[best] = max(sizes[best], size)
    return best
