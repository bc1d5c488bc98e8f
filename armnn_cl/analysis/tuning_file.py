"""The file in which `tune` stores its choices, and from which every load takes them."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Context
from armnn_cl.compiler.lowering import Preference
from armnn_cl.errors import InputError
from armnn_cl.folders import user_folder
from armnn_cl.ir.graph import Layer
from armnn_cl.ir.tensor import Tensor
from armnn_cl.options import Setup
from armnn_cl.writing import Writer

VERSION = 1
LOCK_SECONDS = 60

Entry = dict[str, Any]  # `candidate` is a label, or None for the default; `tried` lists the labels that were timed


def tuning_path(chosen: str | os.PathLike[str] | None) -> Path:
    """The file to use. A link is followed, so that storing does not replace it."""
    return Path(os.path.realpath(chosen or os.environ.get("ARMNN_CL_TUNING_FILE") or user_folder() / "tuning.json"))


def identity(setup: Setup) -> dict[str, str]:
    """What the kernels' speed and faults depend on, besides the step."""
    assert setup.gpu and setup.target
    handle = setup.gpu.device.handle
    return {
        "device": str(setup.gpu.device),
        # libmali's driver version is just "2.1" or "3.0"; only the device's version names the build.
        "driver": f"{handle.driver_version}; {handle.version}",
        "target": setup.target.name,
        "precision": setup.policy.precision,
    }


class TuningFile:
    """The part of a file that is for one device, driver, target and precision. The rest of it is kept as it is."""

    def __init__(self, path: Path, setup: Setup) -> None:
        self.path, self._owner = path, identity(setup)

    def read(self) -> dict[str, Entry]:
        """The entries by their steps' descriptions."""
        return self._steps(self._document())

    def preference(self) -> Preference | None:
        """What makes a load take the stored choices, if there are any."""
        chosen = {key: entry["candidate"] for key, entry in self.read().items() if entry.get("candidate")}

        def prefer(step: Step, context: Context, labels: Sequence[str]) -> str | None:
            label = chosen.get(describe(step, context)) if len(labels) > 1 else None
            return label if label in labels else None

        return prefer if chosen else None

    def store(self, entries: Mapping[str, Entry]) -> None:
        """Merge entries into what the file holds at this moment, since other processes may be tuning too."""
        from filelock import FileLock

        self._document()  # so that no lock is left beside something that is no tuning file
        with self._errors("write"):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{self.path}.lock", timeout=LOCK_SECONDS):
                document = self._document()
                steps = self._steps(document)
                steps.update({key: steps.get(key, {}) | entry for key, entry in entries.items()})
                Writer().write(self.path, json.dumps(document, indent=1).encode() + b"\n")

    def _steps(self, document: dict[str, Any]) -> dict[str, Entry]:
        sections = document["devices"]
        own = next((part for part in sections if self._owner.items() <= part.items()), None)
        if own is None:
            sections.append(own := {**self._owner, "steps": {}})
        steps: dict[str, Entry] = own["steps"]
        return steps

    def _document(self) -> dict[str, Any]:
        name = f"the tuning file {str(self.path)!r}"
        with self._errors("read"):
            exists = self.path.exists()
            if exists and not self.path.is_file():
                raise InputError(f"{name} is not a regular file")
            contents = self.path.read_bytes() if exists else b""
        try:
            document: dict[str, Any] = json.loads(contents) if contents else {"version": VERSION, "devices": []}
            if document["version"] > VERSION:
                raise InputError(f"{name} has version {document['version']}; this armnn-cl reads up to {VERSION}")
            entries = [entry for part in document["devices"] for entry in part["steps"].values()]
            if isinstance(document["devices"], list) and all(map(_is_entry, entries)):
                return document
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            pass
        raise InputError(f"{name} is damaged, or is no tuning file; move it away, or name another")

    @contextlib.contextmanager
    def _errors(self, doing: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot {doing} the tuning file {str(self.path)!r}: {error.strerror or error}") from None


def _is_entry(entry: Entry) -> bool:
    tried = entry.get("tried", [])
    return isinstance(tried, list) and all(isinstance(x, str) for x in (entry.get("candidate") or "", *tried))


def describe(step: Step, context: Context) -> str:
    """A step's key: what its speed depends on, without names or weights. Files hold it, so it must not drift."""
    numbers: dict[Tensor, int] = {}

    def operand(tensor: Tensor) -> str:
        if tensor in numbers:
            return f"#{numbers[tensor]}"
        numbers[tensor] = len(numbers)
        if tensor.value is not None:
            return f"constant {tensor.info}{' offset' if any(tensor.quantization.zero_points) else ''}"
        return f"{tensor.info}{'' if context.stored(tensor) == tensor.dtype else ' halved'}"

    parts = [
        f"{node.type}({_fields(node.layer)}) {', '.join(map(operand, node.inputs))}"
        f" -> {', '.join(map(operand, node.outputs))}"
        for node in step.nodes
    ]
    forms = {"half": context.half_arithmetic, "general": context.general, "ragged": context.ragged}
    return "; ".join([*parts, *(form for form, holds in forms.items() if holds)])


def _fields(layer: Layer) -> str:
    """Defaults are left out, so that a field that a later release adds changes no key."""
    fields = sorted(dataclasses.fields(layer), key=lambda field: field.name)
    texts = {field.name: (_text(getattr(layer, field.name)), _text(field.default)) for field in fields}
    return ", ".join(f"{name}={text}" for name, (text, default) in texts.items() if text != default)


def _text(value: object) -> str:
    """The same for a number of Python's and one of any numpy's."""
    if isinstance(value, tuple):
        return f"[{','.join(map(_text, value))}]"
    return f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)
