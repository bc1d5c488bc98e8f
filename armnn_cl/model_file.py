"""The file or the bytes that a model came from, which a later plan or another process may need again."""

import contextlib
import copy
import hashlib
import mmap
import os
import stat
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path

from armnn_cl.errors import ModelError
from armnn_cl.ir.edits import Edits
from armnn_cl.ir.graph import Network, require
from armnn_cl.ir.limits import MAX_FILE_BYTES

ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview | Network
HELD_BYTES = 16 << 20  # a file up to this size stays in memory, so that nothing that happens to it later matters
_WINDOW = 16 << 20  # bytes that are mapped at a time


class FileContents:
    """What a file held when it was opened. A large one is held open, not read, so it may be deleted or replaced."""

    def __init__(self, source: Path | bytes, label: str) -> None:
        self._label, self._held = label, source if isinstance(source, bytes) else None
        self._stamp = (0, 0, 0)  # of an open file: its size and its times
        if isinstance(source, Path):
            with self._errors():
                self._open(source)
        self.size = self._stamp[0] if self._held is None else len(self._held)
        self.digest = self._digest()

    @contextlib.contextmanager
    def mapped(self) -> Iterator[bytes | mmap.mmap]:
        """Provide the contents without reading them. Only slices, which are copies, may outlive the block."""
        if self._held is not None:
            yield self._held
            return
        with self._errors():
            if (stamp := self._current_stamp()) != self._stamp:
                same = stamp[0] == self.size and self._digest() == self.digest
                require(same, f"{self._label} was overwritten after it was loaded; load it anew, or from its bytes")
                self._stamp = stamp
            mapped = mmap.mmap(self._file.fileno(), self.size, access=mmap.ACCESS_READ)
        with mapped:
            yield mapped

    def read(self, start: int = 0, size: int | None = None) -> bytes:
        """Return some or all of the contents."""
        with self.mapped() as contents:
            return contents[start : None if size is None else start + size]

    def _open(self, path: Path) -> None:
        size, mode = (status := path.stat()).st_size, status.st_mode
        require(not (stat.S_ISCHR(mode) or stat.S_ISBLK(mode)), f"cannot read {self._label}: it is a device")
        require(size <= MAX_FILE_BYTES, f"{self._label} has {size} bytes; the limit is {MAX_FILE_BYTES}")
        if size <= HELD_BYTES:
            self._held = path.read_bytes()
        else:
            self._file = path.open("rb")
            weakref.finalize(self, self._file.close)
            self._stamp = self._current_stamp()

    def _current_stamp(self) -> tuple[int, int, int]:
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _digest(self) -> str:
        state = hashlib.sha256(self._held or b"")
        for start in range(0, self.size if self._held is None else 0, _WINDOW):
            size = min(_WINDOW, self.size - start)
            with self._errors(), mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ, offset=start) as mapped:
                state.update(mapped)
        return state.hexdigest()

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ModelError(f"cannot read {self._label}: {error.strerror}") from None
        except ValueError as error:
            raise ModelError(f"cannot read {self._label}: {error}") from None


class ModelFile:
    """A model's own file, and those that hold its external data."""

    def __init__(self, source: ModelSource) -> None:
        self.path: Path | None = None
        if isinstance(source, bytes | bytearray | memoryview):
            self.label = "the model"
            self.contents = FileContents(bytes(source), self.label)
        elif isinstance(source, str | os.PathLike):
            self.label, self.path = repr(os.fspath(source)), Path(source).absolute()
            self.contents = FileContents(self.path, self.label)
        else:
            raise ModelError(f"a model is a path, bytes or a Network, not {type(source).__name__}")
        self.external: dict[str, FileContents] = {}  # by the location that the model gives
        self._external_paths: dict[Path, FileContents] = {}
        self.edits = Edits()

    def edited(self, edits: Edits) -> "ModelFile":
        """Return the same open files, to be read with these edits."""
        other = copy.copy(self)
        other.edits = edits
        return other

    def external_data(self, location: str, about: str = "its data lies elsewhere") -> FileContents:
        """Return a file of weights, which must lie beside the model. `about` begins the message if it does not."""
        if location not in self.external:
            require(self.path, f"{about}; give the model's path, not its bytes")
            assert self.path is not None
            # The model may itself be a link, with its data beside what it links to, as in Hugging Face's cache.
            file, folders = (self.path.parent / location).resolve(), (self.path.parent, self.path.resolve().parent)
            require(any(file.is_relative_to(x.resolve()) for x in folders), f"{about}, outside the model's folder")
            require(file.is_file(), f"{about}, which is missing")
            if file not in self._external_paths:
                self._external_paths[file] = FileContents(file, repr(str(file)))
            self.external[location] = self._external_paths[file]
        return self.external[location]

    def external_digests(self, locations: Iterable[str]) -> list[str]:
        """Return the digest of each of these files of weights."""
        return [self.external_data(location).digest for location in locations]

    def files(self) -> list[Path]:
        """Return the files that the model was read from."""
        return [self.path, *self._external_paths] if self.path else []
