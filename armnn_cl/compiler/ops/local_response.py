"""Lowers local response normalization."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from armnn_cl.compiler.epilogue import Epilogue
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Parameter, Parameters, generate, lowers
from armnn_cl.compiler.strides import row_major
from armnn_cl.compiler.template_functions import digit, scaled
from armnn_cl.ir.sizes import ceiling
from armnn_cl.layers import Normalization


@dataclass(frozen=True)
class Reach:
    """How far a window goes back and forward along an axis, which has `rows` rows to a step unless it is the last."""

    size: int
    stride: int
    rows: int | None
    back: int
    forward: int

    @property
    def place(self) -> str:
        """The work-item's coordinate along the axis."""
        return "column" if self.rows is None else digit("row", self.rows, self.size)


@dataclass(frozen=True)
class LocalResponse:
    """What `local_response.mako` takes."""

    input: Parameter
    window: Sequence[Reach]

    @property
    def neighbour(self) -> str:
        """The offset of the element that lies i0, i1 and so on from the `centre`."""
        return " + ".join(["centre", *(scaled(f"i{n}", axis.stride) for n, axis in enumerate(self.window))])


@lowers(Normalization)
def lower_local_response(step: Step, context: Context) -> Iterator[Candidate]:
    """Channels come in vectors, unless the window lies across them."""
    node = step.chain[0]
    layer, source, shape = node.layer, node.inputs[0], node.output.shape
    assert isinstance(layer, Normalization)
    width = context.width(shape[-1]) if layer.operation == "Within" else 1
    epilogue = Epilogue(step, context, len(shape) - 1, width, "float")
    epilogue.quantize(node.output)
    parameters = Parameters(context)
    buffer = parameters.read_real("input", source)
    for name in ("alpha", "beta", "bias"):
        parameters.real(name, getattr(layer, name))
    strides, rows = row_major(shape), [*row_major(shape[:-1]), None]
    window = [Reach(shape[axis], strides[axis], rows[axis], *reach) for axis, reach in layer.reaches(source).items()]
    kernel, items = LocalResponse(buffer, window), (ceiling(shape[-1], width), source.size // shape[-1])
    work = layer.flops(node)
    launch = generate("local_response", parameters, items, work, kernel=kernel, epilogue=epilogue.complete())
    yield Candidate("plain", (launch,))
