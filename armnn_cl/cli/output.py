"""Results go to standard output and messages to standard error. Whatever a model or a driver says stays plain text."""

import dataclasses
import json
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from armnn_cl.errors import printable


def message(text: str) -> None:
    """Write to standard error."""
    print(*map(printable, text.split("\n")), sep="\n", file=sys.stderr)


def line(text: str = "") -> None:
    """Write one line of a result."""
    print(printable(text))


def paragraph(text: str, indent: int = 0) -> None:
    """Write a sentence or more. A terminal gets it folded between words, and other programs as one line."""
    width = max(shutil.get_terminal_size().columns, 20) if sys.stdout.isatty() else sys.maxsize
    first, later = " " * indent, " " * (indent + 2)
    print(textwrap.fill(printable(text), width, initial_indent=first, subsequent_indent=later, break_on_hyphens=False))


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
