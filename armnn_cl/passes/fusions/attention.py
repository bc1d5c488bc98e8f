"""Keeps a float16 model's attention weights in float32: the rounding of each would add up in their weighted sum."""

from armnn_cl import layers
from armnn_cl.ir.graph import Node
from armnn_cl.ir.tensor import DataType, Tensor, TensorInfo
from armnn_cl.passes.patterns import Rewriter, fuses

_FLOAT = TensorInfo((), DataType.Float32)


@fuses(layers.BatchMatMul)
def _weights_in_float32(rewriter: Rewriter, node: Node) -> Tensor | None:
    """Softmax, perhaps with masked rows replaced, then a product."""
    masking = rewriter.producer(node.inputs[0], layers.Where)
    softmax = rewriter.producer(masking.inputs[2] if masking else node.inputs[0], layers.Softmax)
    if softmax is None or any(tensor.data_type != DataType.Float16 for tensor in (*node.inputs, *softmax.inputs)):
        return None

    def widened(tensor: Tensor) -> Tensor:
        return rewriter.add(layers.Cast(), tensor, name=f"{node.name}/Cast", like=_FLOAT)

    weights = rewriter.add(softmax.layer, widened(softmax.inputs[0]), name=softmax.name)
    if masking:
        weights = rewriter.add(masking.layer, masking.inputs[0], widened(masking.inputs[1]), weights, name=masking.name)
    product = rewriter.add(node.layer, weights, *map(widened, node.inputs[1:]), name=node.name)
    return rewriter.add(layers.Cast(), product, name=f"{node.name}/Cast", like=node.output.info)
