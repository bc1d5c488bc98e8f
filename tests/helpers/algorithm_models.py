"""ONNX models that reach each special algorithm. Each holds many cases, which share one compiled program."""

import numpy as np

from armnn_cl import Executor
from tests.helpers.harness import assert_same
from tests.helpers.onnx_models import model, node, onnx_runtime

F32 = np.float32


class Builder:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.feed, self.constants, self.outputs = [], {}, {}, []

    def normal(self, *shape, scale=1.0):
        return self.random.normal(0, scale, shape).astype(F32)

    def input(self, *shape, values=None):
        name = f"x{len(self.feed)}"
        self.feed[name] = self.normal(*shape) if values is None else values
        return name

    def __call__(self, operator, *inputs, **attributes):
        name, names = f"{operator}{len(self.nodes)}", []
        for value in inputs:
            if not isinstance(value, str):
                self.constants[f"c{len(self.constants)}"] = F32(value) if isinstance(value, float) else value
                value = next(reversed(self.constants))
            names.append(value)
        self.nodes.append(node(operator, names, [name], name, **attributes))
        return name

    def convolve(self, x, depth, columns, side=1, **attributes):
        weights = self.normal(columns, depth, side, side, scale=(depth * side**2) ** -0.5)
        return self("Conv", x, weights, self.normal(columns), **attributes)

    def picture(self, batch, height, length, channels):
        return self("Transpose", self.input(batch, height, length, channels), perm=[0, 3, 1, 2])

    def output_picture(self, x):
        self.outputs.append(self("Transpose", x, perm=[0, 2, 3, 1]))

    def finish(self):
        return model(self.nodes, self.feed, self.outputs, self.constants), self.feed


def winograd(seed=0, side=16, channels=64):
    """Tiles that overhang, uneven padding, a batch, channels that are no whole vectors, and a residual sum."""
    build = Builder(seed)
    x = build.picture(2, side - 1, side + 2, channels + 6)
    build.output_picture(build.convolve(x, channels + 6, channels + 11, 3, pads=[1, 0, 2, 1]))
    x = build.picture(1, side, side + 4, channels)
    build.output_picture(build("Relu", build("Add", build.convolve(x, channels, channels, 3, pads=[1] * 4), x)))
    return build.finish()


def vocoder(seed=0, length=150, channels=96):
    """Filters in one, two and three pieces, dilations, a batch, uneven and no padding, and a residual sum."""
    build = Builder(seed)

    def convolve(x, depth, columns, taps, **attributes):
        weights = build.normal(columns, depth, taps, scale=(depth * taps) ** -0.5)
        return build("Conv", x, weights, build.normal(columns), **attributes)

    x = build.input(2, channels + 6, length + 1)
    build.outputs.append(convolve(x, channels + 6, channels + 11, 11, dilations=[3], pads=[17, 2]))
    build.outputs.append(convolve(x, channels + 6, channels, 5))
    x = build.input(1, channels, length)
    inner = build("LeakyRelu", convolve(x, channels, channels, 7, pads=[3, 3]))
    build.outputs.append(build("Add", convolve(inner, channels, channels, 3, dilations=[5], pads=[5, 5]), x))
    return build.finish()


def thin(seed=0):
    """Products with one row, or with few columns."""
    build = Builder(seed)
    build.outputs.append(build("Gemm", build.input(1, 272), build.normal(272, 11, scale=0.1), build.normal(11)))
    build.outputs.append(build("MatMul", build.input(3, 520), build.normal(520, 2, scale=0.1)))
    x = build.picture(2, 5, 7, 16)
    build.output_picture(build("Sigmoid", build.convolve(x, 16, 3, 3, pads=[1, 0, 1, 2], strides=[2, 1])))
    build.output_picture(build.convolve(x, 16, 1, 2, dilations=[2, 1]))
    return build.finish()


def attention(seed=0):
    """As BERT, PyTorch's exporter and GPT-2 spell it. Keys fill more than a chunk, and some queries see none."""
    build = Builder(seed)

    def heads(positions, count, depth, order=(0, 2, 1, 3), batch=2):
        cut = build("Reshape", build.input(batch, positions, count * depth), [batch, positions, count, depth])
        return build("Transpose", cut, perm=order)

    def finish(weights, values):
        build.outputs.append(build("Transpose", build("MatMul", weights, values), perm=[0, 2, 1, 3]))

    padding = np.where(np.arange(70) < [[9], [70]], 0, np.finfo(F32).min).astype(F32).reshape(2, 1, 1, 70)
    scores = build("Div", build("MatMul", heads(70, 2, 8), heads(70, 2, 8, (0, 2, 3, 1))), 8**0.5)
    finish(build("Softmax", build("Add", scores, build.input(values=padding))), heads(70, 2, 8))

    hidden = np.where(build.random.random((5, 75)) < 0.5, 0, -np.inf).astype(F32)
    hidden[1], hidden[2, :70] = -np.inf, -np.inf
    queries, keys = build("Mul", heads(5, 3, 6), 0.6), build("Mul", heads(75, 1, 6, (0, 2, 3, 1)), 0.6)
    weights = build("Softmax", build("Add", build.input(values=hidden), build("MatMul", queries, keys)))
    finish(build("Where", build("IsNaN", weights), 0.0, weights), heads(75, 1, 15))

    scores = build("Mul", build("MatMul", build.input(2, 19, 4), build.input(2, 4, 19)), 0.5)
    weights = build("Softmax", build("Where", np.tri(19, dtype=bool), scores, -1e4))
    build.outputs.append(build("MatMul", weights, build.input(2, 19, 12)))

    weights = build("Softmax", build("MatMul", heads(1, 2, 8), heads(150, 2, 8, (0, 2, 3, 1))))  # a decoder's step
    finish(weights, heads(150, 2, 12))
    return build.finish()


def concatenations(seed=0):
    """Parts from each kind of producer, at offsets that are no whole vectors; and parts that have other readers."""
    build = Builder(seed)
    x = build.picture(2, 4, 6, 5)
    small = build("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2])
    parts = [
        build.convolve(x, 5, 18),
        x,
        build("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4),
        build("Tanh", x),
        build("Resize", small, "", np.array([1, 1, 2, 2], F32)),
    ]
    build.output_picture(build("Concat", *parts, axis=1))

    flat = [build("Transpose", build.convolve(y, 5, 8), perm=[0, 2, 3, 1]) for y in (x, small)]
    build.outputs.append(build("Concat", *(build("Reshape", y, [2, -1, 4]) for y in flat), axis=1))

    y = build.input(1, 3, 40)
    twice, shown = build("Abs", y), build("Neg", y)
    build.outputs += [build("Concat", twice, build("Slice", y, [1], [3], [1]), twice, shown, axis=1), shown]
    return build.finish()


def moves(seed=0):
    """Transposes of every form of tile, runs of moves, and a channel shuffle."""
    build = Builder(seed)
    for shape, order in [
        ((2, 3, 37), (0, 2, 1)),
        ((32, 2), (1, 0)),
        ((4, 4), (1, 0)),
        ((3, 3), (1, 0)),
        ((21, 2, 9), (2, 1, 0)),
        ((2, 16, 3, 8), (2, 0, 3, 1)),
    ]:
        build.outputs.append(build("Transpose", build.input(*shape), perm=order))
    rows = build("Slice", build.input(6, 8, 10), [7], [0], [1], [-2])
    build.outputs.append(build("Transpose", build("Slice", rows, [1], [9], [2]), perm=[0, 2, 1]))
    turned = build("Reshape", build("Transpose", build.input(6, 8, 10), perm=[2, 0, 1]), [10, 48])
    build.outputs.append(build("Transpose", turned, perm=[1, 0]))
    tangled = build("Reshape", build("Transpose", build.input(6, 8, 10), perm=[1, 0, 2]), [12, 40])
    build.outputs.append(build("Transpose", tangled, perm=[1, 0]))
    cut = build("Reshape", build.picture(1, 2, 3, 36), [1, 2, 18, 2, 3])
    build.output_picture(build("Reshape", build("Transpose", cut, perm=[0, 2, 1, 3, 4]), [1, 36, 2, 3]))
    return build.finish()


def branches(seed=0):
    """Elementwise layers that fork and meet again, and constants for a picture's three channels."""
    build = Builder(seed)
    x = build.convolve(build.picture(1, 3, 7, 3), 3, 20, 3, pads=[1] * 4)
    build.output_picture(build("Sub", build("Tanh", build("Abs", x)), build("Mul", x, x)))
    x = build("Add", build.input(2, 9, 3), build.normal(3))
    build.outputs.append(build("Where", build("Less", x, 0.0), build("Exp", x), build("Mul", x, build.normal(3))))
    return build.finish()


MODELS = (winograd, vocoder, thin, attention, concatenations, moves, branches)


def check(proto, feed, error=None, **options):
    with Executor(proto.SerializeToString(), ["GpuAcc"], **options) as executor:
        assert_same(executor.run(feed), onnx_runtime(proto, feed), **({"error": error} if error else {}))
