"""The geometry of the timeline and of the roofline plot."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from armnn_cl.cli.page.rows import Data, Row
from armnn_cl.cli.wording import amount

LEFT, RIGHT, TOP, BOTTOM = 70, 1180, 12, 300  # of the roofline's plotting area
Tick = tuple[float, str]


@dataclass(frozen=True)
class Bar:
    """A step, or without a `row` a copy. `start` and `length` are percentages."""

    lane: str
    start: float
    length: float
    hint: str
    row: int | None


@dataclass(frozen=True)
class Timeline:
    """Steps by their times or, unless `timed`, by their arithmetic."""

    timed: bool
    lanes: list[str]
    bars: list[Bar]
    ticks: list[Tick]


@dataclass(frozen=True)
class Roof:
    """The device's limit for one type of arithmetic, and the corners of its line."""

    arithmetic: str
    gflops: float
    corners: list[tuple[float, float]]


@dataclass(frozen=True)
class Roofline:
    """Each point is (row, x, y, radius). There is a roof for each type of arithmetic whose peak is known."""

    points: list[tuple[int, float, float, float]]
    roofs: list[Roof]
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    area: tuple[int, int, int, int] = (LEFT, RIGHT, TOP, BOTTOM)


def timeline(rows: Sequence[Row], copies: Sequence[Data]) -> Timeline | None:
    """None where nothing has a length."""
    timed = any("ms" in row.facts for row in rows)
    spans: list[tuple[str, float, float, str, int | None]] = []
    end = 0.0
    for index, row in enumerate(rows):
        start, length = row.facts.get("start_ms", end), row.facts.get("ms" if timed else "flops", 0)
        spans.append((row.backend, start, length, row.hint, index))
        end = start + length
    for copy in copies:
        hint = f"{copy['direction']}: {amount(copy['bytes'], 'B')}, {copy['ms']:.3f} ms"
        spans.append(("copies", copy["start_ms"], copy["ms"], hint, None))
    total = max((start + length for _, start, length, _, _ in spans), default=0)
    if total <= 0:
        return None
    bars = [
        Bar(lane, 100 * start / total, 100 * length / total, hint, row)
        for lane, start, length, hint, row in spans
        if length > 0
    ]
    unit = 10.0 ** math.floor(math.log10(total / 10))
    stride = next(unit * factor for factor in (1, 2, 5, 10, 20) if total <= 10 * unit * factor)
    marks = (stride * count for count in range(math.ceil(0.95 * total / stride)))
    ticks = [(100 * mark / total, f"{mark:g} ms" if timed else amount(mark, "FLOP")) for mark in marks]
    return Timeline(timed, list(dict.fromkeys(bar.lane for bar in bars)), bars, ticks)


def roofline(rows: Sequence[Row], peaks: Mapping[str, float], peak_gbps: float | None) -> Roofline | None:
    """Plot the speed of the executed operations over their number per byte. Return None if no step has both."""
    steps = [
        (index, flops / facts["bytes"], flops / facts["ms"] / 1e6, facts["ms"])
        for index, facts in enumerate(row.facts for row in rows)
        if (flops := facts.get("executed_flops", facts["flops"])) > 0
        and all(facts.get(key, 0) > 0 for key in ("bytes", "ms"))
    ]
    if not steps:
        return None
    _, intensities, speeds, times = map(list, zip(*steps, strict=True))
    ridges = {kind: (peak / peak_gbps, peak) for kind, peak in peaks.items()} if peak_gbps else {}
    across = _Axis([*intensities, *(x for x, _ in ridges.values())], LEFT, RIGHT)
    least, most = 10.0**across.low, 10.0**across.high
    lines = {kind: [(least, least * y / x), (x, y), (most, y)] for kind, (x, y) in ridges.items()}
    up, longest = _Axis([*speeds, *(y for line in lines.values() for _, y in line)], BOTTOM, TOP), max(times)
    steps.sort(key=lambda step: -step[3])  # small dots lie on top of large ones
    points = [(index, across(x), up(y), 3 + 8 * math.sqrt(ms / longest)) for index, x, y, ms in steps]
    roofs = [Roof(kind, peaks[kind], [(across(x), up(y)) for x, y in line]) for kind, line in lines.items()]
    return Roofline(points, roofs, across.ticks(), up.ticks())


class _Axis:
    """Whole powers of ten around some values."""

    def __init__(self, values: Sequence[float], start: int, end: int) -> None:
        self.low, self.high = math.floor(math.log10(min(values) / 1.1)), math.ceil(math.log10(max(values) * 1.1))
        self._start, self._end = start, end

    def __call__(self, value: float) -> float:
        return self._start + (self._end - self._start) * (math.log10(value) - self.low) / (self.high - self.low)

    def ticks(self) -> list[Tick]:
        return [(self(10.0**power), f"{10.0**power:g}") for power in range(self.low, self.high + 1)]
