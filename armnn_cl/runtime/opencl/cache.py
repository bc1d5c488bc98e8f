"""The files of compiled programs: each is checked as it is read, and together they are bounded in size."""

import contextlib
import hashlib
import os
import re
from pathlib import Path

from armnn_cl.folders import write_atomically

MAX_BYTES = 256 << 20
_VERSION = 2  # part of each name, so that a file of another format is never opened
_NAME = re.compile(r"[0-9a-f]{64}\.bin")
_DIGEST_BYTES = hashlib.sha256().digest_size


def locate(cache: Path, key: list[str]) -> Path:
    """The file for all that a compiled program depends on."""
    return cache / "programs" / f"{hashlib.sha256(repr([_VERSION, key]).encode()).hexdigest()}.bin"


def read(path: Path) -> bytes | None:
    """What was written, if it is whole: a driver may crash on a damaged binary."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    digest, contents = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    if hashlib.sha256(contents).digest() != digest:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # its time is that of its latest use
    return contents


def write(path: Path, contents: bytes) -> None:
    """Store a file if that is possible, and remove those that were used longest ago to make room."""
    with contextlib.suppress(OSError):
        _trim(path, MAX_BYTES - _DIGEST_BYTES - len(contents))
        write_atomically(path, hashlib.sha256(contents).digest() + contents)


def _trim(new: Path, room: int) -> None:
    files = []
    for path in new.parent.glob("*.bin"):
        with contextlib.suppress(OSError):  # another process was quicker
            if path != new and _NAME.fullmatch(path.name):
                status = path.stat()
                files.append((status.st_mtime_ns, status.st_size, path))
    for _, size, path in sorted(files, reverse=True):
        if (room := room - size) < 0:
            with contextlib.suppress(OSError):
                path.unlink()
