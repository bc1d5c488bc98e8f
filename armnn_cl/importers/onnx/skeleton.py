"""Leaves a model's large weights in its file while protobuf parses the rest.

protobuf copies all that it parses and frees none of it before the end, so the weights would be in memory three times:
as the file's bytes, in the message, and as arrays.
"""

import mmap
from collections.abc import Callable, Iterator
from typing import NamedTuple

import onnx
from google.protobuf.message import DecodeError

IN_MODEL = "in_model"  # the key of `external_data` that says that offset and length are in the model's own file
LARGE_BYTES = 1 << 16
_MAX_FIELDS = 1 << 20  # of a message; protobuf reads one with more far quicker than this module
_GRAPH, _INITIALIZER = onnx.ModelProto.GRAPH_FIELD_NUMBER, onnx.GraphProto.INITIALIZER_FIELD_NUMBER
_RAW_DATA, _LOCATION = onnx.TensorProto.RAW_DATA_FIELD_NUMBER, onnx.TensorProto.DATA_LOCATION_FIELD_NUMBER
_VARINT, _DELIMITED, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}  # protobuf's wire types

Contents = bytes | mmap.mmap


class _Field(NamedTuple):
    """A field of a message: its number, and where its tag and its payload start and where it ends."""

    number: int
    start: int
    payload: int
    end: int
    is_large: bool


def skeleton(contents: Contents) -> bytes:
    """Return a model's message with references in place of its large initializers' bytes.

    A file that is no well-formed message is returned whole, for protobuf to judge.
    """

    def rewritten(start: int, end: int, number: int, rewrite: Callable[[int, int], bytes]) -> bytes:
        return b"".join(
            _delimited(number, rewrite(x.payload, x.end))
            if x.number == number and x.is_large
            else contents[x.start : x.end]
            for x in _fields(contents, start, end)
        )

    def tensor(start: int, end: int) -> bytes:
        fields = list(_fields(contents, start, end))
        data = [field for field in fields if field.number == _RAW_DATA]
        own = onnx.TensorProto.FromString(b"".join(contents[x.start : x.end] for x in fields if x.number == _LOCATION))
        if len(data) != 1 or not data[0].is_large or own.data_location:
            return contents[start:end]
        reference = onnx.TensorProto(data_location=onnx.TensorProto.EXTERNAL)
        for key, value in (IN_MODEL, 1), ("offset", data[0].payload), ("length", data[0].end - data[0].payload):
            reference.external_data.add(key=key, value=str(value))
        return contents[start : data[0].start] + contents[data[0].end : end] + bytes(reference.SerializeToString())

    try:
        return rewritten(0, len(contents), _GRAPH, lambda start, end: rewritten(start, end, _INITIALIZER, tensor))
    except (ValueError, IndexError, DecodeError):
        return contents[:]


def _fields(contents: Contents, start: int, end: int) -> Iterator[_Field]:
    for _ in range(_MAX_FIELDS):
        if start == end:
            return
        tag, payload = _varint(contents, start)
        if tag & 7 == _DELIMITED:
            length, payload = _varint(contents, payload)
        elif tag & 7 == _VARINT:
            length = _varint(contents, payload)[1] - payload
        else:
            length = _FIXED_BYTES.get(tag & 7, end)
        if payload + length > end:
            break
        yield _Field(tag >> 3, start, payload, payload + length, length >= LARGE_BYTES)
        start = payload + length
    raise ValueError


def _varint(contents: Contents, start: int) -> tuple[int, int]:
    """Return a number of seven bits to a byte, and where it ends."""
    number = 0
    for index in range(10):
        number |= (contents[start + index] & 127) << 7 * index
        if contents[start + index] < 128:
            return number, start + index + 1
    raise ValueError


def _delimited(number: int, payload: bytes) -> bytes:
    head, length = [number << 3 | _DELIMITED], len(payload)
    while length >= 128:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length]) + payload
