"""The fronts under the real packages' names, and what those packages still do then."""

import shutil
import site
import venv
from pathlib import Path

import numpy as np
import onnx
import pytest

from armnn_cl.cli.demo import MODEL
from scripts.tflite_writer import Writer
from tests.helpers.executing import execute, run, script
from tests.helpers.onnx_models import model, node

ON_HOST = ("--backends", "CpuRef")
EVERY_FORM = """
    import importlib, importlib.metadata, importlib.util, pickle, sys
    import armnn_cl.compat
    from armnn_cl.compat import litert, onnxruntime as front

    armnn_cl.compat.install()
    armnn_cl.compat.install()
    for name in ("onnxruntime", "onnxruntime.capi._pybind_state", "tflite_runtime", "ai_edge_litert.interpreter"):
        assert importlib.util.find_spec(name).name == name

    import onnxruntime as ort
    import tflite_runtime.interpreter as tflite
    from ai_edge_litert import interpreter
    from ai_edge_litert.interpreter import load_delegate
    from onnxruntime import *
    from onnxruntime.capi._pybind_state import SessionOptions as Options
    from onnxruntime.capi.onnxruntime_inference_collection import OrtValue as Value
    from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument, NoSuchFile

    assert ort.InferenceSession is InferenceSession is importlib.reload(ort).InferenceSession is front.InferenceSession
    assert Options is ort.capi._pybind_state.SessionOptions is front.SessionOptions and Value is front.OrtValue
    assert tflite.Interpreter is interpreter.Interpreter is litert.Interpreter and load_delegate is litert.load_delegate
    assert ort.__file__ and ort.__spec__.name == ort.__name__ == "onnxruntime"
    assert importlib.metadata.version("ai-edge-litert") and importlib.metadata.version("tflite_runtime")
    assert "tflite-runtime" not in [x.metadata["Name"] for x in importlib.metadata.distributions()]
    assert not importlib.util.find_spec("onnxruntime.training")
    for kind, name in {NoSuchFile: "missing.onnx", InvalidArgument: "neg.onnx"}.items():
        try:
            InferenceSession(name, executor_options={"backends": ["CpuRef"]}).run(None, {"x": [1, 2]})
        except kind:
            print(kind.__name__)
    print(ort.__version__ == importlib.metadata.version("onnxruntime") == ort.get_version_string())
"""
REFUSED = """
    import numpy as np, onnxruntime as ort, ai_edge_litert.interpreter as tflite

    def onnx():
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_initializer("w", three := ort.OrtValue.ortvalue_from_numpy(np.array([3], np.float32)))
        options.add_free_dimension_override_by_name("size0", 2)
        session = ort.InferenceSession("words.onnx", options, ort.get_available_providers())
        x = np.array([1, 2], np.float32)
        binding = session.io_binding()
        binding.bind_cpu_input("x", x)
        binding.bind_output("tripled")
        session.run_with_iobinding(binding, ort.RunOptions())
        words = session.run(None, {"x": ort.OrtValue.ortvalue_from_numpy(x)})[0]
        return words.tolist(), binding.copy_outputs_to_cpu()[0].tolist(), session.get_inputs()[0].shape

    def litert():
        interpreter = tflite.Interpreter("strings.tflite")
        interpreter.resize_tensor_input(0, [3])
        interpreter.allocate_tensors()
        interpreter.set_tensor(0, np.array([1, 0, 1], np.int32))
        interpreter.invoke()
        return interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).tolist()

    for use in (onnx, litert):
        try:
            print(use())
        except Exception as error:
            print(type(error).__name__)
"""


@pytest.fixture
def folder(tmp_path):
    feed = {"x": np.zeros(3, np.float32)}
    onnx.save(model([node("Neg", ["x"], ["y"])], feed), tmp_path / "neg.onnx")
    nodes = [node("Mul", ["x", "w"], ["tripled"]), node("Cast", ["tripled"], ["y"], to=onnx.TensorProto.STRING)]
    words = model(nodes, feed, ["y", "tripled"], {"w": np.ones(1, np.float32)}, open_axes=[0])
    onnx.save(words, tmp_path / "words.onnx")
    writer = Writer()
    indices, table = writer.input([2], np.int32), writer.constant(np.frombuffer(strings(b"a", b"b"), np.uint8))
    writer.graph.tensors[table].shape = [2]
    result = writer.operator("GATHER", [table, indices], [writer.tensor([2], np.uint8)], "Gather")
    writer.graph.tensors[table].type = writer.graph.tensors[result].type = 5  # STRING
    (tmp_path / "strings.tflite").write_bytes(writer.finish(result))
    shutil.copy(MODEL, tmp_path / "digits.tflite")
    return tmp_path


def strings(*texts):
    """The buffer of a TFLite tensor of strings."""
    offsets = 4 * (len(texts) + 2) + np.cumsum([0, *map(len, texts)])
    return np.array([len(texts), *offsets], "<i4").tobytes() + b"".join(texts)


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """A Python with all that this one has, except the real packages."""
    venv.create(top := tmp_path_factory.mktemp("bare"))
    (packages,) = top.glob("lib/python*/site-packages")
    for path in Path(site.getsitepackages()[0]).iterdir():
        if not path.name.startswith(("onnxruntime", "ai_edge_litert")):
            (packages / path.name).symlink_to(path)
    return top / "bin/python"


@pytest.mark.parametrize("real", ["installed", "imported", "missing", "broken"])
def test_every_import_gives_the_front(folder, bare_python, real):
    first = "\n    import onnxruntime, ai_edge_litert.interpreter" * (real == "imported")
    for package in ("onnxruntime", "tflite_runtime") * (real == "broken"):
        (folder / package).mkdir()
        (folder / package / "__init__.py").write_text("raise ImportError('built for another numpy')")
        (info := folder / f"{package}-1.20.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {package}\nVersion: 1.20.0\n")
    command = script(folder, first + EVERY_FORM, *[bare_python] * (real in ("missing", "broken")))
    done = run(folder, command)
    assert done.stdout.split() == ["NoSuchFile", "InvalidArgument", "True"]
    assert ("built for another numpy" in done.stderr) == (real == "broken")


def test_a_refused_model_goes_to_the_real_package_with_one_warning(folder):
    done = execute(folder, command := script(folder, REFUSED), *ON_HOST)
    assert done.stdout == run(folder, command).stdout == "(['3', '6'], [3.0, 6.0], [2])\n[b'b', b'a', b'b']\n"
    warned = [line for line in done.stderr.splitlines() if "Warning" in line]
    assert all(line.startswith(f"{folder}/program.py:") for line in warned)
    assert len(warned) == 2 and all("string" in line.rpartition("place:")[2].lower() for line in warned)
    assert {
        name: (x["runs"], x["real_runs"], x["gpu_share"], len(x["fallbacks"])) for name, x in done.models.items()
    } == {
        "words.onnx": (2, 2, 0, 1),
        "strings.tflite": (1, 1, 0, 1),
    }


@pytest.mark.parametrize("why", ["strict", "alone"])
def test_a_refusal_that_nobody_takes_is_an_error_and_in_the_summary(folder, bare_python, why):
    command = script(folder, REFUSED, *[bare_python] * (why == "alone"))
    done = execute(folder, command, *ON_HOST, *["--strict"] * (why == "strict"))
    assert done.stdout.split() == ["UnsupportedError"] * 2
    assert [(x["runs"], x["fallbacks"][0][:7]) for x in done.models.values()] == [(0, "failed:")] * 2


@pytest.mark.parametrize("strict", [False, True])
def test_a_child_that_was_forked_after_opencl_started(folder, strict):
    source = """
        import os, numpy as np, onnxruntime as ort, tflite_runtime.interpreter as tflite

        def negated(session):
            return session.run(None, {"x": np.ones(3, np.float32)})[0].tolist()

        def digit(interpreter):
            interpreter.invoke()
            return interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).astype(float)

        old, model = ort.InferenceSession("neg.onnx"), open("neg.onnx", "rb").read()
        interpreter = tflite.Interpreter("digits.tflite")
        interpreter.allocate_tensors()
        pixels = interpreter.tensor(interpreter.get_input_details()[0]["index"])
        pixels().flat[::3] = 100
        scores = digit(interpreter)
        os.remove("neg.onnx")
        if os.fork() == 0:
            same = lambda: np.allclose(digit(interpreter), scores, atol=0.01 * np.abs(scores).max()) and pixels().any()
            for use in (lambda: negated(old), lambda: negated(old), lambda: negated(ort.InferenceSession(model)), same):
                try:
                    print(use(), flush=True)
                except Exception as error:
                    print(type(error).__name__, flush=True)
            os._exit(0)
        os.wait()
        print(negated(old), old.get_providers()[0])
    """
    done = execute(folder, script(folder, source), *["--strict"] * strict)
    in_child = ["DeviceError"] * 4 if strict else [*["[-1.0, -1.0, -1.0]"] * 3, "True"]
    assert done.stdout.splitlines() == [*in_child, "[-1.0, -1.0, -1.0] GpuAccExecutionProvider"]
    assert sum("Warning" in line and "forked" in line for line in done.stderr.splitlines()) == (0 if strict else 3)
    assert done.models["neg.onnx"]["gpu_share"] == pytest.approx(1 if strict else 1 / 3)


def test_without_a_device_the_real_package_is_better_than_numpy(folder):
    source = """
        import armnn_cl.runtime.opencl.devices as devices, onnxruntime
        devices.survey = lambda cache: devices.Survey([], [])
        print(onnxruntime.InferenceSession("neg.onnx").executor)
    """
    done = execute(folder, command := script(folder, source))
    assert done.stdout == "None\n" and done.stderr.count("Warning") == 1
    assert "DeviceError: there is no OpenCL device" in execute(folder, command, "--strict", status=1).stderr


def test_the_real_packages_tools_work_on_the_real_package(folder):
    feed = {"x": np.ones((1, 4), np.float32)}
    onnx.save(
        model([node("MatMul", ["x", "w"], ["y"])], feed, constants={"w": np.eye(4, dtype="f")}), folder / "in.onnx"
    )
    source = """
        import pickle, unittest.mock
        import numpy as np, onnxruntime as ort
        from ai_edge_litert import schema_py_generated
        from ai_edge_litert.interpreter import InterpreterWithCustomOps
        from onnxruntime.quantization import CalibrationDataReader, quantize_static

        class Reader(CalibrationDataReader):
            feeds = [{"x": np.ones((1, 4), np.float32)}]
            def get_next(self):
                return self.feeds.pop() if self.feeds else None

        ort.InferenceSession("in.onnx")
        quantize_static("in.onnx", "out.onnx", Reader())
        print(ort.InferenceSession("out.onnx").run(None, {"x": np.ones((1, 4), np.float32)})[0].round(1).tolist())
        with unittest.mock.patch("onnxruntime.InferenceSession", "mock"):
            assert ort.InferenceSession == "mock"
        assert ort.InferenceSession.__module__.startswith("armnn_cl") and pickle.loads(pickle.dumps(ort)) is ort
    """
    done = execute(folder, script(folder, source), *ON_HOST, "--strict")
    assert done.stdout == "[[1.0, 1.0, 1.0, 1.0]]\n" and list(done.models) == ["out.onnx"]


@pytest.mark.parametrize("strict", [False, True])
def test_what_only_the_real_package_knows_is_never_ignored(folder, strict):
    feed = {"x": np.zeros(1, np.float32)}
    scale = model([node("Mul", ["x", "w"], ["y"])], feed, constants={"w": np.ones(1, np.float32)})
    onnx.save(scale, folder / "scale.onnx")
    source = """
        import numpy as np, onnxruntime as ort, ai_edge_litert.interpreter as tflite

        def scaled(options):
            return ort.InferenceSession("scale.onnx", options).run(None, {"x": np.ones(1, np.float32)})[0].tolist()

        def own_options():
            inside = {"__package__": "onnxruntime", "ort": ort}  # as one of the package's helpers makes them
            options, three = eval("ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy", inside)
            options.add_initializer("w", held := three(np.array([3], np.float32)))
            return scaled(options)

        def method_of_options():
            (options := ort.SessionOptions()).add_provider("CPUExecutionProvider", {})
            return scaled(options), options.has_providers()

        def method_of_a_session():
            return ort.InferenceSession("neg.onnx").get_tuning_results()

        def method_of_an_interpreter():
            return tflite.Interpreter("digits.tflite")._get_ops_details()[0]["op_name"]

        for use in (own_options, method_of_options, method_of_a_session, method_of_an_interpreter):
            try:
                print(use())
            except Exception as error:
                print(type(error).__name__)
        assert not hasattr(ort.SessionOptions(), "misspelled")
    """
    done = execute(folder, command := script(folder, source), *ON_HOST, *["--strict"] * strict)
    if strict:
        assert done.stdout.split() == ["UnsupportedError", *["AttributeError"] * 3]
    else:
        assert done.stdout == run(folder, command).stdout and done.stdout.startswith("[3.0]\n")
        assert "Error" not in done.stdout and done.stderr.count("in armnn_cl's place") == 4


@pytest.mark.parametrize("who", ["real", "alone", "strict", "strict and alone"])
def test_a_driver_that_fails_in_a_run(folder, bare_python, who):
    source = """
        import numpy as np, onnxruntime as ort, armnn_cl
        from armnn_cl.runtime.opencl.program import OpenCLProgram

        def fail(*arguments):
            raise armnn_cl.DeviceError("the device is lost")

        session = ort.InferenceSession("neg.onnx")
        session.enable_fallback()
        OpenCLProgram.run = fail
        try:
            print(session.run(None, {"x": np.ones(3, np.float32)})[0].tolist())
        except ort.capi.onnxruntime_pybind11_state.EPFail as error:
            print(error)
    """
    strict = "strict" in who
    done = execute(folder, script(folder, source, *[bare_python] * ("alone" in who)), *["--strict"] * strict)
    assert done.stdout == ("the device is lost\n" if strict else "[-1.0, -1.0, -1.0]\n")
    usage = done.models["neg.onnx"]
    assert (usage["runs"], usage["real_runs"], usage["gpu_share"]) == (not strict, who == "real", 0)
    assert "the device is lost" in usage["fallbacks"][0]
    assert sum("Warning" in line and "lost" in line for line in done.stderr.splitlines()) == (not strict)
