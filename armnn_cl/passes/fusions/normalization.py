"""A normalization that an exporter spelled out becomes one layer, whose sums never pass through halves."""

from armnn_cl import layers
from armnn_cl.ir.graph import Node
from armnn_cl.ir.rounding import UNCLAMPED
from armnn_cl.ir.tensor import DataType, Tensor
from armnn_cl.passes.patterns import Rewriter, fuses

_FLOATS = (DataType.Float32, DataType.Float16, DataType.BFloat16, DataType.Float64)


def _operands(rewriter: Rewriter, tensor: Tensor, operation: str, readers: int = 1) -> tuple[Tensor, ...]:
    """What a plain function of this name makes the tensor from; nothing, if it is made otherwise."""
    for layer_type in (layers.ElementwiseBinary, layers.ElementwiseUnary, layers.Activation):
        if (node := rewriter.producer(tensor, layer_type, operation, readers)) and _is_plain(node):
            return node.inputs
    return ()


def _is_plain(node: Node) -> bool:
    clamped = isinstance(node.layer, layers.ElementwiseBinary) and node.layer.clamp != UNCLAMPED
    return not clamped and node.output.data_type in _FLOATS


def _beside_number(operands: tuple[Tensor, ...], either_side: bool = False) -> tuple[Tensor, float] | None:
    """The first of two operands and the second's value, if that is one number which adds no axes."""
    for tensor, number in [operands, operands[::-1]][: 1 + either_side] if operands else ():
        if number.value is not None and number.size == 1 and len(number.shape) <= len(tensor.shape):
            return tensor, float(number.value.item())
    return None


def _powered(rewriter: Rewriter, tensor: Tensor, exponent: float) -> Tensor | None:
    found = _beside_number(_operands(rewriter, tensor, "Power"))
    return found[0] if found and found[1] == exponent else None


def _squared(rewriter: Rewriter, tensor: Tensor) -> Tensor | None:
    factors = {*_operands(rewriter, tensor, "Mul"), *_operands(rewriter, tensor, "Square")}
    return factors.pop() if len(factors) == 1 else _powered(rewriter, tensor, 2)


def _rooted(rewriter: Rewriter, tensor: Tensor) -> Tensor | None:
    return next(iter(_operands(rewriter, tensor, "Sqrt")), None) or _powered(rewriter, tensor, 0.5)


def _inversely_rooted(rewriter: Rewriter, tensor: Tensor) -> Tensor | None:
    quotient = _beside_number(_operands(rewriter, tensor, "Div")[::-1])
    roots = [quotient[0]] if quotient and quotient[1] == 1 else _operands(rewriter, tensor, "Reciprocal")
    if roots:
        return _rooted(rewriter, roots[0])
    return next(iter(_operands(rewriter, tensor, "Rsqrt")), None) or _powered(rewriter, tensor, -0.5)


def _reduced(rewriter: Rewriter, tensor: Tensor, operation: str) -> tuple[Tensor, int] | None:
    """What the tensor is a statistic of, and along which axis, if that is a single one and is kept."""
    node = rewriter.producer(tensor, layers.Reduce, operation)
    if not (node and isinstance(node.layer, layers.Reduce) and node.layer.keep_dimensions):
        return None
    axes = node.layer.reduced_axes(node.inputs[0])
    return (node.inputs[0], axes[0]) if len(axes) == 1 else None


def _normalized(rewriter: Rewriter, node: Node, deviations: Tensor, radicand: Tensor | None) -> Tensor | None:
    padded = radicand and _beside_number(_operands(rewriter, radicand, "Add"), either_side=True)
    variance = padded and _reduced(rewriter, padded[0], "Mean")
    if not (padded and variance and _squared(rewriter, variance[0]) is deviations):
        return None
    difference = _operands(rewriter, deviations, "Sub", readers=3)  # a product with itself reads it twice
    if not difference or _reduced(rewriter, difference[1], "Mean") != (difference[0], variance[1]):
        return rewriter.add(layers.RMSNormalization(axis=variance[1], epsilon=padded[1]), deviations, name=node.name)
    return rewriter.add(layers.LayerNormalization(axis=variance[1], epsilon=padded[1]), difference[0], name=node.name)


@fuses(layers.ElementwiseBinary)
def layer_normalization(rewriter: Rewriter, node: Node) -> Tensor | None:
    """d / sqrt(mean(d * d) + epsilon), or d times the reciprocal. Unless d = x - mean(x), it is an RMS norm."""
    if node.operation not in ("Div", "Mul") or not _is_plain(node):
        return None
    left, right = node.inputs
    if node.operation == "Div":
        return _normalized(rewriter, node, left, _rooted(rewriter, right))
    found = _normalized(rewriter, node, left, _inversely_rooted(rewriter, right))
    return found or _normalized(rewriter, node, right, _inversely_rooted(rewriter, left))


@fuses(layers.ElementwiseBinary)
def log_softmax(rewriter: Rewriter, node: Node) -> Tensor | None:
    """d - log(sum(exp(d))), where d = x - max(x)."""
    if node.operation != "Sub" or not _is_plain(node):
        return None
    shifted, logarithm = node.inputs
    total = next((_reduced(rewriter, tensor, "Sum") for tensor in _operands(rewriter, logarithm, "Log")), None)
    if not total or _operands(rewriter, total[0], "Exp") != (shifted,):
        return None
    difference = _operands(rewriter, shifted, "Sub", readers=2)
    if not difference or _reduced(rewriter, difference[1], "Max") != (difference[0], total[1]):
        return None
    return rewriter.add(layers.LogSoftmax(axis=total[1]), difference[0], name=node.name)
