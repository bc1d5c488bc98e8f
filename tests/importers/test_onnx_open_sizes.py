"""One plan serves an operator at every size, whether the inputs' shapes or their data give it."""

import numpy as np
import pytest

from tests.helpers.onnx_models import node
from tests.helpers.open_sizes import later_compilations, open_model

RANDOM = np.random.default_rng(0)
# The first has equal sides and a batch of one, so that a guard on such a coincidence fails the others.
SHAPES = (1, 3, 6, 6), (2, 3, 7, 10), (3, 3, 12, 5), (1, 3, 9, 8)
WINDOW = {"kernel_shape": [3, 2], "strides": [2, 3]}
KERNEL = {"w": RANDOM.normal(size=(3, 3, 3, 2)).astype(np.float32)}


def case(name, inputs=None, outputs=("y",), constants=None, label="", **attributes):
    """`inputs` makes the data behind the picture from its shape."""
    label = label or "-".join(str(value) for value in attributes.values() if isinstance(value, str | int))
    return pytest.param(name, inputs or (lambda shape: []), outputs, constants or {}, attributes, id=f"{name}-{label}")


def indices(shape):
    return RANDOM.permuted(np.broadcast_to(np.arange(shape[3]), shape), axis=3)[:, :, :6, :3]


CASES = [
    *(case("Conv", constants=KERNEL, auto_pad=mode, **WINDOW) for mode in ("SAME_UPPER", "SAME_LOWER")),
    case("ConvTranspose", constants=KERNEL, auto_pad="SAME_UPPER", strides=[2, 2]),
    *(case(name, ceil_mode=1, **WINDOW) for name in ("MaxPool", "AveragePool", "LpPool")),
    *(case(name, auto_pad="SAME_UPPER", kernel_shape=[3, 3], strides=[2, 2]) for name in ("MaxPool", "AveragePool")),
    *(case("MaxPool", outputs=("y", "at"), storage_order=x, pads=[1, 1, 0, 1], **WINDOW) for x in (0, 1)),
    *(case("AveragePool", count_include_pad=x, dilations=[2, 1], pads=[1, 1, 0, 1], **WINDOW) for x in (0, 1)),
    *(
        case("Pad", lambda shape: [np.int64([0, 0, shape[0], 2, 0, 0, shape[2] % 3, shape[3] % 4])], mode=mode)
        for mode in ("constant", "reflect", "edge", "wrap")
    ),
    case("Pad", lambda shape: [np.int64([0, 0, -shape[0], 2, 0, 0, 1, -1])], label="cutting"),
    case("Split", lambda shape: [np.int64([3, shape[3] - 3])], ("y", "z"), axis=3),
    case("TopK", lambda shape: [np.int64([shape[0]])], ("y", "at")),
    case("Tile", lambda shape: [np.int64([1, 2, shape[0], 1])]),
    case("Gather", constants={"last": np.int64(-1)}, axis=0),
    case("GatherElements", lambda shape: [indices(shape)], axis=3),
    case("ScatterElements", lambda shape: [indices(shape), np.float32(indices(shape))], axis=3),
    case("CumSum", constants={"axis": np.int64(2)}),
    case("ArgMax", select_last_index=1, axis=3),
    case("Einsum", lambda shape: [np.ones(shape, np.float32)], equation="bcik,bcjk->bij"),
    case("Dropout", outputs=("y", "mask")),
    case("MeanVarianceNormalization"),
    case("Celu"),
]


@pytest.mark.parametrize(("name", "inputs", "outputs", "constants", "attributes"), CASES)
def test_pictures(name, inputs, outputs, constants, attributes):
    feeds = [
        {f"x{number}": x for number, x in enumerate([RANDOM.normal(size=shape).astype(np.float32), *inputs(shape)])}
        for shape in SHAPES
    ]
    nodes = [node(name, [*feeds[0], *constants], outputs, **attributes)]
    assert later_compilations(open_model(nodes, feeds[0], outputs, constants, 19, fixed_axes=[1]), feeds) == 0


@pytest.mark.parametrize(
    ("name", "inputs", "attributes"),
    [
        ("Range", lambda n: [np.float32(n / 4), np.float32(3 * n), np.float32(1 / n)], {}),
        ("Range", lambda n: [np.int32(3 * n), np.int32(-n), np.int32(1 - n)], {}),
        ("OneHot", lambda n: [np.arange(-1, n), np.int64(n), np.float32([2, 5])], {}),
        ("EyeLike", lambda n: [np.zeros((n, 4), np.float32)], {"k": 1}),
        ("Einsum", lambda n: [np.float32(RANDOM.normal(size=(n, n)))], {"equation": "ii->i"}),
        ("ReverseSequence", lambda n: [np.float32(RANDOM.normal(size=(n, 2))), np.int64([n, 1])], {}),
        ("STFT", lambda n: [np.float32(RANDOM.normal(size=(1, 9 * n, 1))), np.int64(n), np.ones(8, np.float32)], {}),
        ("Col2Im", lambda n: [np.ones((1, 4, 2 * n - 2), np.float32), np.int64([n, 3]), np.int64([2, 2])], {}),
    ],
)
def test_lengths(name, inputs, attributes):
    feeds = [{f"x{number}": np.asarray(x) for number, x in enumerate(inputs(n))} for n in (4, 2, 8, 5)]
    assert later_compilations(open_model([node(name, list(feeds[0]), ["y"], **attributes)], feeds[0]), feeds) == 0


def test_a_dynamically_quantized_convolution():
    feeds = [{"x": RANDOM.normal(size=shape).astype(np.float32)} for shape in SHAPES]
    nodes = [
        node("DynamicQuantizeLinear", ["x"], ["bytes", "scale", "zero"]),
        node("ConvInteger", ["bytes", "w", "zero"], ["y"], auto_pad="SAME_UPPER", strides=[2, 2]),
    ]
    weights = {"w": RANDOM.integers(0, 255, (4, 3, 3, 3), np.uint8)}
    assert later_compilations(open_model(nodes, feeds[0], constants=weights, fixed_axes=[1]), feeds) == 0
