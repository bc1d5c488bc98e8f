"""Lowers a scatter into a cache of a fixed size, which touches only the rows that change.

A kept value must not change, so the rows go into its twin: the buffer of the value before it, which nobody holds any
more. The twin lacks only the rows of the previous update. `runtime/opencl/caches.py` has the other half.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from armnn_cl.compiler.caches import Updating
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Parameter, Parameters, generate, lowers
from armnn_cl.compiler.ops.indexing import Lookup, lookup_of
from armnn_cl.compiler.scratch import needs_scratch, scratch
from armnn_cl.ir.graph import Node
from armnn_cl.ir.sizes import ceiling
from armnn_cl.ir.tensor import DataType, TensorInfo


@dataclass(frozen=True)
class Update:
    """What `update.mako` takes. It copies the `stale` rows from `latest`, and lists its own in `written`."""

    lookup: Lookup
    updates: Parameter
    output: Parameter
    latest: Parameter
    stale: Parameter
    written: Parameter


@needs_scratch(Updating)
def _latest_and_row_lists(node: Node, context: Context) -> list[TensorInfo]:
    indices = node.inputs[1]
    rows = TensorInfo((indices.size // indices.shape[-1],), DataType.Signed32)
    return [node.output.info, rows, rows]


@lowers(Updating)
def lower_updating(step: Step, context: Context) -> Iterator[Candidate]:
    """A work-item takes one vector of an updated row, and of a stale one."""
    node, parameters = step.chain[0], Parameters(context)
    latest, stale, written = scratch(step, context)
    kernel = Update(
        lookup=(lookup := lookup_of(node, parameters, parameters.read("indices", node.inputs[1]))),
        updates=parameters.read("updates", node.inputs[2]),
        output=parameters.write("output", node.output),
        latest=parameters.read("latest", latest),
        stale=parameters.read("stale", stale),
        written=parameters.write("written", written),
    )
    items, work = (ceiling(lookup.columns, lookup.width), lookup.tuples), node.inputs[2].size * (4 + lookup.tuples)
    yield Candidate("in place", (generate("update", parameters, items, work, kernel=kernel),))
