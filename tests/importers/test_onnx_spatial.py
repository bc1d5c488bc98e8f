"""ONNX's convolutions, products, poolings and resizing, and the rewrites that fold into weights."""

import itertools

import numpy as np
import pytest

import armnn_cl
from tests.helpers.onnx_models import check_model, corrected_since, model, node

GPU = ("GpuAcc",)


def draw(*shape, dtype=np.float32):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(dtype)


def run(nodes, feed, constants=None, outputs=("y",), opset=19, backends=("CpuRef",)):
    """Compare with ONNX Runtime, and return the layers' types."""
    proto = model(nodes, feed, outputs, constants, opset)
    check_model(proto, feed, backends)
    return [layer.type for layer in armnn_cl.check(proto.SerializeToString(), backends).layers]


def run_one(operator, source, *constants, opset=19, outputs=("y",), backends=("CpuRef",), **attributes):
    named = {f"c{index}": value for index, value in enumerate(constants) if value is not None}
    inputs = ["x", *("" if value is None else f"c{index}" for index, value in enumerate(constants))]
    return run([node(operator, inputs, outputs, **attributes)], {"x": source}, named, outputs, opset, backends)


def work(types):
    return [name for name in types if name not in ("Transpose", "Reshape")]


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("group", [1, 2, 4])
@pytest.mark.parametrize("auto_pad", ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
def test_convolutions(rank, group, auto_pad):
    source, window = draw(2, 4, *(7, 6, 5)[:rank]), (3, 2, 4)[:rank]
    options = {"group": group, "auto_pad": auto_pad, "strides": (2, 3, 1)[:rank]}
    if auto_pad == "NOTSET":
        options |= {"pads": (1, 0, 2, 2, 1, 0)[: 2 * rank], "dilations": (2, 2, 1)[:rank]}
    types = run_one("Conv", source, draw(8, 4 // group, *window), draw(8), **options)
    assert ("DepthwiseConvolution2d" in types) == (group == 4 and rank < 3)
    run_one("ConvTranspose", source, draw(4, 3, *window), draw(3 * group), **options)


@pytest.mark.parametrize("auto_pad", ["NOTSET", "SAME_UPPER", "SAME_LOWER"])
def test_transposed_convolution_to_a_given_shape(auto_pad):
    options = {"strides": (2, 2), "output_shape": (8, 9), "auto_pad": auto_pad}
    run_one("ConvTranspose", draw(1, 2, 4, 5), draw(2, 3, 3, 4), **options)


@pytest.mark.parametrize("left", [(4,), (3, 4), (2, 1, 3, 4), pytest.param((0, 4), marks=corrected_since("refuses"))])
@pytest.mark.parametrize("right", [(4,), (4, 5), (2, 4, 5)])
def test_matrix_products_with_constants(left, right):
    assert work(run_one("MatMul", draw(*left), draw(*right))) == ["FullyConnected" if len(right) < 3 else "BatchMatMul"]


@pytest.mark.parametrize("addend", [(), (5,), (1, 5), (3, 1), (3, 5)])
def test_gemm_with_constants(addend):
    for turn_left, turn_right in itertools.product((0, 1), repeat=2):
        left, right = draw(*(3, 4)[:: 1 - 2 * turn_left]), draw(*(4, 5)[:: 1 - 2 * turn_right])
        options = {"transA": turn_left, "transB": turn_right, "alpha": 1.0 + turn_left, "beta": 0.5}
        types = run_one("Gemm", left, right, draw(*addend), **options)
        assert len(work(types)) == 1 + (addend[:1] == (3,))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (2, 5, 4, 2)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("iij,jk->k", [(3, 3, 4), (4, 2)]),
        ("ij,ij->i", [(3, 1), (3, 4)]),
        ("b,a", [(3,), (4,)]),
    ],
)
def test_einsum(equation, shapes):
    feed = {f"x{index}": draw(*shape) for index, shape in enumerate(shapes)}
    run([node("Einsum", list(feed), ["y"], equation=equation)], feed)


def pooling(rank, ceil_mode, dilation):
    options = {"kernel_shape": (3, 2, 2)[:rank], "strides": (2, 3, 2)[:rank], "ceil_mode": ceil_mode}
    options |= {"pads": (1, 0, 1, 0, 1, 1)[: 2 * rank], "dilations": [dilation] * rank}
    return draw(2, 3, *(9, 8, 7)[:rank]), options


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("ceil_mode", [0, 1])
@pytest.mark.parametrize("dilation", [1, 2])
def test_pooling(rank, ceil_mode, dilation):
    source, options = pooling(rank, ceil_mode, dilation)
    run_one("MaxPool", source, **options)
    run_one("MaxPool", (source * 4).astype(np.int8), outputs=("y", "i"), storage_order=ceil_mode, **options)
    run_one("LpPool", source, p=3, **options)
    run_one("AveragePool", source, **options)


@corrected_since("miscounts the padding")
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(("ceil_mode", "dilation"), [(0, 1), (1, 1), (0, 2)])
def test_an_average_that_counts_its_padding(rank, ceil_mode, dilation):
    source, options = pooling(rank, ceil_mode, dilation)
    run_one("AveragePool", source, count_include_pad=1, **options)


def test_global_lp_pool():
    run_one("GlobalLpPool", draw(2, 3, 4, 5), p=3)


TRANSFORMATIONS = ["asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners", "half_pixel_symmetric"]
TIES_DOWN = pytest.param("round_prefer_floor", marks=corrected_since("breaks some ties upwards"))


@pytest.mark.parametrize("transformation", TRANSFORMATIONS)
@pytest.mark.parametrize("mode", ["floor", "ceil", TIES_DOWN, "round_prefer_ceil", "linear", "cubic"])
def test_resize(transformation, mode):
    options = {"mode": mode} if mode in ("linear", "cubic") else {"nearest_mode": mode}
    options["coordinate_transformation_mode"] = transformation
    for scales in (2, 2), (0.7, 1.6), (3, 0.5), (1.3, 0.3):
        run_one("Resize", draw(1, 2, 20, 6), None, np.float32([1, 1, *scales]), **options)
    run_one("Resize", draw(1, 2, 10, 6), None, None, np.int64([1, 2, 1, 11]), **options)


@pytest.mark.parametrize(
    ("mode", "transformation"), [("nearest", "asymmetric"), *(("linear", name) for name in TRANSFORMATIONS[:4])]
)
def test_resizing_as_exporters_write_it_is_one_layer_on_the_gpu(mode, transformation):
    options = {"mode": mode, "nearest_mode": "floor", "coordinate_transformation_mode": transformation}
    types = run_one("Resize", draw(1, 3, 5, 6), None, np.float32([1, 1, 2, 4]), backends=GPU, **options)
    assert work(types) == ["Resize"]


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resizing_in_old_opsets(mode):
    source = draw(1, 2, 5, 6)
    run_one("Upsample", source, opset=7, mode=mode, scales=[1.0, 1.0, 2.0, 1.5])
    run_one("Upsample", source, np.float32([1, 1, 2.5, 3]), opset=9, mode=mode)
    run_one("Resize", source, np.float32([1, 1, 0.6, 1.7]), opset=10, mode=mode)


def test_gathering_forms_run_on_the_gpu():
    source = draw(1, 2, 5, 6)
    run_one("Resize", source, None, np.float32([1, 1, 0.6, 2]), mode="cubic", antialias=1, backends=GPU)
    run_one("MaxPool", source, kernel_shape=(2, 2), dilations=(2, 1), backends=GPU)


@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("corners", [0, 1])
def test_grid_sample(mode, padding, corners):
    options = {"mode": mode, "padding_mode": padding, "align_corners": corners}
    run_one("GridSample", draw(2, 3, 4, 5), 3 * draw(2, 6, 7, 2), opset=20, **options)


@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize(("mode", "samples"), [("avg", 0), ("avg", 2), ("max", 2)])
def test_roi_align(opset, mode, samples):
    boxes = np.float32([[1, 2, 11, 9], [-6, -3, 30, 7], [4, 4, 4.5, 4]])
    options = {"mode": mode, "sampling_ratio": samples, "spatial_scale": 0.5, "output_height": 2, "output_width": 3}
    run_one("RoiAlign", draw(2, 3, 7, 8), boxes, np.int64([1, 0, 1]), opset=opset, **options)


def test_col2im_sums_overlapping_blocks():
    options = {"pads": (1, 0, 0, 1), "strides": (1, 2), "dilations": (2, 1)}
    run_one("Col2Im", draw(2, 18, 12), np.int64([5, 6]), np.int64([2, 3]), **options)


STATISTICS = {"gamma": draw(4), "beta": draw(4)[::-1], "mean": draw(4) / 2, "variance": draw(4) + 2}


def normalize(source, result):
    return node("BatchNormalization", [source, *STATISTICS], [result])


@pytest.mark.parametrize(
    ("operator", "weights", "group"),
    [("Conv", (4, 4, 3, 3), 1), ("Conv", (4, 1, 3, 3), 4), ("Conv", (4, 2, 3), 2), ("Conv", (4, 4, 2, 2, 2), 1),
     ("ConvTranspose", (4, 2, 2, 2), 2)],
)  # fmt: skip
def test_what_is_linear_in_each_channel_folds_into_the_weights(operator, weights, group):
    rank = len(weights) - 2
    nodes = [
        node(operator, ["x", "w"], ["a"], group=group),
        normalize("a", "b"),
        node("Mul", ["k", "b"], ["c"]),
        node("Sub", ["c", "k"], ["d"]),
        node("Div", ["d", "two"], ["e"]),
        node("Add", ["e", "k"], ["y"]),
    ]
    constants = STATISTICS | {"w": draw(*weights), "k": draw(4, *[1] * rank), "two": np.float32(2)}
    assert len(work(run(nodes, {"x": draw(2, 4, *[5] * rank)}, constants))) == 1


@pytest.mark.parametrize(
    ("operator", "inputs", "constant", "outputs"),
    [
        ("Mul", "ak", draw(4), "y"),  # along the width
        ("Add", "ak", draw(2, 4, 1, 1), "y"),
        ("Sub", "ka", draw(4, 1, 1), "y"),
        ("Div", "ka", draw(4, 1, 1), "y"),
        ("Div", "ak", np.float32(0), "y"),
        ("Mul", "ak", draw(4, 1, 1), "ya"),
    ],
)
def test_other_arithmetic_stays(operator, inputs, constant, outputs):
    nodes = [node("Conv", ["x", "w"], ["a"]), node(operator, list(inputs), ["y"])]
    types = run(nodes, {"x": draw(1, 4, 4, 4)}, {"w": draw(4, 4, 1, 1), "k": constant}, outputs)
    assert work(types) == ["Convolution2d", "ElementwiseBinary"]


def test_batch_normalization_does_not_fold_through_an_activation():
    nodes = [node("Conv", ["x", "w"], ["a"]), node("Relu", ["a"], ["b"]), normalize("b", "y")]
    assert "BatchNormalization" in run(nodes, {"x": draw(1, 4, 4, 4)}, STATISTICS | {"w": draw(4, 4, 1, 1)})


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize(
    ("mode", "value", "channels", "folds"),
    [("constant", 0, 0, True), ("constant", 1, 0, False), ("reflect", 0, 0, False), ("constant", 0, 1, False)],
)
def test_only_spatial_zero_padding_folds(rank, mode, value, channels, folds):
    nodes = [node("Pad", ["x", "p", "v"], ["a"], mode=mode), node("Conv", ["a", "w"], ["y"], pads=[1] * 2 * rank)]
    pads = np.int64([0, channels, *(1, 0, 2)[:rank], 0, 0, *(2, 1, 0)[:rank]])
    constants = {"p": pads, "v": np.float32(value), "w": draw(4, 3 + channels, *[3] * rank)}
    assert ("Pad" not in run(nodes, {"x": draw(1, 3, *[5] * rank)}, constants)) == folds
