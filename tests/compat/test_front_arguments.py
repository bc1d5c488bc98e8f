"""The fronts take the loose arguments that the real packages take."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest
from ai_edge_litert import interpreter

import armnn_cl
from armnn_cl.compat import litert as our_litert
from armnn_cl.compat import onnxruntime as our_onnxruntime
from scripts.tflite_writer import Writer

ON_HOST, CPU, GPU = {"backends": ["CpuRef"]}, "CPUExecutionProvider", "GpuAccExecutionProvider"
MODEL = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
    scaled (float[1, 2] x, float scale, float[2] bias) => (float[1, 2] y) <float[2] bias = {1, 2}> {
        product = Mul(x, scale) y = Add(product, bias) }""").SerializeToString()
FEED = {"x": np.array([[3, 4]], np.float32), "scale": np.array(2, np.float32)}


def assert_agree(feed, *arguments):
    ours = our_onnxruntime.InferenceSession(MODEL, None, *arguments, executor_options=ON_HOST).run(None, feed)
    np.testing.assert_array_equal(
        ours, onnxruntime.InferenceSession(MODEL, None, *arguments).run(None, feed), strict=True
    )


@pytest.mark.parametrize(
    "change",
    [
        {"scale": np.full(1, 5, "f4")},
        {"scale": np.full((1, 1), 5, "f4")},
        {"scale": [5]},
        {"bias": None},
        {"other": None},
    ],
)
def test_feeds(change):
    assert_agree(FEED | change)


@pytest.mark.parametrize("change", [{"x": None}, {"scale": np.ones(2, "f4")}, {"scale": np.ones(1)}])
def test_a_feed_that_does_not_fit_is_still_refused(change):
    with pytest.raises(armnn_cl.InputError, match=repr(*change)):
        our_onnxruntime.InferenceSession(MODEL, executor_options=ON_HOST).run(None, FEED | change)


@pytest.mark.filterwarnings("ignore:Specified provider", "ignore:Duplicate provider")
@pytest.mark.parametrize(
    "arguments",
    [
        [CPU], [(CPU,)], [{CPU}], [[]], [[(CPU, {})]], [[[CPU, {}]]], [(CPU, {})], [{CPU: {}}], [[None]], [["Other"]],
        [[CPU], {"a": 1}], [[CPU], []], [[CPU], [None]], [None, [{}]],
        [["CUDAExecutionProvider", CPU], [{"device_id": 0}]],
    ],
    ids=str,
)  # fmt: skip
def test_providers(arguments):
    assert_agree(FEED, *arguments)


@pytest.mark.parametrize("arguments", [[(GPU, {"a": 1})], [{GPU: {"a": 1}}], [GPU, {"a": 1}], [[GPU, CPU], [{"a": 1}]]])
def test_options_for_gpuacc_are_never_dropped(arguments):
    with pytest.raises(armnn_cl.InputError, match="executor_options"):
        our_onnxruntime.InferenceSession(MODEL, None, *arguments)


@pytest.mark.parametrize("rows", [3, 7])
def test_resizing_computed_tensors(rows):
    writer = Writer()
    x = writer.input((1, 4), np.float32)
    inner = writer.operator("NEG", [x], [writer.tensor((1, 4), np.float32)])
    contents = writer.finish(y := writer.operator("ABS", [inner], [writer.tensor((1, 4), np.float32)]))

    def program(session):
        for index, shape in ((x, [3, 4]), (inner, [rows, 4]), (y, [rows, 4])):
            session.resize_tensor_input(index, shape)
        before = session.get_output_details()[0]["shape"].tolist()
        session.allocate_tensors()
        session.set_tensor(x, np.arange(-6, 6, dtype=np.float32).reshape(3, 4))
        session.invoke()
        return before, session.get_tensor(y).tolist()

    ours = our_litert.Interpreter(model_content=contents, executor_options=ON_HOST)
    assert program(ours) == program(interpreter.Interpreter(model_content=contents))
