"""armnn_cl.compat.onnxruntime against ONNX Runtime's own InferenceSession."""

import numpy as np
import onnx
import onnxruntime as real
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper

import armnn_cl
import armnn_cl.compat.onnxruntime as ort
from tests.helpers.harness import difference, python, shared
from tests.helpers.onnx_models import model, node, value_info

ROW = np.array([[1, 2, 3]], np.float32)
ON_HOST = {"backends": ["CpuRef"]}
CPU = "CPUExecutionProvider"
METADATA = ["producer_name", "graph_name", "domain", "description", "graph_description", "version"]


def both(source, *arguments):
    return ort.InferenceSession(source, *arguments, executor_options=ON_HOST), real.InferenceSession(source, *arguments)


def adder():
    """Its initializers are inputs too, and its outputs are not described."""
    nodes = [
        node("Add", ["x", "offset"], ["shifted"]),
        node("Mul", ["shifted", "scale"], ["y"]),
        node("Shape", ["y"], ["shape"]),
        node("NonZero", ["y"], ["places"]),
    ]
    proto = model(nodes, {"x": ROW}, ["y", "shape", "places"], {"offset": ROW, "scale": ROW}, open_axes=[0])
    proto.graph.input.extend([value_info("offset", ROW), value_info("scale", ROW)])
    return proto


def described(session):
    sides = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    metadata = [getattr(session.get_modelmeta(), name) for name in (*METADATA, "custom_metadata_map")]
    return [[(x.name, x.type, x.shape, str(x)) for x in side] for side in sides], metadata


def assert_runs_alike(pair, names, feed):
    ours, right = (session.run(names, feed) for session in pair)
    assert type(ours) is list and not any(difference(*arrays) for arrays in zip(ours, right, strict=True))


def test_descriptions():
    proto = adder()
    ours, right = map(described, both(proto.SerializeToString()))
    assert ours == right
    assert [output[2] for output in ours[0][1]] == [["size0", 3], [2], [2, None]]
    proto.producer_name, proto.domain, proto.doc_string, proto.graph.doc_string, proto.model_version = *"abcd", 7
    helper.set_model_props(proto, {"character": "a\n字\n \n"})
    proto.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["rows", "columns"]))
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1
    ours, right = map(described, both(proto.SerializeToString()))
    assert ours == right


def test_the_names_of_types():
    feed = {name: np.ones((), name) for name in ("f2", "f4", "f8", "i1", "u1", "i2", "i4", "u4", "i8", "bool")}
    proto = model([node("Identity", [name], [f"{name}_out"]) for name in feed], feed, [f"{x}_out" for x in feed])
    pair = both(proto.SerializeToString())
    assert described(pair[0]) == described(pair[1])
    assert_runs_alike(pair, None, feed)


@pytest.mark.parametrize("name", ["mnist", "silero_vad"])
def test_descriptions_of_public_models(name):
    ours, right = map(described, both(shared(f"models/{name}.onnx")))
    assert ours == right


@pytest.fixture(scope="module")
def pair():
    return both(adder().SerializeToString())


@settings(max_examples=25)
@given(
    st.none() | st.lists(st.sampled_from(["y", "shape", "places"]), max_size=4),
    st.sets(st.sampled_from(["offset", "scale"])),
    st.lists(st.lists(st.integers(-3, 3), min_size=3, max_size=3), min_size=1, max_size=3),
    st.booleans(),
)
def test_runs(pair, names, overridden, rows, as_list):
    feed = {"x": rows if as_list else np.array(rows, np.float32)}
    assert_runs_alike(pair, names, feed | dict.fromkeys(overridden, np.array(rows[:1], np.float32)))


def test_external_data_stays_within_reach(tmp_path, monkeypatch):
    onnx.save(adder(), tmp_path / "adder.onnx", save_as_external_data=True, size_threshold=0)
    monkeypatch.chdir(tmp_path)
    pair = both("adder.onnx")
    monkeypatch.chdir(tmp_path.parent)
    assert_runs_alike(pair, None, {"x": ROW})
    assert_runs_alike(pair, None, {"x": ROW, "scale": -ROW})


def terminating():
    options = real.RunOptions()
    options.terminate = True
    return options


def load(session, *arguments):
    return type(session)(adder().SerializeToString(), None, *arguments, enable_fallback=False)


@pytest.mark.parametrize(
    ("program", "words"),
    [
        (lambda x: x.run(None, {}), r"\['x'\] are missing"),
        (lambda x: x.run(["x"], {"x": ROW}), "no output 'x'"),
        (lambda x: x.run("y", {"x": ROW}), "list of names"),
        (lambda x: x.run(None, {"x": ROW, "other": ROW}), "no input 'other'"),
        (lambda x: x.run(None, {"x": ROW[0]}), r"shape \(3,\)"),
        (lambda x: x.run(None, {"x": ROW.astype(float)}), "float64"),
        (lambda x: x.run(None, {"x": ROW, "scale": ROW.T}), "'scale'"),
        (lambda x: x.run(None, {"x": ROW}, terminating()), "terminate"),
        (lambda x: type(x)("missing.onnx"), "missing.onnx"),
        (lambda x: type(x)(b"no model at all"), "not a"),
        (lambda x: type(x)(adder()), "path or bytes"),
        (lambda x: load(x, [CPU], [{}, {}]), "2 provider_options"),
        (lambda x: load(x, [(CPU, "fast")]), "dict of options"),
        (lambda x: load(x, [(CPU, {})], [{}]), "dict of options"),
        (lambda x: load(x, {CPU}), "must be a list"),
    ],
)
def test_an_error_is_ours_and_of_the_type_that_onnx_runtime_raises(pair, program, words):
    with pytest.raises(Exception) as wanted:
        program(pair[1])
    with pytest.raises(wanted.type, match=words) as raised:
        program(pair[0])
    assert isinstance(raised.value, armnn_cl.Error)


def test_what_would_be_ignored_silently_is_refused_or_warned_of():
    contents = adder().SerializeToString()
    with pytest.raises(armnn_cl.InputError, match="no option 'precise'"):
        ort.InferenceSession(contents, providers=[(ort.get_available_providers()[0], {"precise": "fp16"})])
    with pytest.raises(armnn_cl.UnsupportedError, match="stand_ins"):
        ort.SessionOptions().register_custom_ops_library("libextensions.so")
    with pytest.raises(AttributeError):
        ort.SessionOptions().intra_op_threads = 2
    with pytest.warns(UserWarning, match="enable_profiling has no effect"):
        ort.InferenceSession(contents, ort.SessionOptions(enable_profiling=True), executor_options=ON_HOST)
    with pytest.warns(UserWarning, match="own SessionOptions do not show"):
        ort.InferenceSession(contents, real.SessionOptions(), executor_options=ON_HOST)
    with pytest.raises(armnn_cl.ModelError, match="as an ONNX model"):
        ort.InferenceSession(armnn_cl.__path__[0] + "/cli/digits.tflite", executor_options=ON_HOST)


@pytest.mark.parametrize("kind", ["SessionOptions", "RunOptions"])
def test_options_have_the_same_fields_and_defaults(kind):
    ours, right = getattr(ort, kind)(), getattr(real, kind)()
    fields = [name for name in dir(right) if not name.startswith("_") and not callable(getattr(right, name))]
    assert len(fields) > 4
    for name in fields:
        assert getattr(ours, name) == getattr(getattr(right, name), "value", getattr(right, name)), name
    entry = f"{kind.removesuffix('Options').lower()}_config_entry"
    getattr(ours, f"add_{entry}")("key", "1")
    assert getattr(ours, f"get_{entry}")("key") == "1"
    with pytest.raises(RuntimeError, match="other"):
        getattr(ours, f"get_{entry}")("other")


@pytest.mark.parametrize("kind", ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"])
def test_enumerations_have_the_same_members(kind):
    for name, member in getattr(real, kind).__members__.items():
        assert getattr(ort, kind)[name] == member.value


@pytest.mark.parametrize(
    "arguments",
    [
        {"providers": [CPU]},
        {"providers": [("CUDAExecutionProvider", {"device_id": 0}), CPU], "sess_options": ort.SessionOptions()},
        {"providers": ort.get_available_providers(), "provider_options": [{}, {"arena_extend_strategy": 1}]},
    ],
)
def test_any_providers_get_the_gpu(arguments, pair):
    session = ort.InferenceSession(model([node("Neg", ["x"], ["y"])], {"x": ROW}).SerializeToString(), **arguments)
    assert session.run(None, {"x": ROW}, ort.RunOptions())[0].tolist() == [[-1, -2, -3]]
    assert [layer.backend for layer in session.executor.report.layers] == ["GpuAcc"]
    assert session.get_providers() == list(session.get_provider_options()) == ["GpuAccExecutionProvider", CPU]
    assert pair[0].get_providers() == [CPU]


def test_the_fronts_work_without_the_libraries_that_they_stand_for():
    program = """
import sys
sys.modules["onnxruntime"] = sys.modules["ai_edge_litert"] = None
import armnn_cl, armnn_cl.compat.litert, armnn_cl.compat.onnxruntime as ort
try:
    ort.InferenceSession("missing.onnx")
except armnn_cl.ModelError as error:
    print(error)
"""
    finished = python("-c", program)
    assert "cannot read 'missing.onnx'" in finished.stdout, finished.stderr
