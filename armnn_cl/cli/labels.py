"""Reads a file of class names, and matches it to an output."""

import csv
import json
import re
from collections.abc import Sequence
from pathlib import Path

from armnn_cl.cli.files import file_errors
from armnn_cl.cli.label_documents import INDEX, INDEX_FIELDS, NAME_FIELDS, Labels, document_labels, field_name
from armnn_cl.errors import InputError
from armnn_cl.ir.limits import MAX_LABEL_BYTES

_INDEX_FIRST = re.compile(r'"?(?P<index>\d{1,9})"?(?:\s*[:,;]\s*|[.)]?\s+|$)(?P<name>.*)')
_INDEX_LAST = re.compile(r'(?P<name>.+)(?:[,;\t]|: ) *"?(?P<index>\d{1,9})"?')
_TABLE_SUFFIXES = (".csv", ".tsv")
_TITLE_LINES = 10  # that may stand above a table's header


def read_labels(file: Path) -> Labels:
    """Read class names by index, from any of the forms that docs/running.md lists."""
    with file_errors("read the labels", file), file.open("rb") as stream:
        if len(contents := stream.read(MAX_LABEL_BYTES + 1)) > MAX_LABEL_BYTES:
            raise InputError(f"the file is larger than the limit of {MAX_LABEL_BYTES} bytes")
        return parse_labels(decoded(contents), file.suffix.lower())


def decoded(contents: bytes) -> str:
    """Return the text of a file in one of Unicode's encodings, with plain line ends."""
    text = re.sub("\r\n?", "\n", contents.decode(json.detect_encoding(contents), "surrogateescape"))
    if odd := re.search("[\0\udc80-\udcff]", text):
        line = text.count("\n", 0, odd.start()) + 1
        raise InputError(f"line {line} is not UTF-8 text; save the file as UTF-8")
    return text


def parse_labels(text: str, suffix: str = "") -> Labels:
    """Return the names in a document, a table, numbered lines, or else plain lines."""
    if not text.strip():
        raise InputError("the file is empty")
    lines = text.split("\n")
    stripped = [line.strip() for line in text.rstrip().split("\n")]
    return (
        document_labels(text, suffix)
        or _table(lines, suffix in _TABLE_SUFFIXES)
        or _index_last(stripped)
        or _index_first(stripped)
        or dict(enumerate(map(_unquoted, stripped)))
    )


def class_names(labels: Labels, classes: int) -> Labels | None:
    """The names for an output of so many scores, if the labels are for it."""
    if not labels:
        return None
    if classes == max(labels) + 1:
        return labels
    # The file may count from 1, or start with a background class that the model lacks, as ImageNet's often do.
    if classes == max(labels) and labels.get(0, "background").lower() == "background":
        return {index - 1: name for index, name in labels.items()}
    if "" in labels.values():  # those lines were spacing, not classes without names
        return class_names(dict(enumerate(filter(None, labels.values()))), classes)
    return None


def _table(lines: Sequence[str], expected: bool) -> Labels:
    """Return the labels of a table with a header. Unless one is `expected`, the header must name both columns."""
    if not expected and not any(re.search("[,;\t]", line) for line in lines[:_TITLE_LINES]):
        return {}
    delimiter = max("\t;,", key=lambda sign: sum(sign in line for line in lines))
    # A space behind the delimiter is part of the cell, unless a quote follows it.
    readers = (csv.reader([x], delimiter=delimiter, skipinitialspace=f'{delimiter} "' in x) for x in lines)
    rows = {number: cells for number, cells in enumerate(map(next, readers), 1) if any(map(str.strip, cells))}
    numbers, found = list(rows), None
    for place, number in enumerate(numbers[:-1][:_TITLE_LINES], 1):
        header = [field_name(cell) for cell in rows[number]]
        if any(map(INDEX.fullmatch, header)):
            break
        named, indexed = set(header) & set(NAME_FIELDS), set(header) & set(INDEX_FIELDS)
        below = [any(INDEX.fullmatch(cell.strip()) for cell in rows[x]) for x in numbers[place:][:_TITLE_LINES]]
        plausible = len(header) > 1 if expected else named and len(named | indexed) > 1
        if plausible and below[0] and 2 * sum(below) > len(below) and (named or found is None):
            found = number
            break
        if expected and named and place == 1:  # a table without indices, unless this is only its title
            found = number
    if found is None:
        return {}
    return _columns([field_name(x) for x in rows[found]], {x: rows[x] for x in numbers if x > found}, delimiter)


def _columns(header: list[str], rows: dict[int, list[str]], delimiter: str) -> Labels:
    """Choose the columns of indices and of names, by their headings or else because there is only one of each."""
    width = len(header)
    # A name in the last column may hold the delimiter without quotes.
    whole = ([*row[: width - 1], delimiter.join(row[width - 1 :])] + [""] * width for row in rows.values())
    columns = [[cell.strip() for cell in column] for column in zip(*(row[:width] for row in whole), strict=True)]
    numeric = [x for x in range(width) if 2 * sum(bool(INDEX.fullmatch(cell)) for cell in columns[x]) > len(rows)]
    counting = [x for x in numeric if {"0", "1"} & set(columns[x]) and len(set(columns[x])) == len(rows)]
    index = next((x for field in (*INDEX_FIELDS, *NAME_FIELDS) for x in numeric if header[x] == field), None)
    if index is None and len({tuple(columns[x]) for x in counting}) > 1:
        raise InputError(f"any of the columns {_listed(header, counting)} may hold the indices; call that one 'index'")
    index = index if index is not None else counting[0] if counting else None
    others = [x for x in range(width) if x != index and (any(columns[x]) or header[x] in NAME_FIELDS)]
    words = [x for x in others if x not in numeric] or others
    name = next((x for field in NAME_FIELDS for x in words if header[x] == field), None)
    if name is None and len(words) > 1:
        raise InputError(f"any of the columns {_listed(header, words)} may hold the names; call that one 'name'")
    if not words:
        return {}
    names = columns[words[0] if name is None else name]
    if not any(names):
        raise InputError("its column of names is empty")
    if index is None:
        return dict(enumerate(names))
    return _by_index(dict(zip(rows, zip(columns[index], names, strict=True), strict=True)))


def _listed(header: Sequence[str], columns: Sequence[int]) -> str:
    return ", ".join(repr(header[x]) for x in columns)


def _index_last(lines: Sequence[str]) -> Labels:
    """Return the labels if each line ends in an index. A space does not set one apart: "Speaker 1" is a name."""
    rows = {number: _INDEX_LAST.fullmatch(line) for number, line in enumerate(lines, 1) if line.strip(",;")}
    pairs = {number: (match["index"], _unquoted(match["name"].strip())) for number, match in rows.items() if match}
    if 2 * sum(bool(re.match(r'"?\d+"?\s*[:,;\t]', line)) for line in lines) > len(rows):
        return {}  # the indices come first, and the names are numbers
    if len(pairs) < len(rows) or min((int(index) for index, _ in pairs.values()), default=2) > 1:
        return {}
    return _by_index(pairs)


def _index_first(lines: Sequence[str]) -> Labels:
    """The labels if they have indices. Names may start with numbers too ("20 km/h"), so the least must be 0 or 1."""
    rows = {number: _INDEX_FIRST.fullmatch(line) for number, line in enumerate(lines, 1) if line.strip(",;")}
    pairs = {number: (match["index"], _unquoted(match["name"])) for number, match in rows.items() if match}
    least = min((int(index) for index, _ in pairs.values()), default=2)
    if least > 1 or 2 * sum(bool(name) for _, name in pairs.values()) <= len(rows):
        return {}
    if least == 1 and len(pairs) < len(rows):  # as in "background", "1 euro", "2 euros"
        return {}
    first = min(pairs)  # the lines before it are a heading
    return _by_index({number: pairs.get(number, ("", "")) for number in rows if number >= first})


def _by_index(lines: dict[int, tuple[str, str]]) -> Labels:
    """Turn each numbered line's index and name into labels."""
    labels: Labels = {}
    for number, (index, name) in lines.items():
        if not INDEX.fullmatch(index):
            raise InputError(f"line {number} has no index, unlike the others")
        if int(index) in labels:
            raise InputError(f"line {number} repeats the index {index}")
        labels[int(index)] = name or "?"
    return labels


def _unquoted(name: str) -> str:
    """A spreadsheet puts quotes around a name with a comma."""
    return name[1:-1].replace('""', '"') if re.fullmatch('"(?:[^"]|"")*"', name) else name
