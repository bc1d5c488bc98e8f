"""Expands the standard's function operators, with the onnx package's own definitions."""

import contextlib
import functools
from typing import Any

import onnx
from onnx import helper, inliner

from armnn_cl.errors import ModelError, printable
from armnn_cl.importers.onnx.file import ONNX_ERRORS, GraphRecord, NodeRecord, opsets_of, read_graph
from armnn_cl.importers.onnx.operator import Expansion, Operator
from armnn_cl.importers.onnx.sequence import TensorSequence
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.ir.sizes import is_open
from armnn_cl.ir.tensor import Tensor

_DOMAIN = "expanded"


def function_schema(record: NodeRecord) -> Any:
    """The operator's schema, if the standard defines it as a function of others."""
    if record.proto is None:
        return None
    return onnx.defs.get_schema(record.proto.op_type, record.opset, record.operator.rpartition(".")[0])


def as_function(operator: Operator) -> Expansion:
    """The standard's own definition of the node. A converter may return this for the cases that it leaves."""
    record, inputs, schema = operator.record, operator.inputs, function_schema(operator.record)
    if schema is None or record.proto is None:
        raise NotUnderstoodError("no layer fits these inputs and attributes")
    node = onnx.NodeProto()
    node.CopyFrom(record.proto)
    node.name, node.domain = "", schema.domain
    node.input[:] = [name and f"#in{index}" for index, name in enumerate(record.inputs)]
    node.output[:] = [name and f"#out{index}" for index, name in enumerate(record.outputs)]
    defaults = (attribute for name, attribute in schema.attributes.items() if name not in record.attributes)
    node.attribute.extend(attribute.default_value for attribute in defaults if attribute.default_value.name)

    def expanded(still_open: int) -> Expansion:
        types = (b"" if x is None else _type_of(x, n < still_open).SerializeToString() for n, x in enumerate(inputs))
        return Expansion(_body(node.SerializeToString(), record.opset, tuple(types)), inputs)

    # A few definitions need to know sizes, and mostly those of the weights behind the first input.
    for still_open in (len(inputs), 1) if any(is_open(*tensor.shape) for tensor in operator.present) else ():
        with contextlib.suppress(NotUnderstoodError):
            return expanded(still_open)
    return expanded(0)


def _type_of(tensor: Tensor, stays_open: bool) -> onnx.TypeProto:
    element = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    if isinstance(tensor, TensorSequence):
        return helper.make_sequence_type_proto(helper.make_tensor_type_proto(element, None))
    return helper.make_tensor_type_proto(
        element, [None if stays_open and is_open(size) else int(size) for size in tensor.shape]
    )


@functools.lru_cache(maxsize=256)
def _body(serialized: bytes, opset: int, types: tuple[bytes, ...]) -> GraphRecord:
    node = onnx.NodeProto.FromString(serialized)
    schema: Any = onnx.defs.get_schema(node.op_type, opset, node.domain)
    versions = [*schema.function_opset_versions, *schema.context_dependent_function_opset_versions]
    version = max((version for version in versions if version <= opset), default=min(versions))
    if version in schema.function_opset_versions:
        definition = schema.get_function_with_opset_version(version)
    else:
        try:
            definition = schema.get_context_dependent_function_with_opset_version(version, serialized, list(types))
        except ONNX_ERRORS as error:  # the definition checks the node
            raise ModelError(printable(str(error))) from None
    function = onnx.FunctionProto.FromString(definition)
    if not function.node:
        raise NotUnderstoodError("the standard gives no definition for these inputs and attributes")
    opsets = {"": onnx.defs.onnx_opset_version() if node.domain else version} | opsets_of(function)
    function.domain = node.domain = _DOMAIN
    inputs, outputs = (
        [onnx.ValueInfoProto(name=name) for name in names if name] for names in (node.input, node.output)
    )
    imports = [helper.make_opsetid(*entry) for entry in (opsets | {_DOMAIN: 1}).items()]
    model = helper.make_model(
        helper.make_graph([node], "", inputs, outputs), opset_imports=imports, functions=[function]
    )
    try:
        return read_graph(inliner.inline_local_functions(model).graph, opsets)
    except ONNX_ERRORS as error:  # the inliner checks the node too
        raise ModelError(printable(str(error))) from None
