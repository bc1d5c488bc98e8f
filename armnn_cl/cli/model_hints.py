"""Finds the class names and the scaling of pixels that a model's own file carries."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from armnn_cl.api import Executor
from armnn_cl.cli import output
from armnn_cl.cli.label_documents import Labels, field_name
from armnn_cl.cli.labels import decoded, parse_labels
from armnn_cl.errors import InputError
from armnn_cl.ir.pixels import Scaling

_LABEL_KEYS = ("id2label", "names", "labels", "classes", "classnames")


@dataclass
class Hints:
    """A model's scalings by the names of its inputs, and its labels by those of its outputs."""

    scalings: dict[str, Scaling] = field(default_factory=dict)
    labels: dict[str, Labels] = field(default_factory=dict)


def read_hints(model: Path, signature: str | None, executor: Executor) -> Hints:
    """Read a loaded model's hints. A damaged one gets a warning, since the model runs without it."""
    from armnn_cl.importers.scalings import text_scaling

    hints, texts = Hints(), {field_name(key): text for key, text in executor.metadata.items()}
    with _optional("labels"):
        if text := next((texts[key] for key in _LABEL_KEYS if texts.get(key, "").strip()), None):
            labels = parse_labels(text)
            if len(labels) > 1 or text.lstrip()[0] in "[{":  # anything else is a count or a remark
                hints.labels = dict.fromkeys(executor.outputs, labels)
    with _optional("mean and deviation"):
        if scaling := text_scaling(executor.metadata):
            hints.scalings = dict.fromkeys(executor.inputs, scaling)
    with _optional("metadata"):
        if contents := _tflite_contents(model):
            _add_tflite_hints(hints, contents, signature, executor)
    return hints


def _tflite_contents(model: Path) -> bytes:
    if not model.is_file():  # a pipe cannot be read again
        return b""
    with model.open("rb") as file:
        return model.read_bytes() if file.read(8)[4:] == b"TFL3" else b""


def _add_tflite_hints(hints: Hints, contents: bytes, signature: str | None, executor: Executor) -> None:
    from armnn_cl.importers.scalings import tflite_scalings
    from armnn_cl.importers.tflite.metadata import packed_file, read_metadata

    _, outputs = read_metadata(contents, signature)
    hints.scalings |= tflite_scalings(contents, signature, executor.inputs)
    if len(outputs) == len(executor.outputs):
        for name, tensor in zip(executor.outputs, outputs, strict=True):
            if tensor.label_file and (packed := packed_file(contents, tensor.label_file)):
                hints.labels[name] = dict(enumerate(map(str.strip, decoded(packed).rstrip().split("\n"))))
    if not hints.labels and (packed := packed_file(contents, "metadata.json")):
        with contextlib.suppress(InputError):  # such a file need not be about classes
            hints.labels = dict.fromkeys(executor.outputs, parse_labels(decoded(packed), ".json"))


@contextlib.contextmanager
def _optional(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each parser has its own kinds
        output.message(f"warning: cannot use the model's own {what}: {error}")
