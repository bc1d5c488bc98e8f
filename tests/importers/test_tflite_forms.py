"""Rarer forms of TFLite files, against LiteRT: composites, pruned channels, bit casts, int32 scales, old weights."""

import itertools

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import armnn_cl
from tests.helpers.harness import assert_same, litert
from tests.helpers.tflite_models import Model

pytestmark = pytest.mark.parametrize("backend", ["CpuRef", "GpuAcc"])


def run(contents, feed, backend, **options):
    with armnn_cl.Executor(contents, [backend], **options) as executor:
        return executor.run(feed)


def optimized(contents, feed):
    """The outputs of LiteRT's usual kernels, for what its reference kernels lack."""
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=contents, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    for tensor in interpreter.get_input_details():
        interpreter.set_tensor(tensor["index"], feed[tensor["name"]])
    interpreter.invoke()
    return {tensor["name"]: interpreter.get_tensor(tensor["index"]) for tensor in interpreter.get_output_details()}


def test_nested_composites_are_inlined(backend):
    model = Model()

    def floats(count=1):
        return [model.tensor((2, 3), np.float32) for _ in range(count)]

    with model.subgraph() as inner:
        model.graph.outputs = [model.operator("TANH", [model.input((2, 3), np.float32)], floats())]
    with model.subgraph() as outer:
        first, second = model.input((2, 3), np.float32), model.input((2, 3), np.float32)
        (bent,) = model.composite([first], floats(), inner)
        model.graph.outputs = [model.operator("SUB", [bent, second], floats(), "Sub"), bent]
    results = model.composite(
        [model.source((2, 3), np.float32), model.constant(model.draw((2, 3), "f4"))], floats(2), outer
    )
    contents = model.finish(*results, *model.composite(results[:1], floats(), inner))
    assert_same(run(contents, model.feed, backend), litert(contents, model.feed))


@pytest.mark.parametrize("subgraph", [0, 7])
def test_a_composite_needs_a_decomposition(backend, subgraph):
    model = Model()
    contents = model.finish(*model.composite([model.source((2,), "f4")], [model.tensor((2,), "f4")], subgraph))
    with pytest.raises(armnn_cl.ModelError, match=f"cannot call subgraph {subgraph}"):
        armnn_cl.check(contents, [backend])


WEIGHTS = {
    "CONV_2D": (4, 1, 1, 4),
    "DEPTHWISE_CONV_2D": (1, 2, 2, 4),
    "TRANSPOSE_CONV": (4, 2, 2, 4),
    "FULLY_CONNECTED": (4, 4),
}


@pytest.mark.parametrize("scales", [[0.01, 0, 0.03, 0.02], [0, 0, 0, 0]])
def test_a_scale_of_zero_silences_a_channel(backend, scales):
    model, results = Model(), []
    for dtype, (name, shape) in itertools.product([np.int8, np.int16][: 1 + (backend == "CpuRef")], WEIGHTS.items()):
        narrow, sides = dtype == np.int8, (1, 3, 3, 4) if "CONV" in name else (9, 4)
        source = model.source(sides, dtype, (0.125, 3 * narrow))
        weights = model.constant(model.draw(shape, np.int8, 127), None, (scales, 0, 3 * name.startswith("DEPTH")))
        bias = model.constant(model.draw(4, np.int32 if narrow else np.int64, 900), None, (np.array(scales) / 8, 0))
        results.append(model.weighted(name, source, weights, bias, model.tensor(sides, dtype, (0.7, -5 * narrow))))
    table = model.constant(model.draw((4, 5), np.int8, 127), None, (scales, 0))
    model.feed["rows"] = np.array([1, 2, 0], np.int32)
    inputs = [model.input((3,), np.int32, name="rows"), table]
    results.append(model.operator("EMBEDDING_LOOKUP", inputs, [model.tensor((3, 5), np.float32)]))
    results.append(model.operator("DEQUANTIZE", [table], [model.tensor((4, 5), np.float32)]))
    contents = model.finish(*results)
    assert_same(run(contents, model.feed, backend), litert(contents, model.feed), error=0)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_bit_casts_between_all_widths(backend, precision):
    model, results = Model(), []
    for old, new in itertools.permutations(map(np.dtype, ["u1", "i1", "i2", "u2", "f4", "i4", "u4", "i8"]), 2):
        shapes = [(3, *[parts] * (parts > 1)) for parts in (new.itemsize // old.itemsize, old.itemsize // new.itemsize)]
        results.append(model.operator("BITCAST", [model.source(shapes[0], old)], [model.tensor(shapes[1], new)]))
    contents = model.finish(*results)
    ours = run(contents, model.feed, backend, precision=precision)
    for name, right in optimized(contents, model.feed).items():
        assert (ours[name].dtype, ours[name].shape, ours[name].tobytes()) == (right.dtype, right.shape, right.tobytes())


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_bit_cast_between_other_layers(backend, precision):
    model = Model()
    model.feed["x"] = np.arange(-8, 8, dtype=np.float32).reshape(2, 8)  # halves hold these exactly
    negated = model.operator("NEG", [model.input((2, 8), "f4", name="x")], [model.tensor((2, 8), "f4")])
    bits = model.operator("BITCAST", [negated], [model.tensor((2, 8), "i4")])
    parts = [model.constant(np.ones((2, 8), "f4").view("i4")), bits]
    joined = model.operator("CONCATENATION", parts, [model.tensor((2, 16), "i4")], "Concatenation", axis=1)
    floats = model.operator("BITCAST", [joined], [model.tensor((2, 16), "f4")])
    contents = model.finish(joined, model.operator("ABS", [floats], [model.tensor((2, 16), "f4")]))
    assert_same(run(contents, model.feed, backend, precision=precision), optimized(contents, model.feed))


def test_a_widening_bit_cast_needs_the_parts_on_the_last_axis(backend):
    model = Model()
    contents = model.finish(model.operator("BITCAST", [model.source((4, 3), "u1")], [model.tensor((3,), "f4")]))
    with pytest.raises(armnn_cl.ModelError, match="the 4 parts of a Float32"):
        armnn_cl.check(contents, [backend])


def test_quantize_to_and_from_int32(backend):
    model, results = Model(), []
    for scale, zero_point in [(0.5, 0), (0.37, 5), (0.004, -3), (1 / 4096, 0), (3.3, 100), (256, 0)]:
        source = model.source((200,), np.int16, (scale, 0))
        results.append(model.operator("QUANTIZE", [source], [model.tensor((200,), np.int32, (1, zero_point))]))
        for dtype in (np.int8, np.int16):
            source = model.source((200,), np.int32, (scale, 0), most=int(1.5 * np.iinfo(dtype).max / scale) + 2)
            result = model.tensor((200,), dtype, (1, zero_point * (dtype == np.int8)))
            results.append(model.operator("QUANTIZE", [source], [result]))
    contents = model.finish(*results)
    assert_same(run(contents, model.feed, backend), litert(contents, model.feed))


def test_uint8_weights_beside_floats_are_signed(backend):
    model, results = Model(), []
    for scales in (0.01, [0.01, 0.02, 0.005, 0.03]):
        for name in ("FULLY_CONNECTED", "CONV_2D")[: 1 + np.isscalar(scales)]:  # LiteRT's convolution reads one scale
            sides = (1, 3, 3, 4) if "CONV" in name else (9, 4)
            weights = model.constant(model.draw(WEIGHTS[name], np.int8, 127).view(np.uint8), None, (scales, 0))
            source, bias = model.source(sides, np.float32), model.constant(model.draw(4, np.float32))
            results.append(model.weighted(name, source, weights, bias, model.tensor(sides, np.float32)))
        table = model.constant(model.draw((4, 5), np.uint8), None, (scales, 0))
        inputs = [model.constant([3, 0], np.int32), table]
        results.append(model.operator("EMBEDDING_LOOKUP", inputs, [model.tensor((2, 5), np.float32)]))
    contents = model.finish(*results)
    assert_same(run(contents, model.feed, backend), optimized(contents, model.feed), error=0.02)  # LiteRT rounds inputs
