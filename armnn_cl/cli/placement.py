"""A report in a terminal. The verdict comes last, where it stays in sight."""

import shutil
import sys
from collections import Counter
from collections.abc import Sequence

from armnn_cl.cli import output, wording
from armnn_cl.cli.wording import amount, counted, percent
from armnn_cl.placement.report import Report

MOST_LAYERS = 8  # named under a cause, apart from those without a backend
MOST_SEGMENTS = 12


def print_placement(report: Report) -> None:
    """Where the layers run, by type, segment and backend, and the causes of each fallback."""
    _print_heading([report])
    _print_types(report)
    if len(report.segments) > 1:
        _print_segments(report)
    _print_causes(report)
    rows = [
        (x.backend or "none", x.layers, percent(x.layer_share), amount(x.flops, "FLOP"), percent(x.flop_share))
        for x in report.shares
    ]
    numbers = ["Layers", "Share", "Arithmetic", "Share"]
    output.table(["Backend", *numbers], rows, numbers)
    output.line()
    output.paragraph(f"{wording.crossings(report)}.")
    output.paragraph(wording.verdict(report))


def print_comparison(reports: Sequence[Report]) -> None:
    """Several targets side by side. Those that place every layer alike share their list of causes."""
    _print_heading(reports)
    alike: list[list[Report]] = []
    for report in reports:
        if same := next((group for group in alike if group[0].layers == report.layers), None):
            same.append(report)
        else:
            alike.append([report])
    for group in alike:
        output.paragraph(f"For {', '.join(str(report.target) for report in group)}: {wording.verdict(group[0])}")
        output.line()
        _print_causes(group[0])
    headings, *rows = wording.comparison(reports)
    output.table(headings, rows, headings[1:])


def _print_heading(reports: Sequence[Report]) -> None:
    first = reports[0]
    if first.device:
        output.paragraph(f"Device: {first.device}")
    if len(reports) > 1:
        output.paragraph(f"Precision: {first.precision}")
    elif first.target:
        output.paragraph(f"Target: {first.target}, {first.precision}")
    for note in dict.fromkeys(note for report in reports for note in report.notes):
        output.paragraph(f"Note: {note}")
    output.line()


def _print_types(report: Report) -> None:
    counts, flops = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for layer in report.layers:
        key = (layer.type, layer.backend or "none")
        counts[key] += 1
        flops[key] += layer.flops
    total = flops.total() or 1
    rows = [(*key, counts[key], percent(own / total)) for key, own in flops.most_common()]
    output.table(["Layer type", "Backend", "Layers", "Arithmetic"], rows, ["Layers", "Arithmetic"])
    output.line()


def _print_segments(report: Report) -> None:
    """Of many segments, those into which the most bytes cross."""
    largest = sorted(enumerate(report.segments, 1), key=lambda pair: -pair[1].crossing_bytes)[:MOST_SEGMENTS]
    rows = [
        (
            number,
            part.backend or "none",
            len(part.layers),
            amount(part.crossing_bytes, "B"),
            _fitted(part.layers[0], 40),
        )
        for number, part in sorted(largest, key=lambda pair: pair[0])
    ]
    numbers = ["Segment", "Layers", "Crossing in"]
    output.table(["Segment", "Backend", "Layers", "Crossing in", "First layer"], rows, numbers)
    if hidden := len(report.segments) - len(rows):
        output.paragraph(f"and {hidden} more with smaller crossings; --json and --html list them")
    output.line()


def _fitted(name: str, taken: int) -> str:
    """A name that fits a terminal's line beside `taken` columns. Other programs get all of it."""
    return wording.brief(name, max(shutil.get_terminal_size().columns - taken, 24)) if sys.stdout.isatty() else name


def _print_causes(report: Report) -> None:
    for cause, groups in wording.cases(report):
        output.paragraph(f"{cause.cause} ({counted(len(cause.layers), 'layer')})")
        shown = 0
        for reasons, layers in groups.items():
            room = MOST_LAYERS - shown
            named = [layer for index, layer in enumerate(layers) if index < room or layer.backend is None]
            shown += len(named)
            for reason in reasons if named else ():
                output.paragraph(reason, 2)
            for layer in named:
                place = wording.place_of(layer)
                output.paragraph(f"- {_fitted(layer.name, len(place) + 5)} {place}", 2)
        if shown < len(cause.layers):
            output.paragraph(f"and {len(cause.layers) - shown} more; --json and --html list them", 2)
        if cause.advice:
            output.paragraph(f"Advice: {cause.advice}", 2)
        output.line()
