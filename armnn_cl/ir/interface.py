"""What an ONNX file says of itself and of its inputs and outputs, in ONNX Runtime's terms."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A size is a number, the file's name for it, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    """Who made a model, and its own key-value pairs."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


@dataclass(frozen=True)
class Interface:
    """`defaults` are the inputs that have an initializer, and so may be left out."""

    inputs: list[NodeArg]
    outputs: list[NodeArg]
    defaults: list[NodeArg]
    metadata: ModelMetadata
