"""What is known of one model under one set of options: its inputs and outputs, and the plans that exist for it."""

from msgspec import Struct, field

from armnn_cl.ir.guards import Solution
from armnn_cl.ir.interface import Interface
from armnn_cl.ir.tensor import Shape, TensorInfo
from armnn_cl.placement.report import Report
from armnn_cl.plan.format import Kind, Record
from armnn_cl.plan.sizes import Conditions


class Declared(Record, frozen=True):
    """An input or output of the model, with None for each open size."""

    shape: tuple[int | None, ...]
    kind: Kind
    dimension_names: tuple[str | None, ...]

    @classmethod
    def of(cls, info: TensorInfo) -> "Declared":
        """Return the record of a description."""
        return cls(info.shape, Kind.of(info), info.dimension_names)

    def info(self) -> TensorInfo:
        """Return the description."""
        return self.kind.info(self.shape, self.dimension_names)


class Summary(Record, frozen=True):
    """All that an executor says of its model before the first run."""

    inputs: dict[str, Declared]
    any_rank: frozenset[str]  # the inputs for which the file gives no shape at all
    outputs: dict[str, Declared]
    metadata: dict[str, str]
    shapes: dict[str, Shape]  # of the inputs, as the report assumes them
    report: Report
    pictures: dict[str, Declared]  # the inputs that take frames, as the model has them


class Variant(Record, frozen=True):
    """Says when a plan applies: behind which earlier stage, and for which observations."""

    key: str
    parent: str | None
    layout: tuple[int, ...]
    conditions: Conditions
    solutions: list[Solution]  # with these, tracing the stage again gives the same outputs for its continuation


class Catalog(Struct):
    """A model's entry in the store. If the model has external data, this one only names those files."""

    external: list[str] = field(default_factory=list)
    summary: Summary | None = None
    interface: Interface | None = None
    variants: list[Variant] = field(default_factory=list)  # the newest is the last
    packs: dict[str, dict[str, int]] = field(default_factory=dict)  # for each file of weights, each digest's offset
