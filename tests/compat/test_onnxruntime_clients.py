"""What libraries use of ONNX Runtime besides `run`. Each program runs on the front and on the real package."""

import ctypes
import pickle
import queue

import numpy as np
import onnx
import onnx.parser
import onnxruntime as real
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import numpy_helper

import armnn_cl
import armnn_cl.compat.onnxruntime as ort
from armnn_cl.cli.demo import MODEL as DIGITS
from armnn_cl.compat import litert
from armnn_cl.runtime.opencl.memory import DeviceConstants, KeptBuffer
from armnn_cl.runtime.opencl.program import OpenCLProgram
from tests.helpers.harness import python

GPU, CPU = ort.get_available_providers()
X, NINES = np.array([[1, -2]], np.float32), np.array([9, 9], np.float32)


def parsed(text):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17, "own": 1]> graph {text}')


def proto():
    made = parsed("""(float[n, 2] x) => (float[n, 2] y, float[n, 2] z, float[n, 2] w)
        { y = Add(x, bias) z = MatMul(y, weights) w = Neg(x) }""")
    made.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    for name, array in (("bias", [1, 2]), ("weights", [[1, 2], [3, 4]])):
        made.graph.initializer.append(numpy_helper.from_array(np.array(array, np.float32), name))
    return made


MODEL = proto().SerializeToString()


def assert_alike(program):
    np.testing.assert_equal(program(ort), program(real))


def session_with(package, change, source=MODEL):
    options = package.SessionOptions()
    held = package.OrtValue.ortvalue_from_numpy(NINES)  # ONNX Runtime borrows an initializer's memory
    change(options, held)
    session = package.InferenceSession(source, options)
    session.held = held
    return session


def bound(package, x=X, outputs=("z",)):
    session = package.InferenceSession(MODEL)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    for name in outputs:
        binding.bind_output(name)
    return session, binding


def test_only_the_outputs_that_are_asked_for_are_computed():
    calls = []
    source = parsed("(float[1, 2] x) => (float[1, 2] y, float[1, 2] z) { y = Neg(x) z = own.Count(y) }")
    options = {"stand_ins": {"own.Count": lambda x: calls.append(x) or x}, "overrides": {"z": "CpuRef"}}
    session = ort.InferenceSession(source.SerializeToString(), executor_options=options)
    calls.clear()
    assert session.run(["y"], {"x": X})[0].tolist() == [[-1, 2]] and not calls
    assert [layer.backend for layer in session.executor.report.layers] == ["GpuAcc"]
    assert list(session.executor.run(X)) == ["y", "z"] and len(calls) == 1
    assert len(session.executor.report.layers) == 2
    session.executor.close()
    with pytest.raises(armnn_cl.Error, match="closed"):
        session.run(["y"], {"x": X})


def test_a_part_of_the_outputs_shares_the_weights(monkeypatch):
    held, get = [], DeviceConstants.get
    monkeypatch.setattr(DeviceConstants, "get", lambda *arguments: held.append(get(*arguments)) or held[-1])
    session = ort.InferenceSession(MODEL, executor_options={"target": "generic"})
    first = set(held)
    held.clear()
    session.run(["z"], {"x": X})
    assert held and first >= set(held)


@pytest.mark.parametrize(
    "change",
    [
        lambda options, value: options.add_initializer("bias", value),
        lambda options, value: options.add_initializer("of_another_model", value),
        lambda options, value: options.add_free_dimension_override_by_name("n", 1),
        lambda options, value: options.add_free_dimension_override_by_name("m", 5),
        lambda options, value: options.add_free_dimension_override_by_denotation("data_batch", 1),
    ],
)
def test_options_change_the_model(change):
    def program(package):
        session = session_with(package, change)
        shapes = [x.shape for x in (*session.get_inputs(), *session.get_outputs())]
        return shapes, session.run(None, {"x": X}), session.run(["z"], {"x": X})

    assert_alike(program)


def test_external_data_may_come_from_the_options(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(proto(), path, save_as_external_data=True, location="data", size_threshold=0)
    data = (np.fromfile(tmp_path / "data", np.float32) * 3).tobytes()
    for source, change in [
        (path, lambda options, value: options.add_external_initializers(["bias"], [value])),
        (path.read_bytes(), lambda x, _: x.add_external_initializers_from_files_in_memory(["data"], [data], [24])),
    ]:
        right = session_with(real, change, source).run(None, {"x": X})
        session = session_with(ort, change, source)
        np.testing.assert_equal(session.run(None, {"x": X}), right)
        np.testing.assert_equal(list(pickle.loads(pickle.dumps(session.executor)).run(X).values()), right)


@pytest.mark.parametrize("beside", ["", "model.data"])
def test_the_optimized_model_is_written_and_runs(tmp_path, beside):
    def change(options, value):
        options.optimized_model_filepath = str(tmp_path / "model.onnx")
        options.add_initializer("bias", value)
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", beside)
        options.add_session_config_entry("session.optimized_model_external_initializers_min_size_in_bytes", "16")

    session_with(ort, change, parsed("(float[1] x) => (float[1] y) { y = Neg(x) }").SerializeToString())
    right = session_with(ort, change).run(None, {"x": X})
    np.testing.assert_equal(real.InferenceSession(tmp_path / "model.onnx").run(None, {"x": X}), right)
    assert not beside or (tmp_path / beside).stat().st_size == 16
    before = (tmp_path / "model.onnx").read_bytes()
    with pytest.warns(UserWarning, match="one of the inputs"):
        session_with(ort, change, tmp_path / "model.onnx")
    assert (tmp_path / "model.onnx").read_bytes() == before


@settings(max_examples=15)
@given(st.sampled_from(["f2", "f4", "f8", "i1", "u1", "i4", "i8", "bool"]), st.lists(st.integers(1, 3), max_size=3))
def test_values_describe_and_share_their_memory(dtype, shape):
    def program(package):
        array = np.zeros(shape, dtype)
        value = package.OrtValue.ortvalue_from_numpy(array)
        value.update_inplace(np.ones(shape, dtype))
        empty = package.OrtValue.ortvalue_from_shape_and_type(shape, value.element_type())
        facts = [(x.shape(), x.data_type(), x.device_name(), x.tensor_size_in_bytes()) for x in (value, empty)]
        return facts, array, value.numpy(), value.data_ptr() == array.ctypes.data, value.is_tensor()

    assert_alike(program)


def test_a_binding_reads_and_writes_its_memory_at_each_run():
    def program(package):
        x, y, w = X.copy(), np.zeros_like(X), np.zeros_like(X)
        session, binding = bound(package, x)
        binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
        binding.bind_ortvalue_output("w", package.OrtValue.ortvalue_from_numpy(w))
        session.run_with_iobinding(binding)
        z, first = binding.get_outputs()[0], binding.copy_outputs_to_cpu()
        x *= 3
        session.run_with_iobinding(binding)
        second = z.numpy().copy(), y.copy(), w.copy()
        binding.bind_input("x", "cpu", 0, onnx.TensorProto.FLOAT, [1, 2], NINES.ctypes.data)
        session.run_with_iobinding(binding)
        return first, second, list((ctypes.c_float * 2).from_address(z.data_ptr())), y, w

    assert_alike(program)


def test_outputs_that_are_fed_back_stay_on_the_device(monkeypatch):
    monkeypatch.setenv("ARMNN_CL_TARGET", "generic")
    downloads, download = [], KeptBuffer.download
    monkeypatch.setattr(KeptBuffer, "download", lambda *arguments: downloads.append(1) or download(*arguments))

    def program(package):
        session, binding = bound(package)
        for _ in range(3):
            session.run_with_iobinding(binding)
            binding.bind_ortvalue_input("x", value := binding.get_outputs()[0])
            binding.bind_output("z")
        (value,) = session.run_with_ort_values(["z"], {"x": value})
        return value.shape(), value.numpy(), session.run(["z"], {"x": value})

    assert_alike(program)
    assert len(downloads) == 1


def test_run_async_calls_back_with_outputs_or_an_error():
    def program(package):
        session, answers = session_with(package, lambda x, _: setattr(x, "intra_op_num_threads", 2)), queue.Queue()
        results = []
        for x in X, X[0]:
            session.run_async(["z"], {"x": x}, lambda *arguments: answers.put(arguments), "mine")
            outputs, data, problem = answers.get(timeout=60)
            results.append((outputs, data, bool(problem)))
        return results

    assert_alike(program)


def run_bound(package, change):
    session, binding = bound(package)
    change(binding)
    session.run_with_iobinding(binding)


def invalid():
    return parsed("(float[1] x) => (float[1] y) { y = Neg(x, x) }").SerializeToString()


@pytest.mark.parametrize(
    ("program", "words"),
    [
        (lambda x: x.InferenceSession("missing.onnx"), "missing.onnx"),
        (lambda x: x.InferenceSession(b"no model at all"), "not a"),
        (lambda x: x.InferenceSession(invalid()), "Neg"),
        (lambda x: x.InferenceSession(MODEL).run(None, {"x": X[0]}), "shape"),
        (lambda x: session_with(x, lambda o, v: o.add_external_initializers(["other"], [v])), "no initializer"),
        (lambda x: session_with(x, lambda o, v: [o.add_initializer("bias", v) for _ in "ab"]), "already"),
        (
            lambda x: session_with(x, lambda o, v: o.add_free_dimension_override_by_name("n", 3)).run(None, {"x": X}),
            r"must have \(3, 2\)",
        ),
        (lambda x: x.OrtValue.ortvalue_from_numpy(np.array(["text"])), "array of numbers"),
        (lambda x: x.OrtValue.ortvalue_from_numpy(X.copy()).update_inplace(np.ones(3, "f4")), "cannot overwrite"),
        (lambda x: run_bound(x, lambda b: b.clear_binding_outputs()), "no output is bound"),
        (lambda x: run_bound(x, lambda b: b.clear_binding_inputs()), "'x' is missing"),
        (lambda x: run_bound(x, lambda b: b.bind_cpu_input("other", X)), "no input 'other'"),
        (lambda x: run_bound(x, lambda b: b.bind_output("z", buffer_ptr=8)), "needs an element_type"),
        (lambda x: run_bound(x, lambda b: b.bind_ortvalue_output("z", x.OrtValue.ortvalue_from_numpy(NINES))), "bound"),
    ],
)
def test_errors_are_of_the_classes_in_capi(program, words):
    with pytest.raises(Exception) as wanted:
        program(real)
    with pytest.raises(getattr(ort.capi._pybind_state, wanted.typename, wanted.type), match=words) as raised:
        program(ort)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(copy, armnn_cl.Error) and isinstance(copy, wanted.type)
    deleting = ort.capi._pybind_state.InvalidProtobuf, ort.capi._pybind_state.NoSuchFile  # Immich deletes the file
    assert isinstance(copy, deleting) == (wanted.typename in ("InvalidProtobuf", "NoSuchFile"))


def test_what_would_be_read_wrongly_is_refused():
    with pytest.raises(armnn_cl.InputError, match=r"float32\[2\]; must be float32\[2, 2\]"):
        session_with(ort, lambda options, value: options.add_initializer("weights", value))
    with pytest.raises(armnn_cl.InputError, match="'cuda' cannot be reached"):
        bound(ort)[1].bind_input("x", "cuda", 0, np.float32, [1, 2], 4096)


def test_capi_can_be_imported_under_the_real_name():
    program = """
import sys, armnn_cl.compat.onnxruntime as ort
sys.modules["onnxruntime"] = ort
from onnxruntime.capi.onnxruntime_pybind11_state import NoSuchFile
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
try:
    InferenceSession("missing.onnx")
except NoSuchFile:
    print("caught", InferenceSession is ort.InferenceSession)
"""
    finished = python("-c", program)
    assert finished.stdout == "caught True\n", finished.stderr


def test_the_private_attributes_that_libraries_read(tmp_path):
    (tmp_path / "model.onnx").write_bytes(MODEL)
    for source in MODEL, tmp_path / "model.onnx":
        ours = ort.InferenceSession(source, executor_options={"backends": ["CpuRef"]})
        right = real.InferenceSession(source, providers=[CPU])
        for name in [
            "_providers",
            "_provider_options",
            "_model_path",
            "_model_bytes",
            "_enable_fallback",
        ]:
            assert str(getattr(ours, name)) == str(getattr(right, name))


def test_a_failing_driver_is_left_only_with_the_fallback(monkeypatch):
    session = ort.InferenceSession(MODEL)

    def fail(*arguments):
        raise armnn_cl.DeviceError("the device is lost")

    monkeypatch.setattr(OpenCLProgram, "run", fail)
    session.disable_fallback()
    with pytest.raises(ort.capi.onnxruntime_pybind11_state.EPFail, match="lost"):
        session.run(None, {"x": X})
    session.enable_fallback()
    with pytest.warns(UserWarning, match="from now on.*lost"):
        np.testing.assert_equal(session.run(None, {"x": X}), real.InferenceSession(MODEL).run(None, {"x": X}))
    assert session.get_providers() == [CPU]


def test_arguments_win_over_provider_options_and_those_over_the_environment(monkeypatch):
    monkeypatch.setenv("ARMNN_CL_BACKENDS", "CpuRef")
    monkeypatch.setenv("ARMNN_CL_PRECISION", "fp16")
    monkeypatch.setenv("ARMNN_CL_TARGET", "")
    session = ort.InferenceSession(MODEL)
    assert (session.executor.report.precision, session.get_providers()) == ("fp16", [CPU])
    options = {"precision": "fp32", "backends": "GpuAcc,CpuRef"}
    session.set_providers([GPU], [options])
    assert session.executor.report.precision == "fp32" and session.get_provider_options() == {GPU: options, CPU: {}}
    session = ort.InferenceSession(MODEL, None, [(GPU, options)], executor_options={"backends": ["CpuRef"]})
    assert (session.executor.report.precision, session.get_providers()) == ("fp32", [CPU])
    for given_options, precision in ({}, "fp16"), ({"reduce-fp32-to-fp16": "0"}, "fp32"):
        delegate = litert.load_delegate("libarmnnDelegate.so", given_options)
        interpreter = litert.Interpreter(DIGITS, experimental_delegates=[delegate])
        interpreter.allocate_tensors()
        assert (interpreter.executor.report.precision, interpreter.executor.report.device) == (precision, None)


@pytest.mark.parametrize("name", ["PRECISION", "TARGET", "BACKENDS", "DEVICE"])
def test_a_bad_variable_is_refused(monkeypatch, name):
    monkeypatch.setenv(f"ARMNN_CL_{name}", "nonsense")
    for load in lambda: ort.InferenceSession(MODEL), lambda: litert.Interpreter(DIGITS).allocate_tensors():
        with pytest.raises(armnn_cl.Error, match="device 'nonsense'" if name == "DEVICE" else f"ARMNN_CL_{name}"):
            load()
