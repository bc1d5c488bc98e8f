"""A file's tensors as LiteRT describes them, with the fields that no converter needs and `schema`'s records drop."""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from armnn_cl.errors import ModelError
from armnn_cl.tensor import Array, Shape

# By TensorType's numbers. Integers of 4 bits show as bytes, strings as bytes_, and resources and variants as objects.
_TYPES = "f4 f2 i4 u1 i8 S ? i2 c8 i1 f8 c16 u8 O O u4 u2 i1 bfloat16 i1 u1"
_INDEX_TYPES = {1: "<i4", 2: "<u2", 3: "u1"}


@dataclass(frozen=True)
class _Table:
    """A table of the file, whose fields are known by their places in the schema. At 0 it is one that is left out."""

    contents: bytes
    start: int

    def number(self, place: int, code: str) -> int:
        return self._read(code, field) if (field := self._field(place)) else 0

    def table(self, place: int) -> "_Table":
        return _Table(self.contents, self._follow(self._field(place)))

    def numbers(self, place: int, dtype: str) -> Array:
        vector = self.table(place).start
        return np.frombuffer(self.contents, dtype, vector and self._read("<I", vector), vector + 4)

    def tables(self, place: int) -> list["_Table"]:
        first, count = self.table(place).start + 4, len(self.numbers(place, "<u4"))
        return [_Table(self.contents, self._follow(first + 4 * index)) for index in range(count)]

    def _field(self, place: int) -> int:
        layout, entry = self.start - self._read("<i", self.start), 4 + 2 * place
        offset = self._read("<H", layout + entry) if self.start and entry < self._read("<H", layout) else 0
        return offset and self.start + offset

    def _follow(self, field: int) -> int:
        return field and field + self._read("<I", field)

    def _read(self, code: str, position: int) -> int:
        return int(struct.unpack_from(code, self.contents, position)[0])


class TensorDetails:
    """The tensors of one subgraph, in a file that `read_file` has accepted."""

    def __init__(self, contents: bytes, subgraph: int) -> None:
        model = _Table(contents, int.from_bytes(contents[:4], "little"))
        self._tensors = model.tables(2)[subgraph].tables(0)

    def of(self, index: int, name: str, shape: Shape) -> dict[str, Any]:
        """An entry of `get_tensor_details`, for a tensor that now has this shape."""
        try:
            return self._read(index, name, shape)
        except (struct.error, KeyError, ValueError, OverflowError) as error:  # in a field that `read_file` skips
            raise ModelError(f"the model is damaged: the details of tensor {name!r} cannot be read") from error

    def _read(self, index: int, name: str, shape: Shape) -> dict[str, Any]:
        tensor, types = self._tensors[index], _TYPES.split()
        quantization, kind = tensor.table(4), tensor.number(1, "B")
        scales = quantization.numbers(2, "<f4").copy()
        zero_points = np.resize(quantization.numbers(3, "<i8"), len(scales)).astype(np.int32)
        return {
            "name": name,
            "index": index,
            "shape": np.array(shape, np.int32),
            "shape_signature": np.array(tensor.numbers(7, "<i4").tolist() or shape, np.int32),
            "dtype": np.dtype(types[kind] if kind < len(types) else "V").type,
            "quantization": (float(scales[0]), int(zero_points[0])) if len(scales) == 1 else (0.0, 0),
            "quantization_parameters": {
                "scales": scales,
                "zero_points": zero_points,
                "quantized_dimension": quantization.number(6, "<i") if len(scales) else 0,
                "block_size": 0,
            },
            "sparsity_parameters": _sparsity(tensor.table(6)),
        }


def _sparsity(sparsity: _Table) -> dict[str, Any]:
    if not sparsity.start:
        return {}
    blocks = sparsity.numbers(1, "<i4").copy()
    return {
        "traversal_order": sparsity.numbers(0, "<i4").copy(),
        **({"block_map": blocks} if blocks.size else {}),
        "dim_metadata": [_level(level) for level in sparsity.tables(2)],
    }


def _level(level: _Table) -> dict[str, Any]:
    if not level.number(0, "B"):
        return {"format": 0, "dense_size": level.number(1, "<i")}
    segments, indices = (
        level.table(place + 1).numbers(0, _INDEX_TYPES[level.number(place, "B")]).astype(np.int32) for place in (2, 4)
    )
    return {"format": 1, "array_segments": segments, "array_indices": indices}
