"""Remembers where a model came from, so that it can be loaded again in another process or on another machine."""

import contextlib
import os
from pathlib import Path

from armnn_cl.errors import ModelError
from armnn_cl.graph import Model, Network
from armnn_cl.importers import ModelSource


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

    def portable(self) -> ModelSource:
        """The model in a form that needs none of this machine's files, if it has one."""
        if not isinstance(path := self._source, Path):
            return path
        with contextlib.suppress(OSError):
            if self._stamp is not None and self._stamp == _stamp(path):
                contents = path.read_bytes()
                may_refer = contents[4:8] != b"TFL3" and b"location" in contents  # ONNX's key for a file of weights
                return _with_external_data(contents, path) if may_refer else contents
        raise ModelError(f"{str(path)!r} has changed or gone since it was loaded; load it anew, or from its bytes")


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
