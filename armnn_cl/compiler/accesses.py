"""Where an epilogue reads its operands and stores its results, by row and column."""

from dataclasses import dataclass

from armnn_cl.compiler.fusion import Strided
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Parameter, Parameters, divides
from armnn_cl.compiler.strides import Terms, offset_terms
from armnn_cl.ir.graph import Node
from armnn_cl.ir.sizes import known_equal
from armnn_cl.layers import ChannelShuffle, Pad


@dataclass(frozen=True)
class Operand:
    """A buffer that a stage reads, at the offset of the result's row and, unless it is broadcast, of its column.

    A slice of the buffer has a `start`. A padded one has a `fill` for the columns from `inside` on. A shuffled one
    has each column at the offset of `lanes`.
    """

    buffer: Parameter
    terms: list[tuple[int, int | None, int]]
    has_columns: bool
    start: Parameter | None = None
    aligned: bool = True
    fill: Parameter | None = None
    inside: int = 0
    lanes: Terms | None = None


@dataclass(frozen=True)
class Store:
    """A buffer that takes the results of the columns from `first` up to `end`, where None is the last.

    A row lies at the offset of `terms`, behind `start` if the buffer is a concatenation's.
    """

    buffer: Parameter
    start: Parameter | None
    terms: Terms
    first: int
    end: int | None
    aligned: bool  # whether rows start at whole vectors
    whole_vectors: bool  # whether each aligned vector lies either inside or outside its columns


def moved_operand(name: str, move: Node, parameters: Parameters, width: int) -> Operand:
    """Return the result of one of a step's `moves`, as it lies in that one's input. Its columns are its last axis."""
    source, buffer, columns = move.inputs[0], parameters.read(name, move.inputs[0]), move.inputs[0].shape[-1]
    if isinstance(move.layer, Pad):
        number = parameters.real if buffer.working_type == "float" else parameters.integer
        fill = number(f"{name}_fill", move.layer.fill(move.output))
        return Operand(buffer, [(1, None, columns)], True, fill=fill, inside=columns)
    if isinstance(move.layer, ChannelShuffle):
        size = columns // move.layer.groups
        return Operand(buffer, [(1, None, columns)], True, lanes=offset_terms((size, move.layer.groups), (1, size)))
    view = Strided.dense(source.shape).then(move)
    assert view is not None
    terms = offset_terms(view.shape[:-1], view.strides[:-1])
    aligned = divides(width, view.start, *(stride for _, _, stride in terms))
    return Operand(buffer, terms, True, parameters.integer(f"{name}_start", view.start), aligned)


def result_stores(step: Step, parameters: Parameters, columns: int, width: int) -> list[Store]:
    """Add the buffers that take a step's result, whose rows have so many columns, and return its stores."""
    stores = []
    for number, (tensor, first) in enumerate(parameters.context.stores_of(step)):
        name, own = f"output{number or ''}", tensor.shape[-1] if step.parts else columns
        buffer, start, aligned = parameters.write(name, tensor), None, not step.parts or divides(width, own)
        terms: Terms = [(1, None, own)]
        if alias := parameters.context.aliases.get(tensor):
            runs, start = tensor.size // alias.run, parameters.integer(f"{name}_start", alias.start)
            terms = offset_terms((runs, alias.run // own), (alias.pitch, own))
            aligned &= divides(width, alias.start, 0 if known_equal(runs, 1) else alias.pitch)
        end = None if known_equal(first + own, columns) else first + own
        stores.append(Store(buffer, start, terms, first, end, aligned, divides(width, first, end or 0)))
    return stores
