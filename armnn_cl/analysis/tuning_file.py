"""The file in which `tune` stores its choices, and from which every load takes them."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from armnn_cl.errors import InputError
from armnn_cl.folders import user_folder
from armnn_cl.options import Setup
from armnn_cl.writing import Writer

VERSION = 1
LOCK_SECONDS = 60

Entry = dict[str, Any]  # `candidate` is a label, or None for the default; `tried` lists the labels that were timed


def tuning_path(chosen: str | os.PathLike[str] | None) -> Path:
    """Return the file to use. A link is followed, so that storing does not replace it."""
    return Path(os.path.realpath(chosen or os.environ.get("ARMNN_CL_TUNING_FILE") or user_folder() / "tuning.json"))


def identity(setup: Setup) -> dict[str, str]:
    """Return what the kernels' speed and faults depend on, besides the step."""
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
        """Return the entries by their steps' descriptions."""
        return self._steps(self._document())

    def choices(self) -> dict[str, str]:
        """Return the label that was chosen for each key, which is empty where the default won."""
        return {key: entry.get("candidate") or "" for key, entry in self.read().items()}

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
