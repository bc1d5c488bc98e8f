"""The measurements' models, which are too large for a repository. `python -m perf.models` builds them."""

import tempfile
from collections.abc import Callable
from pathlib import Path

FOLDER = Path.home() / ".cache/armnn-cl-models"
RECIPES: dict[str, Callable[[Path], None]] = {}  # the modules here add theirs, each of which writes one file


def built(name: str) -> Path:
    """Return a model's file, which is built unless it is there."""
    target = FOLDER / name
    if not target.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            RECIPES[name](Path(scratch) / name)
            (Path(scratch) / name).rename(target)
    return target
