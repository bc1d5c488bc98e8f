"""`run` on pictures, arrays, folders and label files as people have them."""

import io
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from armnn_cl import DataType, Executor, InputError, Quantization, TensorInfo
from armnn_cl.cli.arrays import write_arrays
from armnn_cl.cli.demo import MODEL
from armnn_cl.cli.inputs import read_feed
from armnn_cl.cli.labels import class_names, read_labels
from armnn_cl.cli.pictures import read_picture
from armnn_cl.ir.pixels import Scaling
from armnn_cl.writing import Writer
from tests.helpers.digits import digit
from tests.helpers.harness import ROOT, shared
from tests.helpers.onnx_models import model, node

F32 = np.float32
RAW = Scaling((0,), (1,))


def save_model(file, nodes, feed, outputs=("y",)):
    Path(file).write_bytes(model(nodes, feed, outputs).SerializeToString())


def save_forms(picture, folder):
    """One RGB picture in every form. The names of those that lose its colours start with "grey"."""
    folder.mkdir()
    grey = picture.convert("L")
    levels = np.asarray(grey)
    forms = {f"plain.{suffix}": picture for suffix in ("png", "JPG", "bmp", "webp", "tiff", "ppm")} | {
        "alpha.png": picture.convert("RGBA"),
        "palette.png": picture.quantize(),
        "cmyk.jpg": picture.convert("CMYK"),
        "cmyk.tiff": picture.convert("CMYK"),
        "grey.png": grey,
        "grey_alpha.png": grey.convert("LA"),
        "grey_16.png": Image.fromarray(levels.astype(np.uint16) * 257),
        "grey_16.pgm": Image.fromarray(levels.astype(np.int32) * 257),
        "grey_16_big_endian.tiff": Image.frombytes("I;16B", grey.size, np.repeat(levels, 2).tobytes()),
        "grey_32.tiff": Image.fromarray(levels.astype(np.int32)),
        "grey_float.tiff": Image.fromarray(levels / F32(255)),
        "grey_float_255.tiff": Image.fromarray(levels.astype(F32)),
    }
    for name, form in forms.items():
        form.save(folder / name, **({"quality": 95} if name.lower().endswith(("jpg", "webp")) else {}))
    for name in "animated.gif", "animated.png":
        picture.save(folder / name, save_all=True, append_images=[Image.new("RGB", picture.size)])
    # EXIF's orientations, each with how the camera's pixels then lie.
    turns = "FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_90", "TRANSVERSE", "ROTATE_270"
    for orientation, turn in enumerate(turns, 2):
        exif = Image.Exif()
        exif[0x0112] = orientation
        for suffix in ("jpg", "png", "tiff") if orientation == 6 else ("jpg",):
            turned = picture.transpose(Image.Transpose[turn])
            turned.save(
                folder / f"turned_{orientation}.{suffix}", exif=exif, **{"quality": 95} if suffix == "jpg" else {}
            )
    return sorted(folder.iterdir())


@pytest.mark.filterwarnings("ignore:.*is taken for white")
def test_each_form_of_a_picture_gives_its_pixels(tmp_path):
    corners = np.random.default_rng(0).integers(0, 256, (3, 3, 3), np.uint8)
    picture = Image.fromarray(corners).resize((96, 64))
    for file in save_forms(picture, tmp_path / "forms"):
        right = np.asarray(picture.convert("L").convert("RGB") if file.name.startswith("grey") else picture)
        ours = read_picture(file, TensorInfo((1, None, None, 3), DataType.Float32), RAW)
        lossy = file.suffix.lower() in (".jpg", ".webp", ".gif") or "palette" in file.name
        assert np.abs(ours[0] - right).mean() < (5 if lossy else 1e-4), file.name


def test_each_form_of_a_digit_gives_the_same_top_class(run):
    files = save_forms(digit(7).convert("RGB").resize((70, 56)), Path("forms"))
    digit(7).convert("1", dither=Image.Dither.NONE).save("forms/one_bit.png")
    Path("labels.txt").write_text("\n".join("abcdefghij"))
    status, output, _ = run(MODEL, "forms", "--labels", "labels.txt", "--json")
    tops = [entry["outputs"][0]["top"][0]["label"] for entry in json.loads(output)["files"]]
    assert (status, tops) == (0, ["h"] * (len(files) + 1))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mobilenet_v2_224_u8.tflite", "mobilenet_v2_224_i8.tflite"])
def test_each_form_of_a_photograph_gives_the_same_top_class(run, name):
    files = save_forms(Image.open(shared("inputs/coffee.png")).convert("L").convert("RGB"), Path("forms"))
    output = run(shared(f"models/{name}"), "forms", "--labels", shared("inputs/imagenet_labels.txt"), "--json")[1]
    tops = [entry["outputs"][0]["top"][0]["label"] for entry in json.loads(output)["files"]]
    assert tops == ["espresso"] * len(files)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P", "L", "I;16"])
def test_what_is_transparent_shows_white(tmp_path, mode):
    picture, file = Image.new(mode, (2, 2)), tmp_path / "clear.png"
    picture.putpixel((0, 0), {"RGBA": (51, 51, 51, 255), "LA": (51, 255), "P": 1, "L": 51, "I;16": 51 * 257}[mode])
    if mode == "P":
        picture.putpalette([0, 0, 0, 51, 51, 51])
    picture.save(file, **{} if "A" in mode else {"transparency": 0})
    assert read_picture(file, TensorInfo((2, 2), DataType.Unsigned8)).tolist() == [[51, 255], [255, 255]]
    if mode != "I;16":
        assert read_picture(file, TensorInfo((2, 2, 4), DataType.Unsigned8))[..., 3].tolist() == [[255, 0], [0, 0]]


@pytest.mark.parametrize(
    ("declared", "shape", "axes"),
    [
        ((1, 6, 8, 3), (1, 6, 8, 3), (0, 1, 2)),
        ((None, 3, 6, 8), (1, 3, 6, 8), (2, 0, 1)),
        ((None, 3, 6, None), (1, 3, 6, 8), (2, 0, 1)),
        ((None, None, None, None), (1, 3, 6, 8), (2, 0, 1)),
        ((None, 6, 8, None), (1, 6, 8, 3), (0, 1, 2)),
        ((None, None, 3), (6, 8, 3), (0, 1, 2)),
        ((3, 6, 8), (3, 6, 8), (2, 0, 1)),
    ],
)
def test_pictures_take_the_layout_of_the_input(tmp_path, declared, shape, axes):
    pixels = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "noise.png")
    ours = read_picture(tmp_path / "noise.png", TensorInfo(declared, DataType.Unsigned8))
    assert np.array_equal(ours, pixels.transpose(axes).reshape(shape))


def test_an_open_width_keeps_the_proportions(tmp_path):
    Image.new("RGB", (100, 20)).save(tmp_path / "line.png")
    assert read_picture(tmp_path / "line.png", TensorInfo((1, 3, 48, None), DataType.Float32)).shape == (1, 3, 48, 240)


@pytest.mark.parametrize(
    "shape", [(1, 784), (None, 490), (1, 1, 1, 100), (1, 8, 8, 2), (8, 32, 32, 3), (1, 999, 1), ()]
)
def test_an_input_that_is_no_picture_is_refused(tmp_path, shape):
    digit(1).save(tmp_path / "one.png")
    with pytest.raises(InputError, match="not one picture"):
        read_picture(tmp_path / "one.png", TensorInfo(shape, DataType.Float32))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("data_type", "quantization", "scaling", "right"),
    [
        ("Float32", None, None, [-1, -0.6, 1]),
        ("Float16", None, Scaling((0, 1, 5), (1, 10, 50)), [0, 5, 5]),
        ("BFloat16", None, RAW, [0, 51, 255]),
        ("Signed32", None, None, [0, 51, 255]),
        ("QAsymmU8", Quantization(0.5, 100), None, [0, 51, 255]),
        ("QAsymmS8", Quantization(0.5, 100), None, [-128, -77, 127]),
        ("QAsymmS8", Quantization(0.01, -50), Scaling((0,), (255,)), [-50, -30, 50]),
        ("QAsymmU8", Quantization(1 / 128, 128), Scaling((127.5,), (127.5,)), [0, 51, 255]),
        ("QSymmS16", Quantization(0.001), None, [-1000, -600, 1000]),
    ],
)
def test_pixels_take_the_type_of_the_input(tmp_path, data_type, quantization, scaling, right):
    Image.new("RGB", (2, 2), (0, 51, 255)).save(tmp_path / "blue.png")
    info = TensorInfo((1, 3, 5, 5), DataType[data_type], quantization)
    ours = read_picture(tmp_path / "blue.png", info, scaling)
    assert ours.dtype == info.dtype
    assert ours[0, :, 2, 2].tolist() == pytest.approx(right)


def test_scaling_that_the_input_cannot_hold_is_warned_of(tmp_path):
    Image.new("L", (2, 2), 200).save(tmp_path / "light.png")
    with pytest.warns(match="cut off"):
        ours = read_picture(tmp_path / "light.png", TensorInfo((2, 2), DataType.QAsymmU8, Quantization(0.01)), RAW)
    assert (ours == 255).all()


def test_mean_and_std_reach_the_model(run):
    save_model("same.onnx", [node("Identity", ["x"], ["y"])], {"x": np.ones((1, 3, 2, 2), F32)})
    Image.new("RGB", (9, 9), (10, 20, 30)).save("dark.png")
    for flags, right in (["--mean", "2,4,6", "--std", "4"], [2, 4, 6]), (["--std", "10"], [1, 2, 3]):
        assert run("same.onnx", "dark.png", *flags, "-o", "y.npy")[0] == 0
        assert np.load("y.npy")[0, :, 0, 0].tolist() == right


@pytest.fixture
def difference(run):
    """A model of a - b, and files in which a is 5 and b is 3."""
    a, b = np.full((1, 2), 5, F32), np.full((1, 2), 3, F32)
    save_model("minus.onnx", [node("Sub", ["in/a:0", "b=1"], ["y"])], {"in/a:0": a, "b=1": b})
    for name, array in {"a": a, "b": b, "b=1=a": a, "bare": a[0], "big": a.astype(">f4")}.items():
        np.save(name, array)
    np.savez("named", **{"b=1": b, "in/a:0": a})
    np.savez_compressed("ordered", a, b)
    np.savez("single", anything=b)
    np.savez("wrong", first=a, second=b)
    return "minus.onnx"


@pytest.mark.parametrize(
    "files",
    [
        "a.npy b.npy",
        "b=1=b.npy in/a:0=a.npy",
        "b=1=b.npy a.npy",
        "b=1=a.npy b.npy",  # a file of that name
        "named.npz",
        "ordered.npz",
        "a.npy single.npz",
        "b=1=named.npz a.npy",
        "bare.npy b.npy",
        "big.npy b.npy",
    ],
)
def test_arrays_reach_their_inputs(run, difference, files):
    assert run(difference, *files.split()) == (0, "y: float32[1, 2]\n  2 2\n", "")
    executor = Executor(difference, ["CpuRef"])
    assert executor.run(read_feed(files.split(), executor))["y"].tolist() == [[2, 2]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.npy", "nothing is given for input 'b=1'"),
        ("c=a.npy b.npy", "names no input; the model's inputs are 'in/a:0', 'b=1'"),
        ("a.npy b=1=", "names no file"),
        ("named.npz in/a:0=a.npy", "given twice"),
        ("wrong.npz", "holds 'first', 'second'"),
        ("ordered.npz a.npy", "3 arrays are given"),
        ("objects.npy b.npy", "Object arrays"),
        ("a.npy b.npy -o a.npy", "it is one of the inputs"),
        ("a.npy b.npy -o minus.onnx", "cannot write"),
        (". .", "2 folders"),
        (". b.npy -o .", "another folder"),
        (". b.npy -o all.npz", "another folder"),
        (". missing.npy", "No such file"),
        ("empty b.npy", "no pictures"),
        ("--mean red", "must be a number"),
        ("--std 0", "above 0"),
    ],
)
def test_bad_arguments_get_one_message(run, difference, arguments, cause):
    np.save("objects", np.array([None]))
    Path("empty").mkdir()
    status, output, messages = run(difference, *arguments.split())
    assert (status, output, messages.count("\n")) == (2, "", 1)
    assert cause in messages


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["png", "jpeg", "gif", "tiff", "npy", "npz"])
def test_a_damaged_file_is_read_or_refused(tmp_path, suffix):
    whole, file, executor = io.BytesIO(), tmp_path / f"damaged.{suffix}", Executor(MODEL, ["CpuRef"])
    savers = {"npy": np.save, "npz": np.savez_compressed}
    savers[suffix](whole, np.asarray(digit(2), F32)) if suffix in savers else digit(2).save(whole, suffix)
    generator, refusals = np.random.default_rng(0), []
    for _ in range(30):
        contents = np.array(whole.getbuffer())
        contents[generator.integers(0, 130, 2)] = generator.integers(0, 256, 2)
        file.write_bytes(contents[: generator.choice([len(contents), generator.integers(len(contents))])].tobytes())
        try:
            read_feed([file], executor)
        except InputError as error:
            refusals.append(str(error))
    assert refusals
    assert all(file.name in refusal for refusal in refusals)


def test_a_bad_file_does_not_lose_the_rest_of_a_folder(run):
    Path("digits/more").mkdir(parents=True)
    good = {"a.jpg": 1, "a.png": 2, "more/a.png": 3, "z [red].png": 4}
    for name, number in good.items():
        digit(number).save(f"digits/{name}")
    for name in "broken.png", "notes.txt", "._a.png":
        Path("digits", name).write_text("no picture")
    np.save("digits/doubles.npy", np.zeros((1, 28, 28, 1)))
    for _ in range(2):  # the saved outputs do not become inputs
        status, output, messages = run(MODEL, "digits", "-o", "digits/results", "--json")
        entries = {entry["file"].removeprefix("digits/"): entry for entry in json.loads(output)["files"]}
        assert status == 2
        assert [name for name, entry in entries.items() if entry["error"]] == ["broken.png", "doubles.npy"]
        assert [name for name, entry in entries.items() if entry["outputs"]] == list(good)
    for part in "broken.png", "'digits/doubles.npy': input", "notes.txt", "6/6", "2 of the 6 files failed":
        assert part in messages
    assert {name: np.load(f"digits/results/{name}.npz")["probabilities"].argmax() for name in good} == good


def test_files_of_a_folder_do_not_share_state(run):
    Path("sounds").mkdir()
    for name in "abc":
        np.save(f"sounds/{name}", np.random.default_rng(0).integers(-128, 128, (1, 28, 28), np.int8))
    assert run(shared("models/mnist_lstm_i8.tflite"), "sounds", "-o", "results")[0] == 0
    first, *later = ([*np.load(file).values()] for file in Path("results").iterdir())
    assert np.array_equal(later, [first] * 2)


def test_a_bar_on_the_terminal_leaves_piped_results_alone(tmp_path):
    digit(5).save(tmp_path / "five.png")
    screen, terminal = pty.openpty()
    words = [sys.executable, "-m", "armnn_cl", "run", MODEL, tmp_path, "--backends", "CpuRef"]
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=terminal, cwd=ROOT, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as shown:
        assert b"/1" in shown.read(65536)
    assert done.stdout.decode().splitlines()[:2] == [str(tmp_path / "five.png"), "  probabilities: float32[1, 10]"]


def test_outputs_are_saved_under_their_own_names(run):
    names = ["file", "allow_pickle", "a/b", "a_b", "A_b", "../up", "/root:0", "näme"]
    nodes = [node("Add", ["x", before], [name]) for before, name in zip(["x", *names], names, strict=False)]
    save_model("many.onnx", nodes, {"x": np.ones(1, F32)}, names)
    np.save("x", np.ones(1, F32))
    for option, file in ("new/all.npz", "new/all.npz"), ("folder", "folder/x.npy.npz"):
        assert run("many.onnx", "x.npy", "-o", option)[0] == 0
        assert {name: array.item() for name, array in np.load(file).items()} == {n: i for i, n in enumerate(names, 2)}
    assert "has 8 outputs" in run("many.onnx", "-o", "one.npy")[2]


@settings(max_examples=60)
@given(
    st.lists(st.lists(st.sampled_from(["a", ".npy", "_", "\0", "\\x00", "/"]), max_size=3).map("".join), unique=True)
)
def test_no_name_loses_an_output(tmp_path_factory, names):
    file = tmp_path_factory.getbasetemp() / "names.npz"
    write_arrays(file, {name: np.array(index) for index, name in enumerate(names)}, Writer(arrays=True))
    with np.load(file) as archive:
        assert [archive[key] for key in archive] == list(range(len(names)))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\n\n"])
@pytest.mark.parametrize("start", ["", "\ufeff", "\n"])
@pytest.mark.parametrize(
    "lines",
    [
        ["cat, tabby", "café", "2 wheels "],
        ["background", "cat, tabby", "café", "2 wheels"],
        ['"cat, tabby"', "café", "2 wheels"],
        ["0  cat, tabby", "1\tcafé", " 2 2 wheels"],
        ["2: 2 wheels", "0: cat, tabby", "1:café"],
        ["1. cat, tabby", "2. café", "3. 2 wheels"],
        ["index,name", '0,"cat, tabby"', "1,café", "2,2 wheels", ","],
        ["0;cat, tabby", "1;café", "2;2 wheels"],
    ],
)
def test_each_form_of_a_label_file_gives_the_same_names(tmp_path, lines, start, end):
    (tmp_path / "labels.txt").write_bytes((start + end.join(lines) + end).encode())
    names = class_names(read_labels(tmp_path / "labels.txt"), 3)
    assert [names[index] for index in range(3)] == ["cat, tabby", "café", "2 wheels"]


@pytest.mark.parametrize(
    "names",
    [["0", "1", "2"], ["20 km/h", "30 km/h"], ["none", "1 euro", "2 euros"], ["a", "", "c"], ["0.5 l", "1.5 l"]],
)
def test_names_that_look_like_indices_stay_names(tmp_path, names):
    (tmp_path / "labels.txt").write_text("\n".join(names))
    assert class_names(read_labels(tmp_path / "labels.txt"), len(names)) == dict(enumerate(names))


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b" \r\n", "empty"),
        ("a\ncafé".encode("cp1252"), "line 2 is not UTF-8"),
        (b"cat\0\ndog", "line 1 is not UTF-8"),
        (b"0 a\n1 b\n1 c", "line 3 repeats the index 1"),
        (b"0 a\nb\n2 c", "line 2 has no index"),
    ],
)
def test_unclear_label_files_are_refused(tmp_path, contents, cause):
    (tmp_path / "labels.txt").write_bytes(contents)
    with pytest.raises(InputError, match=cause):
        read_labels(tmp_path / "labels.txt")


def test_scores_along_any_one_axis_are_named(run):
    save_model("same.onnx", [node("Identity", ["x"], ["y"])], {"x": np.ones((1, 2, 1, 1), F32)})
    np.save("x", np.array([1, 2], F32).reshape(1, 2, 1, 1))
    Path("labels.txt").write_text("low\nhigh")
    assert run("same.onnx", "x.npy", "--labels", "labels.txt")[1].splitlines()[1] == "    2.0000  high (1)"
    assert "no output has one score for each of the 2 labels" in run(MODEL, "--labels", "labels.txt")[2]
