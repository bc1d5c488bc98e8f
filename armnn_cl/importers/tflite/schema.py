"""Reads a TFLite flatbuffer into plain records. Nothing else touches the `tflite` package."""

import functools
import math
import re
import struct
from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass, replace
from typing import Any

import flatbuffers
import numpy as np
import tflite
from flatbuffers import flexbuffers

from armnn_cl.errors import ModelError
from armnn_cl.importers.tflite.sparsity import Level, densify
from armnn_cl.ir.graph import require
from armnn_cl.ir.limits import MAX_OPERATORS, MAX_RANK, Budget, check_shape
from armnn_cl.ir.packed import Packed, as_packed
from armnn_cl.ir.rounding import along_axis
from armnn_cl.ir.sizes import ceiling
from armnn_cl.ir.tensor import Array, DataType, Quantization, Shape, Tensor, TensorInfo, describe, normal_booleans


def _names(enumeration: type) -> dict[int, str]:
    return {value: name for name, value in vars(enumeration).items() if not name.startswith("_")}


_OPERATORS = _names(tflite.BuiltinOperator)
_OPTIONS = _names(tflite.BuiltinOptions)
_TYPES = _names(tflite.TensorType) | {19: "INT2", 20: "UINT4", 21: "FLOAT8_E4M3FN", 22: "FLOAT8_E5M2"}
INDEX_VECTORS = _names(tflite.SparseIndexVector)
_NUMERIC = re.compile(r"FLOAT(16|32|64)|U?INT(8|16|32|64)|BOOL|BFLOAT16|COMPLEX64")
_NARROW = {"INT2": ("int8", 2), "INT4": ("int8", 4), "UINT4": ("uint8", 4)}  # of constants, which stay packed
_QUANTIZATION_DETAILS = {1: "custom", 2: "block", 3: "multi-axis"}
_BLOCKWISE = 2
# Fields that the package's schema (2.18) reads wrongly or lacks, by their place in the table.
_BUILTIN_CODE_FIELD = 3
_EXTERNAL_BUFFER_FIELD = 10
_BLOCK_SHAPE = 10  # the offset of that field in a BlockwiseQuantization
_VERSION = 3
_PADDING = 16  # writers may fill a buffer up to their alignment
# A pruned channel's scale is zero. The least normal float gives the same results, and can be divided by.
_NO_SCALE = 2.0**-126
_TABLE_BYTES = 8  # the least that an entry of a vector of tables takes
_MOST_OPTIONS = 256  # entries of a custom operator's map, or of a list in it
# What the flatbuffers package raises for an offset that points nowhere.
DAMAGE = (struct.error, IndexError, KeyError, ValueError, TypeError, OverflowError, AssertionError, AttributeError)


@dataclass(frozen=True)
class TensorRecord:
    """A tensor as the file declares it. If it has a `problem`, its type is only a placeholder."""

    name: str
    info: TensorInfo
    default_shape: Shape  # what the open sizes of `info` are until a user gives others
    value: Array | None
    problem: str | None
    variable: bool = False
    wide_quantization: Quantization | None = None  # of an int32 tensor, whose values are plain to all but QUANTIZE


@dataclass(frozen=True)
class OperatorRecord:
    """An operator. `options` holds, in snake case, those that differ from the schema's defaults."""

    name: str
    custom: bool
    inputs: list[int]  # -1 where one is left out
    outputs: list[int]
    options: dict[str, Any]
    custom_options: bytes
    intermediates: list[int]  # tensors that only carry the quantization of values inside the operator


@dataclass(frozen=True)
class GraphRecord:
    """A subgraph."""

    tensors: list[TensorRecord]
    operators: list[OperatorRecord]
    inputs: list[int]
    outputs: list[int]


Signature = tuple[int, dict[str, int], dict[str, int]]  # a subgraph, and its inputs and outputs by name


@dataclass(frozen=True)
class FileRecord:
    """A whole file. Of its metadata, only the entries that are text."""

    graphs: list[GraphRecord]
    signatures: dict[str, Signature]
    metadata: dict[str, str]


class _Reading:
    """Tables may point to the same vector, or into each other. Without that, a file holds less than its size."""

    def __init__(self, size: int) -> None:
        self._left = 2 * size + 2**20
        self.budget = Budget()
        self.budget.allow_for(size)

    def count(self, *parts: Sized) -> None:
        """Account for one table, with its vectors and strings."""
        self._left -= _TABLE_BYTES + sum(map(len, parts))
        require(self._left >= 0, "its tables overlap, and hold far more than its size")


def read_file(contents: bytes, label: str) -> FileRecord:
    """Read everything, so that damage shows at once."""
    try:
        model, reading = tflite.Model.GetRootAs(contents), _Reading(len(contents))
        require(model.Version() == _VERSION, f"its schema has the version {model.Version()}; must have {_VERSION}")
        buffers = [_buffer(buffer, contents) for buffer in each(model, "Buffers")]
        codes = [_operator_code(code, reading) for code in each(model, "OperatorCodes")]
        graphs = [_graph(graph, buffers, codes, reading) for graph in each(model, "Subgraphs")]
        require(graphs and graphs[0].outputs, "it has no outputs")
        signatures = dict(_signature(entry, graphs, reading) for entry in each(model, "SignatureDefs"))
        entries = {}
        for entry in each(model, "Metadata"):
            reading.count(name := _text(entry.Name()), data := buffers[entry.Buffer()])
            entries[name] = bytes(data)
    except ModelError as error:
        raise ModelError(f"{label} is invalid: {error}") from None
    except DAMAGE as error:
        raise ModelError(f"{label} is truncated or damaged: it points past its {len(contents)} bytes") from error
    texts = {name: _text(value.rstrip(b"\0")) for name, value in entries.items()}
    metadata = {name: text for name, text in texts.items() if text.isprintable() and "\ufffd" not in text}
    return FileRecord(graphs, signatures, metadata)


def read_flexbuffer(contents: bytes) -> dict[str, Any]:
    """The options of a custom operator that stores them as a FlexBuffers map of plain values and lists of them."""

    def plain(item: Any, nested: bool = False) -> Any:
        if item.IsVector or item.IsTypedVector or item.IsFixedTypedVector:  # which may hold itself
            items = item.AsVector if item.IsVector else item.AsTypedVector if item.IsTypedVector else None
            items = item.AsFixedTypedVector if items is None else items
            if nested or len(items) > _MOST_OPTIONS:
                return None
            return [plain(items[index], True) for index in range(len(items))]
        return item.Value

    try:
        options = flexbuffers.GetRoot(contents).AsMap
        require(len(options) <= _MOST_OPTIONS, f"it has {len(options)} options; the limit is {_MOST_OPTIONS}")
        return {options.Keys[index].AsKey: plain(options.Values[index]) for index in range(len(options))}
    except DAMAGE as error:
        raise ModelError("its options are damaged") from error


def each(table: Any, vector: str) -> Iterator[Any]:
    count, most = getattr(table, f"{vector}Length")(), 4 * MAX_OPERATORS
    require(count <= most, f"it is damaged, or too large: it has {count} {vector.lower()}; the limit is {most}")
    return map(getattr(table, vector), range(count))


def numbers_of(table: Any, vector: str) -> list[Any]:
    return [] if getattr(table, f"{vector}IsNone")() else list(getattr(table, f"{vector}AsNumpy")().tolist())


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


def _raw_field(table: Any, place: int) -> int:
    return int(table._tab.GetSlot(4 + 2 * place, 0, flatbuffers.number_types.Int32Flags))


def _buffer(buffer: Any, contents: bytes) -> Array:
    if buffer.Offset() > 1:  # the data lies behind the flatbuffer, as in models over 2 GB
        return np.frombuffer(contents, np.uint8, buffer.Size(), buffer.Offset())
    return np.empty(0, np.uint8) if buffer.DataIsNone() else np.asarray(buffer.DataAsNumpy())


def _operator_code(code: Any, reading: _Reading) -> tuple[str, bool]:
    number = max(code.DeprecatedBuiltinCode(), _raw_field(code, _BUILTIN_CODE_FIELD))
    name = _OPERATORS.get(number, f"builtin operator {number}")
    reading.count(custom := _text(code.CustomCode()))
    return (custom, True) if name == "CUSTOM" else (name, False)


def _signature(entry: Any, graphs: list[GraphRecord], reading: _Reading) -> tuple[str, Signature]:
    def named(side: str) -> Iterator[tuple[str, int]]:
        for pair in each(entry, side):
            reading.count(name := _text(pair.Name()))
            yield name, pair.TensorIndex()

    reading.count(key := _text(entry.SignatureKey()))
    inputs, outputs = dict(named("Inputs")), dict(named("Outputs"))
    index = entry.SubgraphIndex()
    fits = index < len(graphs) and max([*inputs.values(), *outputs.values()], default=-1) < len(graphs[index].tensors)
    require(fits, f"the signature {key!r} names a tensor that is not there")
    return key, (index, inputs, outputs)


def _graph(graph: Any, buffers: list[Array], codes: list[tuple[str, bool]], reading: _Reading) -> GraphRecord:
    plain = [_tensor(tensor, buffers, reading) for tensor in each(graph, "Tensors")]
    tensors = [
        _with_blocks(record, tensor.Quantization(), plain, reading.budget) if _is_blockwise(tensor) else record
        for record, tensor in zip(plain, each(graph, "Tensors"), strict=True)
    ]

    def indices(table: Any, vector: str, lowest: int = 0) -> list[int]:
        reading.count(found := numbers_of(table, vector))
        if outside := [index for index in found if not lowest <= index < len(tensors)]:
            raise ModelError(f"the index {outside[0]} is not among its {len(tensors)} tensors")
        return found

    operators = []
    for entry in each(graph, "Operators"):
        require(entry.OpcodeIndex() < len(codes), f"it has no operator code {entry.OpcodeIndex()}")
        name, custom = codes[entry.OpcodeIndex()]
        inputs, outputs = indices(entry, "Inputs", -1), indices(entry, "Outputs")
        intermediates = indices(entry, "Intermediates")
        options, custom_options = _options(entry), bytes(numbers_of(entry, "CustomOptions"))
        reading.count(custom_options, *(value for value in options.values() if isinstance(value, Sized)))
        operators.append(OperatorRecord(name, custom, inputs, outputs, options, custom_options, intermediates))
    return GraphRecord(tensors, operators, indices(graph, "Inputs"), indices(graph, "Outputs"))


def _tensor(tensor: Any, buffers: list[Array], reading: _Reading) -> TensorRecord:
    reading.count(name := _text(tensor.Name()))
    try:
        rank = max(tensor.ShapeLength(), tensor.ShapeSignatureLength())
        require(rank <= MAX_RANK, f"it has {rank} axes; the limit is {MAX_RANK}")
        shape = tuple(numbers_of(tensor, "Shape"))
        signature = numbers_of(tensor, "ShapeSignature") or shape
        require(tensor.Buffer() < max(len(buffers), 1), f"there is no buffer {tensor.Buffer()}")
        require(len(signature) == len(shape), f"its shape {shape} and signature {signature} differ in rank")
        declared = [None if wanted == -1 else size for size, wanted in zip(shape, signature, strict=True)]
        shape = tuple(1 if size == -1 else size for size in shape)
        require(min(shape, default=0) >= 0, f"its shape {shape} has a negative size")
        check_shape(shape, name)
        has_data = bool(buffers and buffers[tensor.Buffer()].size and math.prod(shape)) and not tensor.Sparsity()
        if problem := _problem(tensor, has_data and not tensor.IsVariable()):
            return TensorRecord(name, TensorInfo(declared, DataType.Float32), shape, None, f"{name!r} {problem}")
        type_name, bits = _NARROW.get(_TYPES[tensor.Type()], (_TYPES[tensor.Type()].lower(), 0))
        dtype, value = np.dtype(type_name), None
        if sparsity := tensor.Sparsity():
            order, blocked = numbers_of(sparsity, "TraversalOrder"), numbers_of(sparsity, "BlockMap")
            require(sparsity.DimMetadataLength() <= 2 * rank, "it has more sparse dimensions than its shape allows")
            levels = [_level(level, reading) for level in each(sparsity, "DimMetadata")]
            reading.budget.reserve(math.prod(shape), name)
            declared = list(shape)
            value = densify(buffers[tensor.Buffer()].view(dtype), shape, order, blocked, levels)
        elif buffers and ((data := buffers[tensor.Buffer()]).size or 0 in declared):
            needed = ceiling(math.prod(shape) * (bits or 8 * dtype.itemsize), 8)
            fits = data.size == needed or (needed < data.size < needed + _PADDING and data.size % 4 == 0)
            require(fits, f"its buffer has {data.size} bytes; {dtype}{list(shape)} needs {needed}")
            declared = list(shape)
            if bits:
                reading.budget.reserve(math.prod(shape), name)
                value = Packed.of_bytes(data, shape, bits, signed=dtype == np.int8).array
            elif not (value := data[:needed].view(dtype).reshape(shape)).flags.aligned or dtype == np.bool_:
                reading.budget.reserve(value.size, name)
                value = normal_booleans(value.copy())
        has_scales = dtype in (np.int8, np.uint8, np.int16) and not _is_blockwise(tensor)
        quantization = _quantization(tensor.Quantization(), reading) if has_scales else None
        info, wide = describe(declared, dtype, quantization), _wide_quantization(tensor) if dtype == np.int32 else None
        if value is not None and quantization and _NO_SCALE in quantization.scales:
            reading.budget.reserve(value.size, name)
            scales, zero_points = along_axis(Tensor(name, info))
            value = np.where(scales == _NO_SCALE, zero_points, value).astype(dtype)
            value = Packed.of_integers(value, bits).array if bits else value
        return TensorRecord(name, info, shape, value, None, bool(tensor.IsVariable()), wide)
    except ModelError as error:
        raise ModelError(f"tensor {name!r}: {error}") from None


def _is_blockwise(tensor: Any) -> bool:
    return bool((quantization := tensor.Quantization()) and quantization.DetailsType() == _BLOCKWISE)


def _with_blocks(record: TensorRecord, parameters: Any, tensors: list[TensorRecord], budget: Budget) -> TensorRecord:
    """Return the floats that a blockwise tensor stands for. Other tensors hold its scales and its zero points."""
    if record.problem or record.value is None:
        return record
    details, shape, about = parameters.Details(), record.default_shape, f"tensor {record.name!r}"
    require(shape, f"{about} is a scalar, which has no blocks")
    scales_at, zeros_at, block = (details.GetSlot(4 + 2 * n, 0, flatbuffers.number_types.Int32Flags) for n in range(3))
    sides = (*[1] * (len(shape) - 1), block)
    if (place := details.Offset(_BLOCK_SHAPE)) and details.VectorLen(place):
        require(details.VectorLen(place) == len(shape), f"{about} has blocks of another rank than {len(shape)}")
        sides = tuple(details.GetVectorAsNumpy(flatbuffers.number_types.Int32Flags, place).tolist())
    require(min(sides) > 0, f"{about} has blocks of {sides}; each side must be positive")
    counts = tuple(map(ceiling, shape, sides))

    def operand(index: int, role: str, kinds: str) -> Array:
        value = tensors[index].value if 0 <= index < len(tensors) else None
        fits = value is not None and value.size == math.prod(counts) and value.dtype.kind in kinds
        require(fits, f"{about} needs {math.prod(counts)} constant {role}, which tensor {index} does not hold")
        return np.asarray(value).reshape(counts)

    budget.reserve(math.prod(counts), record.name)
    zeros = operand(zeros_at, "zero points", "iuf") if zeros_at >= 0 else np.zeros((), np.int8)
    integers = as_packed(record.value) or Packed.of_integers(record.value)
    value = integers.scaled(operand(scales_at, "scales", "fV"), zeros, sides).array
    return replace(record, info=TensorInfo(shape, DataType.Float32), value=value)


def _problem(tensor: Any, is_dense_constant: bool) -> str | None:
    """What keeps a tensor from being read."""
    type_name, quantization = _TYPES.get(tensor.Type(), f"number {tensor.Type()}"), tensor.Quantization()
    if not (_NUMERIC.fullmatch(type_name) or (type_name in _NARROW and is_dense_constant)):
        return f"has the type {type_name}"
    has_blocks = _is_blockwise(tensor) and is_dense_constant and type_name in (*_NARROW, "INT8", "UINT8")
    if quantization and quantization.DetailsType() and not has_blocks:
        return f"has {_QUANTIZATION_DETAILS.get(quantization.DetailsType(), 'an unknown')} quantization"
    return "lies in an external buffer" if _raw_field(tensor, _EXTERNAL_BUFFER_FIELD) else None


def _level(level: Any, reading: _Reading) -> Level:
    def vector(name: str) -> Array | None:
        if level.Format() == tflite.DimensionType.DENSE:
            return None
        table, parsed = getattr(level, name)(), getattr(tflite, INDEX_VECTORS[getattr(level, f"{name}Type")()])()
        parsed.Init(table.Bytes, table.Pos)
        reading.count(values := numbers_of(parsed, "Values"))
        return np.array(values, np.int64)

    return Level(level.DenseSize(), vector("ArraySegments"), vector("ArrayIndices"))


def _quantization(parameters: Any, reading: _Reading) -> Quantization | None:
    reading.count(scales := numbers_of(parameters, "Scale") if parameters else [])
    if len(scales) < 2 and not any(scales):
        return None
    scales = [scale or _NO_SCALE for scale in scales]
    return Quantization(scales, numbers_of(parameters, "ZeroPoint") or 0, parameters.QuantizedDimension())


def _wide_quantization(tensor: Any) -> Quantization | None:
    """An int32 tensor's one scale, if it has a usable one. Most are biases, whose scales nothing reads."""
    parameters = tensor.Quantization()
    if not (parameters and parameters.ScaleLength() == 1 and 0 < parameters.Scale(0) < math.inf):
        return None
    zero_point = parameters.ZeroPoint(0) if parameters.ZeroPointLength() else 0
    return Quantization(parameters.Scale(0), zero_point) if abs(zero_point) < 2**31 else None


@functools.cache
def _option_fields(kind: str) -> tuple[dict[str, tuple[Callable[[Any], Any], Any]], int]:
    """Each field's reader and default, and how many places the table has."""
    builder = flatbuffers.Builder(0)
    getattr(tflite, f"{kind}Start")(builder)
    places = len(builder.current_vtable)
    builder.Finish(builder.EndObject())
    table_type = getattr(tflite, kind)
    empty, fields = table_type.GetRootAs(builder.Output()), {}
    for name, method in vars(table_type).items():
        if re.match(r"_|Init$|GetRootAs|.*(AsNumpy|Length|IsNone|HasIdentifier)$", name):
            continue
        reader = functools.partial(numbers_of, vector=name) if hasattr(table_type, f"{name}AsNumpy") else method
        fields[re.sub(r"(?<=.)(?=[A-Z])", "_", name).lower()] = reader, reader(empty)
    return fields, places


def _options(operator: Any) -> dict[str, Any]:
    if operator.BuiltinOptions2Type() == tflite.BuiltinOptions2.StableHLOCompositeOptions:
        table, composite = operator.BuiltinOptions2(), tflite.StableHLOCompositeOptions()
        composite.Init(table.Bytes, table.Pos)
        return {"decomposition_subgraph_index": composite.DecompositionSubgraphIndex()}
    table, kind = operator.BuiltinOptions(), _OPTIONS.get(operator.BuiltinOptionsType())
    if table is None or kind == "NONE":
        return {}
    if kind is None:
        return {"options of a newer schema": operator.BuiltinOptionsType()}
    parsed = getattr(tflite, kind)()
    parsed.Init(table.Bytes, table.Pos)
    fields, places = _option_fields(kind)
    options = {name: value for name, (read, default) in fields.items() if (value := read(parsed)) != default}
    newer = [place for place in range(places, places + 8) if table.Offset(4 + 2 * place)]
    return options | ({"fields of a newer schema": newer} if newer else {})
