"""Labels as they are published, what a model's file carries, and very large pictures."""

import io
import json
import zipfile
from pathlib import Path

import flatbuffers
import numpy as np
import onnx
import pytest
import yaml
from ai_edge_litert import schema_py_generated as schema
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from armnn_cl import DataType, InputError, Quantization, TensorInfo
from armnn_cl.cli.demo import MODEL
from armnn_cl.cli.labels import class_names, parse_labels, read_labels
from armnn_cl.cli.pictures import default_scaling, read_picture
from armnn_cl.ir.pixels import Scaling
from tests.helpers.digits import digit
from tests.helpers.onnx_models import model, node

NAMES = ["no", "café, hot", "007"]
BY_INDEX = dict(enumerate(NAMES))
ITEM = 'item {{\n  name: "/m/x"\n  id: {}\n  display_name: "{}"\n  keypoints {{ id: 9 }}\n}}\n'
FORMS = [
    ("a.json", json.dumps(NAMES)),
    ("a.txt", json.dumps(BY_INDEX, indent=1)),
    ("a.json", json.dumps({"007": 2, "no": 0, "café, hot": 1})),
    ("a.json", json.dumps({index: [f"n0144076{index}", name] for index, name in BY_INDEX.items()})),
    ("a.json", json.dumps({"categories": [{"id": index + 1, "name": name} for index, name in BY_INDEX.items()]})),
    ("config.json", json.dumps({"layers": [1], "label2id": {"LABEL_0": 0}, "id2label": BY_INDEX})),
    ("a.txt", repr(BY_INDEX)),
    ("a.txt", "- no\n- café, hot\n- 007\n"),
    ("a.yml", "nc: 3\nnames: [no, 'café, hot', 007]"),
    ("metadata.yaml", "imgsz:\n- 224\nnames:\n  0: no\n  1: café, hot\n  2: 007\nargs:\n  half: false\n"),
    ("a.txt", 'index,mid,display_name\n0,/m/a,no\n1,/m/b,"café, hot"\n2,/m/c,007'),
    ("a.csv", "Our classes;\n\nTier;Nummer\n007;3\nno;1\ncafé, hot;2\n;"),
    ("a.tsv", "\tlabel\tcount\n0\tno\t70\n1\tcafé, hot\t70\n2\t007\t1"),
    ("a.csv", 'name,colour\nno,red\n"café, hot",blue\n007,grey'),
    ("a.csv", 'label,name\n0,no\n1,"café, hot"\n2,007'),
    ("a.csv", "index,name\n0,no\n1,café, hot\n2,007"),
    ("a.csv", '"café, hot",1\nno,0\n007,2'),
    ("a.pbtxt", "# Ours.\n" + "".join(ITEM.format(index + 1, name) for index, name in BY_INDEX.items())),
]


@pytest.mark.parametrize(("name", "text"), FORMS)
def test_each_published_form_gives_the_same_names(tmp_path, name, text):
    for encoding, end in ("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"):
        (tmp_path / name).write_text(text, encoding, newline=end)
        assert class_names(read_labels(tmp_path / name), 3) == BY_INDEX


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.text("ab 01,:#'\"[{é-", min_size=1), min_size=1, max_size=4))
def test_any_names_survive_a_document(names):
    right = dict(enumerate(names))
    for text, suffix in (json.dumps(names), ""), (repr(right), ""), (yaml.safe_dump({"names": right}), ".yaml"):
        assert parse_labels(text, suffix) == right


@pytest.mark.parametrize(
    "names",
    [["[PAD]", "[UNK]"], ["{", '"', "}"], ["Speaker 1", "Speaker 0"], ["name", "id", "1"], ["-", "+"], ["item", "{"]],
)
def test_plain_names_that_look_like_a_document_stay_names(names):
    assert parse_labels("\n".join(names), ".txt") == dict(enumerate(names))


@pytest.mark.parametrize(
    ("suffix", "text", "cause"),
    [
        (".json", '["a",\n"b"', "line 2"),
        (".json", '// ours\n["a"]', "line 1"),
        (".csv", "index,mid,name\n0,/m/a,", "names is empty"),
        (".json", "[]", "no classes"),
        (".json", '{"model_type": "bert"}', "'model_type' is no index"),
        (".json", '{"0": "a", "0": "b"}', "repeats the key '0'"),
        (".txt", "{0: 'a', 0: 'b'}", "repeats the key 0"),
        (".json", '{"a": 0, "b": 0}', "repeats the index 0"),
        (".json", '{"names": ["a"], "classes": ["b"]}', "different classes"),
        (".json", '[["a", "b"]]', "class 0 has no single name"),
        (".yaml", "0: a\n0: b", "repeats the key"),
        (".yaml", "names: [a\nb: c", "not valid YAML"),
        (".csv", "index,english,french\n0,cat,chat", "'english', 'french' may hold the names"),
        (".csv", "old,new,name\n0,1,a\n1,0,b", "'old', 'new' may hold the indices"),
        (".csv", "a,0\nb,0", "line 2 repeats the index 0"),
        (".pbtxt", 'item { id: 1 name: "a" } item { name: "b" }', "'b' has no index"),
    ],
)
def test_an_ambiguous_form_is_refused_with_its_cause(suffix, text, cause):
    with pytest.raises(InputError, match=cause):
        parse_labels(text, suffix)


@pytest.mark.parametrize(
    ("metadata", "flags", "value", "said"),
    [
        ({}, [], -0.6, "scaled to -1 to 1"),
        ({"mean": "[1, 0, 0]", "std": "[10, 10, 10]"}, [], 5, ""),
        ({"image_mean": "0.1", "image_std": "0.5"}, [], 0.2, ""),
        ({"Image.NominalPixelRange": "Normalized_0_1"}, [], 0.2, ""),
        ({"mean": "1", "std": "10"}, ["--std", "3"], 17, ""),
        ({"mean": "1", "std": "0"}, [], -0.6, "cannot use the model's own mean"),
        ({"mean": "1,2", "std": "10"}, [], -0.6, "does not fit"),
    ],
)
def test_an_onnx_model_gives_its_labels_and_scaling(run, metadata, flags, value, said):
    means = model([node("GlobalAveragePool", ["x"], ["y"])], {"x": np.ones((1, 3, 2, 2), np.float32)}, ["y"])
    onnx.helper.set_model_props(means, metadata | {"names": repr(BY_INDEX)})
    onnx.save(means, "means.onnx")
    Image.new("RGB", (2, 2), (51, 0, 0)).save("red.png")
    _, output, messages = run("means.onnx", "red.png", "--json", *flags)
    assert json.loads(output)["outputs"][0]["top"][0] == {"index": 0, "label": "no", "score": pytest.approx(value)}
    assert said in messages if said else not messages


def tflite_metadata(mean, std, label_file):
    """A ModelMetadata with one normalized input, and one output with a file of TENSOR_AXIS_LABELS."""
    builder = flatbuffers.Builder()

    def table(offsets, small=None):
        builder.StartObject(8)
        for place, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(place, offset, 0)
        if small:
            builder.PrependUint8Slot(*small, 0)
        return builder.EndObject()

    def one(offset):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    options = table({place: builder.CreateNumpyVector(np.float32([x])) for place, x in enumerate((mean, std))})
    picture = table({4: one(table({1: options}, (0, 1)))})
    scores = table({6: one(table({0: builder.CreateString(label_file)}, (2, 2)))})
    builder.Finish(table({3: one(table({2: one(picture), 3: one(scores)}))}), b"M001")
    return bytes(builder.Output())


def save_digits_with(metadata):
    digits, builder = schema.ModelT.InitFromPackedBuf(MODEL.read_bytes()), flatbuffers.Builder()
    buffer, entry = schema.BufferT(), schema.MetadataT()
    buffer.data, entry.name, entry.buffer = np.frombuffer(metadata, np.uint8), "TFLITE_METADATA", len(digits.buffers)
    digits.buffers, digits.metadata = [*digits.buffers, buffer], [entry]
    builder.Finish(digits.Pack(builder), b"TFL3")
    Path("digits.tflite").write_bytes(builder.Output())
    with zipfile.ZipFile("digits.tflite", "a") as archive:
        archive.writestr("letters.txt", "\n".join("abcdefghij"))


def test_a_tflite_model_gives_its_labels_and_scaling(run):
    save_digits_with(tflite_metadata(127, 128, "letters.txt"))
    digit(7).save("seven.png")
    Path("letters.txt").write_text("\n".join("abcdefghij"))
    told = run(MODEL, "seven.png", "--mean", 127, "--std", 128, "--labels", "letters.txt")
    assert run("digits.tflite", "seven.png") == told
    assert told[1].splitlines()[1].endswith("h (7)")


def test_damaged_metadata_costs_only_a_warning(run):
    save_digits_with(tflite_metadata(127, 128, "letters.txt")[:40])
    status, _, messages = run("digits.tflite")
    assert (status, messages) == (0, "warning: cannot use the model's own metadata: its metadata is damaged\n")


def test_a_carried_scaling_is_used_only_if_an_8_bit_input_holds_it():
    around_zero, shape = Scaling((127.5,), (127.5,)), (1, 4, 4, 3)
    quantized = TensorInfo(shape, DataType.QAsymmU8, Quantization(1 / 128, 128))
    assert default_scaling("x", quantized, around_zero) == (around_zero, "")
    for info, scaling in (quantized, Scaling((0,), (1,))), (TensorInfo(shape, DataType.Unsigned8), around_zero):
        assert default_scaling("x", info, scaling)[0] is None


def save_claiming(file, width, height, **options):
    """A grey JPEG whose header claims a size. A decoder fills in the blocks that its data lacks."""
    Image.new("L", (16, 16), 128).save(stream := io.BytesIO(), "jpeg", **options)
    size = b"\x08" + height.to_bytes(2, "big") + width.to_bytes(2, "big")
    file.write_bytes(stream.getvalue().replace(b"\x08\0\x10\0\x10", size, 1))


@pytest.mark.filterwarnings("error")
def test_a_phones_largest_picture_is_read_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    save_claiming(tmp_path / "large.jpg", 16320, 12240, exif=exif)
    pixels = read_picture(tmp_path / "large.jpg", TensorInfo((1, 224, None, 3), DataType.Unsigned8))
    assert pixels.shape == (1, 224, 168, 3) and (pixels == 128).all()


@pytest.mark.parametrize(
    ("side", "progressive", "wanted"), [(60000, False, 224), (16000, True, 224), (16000, False, None)]
)
def test_a_picture_that_would_fill_the_memory_is_refused(tmp_path, side, progressive, wanted):
    save_claiming(tmp_path / "bomb.jpg", side, side, progressive=progressive)
    with pytest.raises(InputError, match=f"{side**2} pixels"):
        read_picture(tmp_path / "bomb.jpg", TensorInfo((1, wanted, wanted, 3), DataType.Unsigned8))
