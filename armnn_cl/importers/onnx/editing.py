"""Applies `Edits` to an ONNX model, and makes copies of a model that need no other file."""

import os
from collections.abc import Iterator

import onnx
from google.protobuf.message import EncodeError
from onnx import external_data_helper, helper, numpy_helper

from armnn_cl.errors import InputError, UnsupportedError
from armnn_cl.importers.onnx.arrays import numpy_type
from armnn_cl.importers.onnx.file import ONNX_ERRORS, parse
from armnn_cl.importers.onnx.skeleton import skeleton
from armnn_cl.ir.edits import Edits
from armnn_cl.ir.graph import require
from armnn_cl.ir.tensor import Array
from armnn_cl.model_file import ModelFile


def message_of(file: ModelFile) -> onnx.ModelProto:
    """Return a file's edited message, whose large weights stay in the file."""
    with file.contents.mapped() as contents:
        return _edited(parse(skeleton(contents), file.label), file.edits)


def whole_model(file: ModelFile) -> bytes:
    """Return an edited model with its external data. Past protobuf's 2 GB that is an UnsupportedError."""
    return _serialized(_with_all_data(file), file)


def split_model(file: ModelFile, location: str, least_bytes: int) -> tuple[bytes, bytes]:
    """Return an edited model, and the contents for `location`, which has its initializers of that size or more."""
    model, parts, offset = _with_all_data(file), [], 0
    for tensor in model.graph.initializer:
        if len(data := tensor.raw_data) >= max(least_bytes, 1):
            external_data_helper.set_external_data(tensor, location, offset, len(data))
            tensor.ClearField("raw_data")
            parts.append(data)
            offset += len(data)
    return _serialized(model, file), b"".join(parts)


def _with_all_data(file: ModelFile) -> onnx.ModelProto:
    model = _edited(parse(file.contents.read(), file.label), file.edits)
    try:
        if file.path:
            onnx.load_external_data_for_model(model, str(file.path.parent))
    except ONNX_ERRORS as error:  # it will not follow a link, for one
        raise UnsupportedError(f"the external data of {file.label} cannot be copied: {error}") from None
    return model


def _serialized(model: onnx.ModelProto, file: ModelFile) -> bytes:
    try:
        if len(contents := bytes(model.SerializeToString())) <= onnx.checker.MAXIMUM_PROTOBUF:
            return contents
    except (ValueError, EncodeError):
        pass
    raise UnsupportedError(f"{file.label} does not fit in one file of protobuf's 2 GB")


def _edited(model: onnx.ModelProto, edits: Edits) -> onnx.ModelProto:
    graph = model.graph
    if edits.initializers or edits.files:
        tensors = list(_initializers(graph))
        if unknown := sorted(edits.required.difference(tensor.name for tensor in tensors)):
            raise InputError(f"the model has no initializer {unknown[0]!r}")
        files = {os.path.normpath(name): contents for name, contents in edits.files.items()}
        for tensor in tensors:
            if tensor.name in edits.initializers:
                _replace(tensor, edits.initializers[tensor.name])
            elif external_data_helper.uses_external_data(tensor):
                _take_from(files, tensor)
    for value in graph.input:
        for size in value.type.tensor_type.shape.dim:
            _fix(size, value.name, edits)
    for listed, dropped in (
        (graph.initializer, [x.name in edits.inputs for x in graph.initializer]),
        (graph.sparse_initializer, [x.values.name in edits.inputs for x in graph.sparse_initializer]),
        (graph.output, [x.name not in edits.outputs for x in graph.output] if edits.outputs else []),
    ):
        for index in reversed([index for index, is_dropped in enumerate(dropped) if is_dropped]):
            if listed is graph.output:
                graph.value_info.append(listed[index])  # a stand-in's results are known only by their declarations
            del listed[index]
    return model


def _initializers(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for entry in (entry for node in graph.node for entry in node.attribute if entry.HasField("g")):
        yield from _initializers(entry.g)


def _replace(tensor: onnx.TensorProto, array: Array) -> None:
    if (array.shape, helper.np_dtype_to_tensor_dtype(array.dtype)) != (tuple(tensor.dims), tensor.data_type):
        expected = f"{numpy_type(tensor.data_type)}{list(tensor.dims)}"
        raise InputError(
            f"the value for initializer {tensor.name!r} is {array.dtype}{list(array.shape)}; must be {expected}"
        )
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def _take_from(files: dict[str, bytes], tensor: onnx.TensorProto) -> None:
    place = {entry.key: entry.value for entry in tensor.external_data}
    if (contents := files.get(os.path.normpath(place.get("location", "")))) is not None:
        start, length = place.get("offset", "0"), place.get("length", str(len(contents)))
        require(start.isdecimal() and length.isdecimal(), f"the data of {tensor.name!r} has no valid offset or length")
        tensor.raw_data = contents[int(start) : int(start) + int(length)]
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")


def _fix(size: onnx.TensorShapeProto.Dimension, name: str, edits: Edits) -> None:
    wanted = edits.denoted_sizes.get(size.denotation.lower()) if size.denotation else None
    if wanted is None and size.dim_param:
        wanted = edits.named_sizes.get(size.dim_param)
    if wanted is not None:
        if size.HasField("dim_value") and 0 <= size.dim_value != wanted:
            raise InputError(
                f"the size {size.denotation} of input {name!r} is {size.dim_value}, so it cannot be {wanted}"
            )
        size.dim_value = wanted
