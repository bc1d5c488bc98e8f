"""Reads the `Interface` of an ONNX file."""

import contextlib
import math
from collections.abc import Mapping

import onnx
from onnx import helper, shape_inference

from armnn_cl.ir.interface import Interface, ModelMetadata, NodeArg
from armnn_cl.ir.tensor import TensorInfo

_FIRST_IR_WITH_DEFAULTS = 4  # before it, every constant had to be listed as an input
_MAX_DECIDING_ELEMENTS = 1024  # a larger constant is no list of sizes or axes


def read_interface(model: onnx.ModelProto, found: Mapping[str, TensorInfo]) -> Interface:
    """Of a model that the importer has accepted. `found` stands in for outputs that the file does not describe."""
    graph = model.graph
    constants = {tensor.name for tensor in graph.initializer} | {x.values.name for x in graph.sparse_initializer}
    inputs = [_argument(value) for value in graph.input if value.name not in constants]
    defaults = [_argument(value) for value in graph.input if value.name in constants]
    version = model.model_version if model.HasField("model_version") else 2**63 - 1
    pairs = {entry.key: entry.value for entry in model.metadata_props}
    metadata = ModelMetadata(
        model.producer_name, graph.name, model.domain, model.doc_string, graph.doc_string, version, pairs
    )
    overridable = model.ir_version >= _FIRST_IR_WITH_DEFAULTS
    return Interface(inputs, _outputs(model, found), defaults if overridable else [], metadata)


def _outputs(model: onnx.ModelProto, found: Mapping[str, TensorInfo]) -> list[NodeArg]:
    """The file's outputs, with what the standard's inference adds to them. It takes the model's weights out."""
    graph = model.graph
    values = [*graph.input, *graph.value_info, *graph.output]
    written = {size for value in values for size in _shape(value)}
    if not all((shape := _shape(value)) and all(isinstance(size, int) for size in shape) for value in graph.output):
        for size in (size for value in values for size in value.type.tensor_type.shape.dim if size.dim_value < 0):
            size.ClearField("dim_value")  # some exporters write -1 for an open size, which inference would compute with
        for constant in graph.initializer:
            if math.prod(constant.dims) > _MAX_DECIDING_ELEMENTS:
                constant.ClearField("raw_data")  # inference copies the model several times
        with contextlib.suppress(shape_inference.InferenceError, onnx.checker.ValidationError):
            graph = shape_inference.infer_shapes(model).graph
    outputs = []
    for value in graph.output:
        info, tensor = found[value.name], value.type.tensor_type
        sizes = _shape(value) if tensor.HasField("shape") else info.shape
        shape = [size if isinstance(size, int) or size in written else None for size in sizes]  # no invented names
        outputs.append(
            NodeArg(value.name, _type(tensor.elem_type or helper.np_dtype_to_tensor_dtype(info.dtype)), shape)
        )
    return outputs


def _argument(value: onnx.ValueInfoProto) -> NodeArg:
    return NodeArg(value.name, _type(value.type.tensor_type.elem_type), _shape(value))


def _type(number: int) -> str:
    return f"tensor({onnx.TensorProto.DataType.Name(number).lower()})"


def _shape(value: onnx.ValueInfoProto) -> list[int | str | None]:
    sizes = value.type.tensor_type.shape.dim
    return [x.dim_value if x.HasField("dim_value") and x.dim_value >= 0 else x.dim_param or None for x in sizes]
