"""Decides the phase of a frequency where a transform's rounding would: at 0 / 0, and between pi and -pi."""

import math
import sys

import numpy as np

from armnn_cl import layers
from armnn_cl.ir.graph import Layer, Node
from armnn_cl.ir.tensor import Tensor
from armnn_cl.layers.elementwise import Elementwise
from armnn_cl.layers.movement import Movement
from armnn_cl.passes.patterns import Rewriter, fuses

_MOST_LAYERS = 16  # between a spectrum and its phase


def _spectra(rewriter: Rewriter, tensor: Tensor) -> set[Node]:
    """Return the transforms from which a tensor is made by a few light layers."""
    found, waiting = set(), [tensor]
    for _ in range(_MOST_LAYERS):
        node = rewriter.producer(waiting.pop(0), Layer, readers=sys.maxsize) if waiting else None
        if node and isinstance(node.layer, layers.Stft | layers.Dft):
            found.add(node)
        elif node and isinstance(node.layer, Movement | Elementwise | layers.Reduce):
            waiting += (x for x in node.inputs if x.value is None)
    return found


@fuses(layers.ElementwiseBinary)
def quotient_of_parts(rewriter: Rewriter, node: Node) -> Tensor | None:
    """A quotient of one spectrum's parts is 0 where both are.

    Models take the phase as atan(imaginary / real), even of a frequency that holds only rounding errors. Whether both
    parts are then exactly zero depends on the order of a transform's sums, and one NaN would spoil all that follows.
    """
    above, below = node.inputs
    if node.operation != "Div" or above.dtype.kind != "f" or not (spectra := _spectra(rewriter, above)):
        return None
    if spectra.isdisjoint(_spectra(rewriter, below)):
        return None
    zero = rewriter.network.constant(np.zeros((), above.dtype))
    is_zero = rewriter.add(layers.Comparison(operation="Equal"), above, zero, name=f"{node.name}/Equal")
    quotient = rewriter.add(node.layer, above, below, name=node.name)
    return rewriter.add(layers.Where(), is_zero, above, quotient, name=f"{node.name}/Where")


@fuses(layers.Where)
def phase_of_a_real_frequency(rewriter: Rewriter, node: Node) -> Tensor | None:
    """The phase of a negative real number is pi, as in PyTorch, which exports `imaginary > 0 ? a + pi : a - pi`.

    The first and the last frequency of a real signal are such numbers. ONNX Runtime's rounding gives them an imaginary
    part unless the length is a power of two, and so hides that the export is wrong for an exact zero.
    """
    test = rewriter.producer(node.inputs[0], layers.Comparison, "Greater")
    raised = rewriter.producer(node.inputs[1], layers.ElementwiseBinary, "Add")
    lowered = rewriter.producer(node.inputs[2], layers.ElementwiseBinary, "Sub")
    if not (test and raised and lowered and raised.inputs[0] is lowered.inputs[0] and _is_about(test.inputs[1], 0)):
        return None
    if not all(_is_about(x.inputs[1], math.pi) for x in (raised, lowered)):
        return None
    if not any(int(vars(x.layer)["length"]).bit_count() > 1 for x in _spectra(rewriter, test.inputs[0])):
        return None
    condition = rewriter.add(layers.Comparison(operation="GreaterOrEqual"), *test.inputs, name=test.name)
    return rewriter.add(node.layer, condition, *node.inputs[1:], name=node.name)


def _is_about(tensor: Tensor, number: float) -> bool:
    return tensor.value is not None and tensor.size == 1 and math.isclose(tensor.value.item(), number, rel_tol=1e-3)
