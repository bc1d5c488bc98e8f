"""The folder in which PoCL compiles for this process.

PoCL crashes on a damaged file of its own cache, fails on a read-only one, and never removes anything. To hand out a
binary, it would compile everything again. So it gets a private folder, and each program's files travel between that
and our cache as one checked archive.
"""

import atexit
import contextlib
import io
import os
import shutil
import tempfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from weakref import WeakValueDictionary

from armnn_cl.errors import DeviceError
from armnn_cl.plan.files import CacheFile

PREFIX = "armnn-cl-pocl-"
LEAST_FREE_BYTES = 32 << 20
UNLOCKED_SECONDS = 60  # a younger folder may be about to get its lock

_folder: Path | None = None
_in_use: WeakValueDictionary[CacheFile, "Files"] = WeakValueDictionary()  # by their archives


class Files:
    """One program's. They stay in the folder while anything holds this."""

    def __init__(self, root: Path, archive: CacheFile) -> None:
        self._root, self._archive = root, archive
        self.folders: set[Path] = set()
        self._stored: set[Path] = set()

    def unpack(self) -> None:
        """Bring them from the cache, if they are there."""
        if (contents := self._archive.read()) is None:
            return
        with zipfile.ZipFile(io.BytesIO(contents)) as archive:
            names = [Path(name) for name in archive.namelist()]
            self._stored = {self._root / name for name in names}
            self.folders = {self._root.joinpath(*name.parts[:2]) for name in names}
            missing = {folder for folder in self.folders if not folder.exists()}  # a loaded library must not change
            try:
                archive.extractall(
                    self._root, [str(name) for name in names if self._root.joinpath(*name.parts[:2]) in missing]
                )
            except BaseException as error:
                _remove(missing)
                if not isinstance(error, OSError):
                    raise

    def store(self) -> None:
        """Put them into the cache if there are new ones. PoCL makes a kernel's library at its first launch."""
        with contextlib.suppress(OSError):
            present = {
                Path(parent, name)
                for folder in self.folders
                for parent, _, names in os.walk(folder)
                for name in names
                if name.endswith((".bc", ".so"))
            }
            if present <= self._stored:
                return
            contents = io.BytesIO()
            with zipfile.ZipFile(contents, "w", strict_timestamps=False) as archive:
                for path in sorted(present):
                    archive.write(path, path.relative_to(self._root))
            self._archive.write(contents.getvalue())
            self._stored = present


def choose(fallback: Path) -> Path | None:
    """Return this process's folder. The first call makes it among the temporary files, or else in `fallback`."""
    global _folder
    for parent in (tempfile.gettempdir, lambda: fallback) if os.name == "posix" else ():
        with contextlib.suppress(OSError):
            _folder = _folder or _create(Path(parent()))
    return _folder


def restore() -> None:
    """Make the folder again if a cleaner of old temporary files removed it. PoCL then compiles what it misses."""
    if _folder is None:
        return
    with contextlib.suppress(OSError):
        _folder.mkdir(0o700, parents=True)
        _lock(_folder)
    if os.path.lexists(_folder) and _folder.lstat().st_uid != os.geteuid():
        raise DeviceError(f"{_folder}, where PoCL compiles, now belongs to another user; restart the program")


@contextlib.contextmanager
def building(archive: CacheFile) -> Iterator[Files | None]:
    """Provide a program's stored files, and learn which folder PoCL makes for it. One build at a time."""
    if _folder is None:
        yield None
        return
    restore()
    held = {folder for reference in _in_use.valuerefs() if (files := reference()) for folder in files.folders}
    _remove(_programs(_folder) - held)
    if (files := _in_use.get(archive)) is None:
        files = Files(_folder, archive)
        files.unpack()
        _in_use[archive] = files
    before = _programs(_folder)
    yield files
    files.folders = _programs(_folder) - before or files.folders
    files.store()


def _programs(root: Path) -> set[Path]:
    """Return the programs' folders. PoCL names each by a hash, whose first two letters are a folder above it."""
    return set(root.glob("??/*"))


def _remove(folders: set[Path]) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
        with contextlib.suppress(OSError):
            folder.parent.rmdir()


def _create(parent: Path) -> Path | None:
    parent.mkdir(parents=True, exist_ok=True)
    disk = os.statvfs(parent)
    if disk.f_flag & getattr(os, "ST_NOEXEC", 0) or disk.f_bavail * disk.f_frsize < LEAST_FREE_BYTES:
        return None
    for other in parent.glob(f"{PREFIX}*"):  # of processes that were killed
        with contextlib.suppress(OSError):
            status = other.lstat()
            if status.st_uid == os.geteuid() and time.time() - status.st_mtime > UNLOCKED_SECONDS:
                os.close(_lock(other))
                shutil.rmtree(other)
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent)).absolute()
    atexit.register(_leave, folder, os.getpid())
    _lock(folder)
    return folder


def _lock(folder: Path) -> int:
    """Return a descriptor that marks the folder as in use until it is closed.

    Raises OSError if it is in use already.
    """
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _leave(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
