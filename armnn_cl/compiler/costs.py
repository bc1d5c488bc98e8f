"""Says how much arithmetic each launch does and how many bytes it moves, where its lowering has not."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Context, Launch
from armnn_cl.ir.sizes import maximum, minimum
from armnn_cl.ir.tensor import Tensor
from armnn_cl.layers import Concat
from armnn_cl.layers.movement import Movement, Picking


def with_costs(step: Step, context: Context, launches: Sequence[Launch]) -> tuple[Launch, ...]:
    """Return a candidate's launches, each with its `flops` and `moved_bytes`."""
    alone = len(launches) == 1 and launches[0].turns is None
    return tuple(
        replace(
            launch,
            flops=_flops(step, launch, alone) if launch.flops is None else launch.flops,
            moved_bytes=_bytes(step, context, launch, alone) if launch.moved_bytes is None else launch.moved_bytes,
        )
        for launch in launches
    )


def step_bytes(step: Step, context: Context) -> int:
    """Return the size of the tensors that a step reads and writes. Of a slice's input, only the slice counts."""
    node = step.chain[0]
    touched = {x: context.stored(x).itemsize for x in (*step.reads, *step.writes)}
    return node.layer.moved_bytes(node, touched) - _unread(step, context)


def _unread(step: Step, context: Context) -> int:
    """Return the bytes that lie outside the slices that an epilogue reads."""
    unread = 0
    for source in {node.inputs[0] for node in step.moves}.difference(step.inputs):
        read = sum(node.output.size for node in step.moves if node.inputs[0] is source)
        unread += maximum(source.size - read, 0) * context.stored(source).itemsize
    return unread


def _flops(step: Step, launch: Launch, alone: bool) -> int:
    if alone:
        return sum(node.layer.flops(node) for node in step.nodes)
    return 0 if isinstance(step.chain[0].layer, Movement) else launch.work


def _bytes(step: Step, context: Context, launch: Launch, alone: bool) -> int:
    layer = step.chain[0].layer
    if alone and isinstance(layer, Picking):
        return step_bytes(step, context)
    sizes = {"read": 0, "write": 0}
    for parameter in {id(x.value): x for x in launch.parameters}.values():
        side = "write" if parameter.kind == "write" else "read"
        if isinstance(value := parameter.value, np.ndarray):
            sizes[side] += value.nbytes
        elif isinstance(value, Tensor):  # each turn of a loop takes its share of a sequence
            turns = 1 if launch.turns is None else maximum(launch.turns, 1)
            sizes[side] += value.size * context.stored(value).itemsize // turns
    # It copies one part of a concatenation or of a split. The other parts may have been stored in place.
    if isinstance(layer, Concat) or (isinstance(layer, Movement) and not alone):
        return 2 * minimum(sizes["read"], sizes["write"])
    return sizes["read"] + sizes["write"] - (_unread(step, context) if alone else 0)
