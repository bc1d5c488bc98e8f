"""CpuRef: each layer's numpy result."""

import functools
import time
from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

from armnn_cl.errors import InputError
from armnn_cl.ir.graph import Node, arrays_of
from armnn_cl.ir.tensor import Array, Tensor
from armnn_cl.layers import StandIn
from armnn_cl.placement.rules import REFERENCE
from armnn_cl.placement.scheduler import Segment, StandIns
from armnn_cl.runtime import Timing, Values, Watch, moved_bytes


class ReferenceBackend:
    """Works on the host's arrays, so nothing is copied to or from it."""

    def __init__(self, stand_ins: StandIns) -> None:
        self._stand_ins = stand_ins

    def load(self, segments: Sequence[Segment]) -> "ReferenceProgram":
        """Let each layer prepare its constants."""
        return ReferenceProgram(segments, self._stand_ins)


class ReferenceProgram:
    """Runs nodes one by one, and drops each array after its last reader."""

    held_bytes = 0
    faults = ()

    def __init__(self, segments: Sequence[Segment], stand_ins: StandIns) -> None:
        nodes = [node for segment in segments for node in segment.nodes]
        made = {tensor for node in nodes for tensor in node.outputs}
        read = {tensor for segment in segments for tensor in segment.read}
        self._computations = {
            node: functools.partial(_stand_in, node, stand_ins[node.layer.operation], read)
            if isinstance(node.layer, StandIn)
            else node.layer.bind(node)
            for node in nodes
        }
        self._private = made.difference(*(segment.exports for segment in segments))
        self._last_readers = {tensor: node for node in nodes for tensor in node.inputs}

    def run(self, segment: Segment, values: Values, timings: list[Timing] | None, watch: Watch | None) -> None:
        """Compute the segment's nodes."""
        with np.errstate(all="ignore"):  # overflows and NaNs are results, as on a device
            for node in segment.nodes:
                start = time.perf_counter()
                arrays = arrays_of(node.inputs, values)
                values.update(zip(node.outputs, map(np.asarray, self._computations[node](arrays)), strict=True))
                if timings is not None or watch:
                    seconds, touched = time.perf_counter() - start, (*node.inputs, *node.outputs)
                    size = moved_bytes(node, node.inputs, node.outputs, lambda tensor: tensor.dtype)
                    timing = Timing("numpy", (node,), REFERENCE, seconds, size, start=start)
                    if timings is not None:
                        timings.append(timing)
                    if watch:
                        watch(timing, {tensor: values[tensor] for tensor in touched if tensor.value is None})
                for tensor in self._private.intersection(node.inputs):
                    if self._last_readers[tensor] is node:
                        del values[tensor]

    def close(self) -> None:
        """Drop the prepared constants."""
        self._computations.clear()


def _stand_in(
    node: Node, function: Callable[..., Any], read: Container[Tensor], arrays: Sequence[Array]
) -> list[Array]:
    """Call a user's function on copies. Files often lack a custom operator's shapes, so only later layers fix them."""
    returned = function(*(array.copy() for array in arrays))
    results = [np.asarray(result) for result in (returned if isinstance(returned, list | tuple) else [returned])]
    label = f"the stand-in for {node.operation!r}"
    if len(results) != len(node.outputs):
        raise InputError(f"{label} returned {len(results)} arrays; must return {len(node.outputs)}")
    for index, (result, tensor) in enumerate(zip(results, node.outputs, strict=True)):
        same_kind = result.dtype == tensor.dtype or result.dtype.kind == tensor.dtype.kind == "f"
        if not same_kind or (tensor in read and result.shape != tensor.shape):
            found, wanted = f"{result.dtype}{list(result.shape)}", f"{tensor.dtype}{list(tensor.shape)}"
            raise InputError(f"{label} returned {found} as output {index}; must return {wanted}")
    return [result.astype(tensor.dtype) for result, tensor in zip(results, node.outputs, strict=True)]
