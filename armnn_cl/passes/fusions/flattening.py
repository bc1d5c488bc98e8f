"""Removes the reshapes around a product that an exporter needs because Gemm takes only matrices."""

from armnn_cl import layers
from armnn_cl.ir.graph import Node
from armnn_cl.ir.sizes import known_alike
from armnn_cl.ir.tensor import Tensor
from armnn_cl.passes.patterns import Rewriter, fuses


@fuses(layers.Reshape)
def _unflattened_product(rewriter: Rewriter, node: Node) -> Tensor | None:
    """Without the reshape behind it, the product's kernel can apply what follows, and store the parts of a split."""
    product = rewriter.producer(node.inputs[0], layers.FullyConnected)
    flattening = rewriter.producer(product.inputs[0], layers.Reshape) if product else None
    if product is None or flattening is None or not isinstance(product.layer, layers.FullyConnected):
        return None
    source, (columns, depth) = flattening.inputs[0], product.inputs[1].shape
    rows = node.output.shape[:-1]
    if not (known_alike(source.shape, (*rows, depth)) and known_alike(node.output.shape, (*rows, columns))):
        return None
    if not product.layer.keep_dimensions or any(x.quantized for x in (source, node.output)):
        return None
    return rewriter.add(product.layer, source, *product.inputs[1:], name=product.name, like=node.output.info)
