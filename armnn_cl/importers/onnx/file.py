"""Reads an ONNX file into plain records."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper

from armnn_cl.errors import ModelError, UnsupportedError, printable
from armnn_cl.importers.onnx.arrays import Arrays, numpy_type
from armnn_cl.importers.onnx.definitions import Definition, definition_of, newest_opset
from armnn_cl.importers.onnx.inlining import with_functions_inlined
from armnn_cl.importers.onnx.ordering import needed_in_order
from armnn_cl.importers.onnx.upgrading import upgraded
from armnn_cl.ir.graph import require
from armnn_cl.ir.limits import check_operators, check_shape
from armnn_cl.ir.packed import Packed
from armnn_cl.ir.tensor import Array, Tensor, TensorInfo, describe

OLDEST_OPSET = 1
_NARROW = re.compile(r"(u?int)([24])")
_FIRST_IR_WITH_OPSETS = 3  # an older file imports none, and means the oldest
# What the onnx package raises for a message that makes no sense.
ONNX_ERRORS = (
    ValueError, TypeError, KeyError, IndexError, RuntimeError, OSError, DecodeError, onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError, onnx.version_converter.ConvertError,
)  # fmt: skip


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
    definition: Definition | None = None  # for the standard's operators, where a file gives them

    @property
    def graphs(self) -> list["GraphRecord"]:
        """Its branches or body."""
        return [value for value in self.attributes.values() if isinstance(value, GraphRecord)]

    @property
    def read(self) -> list[str]:
        """The names that it reads, with those that its graphs take from around them."""
        return [*filter(None, self.inputs), *(name for graph in self.graphs for name in sorted(graph.captured))]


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
    is_masking: bool = False  # whether it is a group of `masking.py`


def parse(contents: bytes, label: str) -> onnx.ModelProto:
    """A file's message, which does not hold on to its bytes."""
    try:
        model: onnx.ModelProto = onnx.ModelProto.FromString(contents)
    except DecodeError:
        model = onnx.ModelProto()
    if not (
        model.ir_version and model.graph.output and (model.opset_import or model.ir_version < _FIRST_IR_WITH_OPSETS)
    ):
        raise ModelError(f"{label} is truncated, or is not a TFLite model or an ONNX model")
    return model


def read_file(model: onnx.ModelProto, label: str, arrays: Arrays) -> tuple[GraphRecord, dict[str, str]]:
    """The main graph, with local functions inlined, and the metadata."""
    try:
        if model.functions:
            model = with_functions_inlined(model)
        opsets = opsets_of(model) or {"": OLDEST_OPSET}
        if not OLDEST_OPSET <= opsets.get("", OLDEST_OPSET) <= onnx.defs.onnx_opset_version():
            newest = f"{onnx.defs.onnx_opset_version()}, the newest of the installed onnx package"
            raise UnsupportedError(f"{label} has opset {opsets['']}; must be from {OLDEST_OPSET} to {newest}")
        graph = read_graph(model.graph, opsets, arrays)
        require(not graph.captured, f"nothing writes {', '.join(map(repr, sorted(graph.captured)))}")
    except (ModelError, *ONNX_ERRORS) as error:
        raise ModelError(f"{label} is invalid: {printable(str(error))}") from None
    return graph, {_text(entry.key): _text(entry.value) for entry in model.metadata_props}


def opsets_of(owner: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    """The version of each domain. The standard's is ""."""
    return {_domain(entry.domain): entry.version for entry in owner.opset_import}


def read_graph(graph: onnx.GraphProto, opsets: dict[str, int], reader: Arrays | None = None) -> GraphRecord:
    """A graph's record. One without a `reader` is the standard's own, and is not checked."""
    check_operators(len(graph.node), "a graph")
    read = reader or Arrays()
    arrays = {_text(tensor.name): read.read(tensor) for tensor in graph.initializer}
    arrays |= {_text(tensor.values.name): read.read_sparse(tensor) for tensor in graph.sparse_initializer}
    constants = {name: constant(name, array) for name, array in arrays.items()}
    nodes = [new for node in graph.node for new in upgraded(_node(node, opsets, reader))]
    inputs = [name for value in graph.input if (name := _text(value.name)) not in constants]  # old files list both
    outputs = [_text(value.name) for value in graph.output]
    listed = (*graph.value_info, *graph.output, *graph.input)
    declared = {_text(value.name): info for value in listed if (info := _declared(value)) is not None}
    own = Counter([*inputs, *constants, *(name for node in nodes for name in node.outputs if name)])
    if twice := [name for name, count in own.items() if count > 1]:
        raise ModelError(f"{twice[0]!r} is written more than once")
    order = needed_in_order([node.read for node in nodes], [node.outputs for node in nodes], outputs)
    nodes = [nodes[index] for index in order]
    captured = frozenset(name for node in nodes for name in node.read).union(outputs).difference(own)
    return GraphRecord(nodes, inputs, outputs, constants, declared, frozenset(own), captured)


def constant(name: str, array: Array) -> Tensor | str:
    """A constant, or why there can be none. Integers of a few bits become packed bytes."""
    if array.size and (narrow := _NARROW.fullmatch(array.dtype.name)):
        array = Packed.of_integers(array.astype(f"{narrow[1]}8"), int(narrow[2])).array
    try:
        return Tensor(name, describe(array.shape, array.dtype), array)
    except ModelError:
        return f"{name!r} has the type {'string' if array.dtype == object else array.dtype}"


def scalar_info(name: str, value: onnx.ValueInfoProto | None) -> TensorInfo | str:
    """Return what stands for an input without a shape: a scalar of its type, as in ONNX Runtime; or why not."""
    if value is None or not value.type.tensor_type.elem_type:
        return f"{name!r} has no declared type"
    probe = constant(name, np.empty(0, numpy_type(value.type.tensor_type.elem_type)))
    return probe if isinstance(probe, str) else probe.resized(())


def _text(value: str | bytes) -> str:
    """protobuf gives bytes for a name that is not UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="backslashreplace")


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else _text(name)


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
    check_shape(shape, value.name)
    names = [_text(size.dim_param) or None for size in tensor.shape.dim]
    return TensorInfo(shape, probe.data_type, dimension_names=names)


def _node(node: onnx.NodeProto, opsets: dict[str, int], reader: Arrays | None) -> NodeRecord:
    inputs, outputs = tuple(map(_text, node.input)), tuple(map(_text, node.output))
    domain, kind = _domain(node.domain), _text(node.op_type)
    name = _text(node.name) or next(filter(None, outputs), kind)
    opset = opsets[domain] if domain in opsets else newest_opset(domain)  # as ONNX Runtime assumes
    operator, definition = f"{domain}.{kind}" if domain else kind, definition_of(kind, domain, opset)
    require(not operator.startswith("#"), f"{name!r} is of the type {operator!r}, which no operator can have")
    try:
        if definition and reader:
            definition.check_node(node)
        attributes = {_text(entry.name): _attribute(entry, opsets, reader) for entry in node.attribute}
        require(len(attributes) == len(node.attribute), "two of its attributes have the same name")
    except ModelError as error:
        raise ModelError(f"{kind} {name!r}: {error}") from None
    own = None
    if definition and definition.is_function:
        own = onnx.NodeProto()  # a copy, so that the file's message, with all its weights, can be freed
        own.CopyFrom(node)
    return NodeRecord(operator, name, inputs, outputs, attributes, opset, own, definition if reader else None)


def _attribute(attribute: onnx.AttributeProto, opsets: dict[str, int], reader: Arrays | None) -> Any:
    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(plain, value))
        if isinstance(value, onnx.GraphProto):
            return read_graph(value, opsets, reader)
        if isinstance(value, onnx.TensorProto):
            return (reader or Arrays()).read(value)
        if isinstance(value, onnx.SparseTensorProto):
            return (reader or Arrays()).read_sparse(value)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    return plain(helper.get_attribute_value(attribute))
