"""Says why a user's file cannot be read or written."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from armnn_cl.errors import InputError


@contextlib.contextmanager
def file_errors(doing: str, file: Path) -> Iterator[None]:
    """Turn any error into one that names the file. Pillow, numpy and zipfile raise a dozen kinds for damaged ones."""
    try:
        yield
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(f"cannot {doing} {str(file)!r}: {cause}") from None
