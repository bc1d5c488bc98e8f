"""The rule tables: which layers a backend accepts, and every reason where it does not."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from armnn_cl import layers
from armnn_cl.folders import data_folder
from armnn_cl.ir.graph import ALIASES, Node
from armnn_cl.ir.packed import as_packed
from armnn_cl.ir.tensor import DataType
from armnn_cl.layers.control import Control
from armnn_cl.placement import (  # noqa: F401 (they register checks)
    elementwise_checks,
    movement_checks,
    recurrent_checks,
    reduction_checks,
    vocabulary,
    weighted_checks,
    window_checks,
)
from armnn_cl.placement.checks import CHECKS, tensors_of
from armnn_cl.placement.policy import BACKENDS, known_backend
from armnn_cl.placement.targets import Target, load_target
from armnn_cl.placement.toml import read_rules
from armnn_cl.placement.vocabulary import Operand, Reasons


@dataclass(frozen=True)
class Row:
    """One way in which a backend accepts a layer. docs/architecture.md describes the fields."""

    dtypes: tuple[DataType, ...]
    operations: tuple[str, ...]
    operands: dict[str, tuple[DataType, ...]]
    constant: tuple[str, ...]
    per_axis: tuple[str, ...]
    packed: tuple[str, ...]
    checks: tuple[str, ...]

    def reasons(self, node: Node, target: Target) -> Reasons:
        """Yield why the node does not match this row."""
        if self.operations and node.operation not in self.operations:
            yield f"operation is {node.operation}; must be one of {', '.join(self.operations)}"
        first, *others = tensors_of(node)
        yield from vocabulary.type_any_of(first, self.dtypes)
        for operand in others:
            if operand[0] not in self.operands:
                yield from vocabulary.types_are_equal(first, operand)
            elif self.operands[operand[0]]:
                yield from vocabulary.type_any_of(operand, self.operands[operand[0]])
        for operand in (first, *others):
            if operand[0] in self.constant:
                yield from vocabulary.is_constant(operand)
            if operand[0] not in self.per_axis:
                yield from vocabulary.type_not_per_axis_quantized(operand)
            if as_packed(operand[1].value):
                yield from _packed_reasons(node, operand, operand[0] in self.packed)
        for check in self.checks:
            yield from CHECKS[check](node, target)


def _packed_reasons(node: Node, operand: Operand, is_listed: bool) -> Reasons:
    """Yield why a layer cannot read a packed constant as it is. Such a one is unpacked when the model is imported."""
    (role, tensor), layer = operand, node.layer
    packed = as_packed(tensor.value)
    if not is_listed or not packed or packed.ndim < 2 or packed.dtype.kind in "iu":
        yield f"{role} is packed; must be an array"
    elif isinstance(
        layer, layers.UnidirectionalSequenceLstm | layers.Rnn
    ):  # its lowering makes one matrix of all gates
        if packed.scales.shape[-1] > 1 or packed.levels:
            yield f"{role} has blocks of {packed.blocks}; must have integer codes, and one scale along the last axis"
        return
    elif packed.row_block is None:
        yield f"{role} has blocks of {packed.blocks}; must have whole rows, or runs of 32 bits along the last axis"
    elif isinstance(layer, layers.TransposeConvolution2d) and (packed.scales[0].size > 1 or packed.zeros.any()):
        yield f"{role} has blocks or zero points; must have one scale for each filter, and no zero point"
    elif isinstance(layer, layers.Gather) and layer.axis % packed.ndim:
        yield f"{role} is packed, and is gathered along axis {layer.axis}; must be along 0"
    for bias in node.operands[2:]:
        yield from vocabulary.is_constant(bias)


@dataclass(frozen=True)
class Table:
    """A backend's rows by layer type, why it has none for some, and the checks that all its rows share."""

    rows: dict[str, list[Row]]
    refused: dict[str, str]
    checks: tuple[str, ...]


@functools.cache
def read_table(backend: str) -> Table:
    """Return a backend's table: `rules/<backend>.toml`, and a file beside it for each family of layers."""
    contents = read_rules(known_backend(backend))
    for family in sorted(data_folder("rules").glob(f"{backend}.*.toml")):
        contents |= read_rules(family.stem)
    always, alike, refused, sets = (contents.pop(key) for key in ("checks", "like", "refused", "sets"))

    def types(names: Sequence[str]) -> tuple[DataType, ...]:
        return tuple(DataType[name] for entry in names for name in sets.get(entry, [entry]))

    def row(  # a misspelled key fails here, instead of leaving a rule out
        *,
        dtypes: Sequence[str] = (),
        operations: Sequence[str] = (),
        operands: Mapping[str, Sequence[str]] | None = None,
        constant: Sequence[str] = (),
        per_axis: Sequence[str] = (),
        packed: Sequence[str] = (),
        checks: Sequence[str] = (),
    ) -> Row:
        first, others = types(dtypes) or tuple(DataType), {role: types(x) for role, x in (operands or {}).items()}
        roles = tuple(constant), tuple(per_axis), tuple(packed)
        return Row(first, tuple(operations), others, *roles, (*checks, *always))

    rows = {layer_type: [row(**keys) for keys in listed] for layer_type, listed in contents.items()}
    return Table(rows | {layer_type: rows[other] for layer_type, other in alike.items()}, refused, tuple(always))


def table(backend: str) -> dict[str, list[Row]]:
    """Return a backend's rows, by layer type."""
    return read_table(backend).rows


def refusals(backend: str, node: Node, target: Target | None = None) -> list[str]:
    """Return every reason why a backend refuses a node, from its nearest row; none if it accepts it."""
    if isinstance(node.layer, layers.StandIn):
        return [f"{node.layer.operation} is not supported: {node.layer.reason}"]
    rows = table(backend).get(node.type)
    if not rows:
        return [f"{node.type} is not supported: {read_table(backend).refused.get(node.type, 'it has no kernel')}"]
    if isinstance(node.layer, Control):
        inner = (other for network in node.layer.networks for other in network.nodes)
        if reasons := [f"inside, {other.name!r}: {reason}" for other in inner for reason in refusals(backend, other)]:
            return reasons
    source, target = node.inputs[0].data_type, target or load_target("generic")
    fitting = [row for row in rows if not row.operations or node.operation in row.operations] or rows
    nearest = [row for row in fitting if source in row.dtypes]
    reasons = min((list(dict.fromkeys(row.reasons(node, target))) for row in nearest or fitting), key=len)
    if not nearest:  # name the types of every row, not only those of the nearest
        accepted = list(dict.fromkeys(dtype for row in fitting for dtype in row.dtypes))
        about_type = f"{node.operands[0][0]} is {source};"
        reasons = [reason for reason in reasons if not reason.startswith(about_type)]
        reasons[:0] = vocabulary.type_any_of(node.operands[0], accepted)
    return reasons


def rows_of(backend: str, name: str) -> list[Row]:
    """Return the rows for a layer type, or those for the special case that an alias stands for."""
    if name not in ALIASES:
        return table(backend).get(name, [])
    alias = ALIASES[name]
    rows = (
        replace(row, dtypes=tuple(dtype for dtype in row.dtypes if dtype in (alias.dtypes or row.dtypes)))
        for row in table(backend).get(alias.layer_type.__name__, ())
        if not (row.operations and alias.operation) or alias.operation in row.operations
    )
    return [row for row in rows if row.dtypes]


def support_matrix() -> dict[str, dict[str, list[str]]]:
    """Return the input types that each backend accepts for each layer type, aliases included."""
    return {
        name: {
            backend: [dtype.name for dtype in DataType if any(dtype in row.dtypes for row in rows_of(backend, name))]
            for backend in BACKENDS
        }
        for name in sorted(layers.__all__)
    }
