"""Layers with weights or windows, where LiteRT's reference kernels cannot give the answer."""

import itertools
import struct

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from flatbuffers import flexbuffers

import armnn_cl
from armnn_cl import DataType, Quantization, layers
from armnn_cl.ir.rounding import dequantize, quantize
from armnn_cl.placement.policy import BACKENDS
from tests.helpers.cases.drawing import F32, Draw
from tests.helpers.harness import HALF_ERROR, difference
from tests.helpers.samples.sampling import Sample, draw_sample, merged

TYPES = [DataType.Float32, DataType.Float16, DataType.QAsymmU8, DataType.QSymmS16]


def run(sample, backend="CpuRef", **options):
    network, feed = merged([sample])
    with armnn_cl.Executor(network, [backend], **options) as executor:
        return executor.run(feed)["0.0"]


def assert_definition(layer_type, data_type, operation, definition):
    """CpuRef against `definition(layer, result shape, *inputs)`, which works on real numbers."""
    for seed in range(4):
        sample = draw_sample(layer_type, data_type, operation, seed)
        node = sample.node
        inputs = [dequantize(sample.feed.get(x.name, x.value), x).astype(np.float64) for x in node.inputs]
        if node.output.quantized and len(inputs) == 3:
            inputs[2] *= node.inputs[0].quantization.scale * np.array(node.inputs[1].quantization.scales)
        right = quantize(np.clip(definition(node.layer, node.output.shape, *inputs), *node.layer.clamp), node.output)
        steps = 2 if data_type == DataType.QSymmS16 else 1  # its multiplier has only 15 bits
        assert not difference(run(sample), right, steps, HALF_ERROR if right.dtype == np.float16 else 1e-5), node.layer


def convolved(layer, shape, source, weights, bias=0):
    transposed, result = type(layer).__name__.startswith("Transpose"), np.zeros(shape)
    if weights.ndim == 5:
        weights = np.moveaxis(weights, 3 if transposed else 4, 0)
    sparse, dense = (source, result) if transposed else (result, source)
    before = np.array(layer.padding)[:, 0]
    for place, tap in itertools.product(np.ndindex(sparse.shape[1:-1]), np.ndindex(weights.shape[1:-1])):
        other = np.multiply(place, layer.stride) + np.multiply(tap, layer.dilation) - before
        if np.all((other >= 0) & (other < dense.shape[1:-1])):
            read, written = (place, other) if transposed else (other, place)
            inputs = source[(slice(None), *read)].reshape(len(source), layer.groups, -1)
            filters = weights[(slice(None), *tap)].reshape(layer.groups, -1, weights.shape[-1])
            result[(slice(None), *written)] += np.einsum("ngi,goi->ngo", inputs, filters).reshape(len(source), -1)
    return result + bias


def pooled(layer, shape, source):
    result, padding, sides = np.zeros(shape), np.array(layer.padding), np.array(source.shape[1:-1])
    steps = (sides + padding.sum(1) - layer.window) / layer.stride
    counts = (np.ceil(steps) if layer.ceil_mode else np.floor(steps)) + 1
    assert shape[1:-1] == tuple(counts - ((counts - 1) * layer.stride >= sides + padding[:, 0]))
    for place in np.ndindex(shape[1:-1]):
        start = np.multiply(place, layer.stride) - padding[:, 0]
        end = np.minimum(start + layer.window, sides + padding[:, 1])
        values = source[(slice(None), *map(slice, np.maximum(start, 0), end))].reshape(shape[0], -1, shape[-1])
        count = np.prod(end - start) if layer.count_padding else values.shape[1]
        answers = {"Max": values.max(1), "Average": values.sum(1) / count, "L2": np.sqrt((values**2).sum(1) / count)}
        result[(slice(None), *place)] = answers[layer.operation]
    return result


def multiplied(layer, shape, left, right, bias=0):
    formula = f"...{'ki' if layer.transpose_input else 'ik'},...{'jk' if layer.transpose_weights else 'kj'}->...ij"
    return np.einsum(formula, left, right) + bias


@pytest.mark.parametrize("data_type", TYPES, ids=str)
@pytest.mark.parametrize("layer_type", ["Convolution2d", "Convolution3d", "TransposeConvolution2d"])
def test_convolutions_follow_their_definition(layer_type, data_type):
    assert_definition(layer_type, data_type, None, convolved)


@pytest.mark.parametrize("data_type", TYPES, ids=str)
@pytest.mark.parametrize("operation", ["Max", "Average", "L2"])
@pytest.mark.parametrize("layer_type", ["Pooling2d", "Pooling3d"])
def test_pooling_follows_its_definition(layer_type, operation, data_type):
    assert_definition(layer_type, data_type, operation, pooled)


@pytest.mark.parametrize("data_type", TYPES, ids=str)
def test_matrix_products_follow_their_definition(data_type):
    assert_definition("BatchMatMul", data_type, None, multiplied)


@pytest.mark.parametrize("backend", BACKENDS)
def test_resize_brings_values_to_the_scale_of_its_result(backend):
    sample = Sample("Resize", 0)
    source = sample.source((1, 1, 2, 1), DataType.QAsymmS8, Quantization(0.5, -10), [[[[-10], [30]]]])
    result = sample.info((), DataType.QAsymmS8, Quantization(0.25, 5))
    sample.apply(layers.Resize(size=(1, 3), align_corners=True), source, result=result)
    assert run(sample, backend).ravel().tolist() == [5, 45, 85]


@pytest.mark.parametrize("backend", BACKENDS)
def test_sums_and_squares_of_halves_do_not_overflow(backend):
    pool, product = Sample("Pooling2d", 0), Sample("BatchMatMul", 0)
    shape = (1, 4, 4, 4)
    source = pool.source(shape, DataType.Float16, values=np.full(shape, 30000))
    pool.apply(layers.Pooling2d(operation="L2", window=(4, 4)), source)
    left = product.source((1, 5), DataType.Float16, values=[[512, 512, -512, -512, 1]])
    product.apply(layers.BatchMatMul(), left, product.source((5, 1), DataType.Float16, values=np.full((5, 1), 512)))
    assert run(pool, backend, precision="fp16").ravel().tolist() == [30000] * 4
    assert run(product, backend, precision="fp16").item() == 512


@pytest.mark.parametrize("data_type", [DataType.Float32, DataType.QAsymmS8], ids=str)
@pytest.mark.parametrize(
    ("layer", "shapes", "result"),
    [
        (layers.BatchMatMul(), [(2, 3), (3, 0)], (2, 0)),
        (layers.BatchMatMul(), [(2, 0), (0, 3)], (2, 3)),
        (layers.DepthwiseConvolution2d(), [(0, 3, 3, 2), (1, 2, 2, 2)], (0, 2, 2, 2)),
        (layers.Pooling2d(operation="Average", window=(2, 2)), [(0, 3, 3, 2)], (0, 2, 2, 2)),
    ],
)
def test_empty_tensors(layer, shapes, result, data_type):
    sample = Sample(type(layer).__name__, 0)
    sample.apply(layer, *(sample.source(shape, data_type) for shape in shapes))
    assert not difference(run(sample), quantize(np.zeros(result), sample.node.output))


def test_an_output_shape_must_go_with_the_input():
    draw = Draw()
    inputs = [draw.integers([1, 9, 8, 1]), draw.constant(np.ones((1, 2, 2, 1)), F32), draw.source((1, 4, 4, 1), F32)]
    result = draw.operator("TRANSPOSE_CONV", inputs, [draw.result(F32)], "TransposeConv", strideH=2, strideW=2)
    with pytest.raises(armnn_cl.ModelError, match="does not go with"):
        armnn_cl.check(draw.finish(result), target="generic")


def test_one_tensor_is_both_sides_of_a_product():
    sample = Sample("BatchMatMul", 0)
    source = sample.source((2, 7, 12), DataType.Float32)
    sample.apply(layers.BatchMatMul(transpose_weights=True), source, source)
    assert not difference(run(sample, "GpuAcc"), np.einsum("bik,bjk->bij", sample.feed["x0"], sample.feed["x0"]))


@pytest.mark.parametrize(("scheme", "window", "size"), [(1, (2, 3), (8, 9)), (1, (4, 5), (8, 9)), (2, (3, 4), (9, 10))])
def test_mediapipes_transposed_convolution_matches_xnnpack(scheme, window, size):
    draw, stride = Draw(), (2, 3)
    source = draw.source((1, 4, 3, 5), F32)
    inputs = [source, *(draw.constant(draw.values(shape, F32)) for shape in ((2, *window, 5), 2))]
    options = struct.pack("<3i", scheme, stride[1], stride[0])
    result = draw.operator("Convolution2DTransposeBias", inputs, [draw.tensor((1, *size, 2), F32)], options)
    contents = draw.finish(result)
    interpreter = Interpreter(model_content=contents)
    interpreter.allocate_tensors()
    interpreter.set_tensor(source, *draw.feed.values())
    interpreter.invoke()
    (ours,) = armnn_cl.Executor(contents, ["CpuRef"]).run(draw.feed).values()
    assert not difference(ours, interpreter.get_tensor(result))


@pytest.mark.parametrize(("name", "operation"), [("MaxPool3D", "Max"), ("AveragePool3D", "Average")])
def test_custom_3d_pooling(name, operation):
    draw = Draw()
    options = {"ksize": [1, 2, 3, 1, 1], "strides": [1, 1, 2, 3, 1], "padding": "SAME", "data_format": "NDHWC"}
    source = draw.source((1, 3, 5, 4, 2), F32)
    result = draw.operator(name, [source], [draw.result(F32)], bytes(flexbuffers.Dumps(options)))
    (ours,) = armnn_cl.Executor(draw.finish(result), ["CpuRef"]).run(draw.feed).values()
    layer = layers.Pooling3d(operation=operation, window=(2, 3, 1), stride=(1, 2, 3), padding=((0, 1), (1, 1), (0, 0)))
    assert not difference(ours, pooled(layer, (1, 3, 3, 2, 2), *draw.feed.values()).astype(F32))


@pytest.mark.parametrize(
    ("layer", "shapes", "problem"),
    [
        (layers.BatchMatMul(), [(2, 3), (4, 2)], "have 3 elements"),
        (layers.BatchMatMul(), [(2, 1, 3), (3, 3, 1)], "do not broadcast"),
        (layers.BatchMatMul(), [(3,), (3, 1)], "rank 2 or more"),
        (layers.Convolution3d(), [(1, 2, 2, 3), (1, 1, 1, 3, 2)], "must have rank 5"),
        (layers.Convolution3d(stride=(1, 1)), [(1, 2, 2, 2, 3), (1, 1, 1, 3, 2)], "3 positive numbers"),
        (layers.TransposeConvolution2d(), [(1, 2, 2, 3), (3, 1, 1, 2)], "the weights need 2"),
        (layers.TransposeConvolution2d(padding=((1, 1), (0, 0))), [(1, 2, 2, 3), (2, 1, 1, 3)], r"size is \(0, 2\)"),
        (layers.Pooling3d(window=(3, 1, 1)), [(1, 2, 2, 2, 1)], "does not fit"),
    ],
)
def test_invalid_layers_are_rejected(layer, shapes, problem):
    sample = Sample(type(layer).__name__, 0)
    with pytest.raises(armnn_cl.ModelError, match=problem):
        sample.apply(layer, *(sample.source(shape, DataType.Float32) for shape in shapes))
