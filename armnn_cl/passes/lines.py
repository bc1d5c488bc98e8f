"""Lets the kernel of a layer that slides along a line apply the elementwise layers behind it.

Such a layer works on a picture of one row, and the reshape back to a line would end its step. So that moves later.
"""

from collections import defaultdict

from armnn_cl import layers
from armnn_cl.ir.graph import Network, Node, unique
from armnn_cl.ir.sizes import known_alike, known_equal
from armnn_cl.ir.tensor import Shape, Tensor
from armnn_cl.layers.convolution import Windowed
from armnn_cl.layers.elementwise import Elementwise, is_per_axis
from armnn_cl.layers.pooling import Pooling
from armnn_cl.passes.folding import Copy, add_or_fold, simplified


def delay_line_reshapes(old: Network) -> Network:
    """Return a network with the same results."""
    slid = {node.output for node in old.nodes if isinstance(node.layer, Windowed | Pooling)}
    reshapes = {node for node in old.nodes if _drops_row(node) and node.inputs[0] in slid}
    if not reshapes:
        return old
    readers: dict[Tensor, list[Node]] = defaultdict(list)
    for node in old.nodes:
        for tensor in node.inputs:
            readers[tensor].append(node)
    copy, names = Copy(old), {node.name for node in old.nodes}
    pictures: dict[Tensor, Tensor] = {}  # by old line: the new tensor that has its elements

    def reshaped(tensor: Tensor, shape: Shape) -> Tensor:
        name = unique(f"{tensor.name}/Reshape", names)
        names.add(name)
        return add_or_fold(copy.network, layers.Reshape(shape=shape), [tensor], [tensor.resized(shape)], name)[0]

    def as_picture(line: Tensor) -> Tensor:
        broadcasts = len(line.shape) < 3 or known_equal(line.shape[0], 1)
        return pictures.get(line) or (copy[line] if broadcasts else reshaped(copy[line], _with_row(line.shape)))

    def may_fuse(line: Tensor, node: Node) -> bool:
        alike = line in pictures and known_alike(line.shape, node.output.shape)
        return alike and all(map(_is_elementwise, readers[line]))

    for node in old.nodes:
        if any(may_fuse(line, node) for line in node.inputs):
            result, inputs = node.output, [as_picture(line) for line in node.inputs]
            outputs = [result.resized(_with_row(result.shape))]
            (pictures[result],) = add_or_fold(copy.network, node.layer, inputs, outputs, node.name)
            copy.tensors[result] = reshaped(pictures[result], result.shape)
        else:
            copy.add(node)
        if node in reshapes:
            pictures[node.output] = copy[node.inputs[0]]
    return simplified(copy.finish())


def _with_row(line: Shape) -> Shape:
    return (line[0], 1, *line[1:])


def _drops_row(node: Node) -> bool:
    if not isinstance(node.layer, layers.Reshape) or len(node.output.shape) != 3:
        return False
    picture = node.inputs[0]
    return known_alike(picture.shape, _with_row(node.output.shape)) and picture.info == node.output.resized(
        picture.shape
    )


def _is_elementwise(node: Node) -> bool:
    return isinstance(node.layer, Elementwise) and not is_per_axis(node)
