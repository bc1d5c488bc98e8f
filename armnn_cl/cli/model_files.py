"""Finds the files that belong to a model before it is loaded, so that no command writes over one."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_MOST_MESSAGE_BYTES = 2**31  # protobuf reads no more


def model_files(path: Path) -> Iterator[Path]:
    """Yield a model's file, and those that hold its external data. Loading it reports any damage, so this does not."""
    yield path
    with contextlib.suppress(OSError):
        if path.is_file() and path.stat().st_size < _MOST_MESSAGE_BYTES and _may_refer(contents := path.read_bytes()):
            import onnx
            from google.protobuf.message import DecodeError

            with contextlib.suppress(DecodeError):
                yield from {path.parent / os.fsdecode(x) for x in _locations(onnx.ModelProto.FromString(contents))}


def _locations(message: Any) -> Iterator[str]:
    """Yield the external files of all tensors in an ONNX message, those of subgraphs and attributes included."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _locations(part)


def _may_refer(contents: bytes) -> bool:
    return contents[4:8] != b"TFL3" and b"location" in contents  # ONNX's key for a file of weights
