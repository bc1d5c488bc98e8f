"""Writes the files that a user names, without ever costing them another."""

import contextlib
import errno
import mimetypes
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from armnn_cl.errors import InputError
from armnn_cl.folders import write_atomically

Name = str | os.PathLike[str]

_HEAD_BYTES = 1 << 17  # enough for the longest name of a zip file's first member
_MOST_LINKS = 40  # as many as Linux follows
_ARRAYS, _MODEL, _BINARY = "arrays", "a model", "binary data"


class Writer:
    """Writes one command's files. It never replaces an input, and never puts a report over a user's data.

    `inputs` is only read once a file is about to be replaced. A writer of `arrays` may replace earlier arrays, and one
    of `models` earlier models and their weights.
    """

    def __init__(
        self, inputs: Iterable[Name] = (), *, arrays: bool = False, models: bool = False, make_folders: bool = False
    ) -> None:
        self._unread, self._make_folders = iter(inputs), make_folders
        self._replaces = [_ARRAYS] * arrays + [_MODEL, _BINARY] * models
        self._inputs: set[tuple[int, int]] = set()

    def protect(self, inputs: Iterable[Name]) -> None:
        """Count these files among the inputs, under whatever name or link they are met."""
        for name in inputs:
            with contextlib.suppress(OSError, ValueError):  # whatever reads it will say what is wrong
                self._inputs.add(_identity(Path(name)))

    def check(self, *names: Name | None) -> None:
        """Raise InputError if `write` would refuse one of these, or if two are one file. Call it before long work."""
        taken = set()
        for name in (name for name in names if name is not None):
            with _errors(name):
                path = Path(name)
                self._check(path)
                if not _is_stream(path):
                    if (real := os.path.realpath(path)) in taken:
                        raise ValueError("it is named for two outputs; give each a file of its own")
                    taken.add(real)

    def write(self, name: Name, contents: bytes) -> None:
        """Replace a file in one step, so that a failure leaves the earlier one. Links and permissions stay."""
        self.check(name)
        with _errors(name):
            path = Path(name)
            if not _is_stream(path):
                write_atomically(Path(os.path.realpath(path)), contents)
                return
            sys.stdout.flush()  # the stream may be the same, and what was printed comes first
            descriptor = _descriptor(path)
            with path.open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb") as stream:
                stream.write(contents)

    def _check(self, path: Path) -> None:
        with contextlib.suppress(FileNotFoundError):
            path.stat()  # raises for a loop of links, or for a file in a folder's place
        if path.is_dir():
            raise _os_error(errno.EISDIR)
        if path.is_block_device():
            raise ValueError("it is a disk")
        if path.is_file():
            self.protect(self._unread)
            if _identity(path) in self._inputs:
                raise ValueError("it is one of the inputs")
        if _is_stream(path):
            return
        if path.exists():
            if (held := _data_in(path)) and held not in self._replaces:
                raise ValueError(f"it holds {held}; name another file, or delete this one first")
            if not os.access(path, os.W_OK):
                raise _os_error(errno.EACCES)
        folder = Path(os.path.realpath(path)).parent
        while self._make_folders and not folder.exists():
            folder = folder.parent
        if not folder.exists():
            raise _os_error(errno.ENOENT)
        if not os.access(folder, os.W_OK | os.X_OK):
            raise ValueError(f"the folder {str(folder)!r} is not writable")


def _data_in(path: Path) -> str | None:
    """Say what a file holds, unless that is text or a saved step, as an earlier report is."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if head.startswith(b"PK\3\4"):
        first_member = head[30 : 30 + int.from_bytes(head[26:28], "little")]
        return None if first_member == b"step.json" else _ARRAYS if first_member.endswith(b".npy") else "an archive"
    if head.startswith((b"\x93NUMPY", b"PK\5\6")):  # the second is a .npz file without arrays
        return _ARRAYS
    if head[4:8] == b"TFL3" or head.startswith(b"\x08"):  # an ONNX file starts with the tag of its version
        return _MODEL
    binary = re.search(rb"[\0-\x08\x0e-\x1a]", head)
    if not head or (not binary and head.lower().startswith((b"{", b"<!doctype html"))):
        return None
    # Some pictures, such as SVG and Netpbm's, are text.
    if (mimetypes.guess_type(path.resolve().name)[0] or "").startswith("image/") or re.match(rb"P[1-7]\s", head):
        return "a picture"
    return _BINARY if binary else None


def _is_stream(path: Path) -> bool:
    """Say whether this is a pipe, a terminal or an open descriptor, which can be written but not replaced."""
    return _descriptor(path) is not None or (path.exists() and not path.is_file())


def _descriptor(path: Path) -> int | None:
    """Return the descriptor that a name such as /dev/stdout stands for. A shell may have opened a file as that."""
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _os_error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


@contextlib.contextmanager
def _errors(name: Name) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise InputError(f"cannot write to {os.fspath(name)!r}: {getattr(error, 'strerror', None) or error}") from None
