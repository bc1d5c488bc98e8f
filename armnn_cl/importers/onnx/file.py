"""Reads an ONNX file into plain records, once for all its specializations."""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper, helper, inliner, numpy_helper

from armnn_cl.errors import ModelError, UnsupportedError
from armnn_cl.graph import require
from armnn_cl.tensor import Array, Tensor, TensorInfo, describe

OLDEST_OPSET = 7
_DAMAGE = (ValueError, TypeError, KeyError, IndexError, RuntimeError, OSError, onnx.checker.ValidationError)


@dataclass(frozen=True, eq=False)
class NodeRecord:
    """A node. `operator` has its domain in front, unless that is the standard's. A left-out input or output is ""."""

    operator: str
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    opset: int
    proto: onnx.NodeProto | None = None  # for the operators that may be expanded

    @property
    def graphs(self) -> list["GraphRecord"]:
        """Its branches or body."""
        return [value for value in self.attributes.values() if isinstance(value, GraphRecord)]


@dataclass(frozen=True, eq=False)
class GraphRecord:
    """A graph. A constant or declared tensor that no TensorInfo describes is the reason why, instead."""

    nodes: list[NodeRecord]
    inputs: list[str]
    outputs: list[str]
    constants: dict[str, Tensor | str]
    declared: dict[str, TensorInfo | str] = field(default_factory=dict)
    own: frozenset[str] = frozenset()  # the names that it defines
    captured: frozenset[str] = frozenset()  # the names that it takes from the graphs around it


def read_file(contents: bytes, label: str, path: Path | None) -> tuple[GraphRecord, dict[str, str]]:
    """The main graph, with local functions inlined, and the metadata. External data must lie beside `path`."""
    try:
        model = onnx.ModelProto.FromString(contents)
    except DecodeError:
        model = onnx.ModelProto()
    if not (model.ir_version and model.graph.output and model.opset_import):
        raise ModelError(f"{label} is truncated, or is not a TFLite model or an ONNX model")
    try:
        if model.functions:
            model = inliner.inline_local_functions(model, convert_version=True)
        opsets = opsets_of(model)
        if not OLDEST_OPSET <= opsets.get("", OLDEST_OPSET) <= onnx.defs.onnx_opset_version():
            newest = f"{onnx.defs.onnx_opset_version()}, the newest of the installed onnx package"
            raise UnsupportedError(f"{label} has opset {opsets['']}; must be from {OLDEST_OPSET} to {newest}")
        graph = read_graph(model.graph, opsets, path)
        require(not graph.captured, f"nothing writes {', '.join(map(repr, sorted(graph.captured)))}")
    except (ModelError, *_DAMAGE) as error:
        raise ModelError(f"{label} is invalid: {error}") from None
    return graph, {entry.key: entry.value for entry in model.metadata_props}


def opsets_of(owner: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    """The version of each domain. The standard's is ""."""
    return {_domain(entry.domain): entry.version for entry in owner.opset_import}


def read_graph(graph: onnx.GraphProto, opsets: dict[str, int], path: Path | None = None) -> GraphRecord:
    """A graph's record."""
    arrays = {tensor.name: _array(tensor, path) for tensor in graph.initializer}
    arrays |= {tensor.values.name: _dense(tensor, path) for tensor in graph.sparse_initializer}
    constants = {name: constant(name, array) for name, array in arrays.items()}
    nodes = [_node(node, opsets, path) for node in graph.node]
    inputs = [value.name for value in graph.input if value.name not in constants]  # old files list constants too
    outputs = [value.name for value in graph.output]
    listed = (*graph.value_info, *graph.output, *graph.input)
    declared = {value.name: info for value in listed if (info := _declared(value)) is not None}
    own = frozenset([*inputs, *constants, *(name for node in nodes for name in node.outputs)])
    read = {name for node in nodes for name in (*node.inputs, *(x for inner in node.graphs for x in inner.captured))}
    return GraphRecord(nodes, inputs, outputs, constants, declared, own, frozenset(read.union(outputs) - own - {""}))


def constant(name: str, array: Array) -> Tensor | str:
    """A constant, or why there can be none."""
    try:
        return Tensor(name, describe(array.shape, array.dtype), array)
    except ModelError:
        return f"{name!r} has the type {'string' if array.dtype == object else array.dtype}"


def numpy_type(element_type: int) -> np.dtype[Any]:
    """The numpy type for one of TensorProto's data types."""
    require(element_type in helper.get_all_tensor_dtypes(), f"there is no data type {element_type}")
    return np.dtype(helper.tensor_dtype_to_np_dtype(element_type))


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _declared(value: onnx.ValueInfoProto) -> TensorInfo | str | None:
    kind, tensor = value.type.WhichOneof("value"), value.type.tensor_type
    if kind not in (None, "tensor_type"):
        return f"{value.name!r} is of the kind {str(kind).removesuffix('_type')}"
    if not tensor.elem_type:
        return None
    probe = constant(value.name, np.empty(0, numpy_type(tensor.elem_type)))
    if isinstance(probe, str) or not tensor.HasField("shape"):
        return probe if isinstance(probe, str) else None
    shape = [
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else None for size in tensor.shape.dim
    ]
    return TensorInfo(shape, probe.data_type, dimension_names=[size.dim_param or None for size in tensor.shape.dim])


def _node(node: onnx.NodeProto, opsets: dict[str, int], path: Path | None) -> NodeRecord:
    domain, name = _domain(node.domain), node.name or next(filter(None, node.output), node.op_type)
    require(domain in opsets, f"{name!r} is of the domain {domain!r}, which the model does not import")
    _check_attributes(node, name, domain, opsets[domain])
    attributes = {attribute.name: _attribute(attribute, opsets, path) for attribute in node.attribute}
    operator = f"{domain}.{node.op_type}" if domain else node.op_type
    own = onnx.NodeProto()  # a copy, so that the file's message, with all its weights, can be freed
    if node.op_type != "Constant":
        own.CopyFrom(node)
    return NodeRecord(operator, name, tuple(node.input), tuple(node.output), attributes, opsets[domain], own)


def _check_attributes(node: onnx.NodeProto, name: str, domain: str, opset: int) -> None:
    """Converters rely on the types that the standard gives to attributes."""
    wanted = _attribute_types(node.op_type, domain, opset)
    for attribute in node.attribute:
        if wanted.get(attribute.name, attribute.type) != attribute.type:
            found, right = map(onnx.AttributeProto.AttributeType.Name, (attribute.type, wanted[attribute.name]))
            raise ModelError(f"{node.op_type} {name!r}: {attribute.name} is {found}; must be {right}")


@functools.lru_cache(maxsize=1024)
def _attribute_types(operator: str, domain: str, opset: int) -> dict[str, Any]:
    try:
        schema: Any = onnx.defs.get_schema(operator, opset, domain)
    except onnx.defs.SchemaError:
        return {}
    return {name: entry.type.value for name, entry in schema.attributes.items()}


def _attribute(attribute: onnx.AttributeProto, opsets: dict[str, int], path: Path | None) -> Any:
    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(plain, value))
        if isinstance(value, onnx.GraphProto):
            return read_graph(value, opsets, path)
        if isinstance(value, onnx.TensorProto):
            return _array(value, path)
        if isinstance(value, onnx.SparseTensorProto):
            return _dense(value, path)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    return plain(helper.get_attribute_value(attribute))


def _array(tensor: onnx.TensorProto, path: Path | None) -> Array:
    if not external_data_helper.uses_external_data(tensor):
        return np.asarray(numpy_helper.to_array(tensor))
    place = external_data_helper.ExternalDataInfo(tensor)
    about = f"the data of {tensor.name!r} lies in {place.location!r}"
    require(path, f"{about}; give the model's path, not its bytes")
    assert path is not None
    # The model may itself be a link, with its data beside what it links to, as in the cache of Hugging Face's hub.
    file, folders = (path.parent / place.location).resolve(), (path.parent.resolve(), path.resolve().parent)
    require(any(map(file.is_relative_to, folders)), f"{about}, outside the model's folder")
    require(file.is_file(), f"{about}, which is missing")
    start = place.offset or 0
    size = file.stat().st_size - start if place.length is None else place.length
    require(0 <= start <= start + size <= file.stat().st_size, f"{about}, which is too short")
    loaded = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type)
    loaded.raw_data = np.fromfile(file, np.uint8, size, offset=start).tobytes()
    return np.asarray(numpy_helper.to_array(loaded))


def _dense(tensor: onnx.SparseTensorProto, path: Path | None) -> Array:
    values, indices = _array(tensor.values, path), _array(tensor.indices, path)
    dense = np.zeros(tuple(tensor.dims), values.dtype)
    dense.flat[np.ravel_multi_index(tuple(indices.T), dense.shape) if indices.ndim == 2 else indices] = values
    return dense
