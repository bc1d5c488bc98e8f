"""Remembers where a model came from, so that it can be loaded again in another process or on another machine."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from armnn_cl.errors import ModelError
from armnn_cl.importers import ModelSource
from armnn_cl.ir.graph import Model, Network

_MOST_MESSAGE_BYTES = 2**31  # protobuf reads no more


class Origin:
    """A file is not held in memory, since most executors are never pickled. It is read again when it must travel."""

    def __init__(self, source: ModelSource, model: Model) -> None:
        self._source: Path | bytes | Network
        if isinstance(source, Network):
            self._source = model.specialize({})  # the caller may go on to change theirs
        elif isinstance(source, str | os.PathLike):
            self._source = Path(source).absolute()
            self._stamp = _stamp(self._source)
        else:
            self._source = bytes(source)

    def files(self) -> Iterator[Path]:
        """Yield the files that the model was read from."""
        if isinstance(self._source, Path):
            yield from model_files(self._source)

    def portable(self) -> ModelSource:
        """The model in a form that needs none of this machine's files, if it has one."""
        if not isinstance(path := self._source, Path):
            return path
        with contextlib.suppress(OSError):
            if self._stamp is not None and self._stamp == _stamp(path):
                contents = path.read_bytes()
                return _with_external_data(contents, path) if _may_refer(contents) else contents
        raise ModelError(f"{str(path)!r} has changed or gone since it was loaded; load it anew, or from its bytes")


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


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.is_file() else None


def _with_external_data(contents: bytes, path: Path) -> bytes | Path:
    """One message; or the path, if that would pass protobuf's 2 GB or onnx will not follow a link to the data."""
    import onnx
    from google.protobuf.message import EncodeError

    model = onnx.ModelProto.FromString(contents)
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
        whole: bytes = model.SerializeToString()
    except (OSError, ValueError, EncodeError, onnx.checker.ValidationError):
        return path
    return whole if len(whole) <= onnx.checker.MAXIMUM_PROTOBUF else path
