"""A profile in a terminal. The summaries come last, where they stay in sight."""

import shutil
import sys
from collections import defaultdict
from collections.abc import Sequence

from armnn_cl.analysis.baseline import Change, Comparison
from armnn_cl.analysis.profile import Profile, StepProfile, rate
from armnn_cl.cli import output
from armnn_cl.cli.profile_advice import advice, of_peak, parts_of
from armnn_cl.cli.wording import amount, counted, percent
from armnn_cl.errors import printable
from armnn_cl.placement.policy import GPU
from armnn_cl.placement.report import Report

HEAVIEST = 10
WIDE = 110  # columns, from which the list of all steps has room for their kernels
_WORDS = {"Layers", "Kernel", "Layer type", "Backend", "Of peak"}  # the other columns hold numbers


def print_profile(profile: Profile, report: Report) -> None:
    """Every step, the heaviest ones, the layer types, the whole run, and what to do."""
    _print_steps(profile)
    if len(profile.steps) > HEAVIEST or _columns() < WIDE:
        print_heaviest(profile)
    _print_types(profile)
    _print_totals(profile)
    if sentences := advice(profile, report):
        output.line()
        output.line("What to try")
        for sentence in sentences:
            output.paragraph(f"- {sentence}")


def print_heaviest(profile: Profile) -> None:
    """The steps that take longest, with their kernels."""
    ranked = sorted(enumerate(profile.steps, 1), key=lambda entry: -entry[1].ms)[:HEAVIEST]
    rows = [(str(number), _ms(step.ms), percent(step.share), step.kernel, step.layers) for number, step in ranked]
    title = f"The heaviest steps: {percent(sum(step.share for _, step in ranked))} of all steps' time"
    _table(title if len(profile.steps) > HEAVIEST else "The heaviest first", ["#", "ms", "Share", "Kernel"], rows)


def print_comparison(profile: Profile, comparison: Comparison) -> None:
    """The steps of both runs, the largest change last."""

    def row(change: Change) -> tuple[str, str, str, str, list[str]]:
        saved, now = change.saved_ms, change.ms
        return _ms(saved), _ms(now), f"{(now or 0) - (saved or 0):+.3f}", _growth(saved, now), change.layers

    changes = sorted(comparison.steps, key=lambda change: abs((change.ms or 0) - (change.saved_ms or 0)))
    _table("Beside the saved run, the largest change last", ["Saved ms", "ms", "Change", "%"], [*map(row, changes)])
    totals = {
        "The steps take": (sum(x.saved_ms or 0 for x in changes), sum(x.ms or 0 for x in changes)),
        "A run takes": (comparison.wall_ms, profile.wall_ms),
    }
    for subject, (saved, now) in totals.items():
        output.line(f"{subject} {_ms(now)} ms, against {_ms(saved)} ms saved ({_growth(saved, now)}).")
    for note in (*profile.notes, *comparison.notes):
        output.paragraph(f"Note: {note}.")


def _print_steps(profile: Profile) -> None:
    kernels = _columns() >= WIDE
    rows = [
        (
            str(number),
            *(_ms(step.ms), _ms(step.spread_ms), percent(step.share), _rate(step.gflops), _rate(step.gbps)),
            *((step.backend, step.kernel) if kernels else ()),
            step.layers if kernels or step.backend == GPU else [f"[{step.backend}] {step.layers[0]}"],
        )
        for number, step in enumerate(profile.steps, 1)
    ]
    headings = ["#", "ms", "Spread", "Share", "GFLOP/s", "GB/s", *(("Backend", "Kernel") if kernels else ())]
    _table("Every step, in order", headings, rows)


def _print_types(profile: Profile) -> None:
    groups: dict[tuple[str, str], list[StepProfile]] = defaultdict(list)
    for step in profile.steps:
        groups[step.types[0], step.backend].append(step)
    rows = []
    for (kind, backend), steps in sorted(groups.items(), key=lambda entry: -sum(step.ms for step in entry[1])):
        ms, share = sum(step.ms for step in steps), sum(step.share for step in steps)
        gflops, gbps = rate(sum(step.flops for step in steps), ms), rate(sum(step.bytes for step in steps), ms)
        reached = of_peak(profile, steps)
        peak = f"{reached[0]:4.0%} {reached[1]}" if reached else "" if backend == GPU else f"on {backend}"
        rows.append((kind, len(steps), _ms(ms), percent(share), _rate(gflops), _rate(gbps), peak))
    headings = ["Layer type", "Steps", "ms", "Share", "GFLOP/s", "GB/s", "Of peak"]
    output.line("By the type of each step's first layer")
    output.table(headings, rows, [heading for heading in headings if heading not in _WORDS])
    output.line()


def _print_totals(profile: Profile) -> None:
    parts = parts_of(profile)
    output.line(f"A run takes {_ms(profile.wall_ms)} ms (the median of {counted(profile.runs, 'run')})")
    for name, ms in parts.items():
        output.line(f"  {name:13} {_ms(ms):>9} ms {ms / sum(parts.values()):4.0%}")
    output.line()
    held = f", and {amount(profile.device_bytes, 'B')} on the device" if profile.device else ""
    output.line(f"Load: {profile.load_ms:.0f} ms{held}")
    if profile.device:
        output.paragraph(f"Device: {profile.device}")
    if profile.peaks and profile.peak_gbps:
        rates = ", ".join(f"{_rate(peak)} GFLOP/s in {kind}" for kind, peak in profile.peaks.items())
        output.paragraph(f"Peaks: {rates}, {_rate(profile.peak_gbps)} GB/s. Data in a cache is read faster.")
    for note in profile.notes:
        output.paragraph(f"Note: {note}.")


def _table(title: str, headings: list[str], rows: Sequence[Sequence[Sequence[str]]]) -> None:
    """A table whose last column names layers, in the room that the others leave: one line for each row."""
    taken = sum(max(map(len, column)) + 2 for column in zip(headings, *rows, strict=False))
    cells = [(*row[:-1], _fitted(row[-1], _columns() - taken)) for row in rows]
    output.line(title)
    output.table([*headings, "Layers"], cells, [heading for heading in headings if heading not in _WORDS])
    output.line()


def _fitted(layers: Sequence[str], room: int) -> str:
    """All names; else the first and how many follow. Of a long one the end stays, where names differ most."""
    names = [printable(name) for name in layers]
    if len(whole := ", ".join(names)) <= room:
        return whole
    more = f" +{len(names) - 1}" if names[1:] else ""
    room = max(room - len(more), 12)
    return (names[0] if len(names[0]) <= room else f"..{names[0][2 - room :]}") + more


def _columns() -> int:
    """Other programs get whole names."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize


def _ms(ms: float | None) -> str:
    return "-" if ms is None else f"{ms:.3f}"


def _rate(value: float) -> str:
    return "-" if not value else f"{value:.1f}" if value < 99.95 else f"{value:.0f}"


def _growth(saved: float | None, now: float | None) -> str:
    return "new" if saved is None else "gone" if now is None else f"{now / saved - 1:+.0%}" if saved else "-"
