"""Rewrites the nodes of opset 6 and older in the terms of later opsets, which the converters understand."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx

from armnn_cl.importers.onnx.definitions import definition_of
from armnn_cl.ir.graph import require

if TYPE_CHECKING:
    from armnn_cl.importers.onnx.file import NodeRecord

FIRST_MODERN_OPSET = 7  # it brought numpy's broadcasting, and dropped the attributes that came from Caffe2

_HINTS = ("consumed_inputs", "output_sequence")  # they change no result
_BROADCASTING = ("Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "Equal", "Greater", "Less")


def upgraded(old: "NodeRecord") -> list["NodeRecord"]:
    """Return nodes that do what this one does. The last has its outputs, and the others make its new inputs."""
    if old.opset >= FIRST_MODERN_OPSET or old.definition is None or "." in old.operator:
        return [old]
    kind, inputs, opset = old.operator, list(old.inputs), FIRST_MODERN_OPSET
    attributes = {name: value for name, value in old.attributes.items() if name not in _HINTS}
    before: list[NodeRecord] = []

    def made(operator: str, *sources: str, **fields: Any) -> str:
        name = f"#{len(before)}:{next(filter(None, old.outputs), old.name)}"
        fresh = replace(old, operator=operator, inputs=sources, outputs=(name,), attributes=fields)
        before.append(replace(fresh, name=f"{old.name}/{operator.lstrip('#')}", proto=None, definition=None))
        return name

    def has(attribute: str) -> bool:
        return attribute in attributes and old.definition is not None and attribute in old.definition.attributes

    if kind in _BROADCASTING:
        axis = attributes.pop("axis", None)
        if attributes.pop("broadcast", 0) and axis is not None and len(inputs) == 2:
            inputs[1] = made("#Align", *inputs, axis=axis)
    elif kind == "PRelu" and len(inputs) == 2:
        inputs[1] = made("#AlignWithChannels", *inputs)
    elif kind == "Gemm":
        attributes.pop("broadcast", None)
    # Exporters often left is_test out of models for inference, so only an explicit 0 asks for training.
    elif kind == "BatchNormalization" and not attributes.pop("is_test", 1):
        attributes.pop("spatial", None)
        attributes["training_mode"], opset = 1, 14
    elif kind == "Dropout" and not attributes.pop("is_test", 1):
        ratio = made("Constant", value_float=attributes.pop("ratio", 0.5))
        inputs, opset = [*inputs, ratio, made("Constant", value=np.array(True))], 12
    elif kind == "Cast" and isinstance(name := attributes["to"], str):
        types = dict(onnx.TensorProto.DataType.items())
        require(name.upper() in types, f"Cast {old.name!r}: there is no data type {name!r}")
        attributes["to"] = types[name.upper()]
    elif kind == "Pad" and has("paddings"):
        attributes["pads"] = attributes.pop("paddings")
    elif kind == "Reshape" and has("shape"):
        inputs.append(made("Constant", value_ints=attributes.pop("shape")))
    elif kind == "Selu" and old.opset < 6:
        attributes = {"alpha": 1.6732, "gamma": 1.0507} | attributes
    elif kind == "Split" and len(inputs) == 2 and inputs[1]:
        inputs[1], opset = made("Cast", inputs[1], to=onnx.TensorProto.INT64), 13
    elif kind == "Tile" and old.opset < 6:
        inputs[1:] = [made("#Repeats", *inputs)]
    elif kind == "Upsample":
        attributes["scales"] = (1.0, 1.0, attributes.pop("height_scale"), attributes.pop("width_scale"))
    definition = definition_of(kind, "", opset)
    return [*before, replace(old, inputs=tuple(inputs), attributes=attributes, opset=opset, definition=definition)]
