"""Builds standard networks with seeded weights. They are ONNX files, so that ONNX Runtime can run them too."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from armnn_cl.ir.tensor import Array

PICTURE = (1, 3, 224, 224)
CLASSES, FEATURES = 1000, 512


class _Graph:
    """An ONNX graph with the input x. Tensors are their names, and an array among the operands becomes a constant."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._generator = np.random.default_rng(0)

    def add(self, operator: str, *operands: str | Array, **attributes: Any) -> str:
        """Apply an operator."""
        names = [x if isinstance(x, str) else self._constant(x) for x in operands]
        self._nodes.append(helper.make_node(operator, names, [name := f"{operator}{len(self._nodes)}"], **attributes))
        return name

    def weights(self, shape: Sequence[int], terms: float) -> Array:
        """Return weights that keep a sum of so many terms as large as its inputs are."""
        return (self._generator.random(shape, np.float32) - np.float32(0.5)) * np.float32(math.sqrt(12 / terms))

    def convolution(self, x: str, inputs: int, outputs: int, side: int, stride: int = 1, groups: int = 1) -> str:
        """Apply a convolution with a bias. An odd window is padded so that only the stride shrinks the picture."""
        weights = self.weights((outputs, inputs // groups, side, side), inputs // groups * side * side)
        window = {"strides": [stride] * 2, "pads": [side // 2 * (side % 2)] * 4, "group": groups}
        return self.add("Conv", x, weights, self.weights([outputs], 100), **window)

    def dense(self, x: str, inputs: int, outputs: int) -> str:
        """Apply a product with weights along the last axis, and a bias."""
        product = self.add("MatMul", x, self.weights((inputs, outputs), inputs))
        return self.add("Add", product, self.weights([outputs], 100))

    def classes(self, x: str, channels: int) -> str:
        """Pool a picture, and score the classes."""
        return self.dense(self.add("Flatten", self.add("GlobalAveragePool", x)), channels, CLASSES)

    def file(self, shape: Sequence[int | str], result: str, result_shape: Sequence[int | str]) -> bytes:
        """Return the model's bytes."""
        source = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
        output = helper.make_tensor_value_info(result, TensorProto.FLOAT, result_shape)
        graph = helper.make_graph(self._nodes, "selftest", [source], [output], self._constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        return bytes(model.SerializeToString())

    def _constant(self, array: Array) -> str:
        self._constants.append(numpy_helper.from_array(array, f"constant{len(self._constants)}"))
        return str(self._constants[-1].name)


def _scalar(value: float) -> Array:
    return np.array(value, np.float32)


def mobilenet_v2() -> bytes:
    """Return MobileNetV2 of width 1."""
    graph = _Graph()

    def clipped(x: str, inputs: int, outputs: int, side: int, stride: int = 1, groups: int = 1) -> str:
        return graph.add("Clip", graph.convolution(x, inputs, outputs, side, stride, groups), _scalar(0), _scalar(6))

    x, channels = clipped("x", 3, 32, 3, 2), 32
    for outputs, count, first in ((16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)):
        for stride in (first, *[1] * (count - 1)):
            wide = channels if outputs == 16 else 6 * channels
            y = clipped(x, channels, wide, 1) if wide > channels else x
            y = graph.convolution(clipped(y, wide, wide, 3, stride, wide), wide, outputs, 1)
            x, channels = graph.add("Add", x, y) if channels == outputs else y, outputs
    return graph.file(PICTURE, graph.classes(clipped(x, channels, 1280, 1), 1280), (1, CLASSES))


def resnet_18() -> bytes:
    """Return ResNet-18."""
    graph = _Graph()
    x, channels = graph.add("Relu", graph.convolution("x", 3, 64, 7, 2)), 64
    x = graph.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for outputs in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = outputs // channels
        y = graph.convolution(
            graph.add("Relu", graph.convolution(x, channels, outputs, 3, stride)), outputs, outputs, 3
        )
        shortcut = graph.convolution(x, channels, outputs, 1, stride) if stride > 1 else x
        x, channels = graph.add("Relu", graph.add("Add", shortcut, y)), outputs
    return graph.file(PICTURE, graph.classes(x, channels), (1, CLASSES))


def vit_tiny() -> bytes:
    """Return a vision transformer of 12 blocks, 192 channels and 3 heads, on patches of 16 by 16 pixels."""
    graph, width, heads, tokens = _Graph(), 192, 3, 196

    def normalized(x: str) -> str:
        return graph.add("LayerNormalization", x, 1 + graph.weights([width], 100), graph.weights([width], 100))

    def by_head(x: str, order: list[int]) -> str:
        split = graph.add("Reshape", graph.dense(x, width, width), np.array([1, tokens, heads, -1], np.int64))
        return graph.add("Transpose", split, perm=order)

    def attention(x: str) -> str:
        scores = graph.add("MatMul", by_head(x, [0, 2, 1, 3]), by_head(x, [0, 2, 3, 1]))
        shares = graph.add("Softmax", graph.add("Mul", scores, _scalar((width // heads) ** -0.5)), axis=-1)
        mixed = graph.add("Transpose", graph.add("MatMul", shares, by_head(x, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
        return graph.dense(graph.add("Reshape", mixed, np.array([1, tokens, width], np.int64)), width, width)

    def gelu(x: str) -> str:
        gate = graph.add("Add", graph.add("Erf", graph.add("Div", x, _scalar(math.sqrt(2)))), _scalar(1))
        return graph.add("Mul", graph.add("Mul", x, gate), _scalar(0.5))

    patches = graph.add("Reshape", graph.convolution("x", 3, width, 16, 16), np.array([1, width, tokens], np.int64))
    x = graph.add("Add", graph.add("Transpose", patches, perm=[0, 2, 1]), graph.weights((1, tokens, width), 100))
    for _ in range(12):
        x = graph.add("Add", x, attention(normalized(x)))
        x = graph.add("Add", x, graph.dense(gelu(graph.dense(normalized(x), width, 4 * width)), 4 * width, width))
    pooled = graph.add("ReduceMean", normalized(x), axes=[1], keepdims=0)
    return graph.file(PICTURE, graph.dense(pooled, width, CLASSES), (1, CLASSES))


def with_open_sizes() -> bytes:
    """Return a small network for any number of rows, whose kernels take their sizes as arguments."""
    graph = _Graph()
    columns = graph.add("Transpose", graph.dense("x", FEATURES, 70))
    return graph.file(("rows", FEATURES), graph.add("Tanh", columns), (70, "rows"))


STANDARD: dict[str, Callable[[], bytes]] = {"MobileNetV2": mobilenet_v2, "ResNet-18": resnet_18, "ViT-Tiny": vit_tiny}
