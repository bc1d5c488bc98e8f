"""The page's table: a row for each step, with all that the report, the profile and the verification know of it."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from armnn_cl.cli.wording import amount, brief, counted, percent
from armnn_cl.placement.report import LayerReport, Report

Data = Mapping[str, Any]
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Row:
    """A step. `facts` has its fields from the profile and the verification."""

    layers: list[LayerReport]
    facts: dict[str, Any]

    @property
    def backend(self) -> str:
        """Also the CSS class of whatever shows the step."""
        return self.layers[0].backend or "none"

    @property
    def wrong(self) -> bool:
        """Whether it failed a verification."""
        return not self.facts.get("ok", True)

    @property
    def types(self) -> str:
        """What its layers do."""
        return " + ".join(layer.operation or layer.type for layer in self.layers)

    @property
    def hint(self) -> str:
        """What a chart says of it under the pointer."""
        time = f", {self.facts['ms']:.3f} ms" if "ms" in self.facts else ""
        arithmetic = f" in {self.facts['arithmetic']}" if self.facts.get("arithmetic") else ""
        return f"{brief(self.layers[0].name)} ({self.types}), {self.backend}{arithmetic}{time}"


@dataclass(frozen=True)
class Column:
    """A column of numbers."""

    key: str
    heading: str
    format: Callable[[Any], str]

    def cell(self, row: Row) -> tuple[str, str]:
        """The number to sort by, as JavaScript reads it, and the text to show."""
        value = row.facts.get(self.key)
        if value is None:
            return "", ""
        in_steps = self.key in ("error", "accumulated") and row.facts.get("unit") == "steps"  # of quantization
        shown = counted(int(value), "step") if in_steps and math.isfinite(value) else self.format(value)
        return repr(float(value)) if math.isfinite(value) else "Infinity", shown


_COLUMNS = [
    Column("ok", "Result", lambda ok: "ok" if ok else "wrong"),
    Column("error", "Own error", "{:.2g}".format),
    Column("accumulated", "Accumulated", "{:.2g}".format),
    Column("ms", "ms", "{:.3f}".format),
    Column("spread_ms", "Spread", "{:.3f}".format),
    Column("share", "Share", percent),
    Column("flops", "Arithmetic", lambda flops: amount(flops, "FLOP")),
    Column("bytes", "Memory", lambda size: amount(size, "B")),
    Column("gflops", "GFLOP/s", "{:.2f}".format),
    Column("gbps", "GB/s", "{:.2f}".format),
]


def columns_of(rows: Sequence[Row]) -> list[Column]:
    """The columns that some row has a number for."""
    return [column for column in _COLUMNS if any(row.facts.get(column.key) is not None for row in rows)]


def rows_of(report: Report, *step_lists: Sequence[Data]) -> tuple[list[Row], list[int]]:
    """The rows, and the index of each layer's row. A layer that is in no step is a row of its own."""
    facts: dict[tuple[tuple[str, ...], int], dict[str, Any]] = {}
    for steps in step_lists:
        for key, step in zip(_numbered(tuple(step["layers"]) for step in steps), steps, strict=True):
            facts.setdefault(key, {}).update(step)
    positions = {key: index for index, key in enumerate(_numbered(layer.name for layer in report.layers))}
    members = _numbered(name for names, _ in facts for name in names)
    groups = []
    for (names, _), known in facts.items():
        found = (positions.get(key, positions.get((key[0], 0))) for key in itertools.islice(members, len(names)))
        if indices := [index for index in found if index is not None]:
            groups.append((indices, known))
    grouped = {index for indices, _ in groups for index in indices}
    groups += [([index], {}) for index in range(len(report.layers)) if index not in grouped]
    groups.sort(key=lambda group: (group[1].get("start_ms", math.inf), group[0][-1]))

    rows, row_of_layer = [], [0] * len(report.layers)
    for number, (indices, known) in enumerate(groups):
        layers = [report.layers[index] for index in indices]
        rows.append(Row(layers, {"flops": sum(layer.flops for layer in layers)} | known))
        for index in indices:
            row_of_layer[index] = number
    return rows, row_of_layer


def _numbered(keys: Iterable[Key]) -> Iterator[tuple[Key, int]]:
    """Each with how often it came before, since the turns of a loop repeat their names."""
    seen: Counter[Key] = Counter()
    for key in keys:
        yield key, seen[key]
        seen[key] += 1
