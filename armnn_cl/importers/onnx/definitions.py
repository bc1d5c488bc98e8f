"""Holds nodes against the standard's definitions of their operators, on which the converters rely."""

import functools
import types
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnx

from armnn_cl.errors import ModelError
from armnn_cl.importers.onnx.sequence import TensorSequence
from armnn_cl.ir.graph import require
from armnn_cl.ir.tensor import Tensor

_TYPE_NAMES = {"float": "float32", "double": "float64"}
_TYPE_NAMES |= {f"float8{form}": f"float8_{form}" for form in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")}


@dataclass(frozen=True)
class _Operand:
    name: str
    variable: str | None  # operands that share it have one type
    allowed: frozenset[str]  # as numpy names them
    required: bool
    takes_sequences: bool


@dataclass(frozen=True)
class Definition:
    """An operator, in one version."""

    attributes: Mapping[str, int]  # their types
    required: tuple[str, ...]
    inputs: tuple[_Operand, ...]
    most_inputs: int
    most_outputs: int
    is_function: bool

    def check_node(self, node: onnx.NodeProto) -> None:
        """Reject too many inputs or outputs, and attributes that are missing or of another type."""
        for side, names, most in ("inputs", node.input, self.most_inputs), ("outputs", node.output, self.most_outputs):
            require(not any(names[most:]), f"it has {len(names)} {side}; must have at most {most}")
        given = {attribute.name: attribute.type for attribute in node.attribute}
        for name in self.required:
            require(name in given, f"the attribute {name} is missing")
        for name, kind in given.items():
            if self.attributes.get(name, kind) != kind:
                found, right = map(onnx.AttributeProto.AttributeType.Name, (kind, self.attributes[name]))
                raise ModelError(f"{name} is {found}; must be {right}")

    def check_inputs(self, inputs: Sequence[Tensor | None]) -> None:
        """Reject inputs that are missing, or of a type that the operator does not take."""
        seen: dict[str, Tensor] = {}
        for index in range(max(len(inputs), len(self.inputs)) if self.inputs else 0):
            operand, tensor = self.inputs[min(index, len(self.inputs) - 1)], (*inputs[index : index + 1], None)[0]
            if tensor is None:
                require(not operand.required, f"input {index} is missing")
                continue
            name = _name_of(tensor.dtype)
            if isinstance(tensor, TensorSequence):
                require(operand.takes_sequences, f"{operand.name} is a sequence; must be a tensor")
                continue
            require(operand.allowed or not operand.takes_sequences, f"{operand.name} is a tensor; must be a sequence")
            if name not in operand.allowed:
                raise ModelError(f"{operand.name} is {name}; must be one of {', '.join(sorted(operand.allowed))}")
            if operand.variable and (first := seen.setdefault(operand.variable, tensor)).dtype != tensor.dtype:
                raise ModelError(f"{operand.name} is {name}; must be {first.dtype}, like {first.name!r}")


@functools.cache
def _name_of(dtype: Any) -> str:
    return str(dtype.name)  # numpy works it out anew each time


@functools.lru_cache(maxsize=64)
def newest_opset(domain: str) -> int:
    """Return the last version of a domain that the onnx package knows, or 1 if it knows none."""
    return max((schema.since_version for schema in onnx.defs.get_all_schemas() if schema.domain == domain), default=1)


@functools.lru_cache(maxsize=1024)
def definition_of(operator: str, domain: str, opset: int) -> Definition | None:
    """None if the standard does not have the operator.

    One that is newer than the opset has its first definition, with types that may differ from each other. ONNX Runtime
    had some, such as LayerNormalization, before the standard did.
    """
    versions = (opset, *(() if domain else range(max(opset, 0), onnx.defs.onnx_opset_version() + 1)))
    version = next((version for version in versions if onnx.defs.has(operator, version, domain)), None)
    if version is None:
        return None
    schema: Any = onnx.defs.get_schema(operator, version, domain)
    exact = version == opset

    def operand(formal: Any) -> _Operand:
        names = (name[len("tensor(") : -1] for name in formal.types if name.startswith("tensor("))
        allowed = frozenset(_TYPE_NAMES.get(name, name) for name in names)
        variable = formal.type_str if exact and formal.is_homogeneous else None
        sequences = any(name.startswith("seq(") for name in formal.types)
        return _Operand(formal.name, variable, allowed, formal.option.name == "Single", sequences)

    return Definition(
        {name: entry.type.value for name, entry in schema.attributes.items()},
        tuple(name for name, entry in schema.attributes.items() if entry.required),
        tuple(map(operand, schema.inputs)),
        schema.max_input,
        schema.max_output,
        exact and bool(schema.function_opset_versions or schema.context_dependent_function_opset_versions),
    )


def has_type(value: object, annotation: Any) -> bool:
    """Whether an attribute that no definition covers is what its converter's signature asks for."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        return any(has_type(value, argument) for argument in arguments)
    if origin is Sequence:
        return isinstance(value, tuple) and all(has_type(item, arguments[0]) for item in value)
    return type(value) is (origin or annotation)
