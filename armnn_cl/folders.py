"""Where the packaged data and the user's cache lie."""

import os
from pathlib import Path

import platformdirs


def data_folder(name: str) -> Path:
    """`rules` or `kernels_cl`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name


def cache_folder(chosen: str | os.PathLike[str] | None = None) -> Path:
    """The folder for compiled programs."""
    return Path(chosen or os.environ.get("ARMNN_CL_CACHE_DIR") or platformdirs.user_cache_dir("armnn-cl")).absolute()
