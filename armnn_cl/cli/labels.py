"""Reads a file of class names, and matches it to an output."""

import re
from pathlib import Path

from armnn_cl.cli.files import file_errors
from armnn_cl.errors import InputError

_INDEXED = re.compile(r'"?(\d{1,9})"?(?:\s*[:,;]\s*|[.)]?\s+|$)(.*)')


def read_labels(file: Path) -> dict[int, str]:
    """Class names by index: one on each line, or each after its index."""
    with file_errors("read the labels", file):
        text = file.read_text(encoding="utf-8-sig", errors="surrogateescape")
        if odd := re.search("[\0\udc80-\udcff]", text):
            line = text.count("\n", 0, odd.start()) + 1
            raise InputError(f"line {line} is not UTF-8 text; save the file as UTF-8")
        if not text.strip():
            raise InputError("the file is empty")
        lines = [line.strip() for line in text.rstrip().split("\n")]
        return _indexed(lines) or dict(enumerate(map(_unquoted, lines)))


def class_names(labels: dict[int, str], classes: int) -> dict[int, str] | None:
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


def _indexed(lines: list[str]) -> dict[int, str]:
    """The labels if they have indices. Names may start with numbers too ("20 km/h"), so the least must be 0 or 1."""
    rows = {number: _INDEXED.fullmatch(line) for number, line in enumerate(lines, 1) if line.strip(",;")}
    matches = {number: match for number, match in rows.items() if match}
    least = min((int(match[1]) for match in matches.values()), default=2)
    if least > 1 or 2 * sum(bool(match[2]) for match in matches.values()) <= len(rows):
        return {}
    if least == 1 and len(matches) < len(rows):  # as in "background", "1 euro", "2 euros"
        return {}
    labels: dict[int, str] = {}
    for number, match in rows.items():
        if match is None and labels:  # lines before the first index are a heading
            raise InputError(f"line {number} has no index, unlike the others")
        if match and int(match[1]) in labels:
            raise InputError(f"line {number} repeats the index {match[1]}")
        if match:
            labels[int(match[1])] = _unquoted(match[2]) or "?"
    return labels


def _unquoted(name: str) -> str:
    """A spreadsheet puts quotes around a name with a comma."""
    return name[1:-1].replace('""', '"') if re.fullmatch('"(?:[^"]|"")*"', name) else name
