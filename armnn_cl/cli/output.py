"""Results go to standard output and messages to standard error. Whatever a model or a driver says stays plain text."""

import dataclasses
import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from armnn_cl.errors import printable


def message(text: str) -> None:
    """Write to standard error."""
    print(*map(printable, text.split("\n")), sep="\n", file=sys.stderr)


def line(text: str = "") -> None:
    """Write one line of a result."""
    print(printable(text))


def as_json(result: Any) -> None:
    """Write a result as JSON."""
    print(json.dumps(result, indent=2, default=dataclasses.asdict))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], numbers: Sequence[str] = ()) -> None:
    """Write a table. Only a terminal gets its cells folded, so that other programs see whole names."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for heading in headings:
        grid.add_column(heading, justify="right" if heading in numbers else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 10_000).print(grid)
