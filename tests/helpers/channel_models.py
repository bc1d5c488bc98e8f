"""ONNX models whose slices, concatenations and like convolutions a GPU runs without launches of their own."""

import numpy as np

from tests.helpers.algorithm_models import F32, Builder
from tests.helpers.onnx_models import node

END = 1 << 30


def silu(build, x):
    return build("Mul", x, build("Sigmoid", x))


def split_block(seed=0):
    """A convolution's halves go into a concatenation, and one of them also through a residual branch."""
    build = Builder(seed)
    x = silu(build, build.convolve(build.picture(2, 3, 5, 4), 4, 16))
    left, right = build("Slice", x, [0], [8], [1]), build("Slice", x, [8], [16], [1])
    branch = build("Add", build.convolve(right, 8, 8, 3, pads=[1] * 4), right)
    build.output_picture(build.convolve(build("Concat", left, right, branch, axis=1), 24, 4))
    return build.finish()


def odd_slices(seed=0):
    """Overlapping ranges that cut through vectors, of a tensor that is needed whole as well."""
    build = Builder(seed)
    x = build("Neg", build.input(3, 2, 11))
    build.outputs += [x, build("Slice", x, [1], [7], [2]), build("Slice", x, [5], [END], [2])]
    return build.finish()


def towers(seed=0):
    """Two like towers on one tensor, and two convolutions of unlike widths on one of them."""
    build = Builder(seed)
    x = build.convolve(build.picture(1, 4, 5, 4), 4, 8)
    ends = []
    for _ in range(2):
        filtered = build("Conv", x, build.normal(8, 1, 3, 3), build.normal(8), group=8, pads=[1] * 4)
        ends.append(silu(build, build.convolve(silu(build, filtered), 8, 12)))
    build.output_picture(
        build("Concat", build.convolve(ends[0], 12, 4), build.convolve(ends[0], 12, 8), ends[1], axis=1)
    )
    return build.finish()


def unlike_siblings(seed=0):
    """Convolutions of one tensor that differ in a constant, an activation, or a stride."""
    build = Builder(seed)
    x = build.picture(1, 4, 4, 4)
    for floor in (0.5, 0.25):
        build.output_picture(build("Max", build.convolve(x, 4, 4), floor))
    build.output_picture(build.convolve(x, 4, 4))
    build.output_picture(build.convolve(x, 4, 4, strides=[2, 2]))
    return build.finish()


def focus(seed=0):
    """A space-to-depth that is spelled as slices."""
    build = Builder(seed)
    x = build.input(2, 3, 6, 10)
    lines = [build("Slice", x, [top], [END], [2], [2]) for top in (0, 1)]
    corners = [build("Slice", half, [left], [END], [3], [2]) for left in (0, 1) for half in lines]
    build.output_picture(build("Concat", *corners, axis=1))
    return build.finish()


def heads(seed=0):
    """Concatenations of channels at two scales, which are flattened, joined and transposed."""
    build = Builder(seed)
    flat = []
    for side in (4, 2):
        x = build.picture(1, side, side, 4)
        both = build("Concat", build.convolve(x, 4, 4), build("Sigmoid", build.convolve(x, 4, 3)), axis=1)
        flat.append(build("Reshape", both, [1, 7, -1]))
    build.outputs.append(build("Transpose", build("Concat", *flat, axis=2), perm=[0, 2, 1]))
    return build.finish()


def nested(seed=0):
    """Concatenations within others, along the same axis and along an outer one, and a transpose within one."""
    build = Builder(seed)
    x = build.input(1, 3, 5)
    inner = build("Concat", build("Abs", x), x, axis=2)
    turned = build("Transpose", build.input(1, 6, 3), perm=[0, 2, 1])
    middle = build("Concat", turned, inner, build("Neg", x), axis=2)
    build.outputs.append(build("Concat", np.ones((1, 2, 21), F32), middle, axis=1))
    return build.finish()


def copied_parts(seed=0):
    """A concatenation of inputs, which no step can store in place, and slices of it along an outer axis."""
    build = Builder(seed)
    whole = build("Concat", *(build.input(4, columns) for columns in (5, 8, 2)), axis=1)
    build.nodes.append(node("Split", [whole], ["top", "bottom"], "split", axis=0))
    build.outputs += ["top", "bottom"]
    return build.finish()


def moved_operands(seed=0):
    """A residual that is padded with more channels, and arithmetic on slices and on shuffled channels."""
    build = Builder(seed)
    x, y = build.picture(1, 3, 4, 8), build.input(4, 5, 13)
    padded = build("Pad", x, [0, 0, 0, 0, 0, 4, 0, 0], 0.5)
    build.output_picture(build("Add", build.convolve(x, 8, 12), padded))
    first, second = build("Slice", y, [0, 0], [2, 8], [0, 2]), build("Slice", y, [3, 5], [0, 13], [0, 2], [-2, 1])
    cut = build("Reshape", build.picture(1, 2, 3, 15), [1, 3, 5, 2, 3])
    build.output_picture(build("Neg", build("Reshape", build("Transpose", cut, perm=[0, 2, 1, 3, 4]), [1, 15, 2, 3])))
    build.outputs.append(build("Sub", first, second))
    return build.finish()


def shared_part(seed=0):
    """A feature map that is pooled, and concatenated with the result."""
    build = Builder(seed)
    x = build.convolve(build.picture(1, 4, 4, 4), 4, 6)
    build.output_picture(build("Concat", build("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4), x, axis=1))
    return build.finish()


def tangle(seed, length=14):
    """A random graph of slices, concatenations and twin convolutions, in which any tensor may be read many times."""
    build = Builder(seed)
    draw = build.random
    channels = {build.picture(2, 3, 4, 8): 8}
    for _ in range(length):
        names = list(channels)[-5:]
        x, kind = str(draw.choice(names)), draw.integers(5)
        if kind == 0:
            first, end = sorted(draw.choice(np.arange(0, channels[x] + 1, 1 if channels[x] % 4 else 4), 2, False))
            channels[build("Slice", x, [first], [end], [1])] = end - first
        elif kind == 1:
            parts = [str(name) for name in draw.choice(names, draw.integers(2, 4))]
            channels[build("Concat", *parts, axis=1)] = sum(map(channels.get, parts))
        elif kind == 2:
            channels[build("Neg", x)] = channels[x]
        else:
            for _ in range(2):
                weights = build.normal(channels[x], 1, 1, 1)
                y = build("Conv", x, weights, group=channels[x]) if kind == 3 else x
                channels[build.convolve(y, channels[x], 8)] = 8
    read = {name for node in build.nodes for name in node.input}
    for name in channels:
        if name not in read or draw.random() < 0.1:
            build.output_picture(name)
    return build.finish()
