"""The bases of the layers that compute each element on its own."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cl.errors import ModelError
from armnn_cl.ir.graph import Computation, Layer, Node, Trait
from armnn_cl.ir.rounding import dequantize
from armnn_cl.ir.sizes import complexity, example, known_equal
from armnn_cl.ir.tensor import Array, Shape, Tensor, TensorInfo


def stored_values(tensor: Tensor) -> Array:
    """Every value of an 8-bit tensor, in the order of its byte."""
    return np.arange(256, dtype=np.uint8).view(tensor.dtype)


def is_integer(tensor: Tensor) -> bool:
    """Whether it holds plain integers or Booleans, which stand for themselves."""
    return tensor.dtype.kind in "iub" and not tensor.quantized


def real(values: Array, tensor: Tensor) -> Array:
    """The numbers that a tensor's values stand for: as float32, unless that would lose some of them."""
    if is_integer(tensor):
        return values.astype(np.float64)
    return values if values.dtype in (np.float64, np.complex64) else dequantize(values, tensor)


def convert(values: Array, dtype: np.dtype[np.generic]) -> Array:
    """The values in another type. Integers wrap. Floats are truncated and saturate, and NaN becomes the highest."""
    if values.dtype.kind == "c" and dtype.kind != "c":
        values = values.real
    if dtype.kind not in "iu" or values.dtype.kind in "iub":
        return values.astype(dtype, copy=False)
    limits, wide = np.iinfo(dtype.name), values.astype(np.float64)
    fits = wide < float(limits.max + 1)
    inside = np.where(fits, np.maximum(wide, float(limits.min)), 0).astype(dtype)
    return np.where(fits, inside, np.array(limits.max, dtype))


def broadcast(tensors: Sequence[Tensor]) -> Shape:
    """The shape that the tensors broadcast to, as in numpy."""
    return broadcast_shapes(*(tensor.shape for tensor in tensors))


def broadcast_shapes(*shapes: Shape) -> Shape:
    """Like numpy's, which refuses a large result in the same way as a mismatch."""
    result = []
    for axis in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        # Open sizes are first compared with each other, so that a plan need not tell a batch of one from a larger one.
        widest, *others = sorted((size for size in axis if not known_equal(size, 1)), key=complexity) or [1]
        for size in others:
            if example(size) == example(widest) or 1 not in (example(size), example(widest)):
                if size != widest:
                    raise ModelError(f"the shapes {' and '.join(map(str, shapes))} do not broadcast")
            elif not (example(size) == 1 and size == 1) and widest == 1:  # the comparisons guard what the examples show
                widest = size
        result.append(widest)
    return tuple(reversed(result))


@dataclass(frozen=True, kw_only=True)
class Elementwise(Layer):
    """A layer that a kernel can apply to its results before it stores them."""

    stores_rows = True

    def traits(self, node: Node) -> Trait:
        return Trait.CARRIES

    def has_long_code(self, node: Node) -> bool:
        """Return whether a device's compiler expands the function into many instructions and registers."""
        return False


@dataclass(frozen=True, kw_only=True)
class Unary(Elementwise):
    """A function of one element. On 8-bit tensors it is a table."""

    def apply(self, node: Node, values: Array) -> Array:
        """The function, from stored values to stored values."""
        raise NotImplementedError

    def table(self, node: Node) -> Array:
        """The result for each byte of the input."""
        with np.errstate(all="ignore"):
            return self.apply(node, stored_values(node.inputs[0]))

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        return [self.apply(node, arrays[0])]

    def bind(self, node: Node) -> Computation:
        source = node.inputs[0]
        if not source.quantized or source.dtype.itemsize > 1 or is_per_axis(node):
            return super().bind(node)
        table = self.table(node)
        return lambda arrays: [table.take(arrays[0].view(np.uint8))]


@dataclass(frozen=True, kw_only=True)
class Binary(Elementwise):
    """A function of two elements, of tensors that broadcast as in numpy. On 8-bit tensors it can be a table."""

    operands = ("input", "other")

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        return [inputs[0].resized(broadcast(inputs))]

    def apply(self, node: Node, first: Array, second: Array) -> Array:
        """The function, from stored values to stored values."""
        raise NotImplementedError

    def table(self, node: Node) -> Array:
        """The result for each byte of the first input (the rows) and of the second."""
        first, second = map(stored_values, node.inputs)
        with np.errstate(all="ignore"):
            return self.apply(node, first[:, np.newaxis], second)

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        return [self.apply(node, *arrays)]

    def bind(self, node: Node) -> Computation:
        if all(tensor.quantized and tensor.dtype.itemsize == 1 for tensor in node.inputs):
            return functools.partial(_look_up_pairs, self.table(node))
        return super().bind(node)


def is_per_axis(node: Node) -> bool:
    """Whether the result depends on where an element lies."""
    return any(tensor.quantization.axis is not None for tensor in (*node.inputs, node.output))


def _look_up_pairs(table: Array, arrays: Sequence[Array]) -> list[Array]:
    first, second = (array.view(np.uint8) for array in arrays)
    return [table.take(first.astype(np.uint16) * np.uint16(256) + second)]
