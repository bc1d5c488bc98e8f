"""Writes docs/layers.md from the rule tables and the importers. Run: python -m scripts.layer_docs"""

import inspect
import textwrap
from collections.abc import Iterator
from pathlib import Path

from armnn_cl import DataType, layers
from armnn_cl.importers.onnx import converters  # noqa: F401 (they register themselves)
from armnn_cl.importers.onnx.operator import CONVERTERS
from armnn_cl.importers.tflite import conversion  # noqa: F401 (it imports the converters)
from armnn_cl.importers.tflite.operator import BUILTINS, CUSTOMS
from armnn_cl.importers.tflite.subgraphs import ON_VARIABLES
from armnn_cl.ir.graph import ALIASES, choices
from armnn_cl.placement.checks import CHECKS
from armnn_cl.placement.policy import BACKENDS
from armnn_cl.placement.rules import Row, read_table

PAGE = Path(__file__).resolve().parent.parent / "docs/layers.md"
HEAD = """# Layers

`python -m scripts.layer_docs` writes this page from `rules/` and the importers.

A backend accepts a layer if any of its rows fits. The types are the first input's; other inputs and the outputs have
the same type unless the row says otherwise. With `precision="fp16"`, GpuAcc runs its Float32 rows on halves.
A constant that "may be packed" keeps its [2, 4 or 8 bits](numerics.md#packed-weights); any other is unpacked at import.
"""


def _types(dtypes: tuple[DataType, ...]) -> str:
    return "any" if len(dtypes) in (0, len(DataType)) else ", ".join(map(str, dtypes))


def _conditions(row: Row, always: tuple[str, ...]) -> str:
    parts = [f"{role}: {_types(dtypes)}" for role, dtypes in row.operands.items()]
    parts += [f"constant {', '.join(row.constant)}"] * bool(row.constant)
    parts += [f"per-axis {', '.join(row.per_axis)}"] * bool(row.per_axis)
    parts += [f"{', '.join(row.packed)} may be packed"] * bool(row.packed)
    return "; ".join([*parts, *(f"`{check}`" for check in row.checks if check not in always)])


def _layer(name: str) -> Iterator[str]:
    layer_type = getattr(layers, name)
    yield f"### {name}\n\n{inspect.getdoc(layer_type)}\n"
    fields = (
        f"`{field}`" + (f" ({', '.join(named)})" if (named := choices(layer_type, field)) else "")
        for field in layer_type.__dataclass_fields__
        if field in inspect.signature(layer_type).parameters
    )
    if listed := ", ".join(fields):
        yield f"Fields: {listed}.\n"
    yield "| Backend | Types | Operations | Conditions |\n|---|---|---|---|"
    for backend in BACKENDS:
        table = read_table(backend)
        for row in table.rows.get(name, ()):
            operations = ", ".join(row.operations) or "all"
            yield f"| {backend} | {_types(row.dtypes)} | {operations} | {_conditions(row, table.checks)} |"
        if name not in table.rows:
            yield f"| {backend} | none | | {table.refused[name]} |"
    yield ""


def _lines() -> Iterator[str]:
    yield HEAD
    yield "## TFLite operators\n"
    yield textwrap.fill(", ".join(sorted([*BUILTINS, *ON_VARIABLES])) + ".", 120)
    yield f"\nCustom: {', '.join(sorted(CUSTOMS))}.\n"
    yield "## ONNX operators\n"
    yield textwrap.fill(", ".join(sorted(name for name in CONVERTERS if not name.startswith("#"))) + ".", 120)
    yield "\nAny other that the standard defines as a function of these, such as Attention, is expanded.\n"
    yield "## Constructors\n\nThese names of Arm NN make a more general layer, under whose type reports list it.\n"
    yield "| Name | Makes |\n|---|---|"
    for name, alias in sorted(ALIASES.items()):
        yield f"| {name} | {alias.layer_type.__name__}{f' ({alias.operation})' if alias.operation else ''} |"
    yield "\n## Layer types\n"
    for name in sorted(set(layers.__all__) - ALIASES.keys()):
        yield from _layer(name)
    yield "## Checks\n"
    yield f"Every row of GpuAcc also has {' and '.join(f'`{check}`' for check in read_table('GpuAcc').checks)}.\n"
    yield "| Check | Holds if |\n|---|---|"
    for name, check in sorted(CHECKS.items()):
        yield f"| `{name}` | {' '.join(str(check.__doc__).split())} |"


def page() -> str:
    """The page's text."""
    return "\n".join(_lines()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
