"""ONNX models whose tensors are bytes or halves, where a step of rounding or a lost bit shows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armnn_cl import Executor, layers, load
from tests.helpers.onnx_models import check_model, model, node, onnx_runtime

BOTH = pytest.mark.parametrize("backend", ["CpuRef", "GpuAcc"])
FORMS = [(2, [0, 1]), (3, [1, 2]), (3, [0, 1, 2]), (4, [2, 3]), (4, [1, 2]), (5, [2, 3, 4])]  # ranks and their axes
TRANSFORMATIONS = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric"]


def patchy(shape, dtype, seed=0):
    """Noise with a flat part, where a sum that falls just short of the value loses a whole step."""
    limits, random = np.iinfo(dtype), np.random.default_rng(seed)
    values = random.integers(max(limits.min, -999), min(limits.max, 999), shape, dtype, True)
    values.ravel()[: values.size // 2] = min(limits.max, 999)
    return values


def check_resize(x, axes, factors, backend="CpuRef", **attributes):
    scales = np.ones(x.ndim, np.float32)
    scales[axes] = factors[: len(axes)]
    resize = node("Resize", ["x", "", "scales"], ["y"], **{"mode": "linear"} | attributes)
    check_model(model([resize], {"x": x}, constants={"scales": scales}, opset=19), {"x": x}, [backend])


@given(
    st.sampled_from(FORMS),
    st.sampled_from([np.uint8, np.int8, np.int32]),
    st.lists(st.sampled_from([0.45, 0.6, 1.3, 1.7, 2, 3]), min_size=3, max_size=3),
    st.sampled_from(TRANSFORMATIONS),
    st.integers(0, 99),
)
@settings(max_examples=150)
def test_a_linear_resize_of_integers_is_exact(form, dtype, factors, transformation, seed):
    x = patchy((2, 5, 6, 7, 9)[-form[0] :], dtype, seed)
    check_resize(x, form[1], factors, coordinate_transformation_mode=transformation)


@pytest.mark.parametrize(("axes", "dtype"), [([2, 3], np.uint8), ([1, 2], np.int8), ([1, 2], np.int32)])
def test_a_linear_resize_of_integers_is_exact_on_the_device(axes, dtype):
    check_resize(patchy((2, 9, 13, 11), dtype), axes, [1.7, 0.6], "GpuAcc")


@BOTH
def test_an_antialiased_resize_of_bytes_rounds_after_each_axis(backend):
    check_resize(patchy((2, 3, 8, 12), np.uint8), [2, 3], [2, 2], backend, antialias=1)


def dynamically_quantized(x, **attributes):
    nodes = [
        node("DynamicQuantizeLinear", ["x"], ["q", "scale", "zero"]),
        node("ConvInteger", ["q", "w", "zero", "w_zero"], ["y"], **attributes),
    ]
    weights = patchy((4, x.shape[1] // attributes.get("group", 1), *[3] * (x.ndim - 2)), np.uint8)
    return model(nodes, {"x": x}, constants={"w": weights, "w_zero": np.uint8(120)})


@BOTH
@pytest.mark.parametrize(
    "attributes",
    [{"pads": [1, 0, 2, 1], "dilations": [2, 1]}, {"auto_pad": "SAME_LOWER", "strides": [2, 2], "group": 4}],
)
def test_a_convolution_pads_with_its_computed_zero_point(attributes, backend):
    x = np.random.default_rng(0).standard_normal((2, 4, 7, 6), np.float32)
    check_model(dynamically_quantized(x, **attributes), {"x": x}, [backend])


def test_a_computed_zero_point_costs_no_convolution_of_a_whole_picture():
    proto = dynamically_quantized(np.zeros((1, 64, 512, 512), np.float32), pads=[1, 1, 1, 1])
    network = load(proto.SerializeToString())
    (convolution,) = (x for x in network.nodes if isinstance(x.layer, layers.Convolution2d))
    assert convolution.inputs[1].value is not None
    assert max(tensor.nbytes for x in network.nodes for tensor in x.inputs if tensor.value is not None) < 2**19


def halves(*shape, times=1.0):
    return (np.random.default_rng(shape).standard_normal(shape) * times).astype(np.float16)


def assert_close_in_each_channel(proto, x, backend):
    ours = Executor(proto.SerializeToString(), [backend]).run(x)["y"].astype(float)
    right = onnx_runtime(proto, {"x": x})["y"].astype(float)
    assert np.all(np.abs(ours - right) <= 3e-3 * np.abs(right).max(0))


@BOTH
@pytest.mark.parametrize(("size", "factor"), [(2e-3, 1e-4), (300, 500)], ids=["underflow", "overflow"])
def test_a_factor_does_not_take_float16_weights_out_of_range(size, factor, backend):
    x, nodes = halves(16, 8, times=4 / size), [node("MatMul", ["x", "w"], ["p"]), node("Mul", ["p", "k"], ["y"])]
    constants = {"w": halves(8, 4, times=size), "k": np.float16([1, factor, 1, 1])}
    assert_close_in_each_channel(model(nodes, {"x": x}, constants=constants), x, backend)


@pytest.mark.parametrize(("factor", "count"), [(4, 1), (0.3, 2)])
def test_only_a_factor_that_loses_no_bit_folds_into_float16_weights(factor, count):
    nodes = [node("MatMul", ["x", "w"], ["p"]), node("Mul", ["p", "k"], ["y"])]
    proto = model(nodes, {"x": halves(2, 8)}, constants={"w": halves(8, 4), "k": np.float16(factor)})
    assert len(load(proto.SerializeToString()).nodes) == count


@BOTH
def test_the_factor_of_a_float16_gemm_keeps_its_range(backend):
    x, constants = halves(16, 8, times=3000), {"w": halves(8, 4, times=3000)}
    proto = model([node("Gemm", ["x", "w"], ["y"], alpha=1e-8)], {"x": x}, constants=constants)
    ours = Executor(proto.SerializeToString(), [backend]).run(x)["y"]
    np.testing.assert_allclose(ours, x.astype(float) @ constants["w"].astype(float) * 1e-8, 2e-3, 1e-5)
