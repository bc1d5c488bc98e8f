"""CpuRef: each layer's numpy result."""

import time
from collections.abc import Sequence

import numpy as np

from armnn_cl.backends import Timing, Values
from armnn_cl.scheduler import Segment
from armnn_cl.support.rules import REFERENCE


class ReferenceBackend:
    """Works on the host's arrays, so nothing is copied to or from it."""

    def load(self, segments: Sequence[Segment]) -> "ReferenceProgram":
        """Let each layer prepare its constants."""
        return ReferenceProgram(segments)


class ReferenceProgram:
    """Runs nodes one by one, and drops each array after its last reader."""

    def __init__(self, segments: Sequence[Segment]) -> None:
        nodes = [node for segment in segments for node in segment.nodes]
        made = {tensor for node in nodes for tensor in node.outputs}
        self._computations = {node: node.layer.bind(node) for node in nodes}
        self._private = made.difference(*(segment.exports for segment in segments))
        self._last_readers = {tensor: node for node in nodes for tensor in node.inputs}

    def run(self, segment: Segment, values: Values, timings: list[Timing] | None) -> None:
        """Compute the segment's nodes."""
        with np.errstate(all="ignore"):  # overflows and NaNs are results, as on a device
            for node in segment.nodes:
                start = time.perf_counter()
                arrays = [values[tensor] if tensor.value is None else tensor.value for tensor in node.inputs]
                values.update(zip(node.outputs, map(np.asarray, self._computations[node](arrays)), strict=True))
                for tensor in self._private.intersection(node.inputs):
                    if self._last_readers[tensor] is node:
                        del values[tensor]
                if timings is not None:
                    size = sum(tensor.nbytes for tensor in (*node.inputs, *node.outputs))
                    timings.append(Timing("numpy", (node,), REFERENCE, time.perf_counter() - start, size))

    def close(self) -> None:
        """Drop the prepared constants."""
        self._computations.clear()
