"""Lowers the layers that take indices from a tensor."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Launch, Parameter, Parameters, divides, generate, lowers
from armnn_cl.compiler.ops.unpacking import Unpacking, read_packed
from armnn_cl.compiler.template_functions import digit, flat
from armnn_cl.ir.graph import Node
from armnn_cl.ir.packed import Packed, as_packed
from armnn_cl.ir.sizes import ceiling, known_equal
from armnn_cl.ir.tensor import Shape
from armnn_cl.layers import indexing


@dataclass(frozen=True)
class Lookup:
    """Tuples of indices into axes of these `sizes`. Each picks a row of `columns`, which is read in vectors."""

    indices: Parameter
    sizes: Shape
    tuples: int
    from_end: bool  # whether a negative index counts from the end
    flag: str | None
    zero: Parameter  # as it is stored
    columns: int
    width: int
    aligned: bool


@dataclass(frozen=True)
class Gather:
    """What `gather.mako` takes. Each item of the batch has tuples of its own, which pick from `outer` tables."""

    lookup: Lookup
    input: Parameter
    output: Parameter
    outer: int
    is_batched: bool

    @property
    def tuple_number(self) -> str:
        """The number of the tuple that picks the result's `row`."""
        tuples = self.lookup.tuples
        if known_equal(self.outer, 1):
            return "row"
        own = digit("row", 1, tuples)
        return f"{digit('row', self.outer * tuples)} * {tuples} + {own}" if self.is_batched else own

    @property
    def source_offset(self) -> str:
        """The offset in the input of `column` at `place`."""
        lookup = self.lookup
        if known_equal(self.outer, 1) and not self.is_batched:
            return flat(("place", "column"), [lookup.columns])
        return flat((digit("row", lookup.tuples), "place", "column"), [math.prod(lookup.sizes), lookup.columns])


@dataclass(frozen=True)
class PackedGather:
    """What `packed_gather.mako` takes."""

    lookup: Lookup
    packed: Unpacking
    output: Parameter


@dataclass(frozen=True)
class Scatter:
    """What `scatter.mako` takes."""

    lookup: Lookup
    input: Parameter
    updates: Parameter
    output: Parameter
    operation: str
    limits: "np.iinfo[Any] | None"  # of a quantized result


@dataclass(frozen=True)
class OneHot:
    """What `one_hot.mako` takes."""

    indices: Parameter
    on: Parameter
    off: Parameter
    output: Parameter
    depth: int
    inner: int


def lookup_of(node: Node, parameters: Parameters, indices: Parameter) -> Lookup:
    """Return what a node's indices pick, and add the parameters that go with that."""
    layer, result = node.layer, node.output
    assert isinstance(layer, indexing.Indexed)
    addressing = layer.addressing(*node.inputs[:2])
    tuples, columns = math.prod(addressing.tuples), math.prod(addressing.inner)
    width = parameters.context.width(columns)
    return Lookup(
        indices=indices,
        sizes=addressing.indexed,
        tuples=tuples,
        from_end=layer.bounds != "NonNegative",
        flag=parameters.flag("flags", node),
        zero=parameters.integer("zero", result.quantization.zero_point),
        columns=columns,
        width=width,
        aligned=divides(width, columns),
    )


@lowers(indexing.Indexed)
def lower_indexed(step: Step, context: Context) -> Iterator[Candidate]:
    """A work-item makes one vector of the result. In a scatter it looks through all the updates, so none can race."""
    node, parameters = step.chain[0], Parameters(context)
    if table := as_packed(node.inputs[0].value):
        yield Candidate("plain", (_packed_gather(node, parameters, table),))
        return
    layer, result = node.layer, node.output
    assert isinstance(layer, indexing.Indexed)
    addressing = layer.addressing(*node.inputs[:2])
    outer, tuples, columns = (math.prod(part) for part in (addressing.outer, addressing.tuples, addressing.inner))
    operands = {role: parameters.read(role, tensor) for role, tensor in node.operands}
    output = parameters.write("output", result)
    lookup = lookup_of(node, parameters, operands["indices"])
    width, rows = lookup.width, result.size // columns
    items, work = (ceiling(columns, width), rows), 4 * result.size
    if isinstance(layer, indexing.ScatterNd):
        limits = np.iinfo(result.dtype) if result.quantized else None
        scatter = Scatter(lookup, operands["input"], operands["updates"], output, layer.operation, limits)
        yield Candidate("plain", (generate("scatter", parameters, items, work * tuples, kernel=scatter),))
    else:
        gather = Gather(lookup, operands["input"], output, outer, not known_equal(rows, outer * tuples))
        yield Candidate("plain", (generate("gather", parameters, items, work, kernel=gather),))


def _packed_gather(node: Node, parameters: Parameters, table: Packed) -> Launch:
    lookup = lookup_of(node, parameters, parameters.read("indices", node.inputs[1]))
    packed = read_packed(parameters, table, np.ascontiguousarray)
    lookup = replace(lookup, width=math.gcd(lookup.width, lookup.columns, packed.codes))
    kernel = PackedGather(lookup, packed, parameters.write("output", node.output))
    items = ceiling(lookup.columns, packed.codes), node.inputs[1].size
    return generate("packed_gather", parameters, items, 4 * node.output.size, kernel=kernel)


@lowers(indexing.OneHot)
def lower_one_hot(step: Step, context: Context) -> Iterator[Candidate]:
    """A work-item makes one element."""
    node, parameters = step.chain[0], Parameters(context)
    layer, result = node.layer, node.output
    assert isinstance(layer, indexing.OneHot)
    inner = math.prod(result.shape[layer.axis :][1:])
    operands = {role: parameters.read(role, tensor) for role, tensor in node.operands}
    kernel = OneHot(**operands, output=parameters.write("output", result), depth=layer.depth, inner=inner)
    items = (layer.depth * inner, node.inputs[0].size // inner)
    yield Candidate("plain", (generate("one_hot", parameters, items, 4 * result.size, kernel=kernel),))
