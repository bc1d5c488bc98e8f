"""`pictures=` and `run --fit`, against OpenCV."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import cv2
import numpy as np
import onnx.parser
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper
from PIL import Image

import armnn_cl
from armnn_cl import DataType, Executor, InputError, Network, Picture, Quantization, TensorInfo, layers
from armnn_cl.cli import app
from armnn_cl.cli.demo import MODEL as DIGITS
from armnn_cl.compiler.driver import Compiler
from armnn_cl.runtime.opencl.launches import SeparateKernels
from tests.helpers.frames import FITS, FORMATS, by_opencv, convolving, noise, passing
from tests.helpers.harness import litert
from tests.helpers.onnx_models import model, node

GPU = {"backends": ["GpuAcc"], "target": "mali-g610"}


def assert_close(ours, right, levels=2):
    assert ours.shape == right.shape
    assert np.abs(ours.astype(np.float32) - right).max() <= levels


def forbid_compiling(monkeypatch):
    monkeypatch.setattr(Compiler, "compile", lambda *arguments: pytest.fail("it compiled"))


@pytest.mark.parametrize(("form", "fit"), [*((x, "letterbox") for x in FORMATS), ("nv12", "stretch"), ("bgr", "crop")])
def test_frames_of_any_size_match_opencv_and_compile_nothing(form, fit, monkeypatch):
    pictures = {"x": Picture(format=form, fit=fit, std=1)}
    network = passing((1, 200, 232, 3))
    executors = [Executor(network, pictures=pictures, **x) for x in (GPU, {"backends": ["CpuRef"]})]
    forbid_compiling(monkeypatch)

    def check(height, width):
        frame = noise(form, height, width)
        ours, reference = (executor.run(frame)["y"][0] for executor in executors)
        assert_close(ours, by_opencv(frame, form, fit, 200, 232))
        assert np.array_equal(ours, reference)

    for size in (1080, 1920), (200, 232), (400, 464), (2, 2), (2, 500):
        check(*size)
    sides = st.integers(1, 300).map(lambda x: 2 * x) if form == "nv12" else st.integers(1, 600)
    settings(max_examples=8)(given(sides, sides)(check))()


@pytest.mark.parametrize(
    ("shape", "kind", "scaling", "expected"),
    [
        ((1, 3, 9, 7), ["Float32"], {}, lambda x: (x.transpose(2, 0, 1)[None] - 127.5) / 127.5),
        ((3, 9, 7), ["Float16"], {"mean": (1, 2, 3), "std": 4}, lambda x: ((x - [1, 2, 3]) / 4).transpose(2, 0, 1)),
        ((1, 9, 7, 3), ["QAsymmS8", Quantization(0.5, 9)], {}, lambda x: x[None] - 128),
        ((1, 9, 7, 3), ["QAsymmU8", Quantization(0.01, 7)], {"std": 200}, lambda x: x[None] / 2 + 7),
        ((9, 7, 4), ["Unsigned8"], {}, lambda x: np.dstack([x, np.full((9, 7), 255)])),
        ((9, 7), ["Signed32"], {}, lambda x: cv2.cvtColor(x, cv2.COLOR_RGB2GRAY)),
    ],
)
@pytest.mark.parametrize("backend", ["GpuAcc", "CpuRef"])
def test_the_model_gets_its_own_layout_and_type(shape, kind, scaling, expected, backend):
    network, frame = passing(shape, DataType[kind[0]], *kind[1:]), noise("rgb", 9, 7)
    ours = Executor(network, [backend], pictures={"x": Picture(**scaling)}).run(frame)["y"]
    assert ours.dtype == network.inputs["x"].dtype
    assert_close(ours, expected(frame.astype(np.float32)), 1e-6 if ours.dtype.kind == "f" else 0.51)


@pytest.mark.parametrize("open_axes", [(), (0, 2, 3)])
def test_a_convolution_gets_frames_in_one_more_launch(open_axes):
    source, frames = convolving(open_axes=open_axes), np.stack([noise("nv12", 48, 36, seed) for seed in (0, 1)])
    options = {"input_shapes": {"x": (None, 3, 24, 32)}, **GPU}
    executor = Executor(source, pictures={"x": Picture(format="nv12", fit="letterbox", std=255)}, **options)
    executor = pickle.loads(pickle.dumps(executor))
    x = np.array([by_opencv(x, "nv12", "letterbox", 24, 32) for x in frames], np.float32).transpose(0, 3, 1, 2) / 255
    (right,) = onnxruntime.InferenceSession(source).run(None, {"x": x[:1]})
    assert_close(executor.run(frames[0])["y"], right, 0.02)
    plain = Executor(source, **options)
    plain.run(x[:1])
    assert executor.outputs == plain.outputs
    ours, without = (sum(len(step.launches) for step in x._plans.latest[0].plan.steps) for x in (executor, plain))
    assert ours <= without + 1
    if open_axes:
        assert_close(executor.run(frames[..., None])["y"], plain.run(x)["y"], 0.02)


def test_open_sides_follow_the_frame(monkeypatch):
    source = model([node("Neg", ["x"], ["y"])], {"x": np.zeros((1, 3, 8, 8), "f4")}, open_axes=[2, 3])
    pictures = {"x": Picture(fit="letterbox", std=1)}
    free = Executor(source.SerializeToString(), pictures=pictures, **GPU)
    line = Executor(source.SerializeToString(), input_shapes={"x": (1, 3, 12, None)}, pictures=pictures, **GPU)
    for executor in free, line:
        executor.prepare({"x": (30, 50, 3)})
    forbid_compiling(monkeypatch)
    for height, width in (30, 50), (17, 101):
        frame, size = noise("rgb", height, width), (12, round(12 * width / height))
        assert np.array_equal(-free.run(frame)["y"][0], frame.transpose(2, 0, 1))
        assert_close(-line.run(frame)["y"][0].transpose(1, 2, 0), by_opencv(frame, "rgb", "stretch", *size))
        assert np.allclose(line.pictures["x"].to_frame(size[::-1], frame.shape), [width, height])


def test_frames_reach_every_stage():
    text = """<ir_version: 8, opset_import: ["": 17]> graph (float[1, 3, 5, 5] x, bool c) => (float[1, 3, 5, 5] y) {
        y = If(c) <then_branch = a () => (float[1, 3, 5, 5] p) { p = Neg(x) },
                   else_branch = b () => (float[1, 3, 5, 5] q) { q = Abs(x) }> }"""
    executor = Executor(onnx.parser.parse_model(text).SerializeToString(), ["CpuRef"], pictures={"x": Picture(std=1)})
    for choice, right in (True, -7), (False, 7):
        assert (executor.run({"x": np.full((9, 5, 3), 7, np.uint8), "c": np.array(choice)})["y"] == right).all()


def test_a_tflite_model_gives_what_litert_gives():
    ((name, info),) = Executor(DIGITS, ["CpuRef"]).inputs.items()
    frame = noise("grey", *info.shape[1:3])
    ours = Executor(DIGITS, pictures={name: Picture(format="grey")}).run(frame.repeat(3, 0).repeat(3, 1))
    x = frame.astype(np.float32) / 127.5 - 1 if info.dtype.kind == "f" else frame.astype(int) + np.iinfo(info.dtype).min
    right = litert(DIGITS.read_bytes(), {name: x.astype(info.dtype).reshape(info.shape)})
    np.testing.assert_allclose(*(list(x.values() if isinstance(x, dict) else x) for x in (ours, right)), atol=1e-5)


def test_the_models_own_scaling_is_the_default():
    source = model([node("Identity", ["x"], ["y"])], {"x": np.zeros((1, 3, 2, 2), "f4")})
    helper.set_model_props(source, {"Image.NominalPixelRange": "Normalized_0_1"})
    for scaling, right in ({}, 0.2), ({"mean": 1}, 50):
        executor = Executor(source.SerializeToString(), ["CpuRef"], pictures={"x": Picture(**scaling)})
        assert np.allclose(executor.run(np.full((5, 5, 3), 51, np.uint8))["y"], right)


@pytest.mark.parametrize("fit", FITS)
def test_coordinates_map_back_to_the_frame(fit):
    frame = np.zeros((540, 640), np.uint8) + 128  # NV12 of 360 rows
    frame[:360], frame[120:240, 260:400] = 16, 235
    picture = Picture(format="nv12", fit=fit, std=1)
    executor = Executor(passing((160, 128)), ["CpuRef"], pictures={"x": picture})
    rows, columns = np.nonzero(executor.run(frame)["y"] > 127)
    box = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    assert_close(found := executor.pictures["x"].to_frame(box, frame.shape), np.array([260, 120, 400, 240]), 2.5)
    corners = picture.to_frame(box.reshape(2, 2) / [128, 160], frame.shape, (160, 128), normalized=True)
    assert np.allclose(corners.ravel(), found)


def running(form, frame):
    return lambda: Executor(passing((1, 4, 4, 3)), ["CpuRef"], pictures={"x": Picture(format=form)}).run(frame)


@pytest.mark.parametrize(
    ("program", "words"),
    [
        (running("rgb", np.zeros((8, 8, 3), "f4")), "float32; must be uint8"),
        (running("bgr", np.zeros((8, 8), "u1")), r"\(8, 8\), but bgr frames have the shape \(height, width, 3\)"),
        (running("rgb", np.zeros((8, 8, 4), "u1")), "height, width, 3"),
        (running("rgb", np.zeros((0, 8, 3), "u1")), "height, width, 3"),
        (running("rgb", np.zeros((2, 8, 8, 3), "u1")), "2 frames, but the model takes 1"),
        (running("grey", np.zeros((8, 8, 3), "u1")), r"\(height, width\)"),
        (running("grey", np.zeros((1, 40000), "u1")), "at most 32767"),
        (running("nv12", np.zeros((8, 8), "u1")), "even height and width"),
        (running("nv12", np.zeros((9, 7), "u1")), "even height and width"),
        (lambda: Picture(format="yuyv"), "one of rgb, bgr, grey, nv12"),
        (lambda: Picture(fit="pad"), "one of stretch, letterbox, crop"),
        (lambda: Picture(std=0), "above 0"),
        (lambda: Picture(mean="dark"), "must be a number"),
        (lambda: Picture().to_frame([0, 0], (4, 4, 3)), "executor.pictures"),
        (lambda: Picture().to_frame([0, 0, 0], (4, 4, 3), (2, 2)), "pairs of x and y"),
        (lambda: Executor(passing((4, 4)), ["CpuRef"], pictures={"x": "rgb"}), "armnn_cl.Picture"),
        (lambda: Executor(passing((4, 4)), ["CpuRef"], pictures={"z": Picture()}), "'z', but the model's inputs are"),
        (lambda: Executor(passing((1, 9)), ["CpuRef"], pictures={"x": Picture()}), "not one picture"),
        (lambda: Executor(passing((4, 4)), ["CpuRef"], pictures={"x": Picture(mean=(1, 2))}), "mean has 2 numbers"),
    ],
)
def test_a_mistake_is_told_what_is_expected(program, words):
    with pytest.raises(InputError, match=words):
        program()


def test_a_scaling_that_the_input_cannot_hold_is_warned_of():
    with pytest.warns(UserWarning, match="cut off"):
        Executor(passing((4, 4), DataType.Unsigned8), ["CpuRef"], pictures={"x": Picture(mean=100)})


def beside_a_waiting_run(executor, frames, monkeypatch, seconds):
    """Run the second frame while the first stands at its kernels. Return both results, and whether it got through."""
    arrived, leave, enqueue = threading.Event(), threading.Event(), SeparateKernels.enqueue

    def waiting(*arguments):
        if not arrived.is_set():
            arrived.set()
            leave.wait(60)
        return enqueue(*arguments)

    monkeypatch.setattr(SeparateKernels, "enqueue", waiting)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(executor.run, frames[0])
        assert arrived.wait(60)
        second = pool.submit(executor.run, frames[1])
        overtook = bool(wait([second], seconds).done)
        leave.set()
        return first.result()["y"], second.result()["y"], overtook


def test_two_threads_overlap(monkeypatch):
    frames = [noise("rgb", 40, 30), noise("rgb", 20, 50)]
    with Executor(convolving(), pictures={"x": Picture()}, **GPU) as executor:
        rights = [executor.run(frame)["y"] for frame in frames]
        *ours, overtook = beside_a_waiting_run(executor, frames, monkeypatch, 60)
        assert overtook and np.array_equal(ours, rights)
    with pytest.raises(armnn_cl.Error, match="closed"):
        executor.run(frames[0])


def test_runs_with_state_take_turns(monkeypatch):
    network = Network()
    x = network.input("x", info := TensorInfo((2, 2), DataType.Float32))
    state = network.state("sum", info)
    state.next = network.add(layers.ElementwiseBinary(operation="Add"), x, state.current)
    network.output("y", state.next)
    executor = Executor(network, pictures={"x": Picture(format="grey", std=1)}, **GPU)
    first, second, _ = beside_a_waiting_run(executor, [np.full((3, 3), x, "u1") for x in (1, 2)], monkeypatch, 0.5)
    assert (first == 1).all() and (second == 3).all()


@pytest.mark.parametrize("fit", FITS)
def test_the_command_line_gives_what_a_frame_gives(tmp_path, fit):
    source = model([node("Identity", ["x"], ["y"])], {"x": np.zeros((1, 3, 20, 24), "f4")}).SerializeToString()
    (tmp_path / "model.onnx").write_bytes(source)
    Image.fromarray(frame := noise("rgb", 31, 77)).save(tmp_path / "frame.png")
    words = ["run", tmp_path / "model.onnx", tmp_path / "frame.png", "--fit", fit, "--std", 2, "-o", tmp_path / "y.npy"]
    app([*map(str, words), "--backends", "CpuRef"], standalone_mode=False)
    right = Executor(source, ["CpuRef"], pictures={"x": Picture(fit=fit, std=2)}).run(frame)["y"]
    assert np.array_equal(np.load(tmp_path / "y.npy"), right)
