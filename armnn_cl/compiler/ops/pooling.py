"""Lowers pooling. Where windows are few and large, several work-items share each."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from armnn_cl.compiler.epilogue import Epilogue
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Launch, Parameter, Parameters, generate, lowers
from armnn_cl.compiler.ops.walks import Sharing, shared_walks, sharings
from armnn_cl.compiler.template_functions import digit, flat, scaled
from armnn_cl.ir.graph import Node
from armnn_cl.ir.rounding import UNCLAMPED, stored_limits
from armnn_cl.ir.sizes import ceiling, typical
from armnn_cl.layers.pooling import Pooling

LARGE_WINDOW = 32  # cells, from which sharing a window may pay for its barriers


@dataclass(frozen=True)
class Axis:
    """A spatial axis of pooling. The strings are C expressions for `pooling.mako`, in the names that it defines."""

    name: str
    source: int
    result: int
    window: int
    stride: int
    padding: tuple[int, int]
    inner_results: int  # to one step along it
    members: int  # that share its cells
    inner_members: int

    @property
    def start(self) -> str:
        """Where the window starts, which may be in the padding."""
        return scaled(digit("pixel", self.inner_results, self.result), self.stride, -self.padding[0])

    @property
    def first(self) -> str:
        """The first cell that this work-item takes."""
        return f"first_{self}" + f" + (int)({digit('member', self.inner_members, self.members)})" * (self.members > 1)

    @property
    def padded_cells(self) -> str:
        """How many of the window's cells lie in the input or its padding."""
        return f"min({self.window}, {self.source + self.padding[1]} - start_{self})"

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Pool:
    """What `pooling.mako` takes. With a `zero_point`, each cell of the padding adds that."""

    sharing: Sharing
    input: Parameter
    zero_point: Parameter | None
    operation: str
    counts_padding: bool
    axes: tuple[Axis, ...]

    @property
    def pixels(self) -> int:
        """The results for one channel of one picture."""
        return math.prod(axis.result for axis in self.axes)

    @property
    def cell(self) -> str:
        """The C index of the input's pixel at hand."""
        return f"({flat(['image', *map(str, self.axes)], [axis.source for axis in self.axes])})"


@lowers(Pooling)
def lower_pooling(step: Step, context: Context) -> Iterator[Candidate]:
    """Yield the ways to share a large window, and then that in which a work-item pools a window alone."""
    node = step.chain[0]
    layer, source, result = node.layer, node.inputs[0], node.output
    assert isinstance(layer, Pooling)
    parameters, stored, channels = Parameters(context), layer.on_stored_values(node), result.shape[-1]
    buffer = (parameters.read if stored else parameters.read_real)("input", source)
    epilogue = Epilogue(step, context, layer.rank - 1, context.width(channels), buffer.working_type)
    if not stored:
        epilogue.clamp(layer.clamp)
        epilogue.quantize(result)
    elif layer.clamp != UNCLAMPED:
        epilogue.clamp_integers(*stored_limits(result, layer.clamp))
    counts_zeros = stored and layer.count_padding
    zero_point = parameters.integer("zero_point", source.quantization.zero_point) if counts_zeros else None
    epilogue.complete()
    items, work = (ceiling(channels, epilogue.width), result.size // channels), layer.flops(node)
    walks, cells = math.prod(items), math.prod(map(typical, layer.window))

    def kernel(sharing: Sharing) -> Pool:
        axes = _axes(node, layer, sharing.members)
        return Pool(sharing, buffer, zero_point, layer.operation, layer.count_padding, axes)

    def alone() -> tuple[Launch]:
        return (generate("pooling", parameters, items, work, kernel=kernel(Sharing(walks)), epilogue=epilogue),)

    if cells >= LARGE_WINDOW:
        ways = [sharing for sharing in sharings(context, walks, cells, along=False) if sharing.members > 1]
        yield from shared_walks("pooling", parameters, ways, work, kernel, epilogue)
    yield Candidate("plain", alone)


def _axes(node: Node, layer: Pooling, members: int) -> tuple[Axis, ...]:
    """Deal the members, a power of two, to the axes: each doubling goes to the one with most cells left for each."""
    source, result, shares = node.inputs[0].shape[1:-1], node.output.shape[1:-1], [1] * len(layer.window)
    while math.prod(shares) < members:
        left = [typical(size) / share for size, share in zip(layer.window, shares, strict=True)]
        shares[left.index(max(left))] *= 2
    return tuple(
        Axis(
            name,
            source[n],
            result[n],
            layer.window[n],
            layer.stride[n],
            layer.padding[n],
            math.prod(result[n + 1 :]),
            shares[n],
            math.prod(shares[n + 1 :]),
        )
        for n, name in enumerate("zyx"[-len(source) :])
    )
