"""The folders of the cache. Each is bounded in size, and a damaged file in one counts as missing."""

import contextlib
import hashlib
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from armnn_cl.folders import write_atomically

# Each kind of file has a bound of its own, so that one model's weights never push out everyone's programs.
MAX_BYTES = {"programs": 256 << 20, "plans": 128 << 20, "weights": 4 << 30}
SPARE_BYTES = 256 << 20  # that writing weights leaves free on the disk
_VERSION = 3  # part of each name, so that a file of another format is never opened
_NAME = re.compile(r"[0-9a-f]{64}\.bin")
_DIGEST_BYTES = 16


def key_of(*parts: object) -> str:
    """Return a name for all that a file depends on."""
    return hashlib.sha256(repr([_VERSION, parts]).encode()).hexdigest()


@dataclass(frozen=True)
class CacheFile:
    """A file that may or may not be there. `kind` is its folder, one of `MAX_BYTES`."""

    cache: Path
    kind: str
    key: str

    @property
    def path(self) -> Path:
        """Where it lies."""
        return self.cache / self.kind / f"{self.key}.bin"

    def read(self) -> bytes | None:
        """Return what `write` stored, if it is whole: a driver may crash on a damaged binary."""
        try:
            stored = self.path.read_bytes()
        except OSError:
            return None
        contents = stored[_DIGEST_BYTES:]
        if self._checksum(contents) != stored[:_DIGEST_BYTES]:
            return None
        self.touch()
        return contents

    def write(self, contents: bytes) -> bool:
        """Store the contents with a checksum, and return whether that was possible."""
        return self.write_unchecked([self._checksum(contents), contents], _DIGEST_BYTES + len(contents))

    def write_unchecked(self, parts: list[Any], size: int) -> bool:
        """Store buffers whose reader checks them itself. The files that were used longest ago make room."""
        if size > MAX_BYTES[self.kind]:
            return False
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._trim(MAX_BYTES[self.kind] - size)
            if self.kind == "weights" and shutil.disk_usage(self.path.parent).free < size + SPARE_BYTES:
                return False
            write_atomically(self.path, *parts, durable=False)
        except OSError:
            return False
        return True

    def touch(self) -> None:
        """Note that the file is in use: its time is that of its latest use."""
        with contextlib.suppress(OSError):
            os.utime(self.path)

    def _checksum(self, contents: bytes) -> bytes:
        """It covers the name too, so that a whole file in another's place is noticed."""
        state = xxhash.xxh3_128(self.key.encode())
        state.update(contents)
        return state.digest()

    def _trim(self, room: int) -> None:
        files = []
        for entry in os.scandir(self.path.parent):
            with contextlib.suppress(OSError):  # another process was quicker
                if entry.name != f"{self.key}.bin" and _NAME.fullmatch(entry.name):
                    status = entry.stat()
                    files.append((status.st_mtime_ns, status.st_size, entry.path))
        for _, size, path in sorted(files, reverse=True):
            if (room := room - size) < 0:
                with contextlib.suppress(OSError):
                    Path(path).unlink()
