"""Where the packaged data, the cache and the user's data lie, and how a file is stored there."""

import contextlib
import os
import shutil
import stat
import tempfile
import time
from pathlib import Path

import platformdirs

DRAFT = ".armnn-cl-draft-"
DRAFT_SECONDS = 3600  # an older draft was left by a process that was killed


def data_folder(name: str) -> Path:
    """`rules` or `kernels_cl`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name


def cache_folder(chosen: str | os.PathLike[str] | None = None) -> Path:
    """The folder for compiled programs."""
    return Path(chosen or os.environ.get("ARMNN_CL_CACHE_DIR") or platformdirs.user_cache_dir("armnn-cl")).absolute()


def user_folder() -> Path:
    """The folder for what the user would miss: tuning results."""
    return Path(platformdirs.user_data_dir("armnn-cl"))


def write_atomically(path: Path, *parts: bytes | memoryview, durable: bool = True) -> None:
    """Replace a file so that readers, and a kill or a power cut, find all of the old one or all of the new.

    A file that its reader checks need not be `durable`, which spares the wait for the disk.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    for stale in path.parent.glob(f"{DRAFT}*"):
        with contextlib.suppress(OSError):
            if time.time() - stale.stat().st_mtime > DRAFT_SECONDS:
                shutil.rmtree(stale)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=DRAFT) as folder:
        draft = Path(folder) / path.name
        with draft.open("wb") as file:
            with contextlib.suppress(OSError):  # there may be no earlier file, and FAT has no modes or owners
                earlier = path.stat()
                draft.chmod(stat.S_IMODE(earlier.st_mode))
                if hasattr(os, "chown"):
                    os.chown(draft, earlier.st_uid if os.geteuid() == 0 else -1, earlier.st_gid)
            file.writelines(parts)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
