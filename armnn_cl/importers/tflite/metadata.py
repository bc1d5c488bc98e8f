"""Reads what TFLite's metadata says of a model's inputs and outputs, and the label files that are packed with it."""

import io
import zipfile
import zlib
from dataclasses import dataclass

import flatbuffers
import tflite

from armnn_cl.errors import ModelError
from armnn_cl.importers.tflite.schema import DAMAGE, each, numbers_of
from armnn_cl.ir.graph import require
from armnn_cl.ir.limits import MAX_LABEL_BYTES

# No package with an aarch64 wheel has the metadata's schema, so these are the places of its fields in their tables.
_MODEL_SUBGRAPHS = 3
_SUBGRAPH_INPUTS, _SUBGRAPH_OUTPUTS = 2, 3
_TENSOR_PROCESS_UNITS, _TENSOR_FILES = 4, 6
_UNIT_TYPE, _UNIT_OPTIONS = 0, 1
_MEAN, _STD = 0, 1
_FILE_NAME, _FILE_TYPE = 0, 2
_NORMALIZATION = 1  # a process unit's type
_AXIS_LABELS = 2  # a file's type: it names the places along an axis, not the values
_MOST_ENTRIES = 256  # of any of the metadata's lists


@dataclass(frozen=True)
class TensorMetadata:
    """An input's mean and deviation, for pixels from 0 to 255, and the packed file that names an output's classes."""

    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    label_file: str | None = None


class _Table:
    """A flatbuffer's table, whose fields are read by their places."""

    def __init__(self, data: bytes, position: int) -> None:
        self._table = flatbuffers.table.Table(data, position)

    def byte(self, place: int) -> int:
        return int(self._table.GetSlot(4 + 2 * place, 0, flatbuffers.number_types.Uint8Flags))

    def text(self, place: int) -> str:
        return str(self._table.String(self._table.Pos + at).decode()) if (at := self._offset(place)) else ""

    def floats(self, place: int) -> tuple[float, ...]:
        return tuple(self._table.Get(flatbuffers.number_types.Float32Flags, at) for at in self._entries(place))

    def table(self, place: int) -> "_Table":
        require(at := self._offset(place), "a table is missing")
        return _Table(self._table.Bytes, self._table.Indirect(self._table.Pos + at))

    def tables(self, place: int) -> list["_Table"]:
        return [_Table(self._table.Bytes, self._table.Indirect(at)) for at in self._entries(place)]

    def _offset(self, place: int) -> int:
        return int(self._table.Offset(4 + 2 * place))

    def _entries(self, place: int) -> range:
        """Return the positions of a vector's entries, which take four bytes each."""
        start, count = (self._table.Vector(at), self._table.VectorLen(at)) if (at := self._offset(place)) else (0, 0)
        require(count <= _MOST_ENTRIES, f"a list has {count} entries; the limit is {_MOST_ENTRIES}")
        return range(start, start + 4 * count, 4)


def read_metadata(contents: bytes, signature: str | None) -> tuple[list[TensorMetadata], list[TensorMetadata]]:
    """Describe the inputs and the outputs, in the order of the model or of its signature. Both lists may be empty."""
    try:
        model = tflite.Model.GetRootAs(contents)
        entry = next((entry for entry in each(model, "Metadata") if entry.Name() == b"TFLITE_METADATA"), None)
        if entry is None:
            return [], []
        buffer = model.Buffers(entry.Buffer())
        start = buffer.Offset()  # the data may lie behind the flatbuffer
        data = contents[start : start + buffer.Size()] if start > 1 else buffer.DataAsNumpy().tobytes()
        subgraphs = _Table(data, int.from_bytes(data[:4], "little")).tables(_MODEL_SUBGRAPHS)
        chosen = next((x for x in each(model, "SignatureDefs") if x.SignatureKey().decode() == signature), None)
        if (number := chosen.SubgraphIndex() if chosen else 0) >= len(subgraphs):
            return [], []

        def described(side: str, place: int) -> list[TensorMetadata]:
            tensors = numbers_of(model.Subgraphs(number), side)
            found = dict(zip(tensors, map(_tensor, subgraphs[number].tables(place)), strict=False))
            order = [end.TensorIndex() for end in each(chosen, side)] if chosen else tensors
            return [found.get(index, TensorMetadata()) for index in order]

        return described("Inputs", _SUBGRAPH_INPUTS), described("Outputs", _SUBGRAPH_OUTPUTS)
    except DAMAGE:
        raise ModelError("its metadata is damaged") from None


def packed_file(contents: bytes, name: str) -> bytes | None:
    """Return a file of the zip archive that is appended to a model, or None if there is no such file."""
    stream = io.BytesIO(contents)
    try:
        if not zipfile.is_zipfile(stream):
            return None
        with zipfile.ZipFile(stream) as archive:
            if name not in archive.namelist():
                return None
            with archive.open(name) as member:
                data = member.read(MAX_LABEL_BYTES + 1)
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, *DAMAGE):
        raise ModelError(f"its packed file {name!r} is damaged") from None
    require(len(data) <= MAX_LABEL_BYTES, f"its packed file {name!r} is larger than {MAX_LABEL_BYTES} bytes")
    return data


def _tensor(tensor: _Table) -> TensorMetadata:
    files = (file.text(_FILE_NAME) for file in tensor.tables(_TENSOR_FILES) if file.byte(_FILE_TYPE) == _AXIS_LABELS)
    label_file = next(files, None)  # any further ones are translations
    for unit in tensor.tables(_TENSOR_PROCESS_UNITS):
        if unit.byte(_UNIT_TYPE) == _NORMALIZATION:
            options = unit.table(_UNIT_OPTIONS)
            return TensorMetadata(options.floats(_MEAN), options.floats(_STD), label_file)
    return TensorMetadata(label_file=label_file)
